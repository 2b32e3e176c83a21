"""`run_a2a`: an agency's card, and its JSON-RPC route."""

import contextlib
import inspect
from collections.abc import AsyncGenerator, Collection
from typing import Any

from a2a.server.context import ServerCallContext
from a2a.server.routes import ServerCallContextBuilder, create_jsonrpc_routes
from a2a.types import AgentCard, AgentSkill
from a2a.utils.constants import AGENT_CARD_WELL_KNOWN_PATH as CARD_PATH
from google.protobuf.json_format import MessageToDict
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from agency_swarm.agency import Agency
from agency_swarm.integrations.auth import Access, Check, caller_of, named
from agency_swarm.integrations.fastapi.app import VERSION, AgencyApp
from agency_swarm.integrations.fastapi.served import Servable, Served
from agency_swarm.integrations.idempotency import Deduplicator
from agency_swarm.integrations.limits import ServerLimits
from agency_swarm.integrations.runs import Runs
from agency_swarm.integrations.serving import Server, layers
from agency_swarm.keywords import reject_unknown
from agency_swarm.run.addressing import default_recipient
from agency_swarm.tools.handoff import description_of

from .executor import Executor
from .idempotency import DeduplicatingHandler
from .tasks import CALLER, Tasks

_INPUTS = ["text/plain", "application/json", "image/png", "image/jpeg", "image/gif", "image/webp"]
_PAUSED_IDLE_SECONDS = 1


def run_a2a(
    agency: Servable,
    host: str | None = None,
    port: int = 8000,
    *,
    description: str | None = None,
    skills: Collection[AgentSkill] | None = None,
    server_url: str | None = None,
    app_token_env: str | None = "APP_TOKEN",
    auth: Check | None = None,
    cors_origins: Collection[str] | None = None,
    allowed_hosts: Collection[str] | None = None,
    limits: ServerLimits | None = None,
    return_app: bool = False,
    **unknown: object,
) -> AgencyApp | None:
    """Serve an agency, agent or structure until stopped, or with `return_app` return the app."""
    reject_unknown("run_a2a", unknown, inspect.signature(run_a2a).parameters)
    served = Served("a2a", agency).agency
    access = Access.by_token_in(
        app_token_env, auth=auth, public_paths=[CARD_PATH, "/health", "/ready"]
    )
    runs = Runs(limits or ServerLimits())
    card = _card_of(served, description, skills, access)
    handler = DeduplicatingHandler(
        Deduplicator(served.store, runs),
        served.name,
        Executor(served, runs),
        Tasks(served),
        card,
        interrupted_task_timeout=_PAUSED_IDLE_SECONDS,
    )
    (route,) = create_jsonrpc_routes(
        handler, "/", _Callers(), shutdown_grace_period=runs.limits.shutdown_seconds + 1
    )

    async def get_card(request: Request) -> Response:
        shown = MessageToDict(card)
        url = server_url or str(request.url.replace(query="")).removesuffix(CARD_PATH)
        shown["supportedInterfaces"][0]["url"] = url.rstrip("/") + "/"
        return JSONResponse(shown)

    async def call(request: Request) -> Response:
        request.scope[CALLER] = _owner_of(request)
        if await _sends_a_message(request):
            runs.check_room()
        return await route.endpoint(request)

    @contextlib.asynccontextmanager
    async def lifespan(_app: object = None) -> AsyncGenerator[None]:
        async with contextlib.aclosing(handler), runs.lifespan():
            yield

    middleware = layers(access, runs.limits, cors_origins, allowed_hosts)
    app = AgencyApp(access, runs, [served.store], middleware, server_url)
    app.lifespan = app.router.lifespan_context = lifespan
    app.add_route(CARD_PATH, get_card)
    app.add_route("/", call, ["POST"])
    app.get("/health")(app.health)
    app.get("/ready")(app.ready)
    if return_app:
        return app
    Server(app, host, port, access, runs).run()
    return None


def _card_of(
    agency: Agency, about: str | None, skills: Collection[AgentSkill] | None, access: Access
) -> AgentCard:
    """Anyone can read it, so it names only the agent who takes the messages."""
    entry = default_recipient(agency.home_at(None))
    name = agency.name or entry.name
    about = about or description_of(entry) or f"Send {name} a task."
    card = AgentCard(
        name=name,
        description=about,
        version=VERSION,
        default_input_modes=_INPUTS,
        default_output_modes=["text/plain"],
        skills=skills or [AgentSkill(id="chat", name=entry.name, description=about, tags=["chat"])],
    )
    card.capabilities.streaming = True
    card.supported_interfaces.add(url="/", protocol_binding="JSONRPC", protocol_version="1.0")
    if not access.allow_anonymous:
        card.security_schemes["token"].http_auth_security_scheme.scheme = "bearer"
        card.security_requirements.add().schemes["token"].SetInParent()
    return card


def _owner_of(request: Request) -> str:
    """Return whose contexts and tasks these are. No customer of `run_fastapi` has such a name."""
    caller = named(caller_of(request.scope))
    return f"a2a:{caller}" if caller else "a2a"


async def _sends_a_message(request: Request) -> bool:
    try:
        body: Any = await request.json()
        return body["method"] in ("SendMessage", "SendStreamingMessage")
    except ValueError, TypeError, KeyError, RecursionError:
        return False  # the route has JSON-RPC's words for it


class _Callers(ServerCallContextBuilder):
    def build(self, request: Request) -> ServerCallContext:
        headers = {"a2a-version": request.headers.get("a2a-version", "")}
        return ServerCallContext(state={CALLER: request.scope[CALLER], "headers": headers})
