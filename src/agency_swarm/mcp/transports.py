"""The MCP SDK's three transports, opened so that we learn how they fare."""

import asyncio
import logging
import os
import threading
from collections import deque
from collections.abc import AsyncGenerator, Generator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from datetime import timedelta
from typing import Any, TextIO

import httpx2
from agents.mcp import MCPServer, MCPServerSse, MCPServerStdio
from mcp import StdioServerParameters, stdio_client
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client

from .http import http_client

logger = logging.getLogger("agency_swarm.mcp")

_LONGEST_LINE = 64 * 1024
# One event can carry a whole screenshot.
_LARGEST_EVENT = 256 * 1024 * 1024


class Watch:
    """What a session does not tell about its transport."""

    def __init__(self) -> None:
        self.ended = asyncio.Event()
        self.stderr: deque[str] = deque(maxlen=10)
        self.http_status = 0
        self.has_session = False
        """Whether an HTTP server keeps a session, and so possibly state, for this connection."""

    async def saw(self, response: httpx2.Response) -> None:
        self.http_status = response.status_code
        self.has_session |= "mcp-session-id" in response.headers


@asynccontextmanager
async def streams(
    server: MCPServer, params: dict[str, Any], name: str, watch: Watch
) -> AsyncGenerator[tuple[Any, Any]]:
    """Open the transport of `server`'s class, with `params` as the SDK reads them."""

    def http(**options: Any) -> httpx2.AsyncClient:
        client = (params.get("httpx_client_factory") or http_client)(**options)
        client.event_hooks["response"].append(watch.saw)
        return client

    url, headers, auth = params.get("url", ""), params.get("headers"), params.get("auth")
    timeout = _seconds(params.get("timeout", 30))
    silence = _seconds(params.get("sse_read_timeout", 300))
    async with AsyncExitStack() as stack:
        if isinstance(server, MCPServerStdio):
            errlog = stack.enter_context(_logged(name, watch))
            transport = stdio_client(StdioServerParameters(**params), errlog)
        elif isinstance(server, MCPServerSse):
            watch.has_session = True
            factory: Any = http
            transport = sse_client(
                url, headers, timeout, silence, factory, auth, max_sse_event_size=_LARGEST_EVENT
            )
        else:
            client = http(headers=headers, timeout=httpx2.Timeout(timeout, read=silence), auth=auth)
            transport = streamable_http_client(
                url,
                http_client=await stack.enter_async_context(client),
                terminate_on_close=params.get("terminate_on_close", True),
                max_sse_event_size=_LARGEST_EVENT,
                # One failed request must not cut off the calls of other runs.
                keep_open_on_network_error=True,
            )
        read, write = await stack.enter_async_context(transport)
        yield _Incoming(read, watch), write


def _seconds(span: float | timedelta) -> float:
    return span.total_seconds() if isinstance(span, timedelta) else span


class _Incoming:
    """The server's messages. A session leaves this stream as soon as the server has gone."""

    def __init__(self, stream: Any, watch: Watch) -> None:
        self._stream = stream
        self._watch = watch

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def __aiter__(self) -> Any:
        return aiter(self._stream)

    async def __aenter__(self) -> Any:
        return self

    async def __aexit__(self, *_: object) -> None:
        self._watch.ended.set()
        await self._stream.aclose()


@contextmanager
def _logged(name: str, watch: Watch) -> Generator[TextIO]:
    """Give a file whose lines go to the log."""
    source, sink = os.pipe()

    def relay() -> None:
        with os.fdopen(source, encoding="utf-8", errors="replace") as pipe:
            while line := pipe.readline(_LONGEST_LINE):
                watch.stderr.append(line.rstrip())
                logger.info("%s: %s", name, line.rstrip())

    reader = threading.Thread(target=relay, name="agency-swarm-mcp-stderr", daemon=True)
    reader.start()
    try:
        with os.fdopen(sink, "w") as errlog:
            yield errlog
    finally:
        # The server's last words explain a failed start. Its own children may hold the pipe open.
        reader.join(0.1)
