"""`run_fastapi`: agencies and tools over HTTP."""

import dataclasses
import inspect
import re
from collections.abc import Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any, Literal, Unpack, overload

from fastapi import APIRouter, Response
from starlette.middleware import Middleware

from agency_swarm.integrations.auth import Access, Check
from agency_swarm.integrations.errors import logger
from agency_swarm.integrations.idempotency import find_database_store
from agency_swarm.integrations.limits import ServerLimits
from agency_swarm.integrations.runs import Runs
from agency_swarm.integrations.serving import layers
from agency_swarm.keywords import reject_unknown
from agency_swarm.tools.declared import DeclaredTool

from .app import OPEN_PATHS, VERSION, AgencyApp
from .chat import ChatRoutes
from .exchange import Shared
from .logs import Logs
from .openai_api import OpenAIRoutes
from .options import ServerOptions
from .responses import json_response
from .served import Servables, Served, served_by_name
from .sign_in import OAuthStateRegistry
from .threads import Turns, add_thread_routes, own_paths
from .tools import add_tools
from .users import Dependency, identified_by

__all__ = ["AgencyApp", "OAuthStateRegistry", "ServerLimits", "run_fastapi"]


@overload
def run_fastapi(
    agencies: Servables | None = None,
    tools: Sequence[DeclaredTool] | None = None,
    host: str | None = None,
    port: int = 8000,
    *,
    return_app: Literal[True],
    **options: Unpack[ServerOptions],
) -> AgencyApp: ...
@overload
def run_fastapi(
    agencies: Servables | None = None,
    tools: Sequence[DeclaredTool] | None = None,
    host: str | None = None,
    port: int = 8000,
    *,
    return_app: bool = False,
    **options: Unpack[ServerOptions],
) -> AgencyApp | None: ...
def run_fastapi(
    agencies: Servables | None = None,
    tools: Sequence[DeclaredTool] | None = None,
    host: str | None = None,
    port: int = 8000,
    server_url: str | None = None,
    app_token_env: str | None = "APP_TOKEN",
    return_app: bool = False,
    cors_origins: Sequence[str] | None = None,
    enable_agui: bool = False,
    enable_logging: bool = False,
    logs_dir: str | Path = "activity-logs",
    allowed_local_file_dirs: Sequence[str | Path] | None = None,
    enable_realtime: bool = False,
    realtime_options: dict[str, Any] | None = None,
    oauth_registry: OAuthStateRegistry | None = None,
    oauth_user_id_dependency: Dependency | None = None,
    verify_oauth_callback_user: bool = False,
    *,
    user_dependency: Dependency | None = None,
    operator_dependency: Dependency | None = None,
    show_steps: bool = False,
    durable_runs: bool = False,
    auth: Check | None = None,
    allowed_hosts: Sequence[str] | None = None,
    limits: ServerLimits | None = None,
    **unknown: object,
) -> AgencyApp | None:
    """Serve until stopped, or with `return_app` return the app. See docs/serving.md."""
    reject_unknown("run_fastapi", unknown, inspect.signature(run_fastapi).parameters)
    served = served_by_name(agencies)
    if not (served or tools):
        logger.warning("There is nothing to serve. Give run_fastapi agencies or tools.")
        return None
    if isinstance(allowed_local_file_dirs, str | Path):
        raise TypeError("allowed_local_file_dirs is a list of folders, even if there is only one.")
    if tools and "tool" in served:
        raise ValueError("An agency cannot be served as /tool beside tools. Rename it.")
    if user_dependency and user_dependency == operator_dependency:
        raise ValueError(
            "With one dependency for both, customers could approve their own calls. "
            "Give operator_dependency one that admits only your staff."
        )
    signer = oauth_user_id_dependency or _signer_for(served, user_dependency)

    public = [*OPEN_PATHS, re.compile(r"/auth/(callback|status/[^/]+)")]
    access = Access.by_token_in(app_token_env, auth=auth, public_paths=public)
    if keeps_threads := bool(user_dependency or operator_dependency):
        # Customers can reach this server, so the routes that trust their client stay shut to them.
        public += map(own_paths, served)
        access = dataclasses.replace(access, allow_anonymous=False, public_paths=public)
        cors_origins = cors_origins or ()
    runs, logs = Runs(limits or ServerLimits()), Logs(logs_dir) if enable_logging else None
    middleware = layers(access, runs.limits, cors_origins, allowed_hosts)
    middleware += [Middleware(logs.middleware, access)] if logs else []
    app = AgencyApp(access, runs, {s.agency.store for s in served.values()}, middleware, server_url)
    folders = [Path(folder).expanduser().absolute() for folder in allowed_local_file_dirs or ()]
    shared = Shared(runs, oauth_registry or OAuthStateRegistry(), folders)
    known = [identified_by(signer)] if signer else []

    for name, each in served.items():
        router = APIRouter(prefix=f"/{name}", tags=[name], dependencies=known)
        if enable_agui:
            from .ag_ui import AGUIRoutes

            AGUIRoutes(shared, each).add_to(router)
        else:
            ChatRoutes(shared, each).add_to(router)
        app.include_router(router)
        if keeps_threads:
            turns = Turns(shared, each, show_steps, durable_runs)
            add_thread_routes(app, f"/{name}", turns, user_dependency, operator_dependency)
        _add_metadata(app, each, None if allowed_local_file_dirs is None else folders)
        if enable_realtime:
            realtime = import_module("agency_swarm.integrations.realtime")
            endpoint = realtime.realtime_endpoint(each.make, realtime_options)
            app.router.add_websocket_route(f"/{name}/realtime", endpoint)
    if served:
        app.include_router(OpenAIRoutes(shared, served).router(), dependencies=known)
    if signer:
        app.include_router(shared.sign_ins.routes(signer, verify_oauth_callback_user))
    if logs:
        app.post("/get_logs")(logs.get_logs)
    stores = (each.agency.store for each in served.values())
    app.schemas = add_tools(app, tools or (), runs, find_database_store(stores))
    app.get("/health")(app.health)
    app.get("/ready")(app.ready)

    if return_app:
        return app
    app.serve(host, port)
    return None


def _signer_for(served: Mapping[str, Served], user: Dependency | None) -> Dependency | None:
    """Return what names the users who sign in to MCP servers, if any agency has them do so."""
    asking = next((name for name, each in served.items() if each.signs_users_in), None)
    if asking and not user:
        raise ValueError(
            f"{asking} has users sign in to MCP servers, so it must know who they are. "
            "Give run_fastapi an oauth_user_id_dependency that returns the user's id."
        )
    return user if asking else None


def _add_metadata(app: AgencyApp, served: Served, folders: Sequence[Path] | None) -> None:
    def get_metadata() -> Response:
        """The agents, tools and flows, as a graph."""
        about = {"agency_swarm_version": VERSION, "allowed_local_file_dirs": folders}
        return json_response(served.make().get_metadata() | about)

    app.get(f"/{served.name}/get_metadata", tags=[served.name])(get_metadata)
