"""Talk to an agency by voice, over a WebSocket or by phone. See docs/realtime.md."""

import dataclasses
import inspect
import os
from collections.abc import Awaitable, Callable, Collection, Mapping
from typing import Any

from agents import Agent
from starlette.websockets import WebSocket

from agency_swarm.agency import Agency
from agency_swarm.integrations.auth import Access, Check
from agency_swarm.integrations.errors import logger
from agency_swarm.integrations.fastapi.app import AgencyApp
from agency_swarm.integrations.limits import ServerLimits
from agency_swarm.integrations.runs import Runs
from agency_swarm.integrations.serving import Server, layers
from agency_swarm.keywords import reject_unknown

from .agents import RealtimeAgency, to_realtime
from .browser import BrowserCall
from .options import VoiceOptions
from .twilio import CALL_PATH, STREAM_PATH, Twilio

__all__ = ["RealtimeAgency", "realtime_endpoint", "run_realtime", "to_realtime"]


def run_realtime(
    *,
    agency: Agency | RealtimeAgency,
    entry_agent: str | Agent[Any] | None = None,
    host: str | None = None,
    port: int = 8000,
    app_token_env: str | None = "APP_TOKEN",
    auth: Check | None = None,
    cors_origins: Collection[str] | None = None,
    allowed_hosts: Collection[str] | None = None,
    limits: ServerLimits | None = None,
    server_url: str | None = None,
    twilio_number: str | None = None,
    twilio_audio_format: str | None = None,
    twilio_greeting: str | None = "Connecting you now.",
    return_app: bool = False,
    **voice_options: Any,
) -> AgencyApp | None:
    """Serve the WebSocket `/realtime` until stopped, or with `return_app` return the app.

    `voice_options` are `model`, `provider`, `provider_options`, `voice`, `turn_detection`,
    `input_audio_format`, `output_audio_format` and `input_audio_noise_reduction`.
    """
    options = _checked("run_realtime", voice_options, inspect.signature(run_realtime).parameters)
    team = to_realtime(agency, entry_agent)
    options.voice_for(team)
    access = Access.by_token_in(app_token_env, auth=auth, public_paths=["/health"])
    secret = os.environ.get("TWILIO_AUTH_TOKEN", "").strip()
    if twilio_number and secret:
        # The world can reach this server, so /realtime is shut unless it has a token too.
        public = ["/health", CALL_PATH, STREAM_PATH]
        access = dataclasses.replace(access, allow_anonymous=False, public_paths=public)
    elif twilio_number:
        logger.warning("Calls to %s are refused until TWILIO_AUTH_TOKEN is set.", twilio_number)

    runs = Runs(limits or ServerLimits())
    app = AgencyApp(
        access, runs, (), layers(access, runs.limits, cors_origins, allowed_hosts), None
    )
    app.get("/health")(app.health)
    app.router.add_websocket_route("/realtime", _endpoint(lambda: team, options))
    if twilio_number:
        twilio = Twilio(team, options, secret, server_url, twilio_audio_format, twilio_greeting)
        app.add_route(CALL_PATH, twilio.answer, ["GET", "POST"])
        app.router.add_websocket_route(STREAM_PATH, twilio.stream)
    if return_app:
        return app
    Server(app, host, port, access, runs).run()
    return None


def realtime_endpoint(
    make_agency: Callable[[], Agency], realtime_options: Mapping[str, Any] | None
) -> Callable[[WebSocket], Awaitable[None]]:
    """Return a WebSocket route for an `AgencyApp`, which authenticates and counts its calls."""
    options = _checked("realtime_options", realtime_options or {}, ())
    options.voice_for(team := to_realtime(first := make_agency()))
    return _endpoint(
        lambda: team if (made := make_agency()) is first else to_realtime(made), options
    )


def _endpoint(
    make_team: Callable[[], RealtimeAgency], options: VoiceOptions
) -> Callable[[WebSocket], Awaitable[None]]:
    async def realtime(socket: WebSocket) -> None:
        await BrowserCall(socket, make_team, options).serve()

    return realtime


def _checked(owner: str, given: Mapping[str, Any], others: Collection[str]) -> VoiceOptions:
    known = [field.name for field in dataclasses.fields(VoiceOptions)]
    reject_unknown(owner, given, [*known, *(name for name in others if name != "voice_options")])
    return VoiceOptions(**{key: value for key, value in given.items() if value is not None})
