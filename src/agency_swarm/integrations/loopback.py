"""Keep a server that has no authentication to its own machine, and from other sites' pages."""

import re
from collections.abc import Collection

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from .errors import Refused, logger

_LOOPBACK = r"(?:(?:[a-z0-9-]+\.)*localhost|127(?:\.\d{1,3}){3}|\[::1\])"
LOOPBACK_ORIGIN = re.compile(rf"https?://{_LOOPBACK}(?::\d+)?", re.IGNORECASE)
_LOOPBACK_HOST = re.compile(_LOOPBACK, re.IGNORECASE)
_PORT = re.compile(r":\d+\Z")
_WAY_OUT = "Set APP_TOKEN or other authentication on the server"


def listening_host(host: str | None, authenticated: bool) -> str:
    """Return the address to bind: by default every interface, but only behind authentication."""
    if host is None:
        return "0.0.0.0" if authenticated else "127.0.0.1"
    if not (authenticated or host == "::1" or _LOOPBACK_HOST.fullmatch(host)):
        logger.warning(
            "Listening on %s with no authentication: whoever can reach this port can use your "
            "agents and spend your API key. Set APP_TOKEN.",
            host or "every interface",
        )
    return host


def local_url(host: str, port: int) -> str:
    """Return where a client on this machine reaches a server that listens on `host`."""
    host = {"": "127.0.0.1", "0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


class LoopbackOnly:
    """Refuses what a web page can send to a local port: its own origin, or a rebound host name.

    Other clients can forge both headers, so it is the listening address that keeps them out.
    """

    def __init__(
        self, app: ASGIApp, hosts: Collection[str] = (), origins: Collection[str] = ()
    ) -> None:
        """`hosts` and `origins` are admitted too."""
        self.app = app
        self.hosts = {_PORT.sub("", host).lower() for host in hosts}
        self.origins = origins

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = None if scope["type"] == "lifespan" else self._refusal(scope)
        await (refusal or self.app)(scope, receive, send)

    def _refusal(self, scope: Scope) -> Refused | None:
        headers = Headers(scope=scope)
        host, origin = headers.get("host", ""), headers.get("origin")
        name = _PORT.sub("", host).lower()
        # A test client in this process makes up a name, where a real server has an address.
        in_process = name.isalpha() and name == (scope.get("server") or [None])[0]
        if not (_LOOPBACK_HOST.fullmatch(name) or name in self.hosts or in_process):
            return Refused(403, f"Only loopback hosts are served. {_WAY_OUT}, or allowed_hosts.")
        if (
            origin is None
            or LOOPBACK_ORIGIN.fullmatch(origin)
            or origin.partition("://")[2] == host
        ):
            return None
        if origin in self.origins or "*" in self.origins:
            return None
        return Refused(403, f"Only loopback origins are served. {_WAY_OUT}, or cors_origins.")
