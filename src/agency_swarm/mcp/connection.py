"""One server's connection: opened when needed, and again after it ends."""

import asyncio
import logging
import time
from contextlib import AsyncExitStack
from typing import Any
from weakref import WeakSet

import httpx2
from agents import AgentBase, RunContextWrapper
from agents.mcp import MCPServer
from mcp import MCPError, Tool
from mcp.shared.exceptions import ConnectionClosedError, RequestTimeoutError, SessionNotFoundError
from mcp.types import CallToolResult

from agency_swarm.blocking import detached

from .clients import StockClient, connected, is_stock, params_of
from .declared import Server
from .errors import MCPConnectionError, MCPToolError, MCPUnknownOutcome, innermost, reason
from .transports import Watch

logger = logging.getLogger("agency_swarm.mcp")

_UNCERTAIN = "The call may have taken effect, so check before you repeat it."


class _Session:
    def __init__(self) -> None:
        self.watch = Watch()
        self.settled = asyncio.Event()
        self.client: MCPServer | StockClient | None = None
        self.failure: MCPConnectionError | None = None
        self.task: asyncio.Task[None]


class Connection:
    """Its attributes can be read from any thread. Its methods run on the background loop."""

    def __init__(self, server: Server) -> None:
        self.server = server
        self.tools: list[Tool] | None = None
        """As last listed. They stay while the server is down, and a call brings it back."""
        self.retry_at = 0.0
        """After a failure to connect, when runs that can do without the server try it again."""
        self.has_session = False
        """Whether the HTTP server kept a session at the last connection."""
        self.used_at = time.monotonic()
        self.holders: WeakSet[object] = WeakSet()
        self._params = params_of(server.definition)
        self._session: _Session | None = None

    @property
    def is_spare(self) -> bool:
        """Whether to let go of it, though an agent still has its server."""
        return False

    async def open(self) -> tuple[MCPServer | StockClient, Watch]:
        self.used_at = time.monotonic()
        session = self._own_session()
        if session is None or session.watch.ended.is_set():
            # Only its task: a failure's traceback would chain each session to all before it.
            previous, session = session and session.task, _Session()
            session.task = detached(self._live(session, previous))
            self._session = session
        await session.settled.wait()
        if session.client is None:
            raise session.failure or MCPConnectionError(f"{self.server.name!r} was shut down.")
        return session.client, session.watch

    async def close(self) -> None:
        self.tools, self.retry_at = None, 0.0
        if session := self._own_session():
            session.watch.ended.set()
            if not session.settled.is_set():
                session.task.cancel()
                session.settled.set()
            await asyncio.wait([session.task])

    async def ask_for_tools(
        self, ctx: RunContextWrapper[Any], agent: AgentBase[Any] | None, again: bool = True
    ) -> list[Tool]:
        """For a server class of the user's, whose tools may depend on who asks."""
        client, watch = await self.open()
        try:
            async with asyncio.timeout(self.server.connect_seconds):
                return await client.list_tools(ctx, agent)
        except Exception as error:
            watch.ended.set()
            if isinstance(error, ConnectionClosedError | SessionNotFoundError) and again:
                return await self.ask_for_tools(ctx, agent, again=False)
            raise self._explained(error, watch) from error

    async def call(
        self, tool: str, arguments: Any, seconds: float | None, **meta: Any
    ) -> CallToolResult:
        try:
            try:
                return await self._call(tool, arguments, seconds, meta)
            except SessionNotFoundError:
                # The server turned the request away unread, so this is no repeat.
                return await self._call(tool, arguments, seconds, meta)
        except (MCPConnectionError, MCPError) as error:
            raise MCPToolError(str(error)) from error

    async def _call(
        self, tool: str, arguments: Any, seconds: float | None, meta: dict[str, Any]
    ) -> CallToolResult:
        client, watch = await self.open()
        try:
            async with asyncio.timeout(seconds):
                return await client.call_tool(tool, arguments, **meta)
        except TimeoutError:
            raise MCPUnknownOutcome(f"No answer came in {seconds} seconds. {_UNCERTAIN}") from None
        except RequestTimeoutError as error:
            raise MCPUnknownOutcome(f"{error}. {_UNCERTAIN}") from error
        except SessionNotFoundError:
            watch.ended.set()
            raise
        except ConnectionClosedError as error:
            # A stock transport says by itself whether the whole session has ended.
            if not is_stock(self.server.definition):
                watch.ended.set()
            if isinstance(error.__cause__, httpx2.ConnectError):
                raise self._explained(error, watch) from error
            raise MCPUnknownOutcome(self._lost()) from error

    async def _live(self, session: _Session, previous: asyncio.Task[None] | None) -> None:
        # One task opens and closes a client, as anyio requires.
        server, watch = self.server, session.watch
        try:
            if previous:
                await asyncio.wait([previous])
            params = await self._connect_params()
            async with AsyncExitStack() as stack:
                async with asyncio.timeout(server.connect_seconds):
                    opening = connected(server.definition, params, server.name, watch)
                    client = await stack.enter_async_context(opening)
                    self.has_session = watch.has_session
                    self.tools = await client.list_tools() if is_stock(server.definition) else []
                session.client = client
                session.settled.set()
                await self._stay_open(watch)
        except Exception as error:
            logger.debug("The session with %r ended.", server.name, exc_info=True)
            session.failure = self._explained(error, watch)
        finally:
            watch.ended.set()
            session.settled.set()

    async def _stay_open(self, watch: Watch) -> None:
        await watch.ended.wait()

    async def _connect_params(self) -> dict[str, Any]:
        return self._params

    def _explained(self, error: Exception, watch: Watch) -> MCPConnectionError:
        leaf = innermost(error)
        if isinstance(leaf, TimeoutError):
            seconds = self.server.connect_seconds
            why = f"No answer came in {seconds} seconds. If it needs more, raise mcp_timeout"
        elif any(isinstance(each, httpx2.ConnectError) for each in (leaf, leaf.__cause__)):
            why = f"Could not reach it: {reason(leaf.__cause__ or leaf)}"
        elif watch.http_status >= 400:
            what = "credentials" if watch.http_status in (401, 403) else "URL and transport"
            why = f"It answered HTTP {watch.http_status}. Check the {what}"
        else:
            why = reason(leaf)
        failure = MCPConnectionError(f"MCP server {self.server.name!r} is unavailable. {why}.")
        failure.__cause__ = error
        if watch.stderr:
            # A note, which is for the developer: the model is told only the message.
            failure.add_note("\n".join(["The end of its stderr:", *watch.stderr.copy()]))
        return failure

    def _lost(self) -> str:
        return f"The connection to {self.server.name!r} was lost. {_UNCERTAIN}"

    def _own_session(self) -> _Session | None:
        """One from before a fork is the parent's."""
        session, loop = self._session, asyncio.get_running_loop()
        return session if session and session.task.get_loop() is loop else None
