"""Put the shared layers around an app, and listen."""

import socket
from collections.abc import Collection
from typing import Any

import uvicorn
from starlette.middleware import Middleware
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp

from .auth import Access, Authentication
from .errors import SafeErrors, logger
from .limits import BodyLimits, ServerLimits
from .loopback import LOOPBACK_ORIGIN, LoopbackOnly, listening_host
from .runs import Runs

# After the runs are cancelled, for saving them and telling their clients.
_SAVING_SECONDS = 4


def layers(
    access: Access,
    limits: ServerLimits,
    cors_origins: Collection[str] | None = None,
    allowed_hosts: Collection[str] | None = None,
) -> list[Middleware]:
    """Return every server's middleware, the outermost first.

    With `allowed_hosts`, hosts and origins are checked behind authentication too.
    """
    for name, given in (("cors_origins", cors_origins), ("allowed_hosts", allowed_hosts)):
        if isinstance(given, str):
            raise TypeError(f"{name} is a list, such as [{given!r}].")
    guarded = access.allow_anonymous or allowed_hosts is not None
    origins = [*(cors_origins or ())] if guarded or cors_origins is not None else ["*"]
    if access.allow_anonymous and "*" in origins:
        logger.warning("The origin '*' is ignored until there is authentication. Name the origins.")
        origins = [origin for origin in origins if origin != "*"]
    cors = Middleware(
        CORSMiddleware,
        allow_origins=origins,
        allow_origin_regex=LOOPBACK_ORIGIN.pattern if guarded else None,
        allow_credentials="*" not in origins and (access.allow_anonymous or bool(origins)),
        allow_methods=["*"],
        allow_headers=["*"],
        expose_headers=["X-Run-Id", "Retry-After", "X-Should-Retry", "Idempotent-Replayed"],
    )
    return [
        *([Middleware(LoopbackOnly, allowed_hosts or (), origins)] if guarded else []),
        cors,
        Middleware(SafeErrors),
        Middleware(Authentication, access),
        Middleware(BodyLimits, limits),
    ]


class Server(uvicorn.Server):
    """Lets `runs` finish as it stops. `options` are those of `uvicorn.Config`."""

    def __init__(
        self, app: ASGIApp, host: str | None, port: int, access: Access, runs: Runs, **options: Any
    ) -> None:
        if port not in range(2**16):
            raise ValueError(f"{port!r} is not a port. Give a number from 0 to 65535.")
        ours: dict[str, Any] = {
            "host": listening_host(host, not access.allow_anonymous),
            "port": port,
            "ws_max_size": runs.limits.body_bytes,
            "timeout_graceful_shutdown": runs.limits.shutdown_seconds + _SAVING_SECONDS,
        }
        super().__init__(uvicorn.Config(app, **ours | options))
        self._runs = runs

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        # The app's lifespan ends only after its connections, which are waiting for these runs.
        self._runs.stop()
        await super().shutdown(sockets)
