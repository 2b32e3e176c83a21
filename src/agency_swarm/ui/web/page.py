"""Serve the front end's files. They hold no data, so they come before authentication."""

from pathlib import Path

from starlette.datastructures import Headers
from starlette.responses import FileResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from agency_swarm.integrations.auth import route_path

STATIC = Path(__file__).with_name("static")
# Not left to `mimetypes`, which on Windows takes them from the registry.
MEDIA_TYPES = {
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
    ".woff2": "font/woff2",
}
_POLICY = (
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "font-src 'self'",
    "connect-src 'self'",
    "img-src 'self' data:",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    "require-trusted-types-for 'script'",
)
_HEADERS = {
    "Content-Security-Policy": "; ".join(_POLICY),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}


class Page:
    def __init__(self, app: ASGIApp, page: str) -> None:
        self.app = app
        self._files = {"/": STATIC / page} | {
            f"/static/{file.relative_to(STATIC).as_posix()}": file
            for file in STATIC.rglob("*")
            if file.suffix in MEDIA_TYPES
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        file = scope.get("method") in ("GET", "HEAD") and self._files.get(route_path(scope))
        if not file:
            return await self.app(scope, receive, send)
        kind = MEDIA_TYPES.get(file.suffix, "text/html")
        response = FileResponse(file, 200, _HEADERS, kind, stat_result=file.stat())
        if Headers(scope=scope).get("if-none-match") == response.headers["etag"]:
            response = Response(status_code=304, headers=_HEADERS)
        return await response(scope, receive, send)
