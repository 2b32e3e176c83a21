"""One session's client: the MCP SDK's for a stock server, else the user's own object."""

from collections.abc import AsyncGenerator, Hashable, Mapping
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, cast

from agents.mcp import MCPServer, MCPServerSse, MCPServerStdio, MCPServerStreamableHttp
from mcp import Client, Tool
from mcp.types import CallToolResult, PaginatedRequestParams

from .transports import Watch, streams


def is_stock(server: MCPServer) -> bool:
    """Return whether `server` is only a description. A class of the user's is used as it is."""
    return type(server) in (MCPServerStdio, MCPServerSse, MCPServerStreamableHttp)


def identity(server: MCPServer) -> Hashable:
    """Return what two servers must have in common to share a connection."""
    if not is_stock(server):
        return id(server)
    own: Any = server
    return _frozen([type(own), own.name, params_of(own), own.message_handler, own.max_list_pages])


def params_of(server: MCPServer) -> dict[str, Any]:
    if not isinstance(server, MCPServerStdio):
        return dict(cast(Any, server).params) if is_stock(server) else {}
    return server.params.model_dump() | {"cwd": Path(server.params.cwd or "").absolute()}


class StockClient:
    """Has the methods of an SDK server that a connection uses, without its layers of retries."""

    def __init__(self, client: Client, most_pages: int | None) -> None:
        self._session = client.session
        self._most_pages = most_pages

    async def list_tools(self, *_: object) -> list[Tool]:
        tools: list[Tool] = []
        cursors: list[str] = []
        while self._most_pages is None or len(cursors) < self._most_pages:
            params = PaginatedRequestParams(cursor=cursors[-1]) if cursors else None
            page = await self._session.list_tools(params=params)
            tools += page.tools
            if not page.next_cursor:
                return tools
            if page.next_cursor in cursors:
                raise ValueError("Its list of tools goes round in a circle")
            cursors.append(page.next_cursor)
        raise ValueError("Its list of tools is longer than max_list_pages")

    async def call_tool(self, name: str, arguments: Any, meta: Any = None) -> CallToolResult:
        return await self._session.call_tool(name, arguments, meta=meta)


@asynccontextmanager
async def connected(
    server: MCPServer, params: dict[str, Any], name: str, watch: Watch, seconds: float | None = None
) -> AsyncGenerator[MCPServer | StockClient]:
    """`seconds` limits each request, and does not count the time a person takes to sign in."""
    own: Any = server
    if is_stock(server):
        async with Client(
            streams(server, params, name, watch),
            cache=None,
            read_timeout_seconds=seconds,
            message_handler=own.message_handler,
            # A result that misses its schema has still happened. Refusing it invites a repeat.
            validate_tool_results=False,
        ) as client:
            yield StockClient(client, own.max_list_pages)
        return
    if getattr(server, "session", None):
        raise ValueError("It is connected already. Pass it to the agent unconnected")
    try:
        await server.connect()
        yield server
    finally:
        await server.cleanup()


def _frozen(value: Any) -> Hashable:
    if isinstance(value, Mapping):
        return frozenset((k, _frozen(v)) for k, v in cast(Mapping[Any, Any], value).items())
    if isinstance(value, list):
        return tuple(map(_frozen, cast(list[Any], value)))
    return value if isinstance(value, Hashable) else id(value)
