"""Take a stream's user through an MCP server's sign-in, and receive their browser afterwards."""

import asyncio
import html
import secrets
import time
from collections import OrderedDict
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field
from urllib.parse import parse_qs, urlsplit

from fastapi import APIRouter, Request, Response
from fastapi.responses import HTMLResponse

from agency_swarm.history.items import Item
from agency_swarm.integrations.errors import Refused

from .responses import json_response
from .users import Dependency, identified_by, user_of

Tell = Callable[[str, Item], None]
"""Sends the client an event by its name."""

_PATIENCE_SECONDS = 600


@dataclass
class _Flow:
    server: str
    auth_url: str
    user: str | None
    status: str = "pending"
    code: str = ""
    iss: str | None = None
    confirmation_token: str = field(default_factory=secrets.token_urlsafe)
    began: float = field(default_factory=time.monotonic)
    settled: asyncio.Event = field(default_factory=asyncio.Event)


def _build_confirmation_page(flow: _Flow, query: dict[str, str | None]) -> Response:
    """Show whose sign-in this is. Anyone can send their own `auth_url` to another person."""
    fields = "".join(
        f'<input type="hidden" name="{name}" value="{html.escape(value)}">'
        for name, value in (query | {"confirmation": flow.confirmation_token}).items()
        if value is not None
    )
    page = (
        '<!doctype html><meta charset="utf-8"><title>Confirm the sign-in</title>'
        f"<p>Give the user <b>{html.escape(flow.user or '')}</b> access to your account at "
        f"<b>{html.escape(flow.server)}</b>?</p>"
        "<p>Continue only if you are that user, and started this sign-in yourself.</p>"
        f"<form>{fields}<button>Continue</button></form>"
    )
    policy = "default-src 'none'; form-action 'self'; frame-ancestors 'none'"
    return HTMLResponse(
        page, headers={"Content-Security-Policy": policy, "Cache-Control": "no-store"}
    )


class OAuthStateRegistry:
    """This process's sign-ins, by their `state`."""

    def __init__(self, expiry_seconds: float | None = 900) -> None:
        self.expiry_seconds = expiry_seconds
        self._flows = OrderedDict[str, _Flow]()

    def asking(self, user: str | None, tell: Tell) -> AbstractContextManager[None]:
        """In runs started here, a sign-in is an event to the client and a wait for the callback."""
        from mcp.client.auth import OAuthFlowError

        from agency_swarm.mcp.oauth import AuthorizationCodeResult, signing_in_with

        async def ask(server: str, auth_url: str) -> AuthorizationCodeResult:
            if (url := urlsplit(auth_url)).scheme not in ("http", "https"):
                raise OAuthFlowError("The server's sign-in page is not a web address.")
            state = parse_qs(url.query)["state"][-1]
            self._expire()
            flow = self._flows[state] = _Flow(server, auth_url, user)
            about = {"state": state, "server": server}
            tell("oauth_redirect", about | {"auth_url": auth_url})
            tell("oauth_status", about | {"status": "pending"})
            try:
                patience = min(_PATIENCE_SECONDS, self.expiry_seconds or _PATIENCE_SECONDS)
                with suppress(TimeoutError):
                    await asyncio.wait_for(flow.settled.wait(), patience)
            finally:
                flow.status = "timeout" if flow.status == "pending" else flow.status
            tell("oauth_status", about | {"status": flow.status})
            if flow.status != "authorized":
                raise OAuthFlowError(f"It ended with {flow.status}")
            return AuthorizationCodeResult(code=flow.code, state=state, iss=flow.iss)

        return signing_in_with(ask)

    def routes(self, user: Dependency, verify_callback_user: bool) -> APIRouter:
        router, known = APIRouter(prefix="/auth", tags=["sign-in"]), [identified_by(user)]
        router.get("/callback", dependencies=known if verify_callback_user else [])(self._callback)
        router.get("/status/{state}", dependencies=known)(self._status)
        return router

    async def _callback(
        self,
        request: Request,
        state: str,
        code: str | None = None,
        iss: str | None = None,
        error: str | None = None,
        error_description: str | None = None,
        confirmation: str | None = None,
    ) -> Response:
        self._expire()
        flow, accepted_types = self._flows.get(state), request.headers.get("accept", "")
        if flow is None or flow.status != "pending" or user_of(request) not in (None, flow.user):
            raise Refused(400, "This sign-in is unknown, over, or another user's. Start again.")
        if not (code or error):
            raise Refused(400, "The callback needs a code or an error.")
        is_unverified_browser = user_of(request) is None and "text/html" in accepted_types
        if is_unverified_browser and not error and confirmation != flow.confirmation_token:
            return _build_confirmation_page(flow, {"state": state, "code": code, "iss": iss})
        reason = (error_description or error or "")[:200]
        flow.status = f"error:{reason}" if error else "authorized"
        flow.code, flow.iss = code or "", iss
        flow.settled.set()
        if error:
            raise Refused(400, f"The sign-in was refused: {reason}")
        return json_response({"status": "ok", "state": state, "server_name": flow.server})

    async def _status(self, request: Request, state: str) -> Response:
        self._expire()
        flow = self._flows.get(state)
        if flow is None or flow.user != user_of(request):
            raise Refused(404, "There is no such sign-in.")
        about = {"auth_url": flow.auth_url, "server_name": flow.server, "user_id": flow.user}
        return json_response({"state": state, "status": flow.status, **about})

    def _expire(self) -> None:
        oldest = time.monotonic() - (self.expiry_seconds or float("inf"))
        while self._flows and next(iter(self._flows.values())).began < oldest:
            self._flows.popitem(last=False)
