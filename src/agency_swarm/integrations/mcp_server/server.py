"""A `FastMCP` whose every HTTP app has the layers that all our servers share."""

import asyncio
import contextlib
import threading
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from functools import partial
from types import FrameType
from typing import Any

from fastmcp import FastMCP
from fastmcp.server.http import StarletteWithLifespan
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import JSONResponse

from agency_swarm.integrations.auth import Access
from agency_swarm.integrations.limits import ServerLimits
from agency_swarm.integrations.runs import Runs
from agency_swarm.integrations.serving import Server, layers
from agency_swarm.keywords import one_of

from .calls import Offer, as_mcp_tool

_TRANSPORTS = ("streamable-http", "http", "sse", "stdio")
_LAST_REPLY_SECONDS = 0.05


class ToolServer(FastMCP[Any]):
    def __init__(
        self,
        name: str,
        transport: str,
        access: Access,
        limits: ServerLimits | None,
        cors_origins: Collection[str] | None,
        allowed_hosts: Collection[str] | None,
    ) -> None:
        self.transport = one_of(_TRANSPORTS, "transport", transport)
        self.path = "/sse" if transport == "sse" else "/mcp"
        self._access, self._runs = access, Runs(limits or ServerLimits())
        self._layers = layers(access, self._runs.limits, cors_origins, allowed_hosts)
        super().__init__(name, lifespan=self._runs.lifespan, mask_error_details=True)
        self.custom_route("/health", ["GET"])(_health)

    def offer(self, offers: Sequence[Offer], timeout: float | None) -> None:
        if not offers:
            raise ValueError("There is nothing to serve. Give at least one tool or target.")
        name, count = Counter(each.name for each in offers).most_common(1)[0]
        if count > 1:
            raise ValueError(f"Two tools would be named {name!r}. Rename one.")
        for each in offers:
            self.add_tool(as_mcp_tool(each, self._runs, timeout))

    def http_app(  # pyright: ignore[reportIncompatibleMethodOverride]
        self, path: str | None = None, middleware: Sequence[Middleware] | None = None, **more: Any
    ) -> StarletteWithLifespan:
        ours: dict[str, Any] = {
            "transport": "sse" if self.transport == "sse" else "http",
            "stateless_http": True,
            "max_request_body_size": self._runs.limits.body_bytes,
        }
        return super().http_app(path, [*self._layers, *(middleware or ())], **ours | more)

    def listener(self, host: str | None, port: int, **options: Any) -> Listener:
        return Listener(self.http_app(), host, port, self._access, self._runs, **options)

    def serve(self, host: str | None, port: int, **options: Any) -> None:
        if self.transport == "stdio":
            # The banner asks a package index for a newer version.
            self.run("stdio", show_banner=False)
        else:
            self.listener(host, port, **options).run()


class Listener(Server):
    """Lets calls finish before it begins to exit, which ends MCP's event streams at once."""

    _exit: Callable[[], object] | None = None
    _draining: asyncio.Task[None] | None = None

    def run_in_thread(self) -> threading.Thread:
        def run() -> None:
            with contextlib.suppress(SystemExit):  # how uvicorn gives up
                self.run()

        thread = threading.Thread(target=run, name="mcp-server", daemon=True)
        thread.start()
        while not self.started and thread.is_alive():
            thread.join(0.005)
        if not self.started:
            address = f"{self.config.host}:{self.config.port}"
            raise OSError(f"The server could not listen on {address}. Choose another port.")
        return thread

    def stop(self) -> None:
        self._exit = partial(setattr, self, "should_exit", True)

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        if self._exit:
            self._exit()
        self._exit = partial(super().handle_exit, sig, frame)

    async def on_tick(self, counter: int) -> bool:
        if self._exit and not self._draining:
            self._draining = asyncio.create_task(self._drain(self._exit))
        return await super().on_tick(counter)

    async def _drain(self, leave: Callable[[], object]) -> None:
        async with self._runs.lifespan():
            pass
        await asyncio.sleep(_LAST_REPLY_SECONDS)
        # What is still open then is an idle SSE client, which would never leave.
        self.config.timeout_graceful_shutdown = 1
        leave()


async def _health(_: Request) -> JSONResponse:
    return JSONResponse({"status": "ok"})
