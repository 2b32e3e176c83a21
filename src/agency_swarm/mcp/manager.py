"""`MCPManager`: the servers of one agent or agency, as a source of tools."""

import asyncio
import logging
from collections.abc import Mapping, Sequence
from functools import partial
from time import monotonic
from typing import Any, cast

from agents import Agent, FunctionTool, RunContextWrapper, Tool
from agents.agent import MCPConfig

from agency_swarm.blocking import run_sync
from agency_swarm.tools.owner import Owner, get_owner

from . import background
from .connection import Connection
from .declared import DeclaredServer, Server, servers_from
from .errors import MCPConnectionError, SignInRequired
from .oauth.config import MCPServerOAuth
from .oauth.users import User, user_of
from .options import MCPConnection, MCPOAuthConfig
from .sign_in_tool import SignIn, SignInTool
from .signed_in import SIGN_IN_TOOL, UserConnection
from .toolset import Toolset

logger = logging.getLogger("agency_swarm.mcp")

_RETRY_SECONDS = 30
_SWEEP_SECONDS = 60


class MCPManager:
    """It only checks its options at construction. Servers are connected at first use."""

    def __init__(
        self,
        *,
        mcp_servers: Sequence[DeclaredServer] | None = None,
        mcp_url: str | MCPConnection | None = None,
        mcp_urls: Sequence[str | MCPConnection] | None = None,
        mcp_api_key: str | None = None,
        mcp_authorization_token: str | None = None,
        mcp_headers: Mapping[str, str] | None = None,
        mcp_oauth: MCPOAuthConfig | Mapping[str, Any] | None = None,
        mcp_timeout: float = 30,
        mcp_config: MCPConfig | None = None,
    ) -> None:
        for option, value in (("mcp_servers", mcp_servers), ("mcp_urls", mcp_urls)):
            if not isinstance(value, list | tuple | None):
                raise TypeError(f"{option} is a list. Put the server in one: {option}=[...].")
        shared = MCPConnection(
            headers=mcp_headers,
            oauth=mcp_oauth,
            api_key=mcp_api_key,
            authorization_token=mcp_authorization_token,
            timeout=mcp_timeout,
        )
        declared = [*(mcp_servers or ()), *filter(None, [mcp_url]), *(mcp_urls or ())]
        # Those that need a sign-in go last, so that signing in renames no tool of the others.
        self.servers = sorted(servers_from(declared, shared), key=lambda s: s.oauth is not None)
        self._config = mcp_config
        self._toolsets: dict[tuple[int, User | None, Owner | None], Toolset] = {}
        self._swept_at = monotonic()
        self._sign_ins = {s.name: partial(self._sign_in, s) for s in self.servers if s.oauth}
        self._sign_in_tools: dict[int, tuple[SignInTool, object]] = {}

    async def extend(
        self, tools: list[Tool], ctx: RunContextWrapper[Any], agent: Agent[Any] | None
    ) -> list[Tool]:
        """Return `tools` with the servers' own. It fails only if every server does."""
        user = user_of(ctx) if self._sign_ins else None
        toolsets = [self._toolset(server, user) for server in self.servers]
        connections = [toolset.connection for toolset in toolsets]
        failures = await _connect(connections, has_tools=bool(self._sign_ins))
        owner = get_owner(ctx.context)
        toolsets = [self._select_session(toolset, owner) for toolset in toolsets]
        private = [each.connection for each in toolsets if each.connection not in connections]
        has_tools = bool(self._sign_ins) or len(private) < len(toolsets)
        failures += await _connect(private, has_tools)
        tools = self.with_sign_in(tools) if self._sign_ins else list(tools)
        config = self._config or (agent.mcp_config if agent else MCPConfig())
        taken = {tool.name for tool in tools}
        for toolset in toolsets:
            # A background retry may have just opened the shared session of a server that was down.
            is_shared_session = self._select_session(toolset, owner) is not toolset
            if toolset.connection.tools is None or is_shared_session:
                continue
            try:
                listed = await toolset.listed(ctx, agent)
            except MCPConnectionError as error:
                failures.append(error)
                continue
            for each in listed:
                tools.append(toolset.function_tool(each, agent, config, taken))
                taken.add(tools[-1].name)
        if failures and len(failures) == len(toolsets) and not self._sign_ins:
            for other in failures[1:]:
                logger.warning("%s", other)
            raise failures[0]
        for failure in failures:
            logger.warning("%s Going on without its tools.", failure)
        return tools

    @property
    def signs_users_in(self) -> bool:
        return bool(self._sign_ins)

    async def access_token(self, server: Server, ctx: RunContextWrapper[Any]) -> str | None:
        """Return the user's token for one of `servers`, or None if they have yet to sign in."""
        connection = cast(UserConnection, self._toolset(server, user_of(ctx)).connection)
        return await background.run(connection.access_token(ctx))

    async def get_tools(
        self, context: RunContextWrapper[Any] | None = None, agent: Agent[Any] | None = None
    ) -> list[FunctionTool]:
        """Connect now, and return the tools as `agent` would get them in `context`."""
        tools = await self.extend([], context or RunContextWrapper(None), agent)
        return cast(list[FunctionTool], tools)

    def get_tools_sync(
        self, context: RunContextWrapper[Any] | None = None, agent: Agent[Any] | None = None
    ) -> list[FunctionTool]:
        return run_sync(self.get_tools(context, agent))

    def _select_session(self, toolset: Toolset, owner: Owner | None) -> Toolset:
        """Return the toolset of `owner` if the server keeps sessions, and otherwise `toolset`."""
        if toolset.connection.has_session and not toolset.server.oauth:
            return self._toolset(toolset.server, None, owner)
        return toolset

    def _toolset(self, server: Server, user: User | None, owner: Owner | None = None) -> Toolset:
        user = user if server.oauth else None
        key = id(server), user, owner
        if toolset := self._toolsets.get(key):
            return toolset
        self._sweep()
        return self._toolsets.setdefault(key, Toolset(server, user, owner))

    def _sweep(self) -> None:
        """Forget the users who have gone. The pool then drops their connections as orphans."""
        if self._swept_at < monotonic() - _SWEEP_SECONDS:
            self._swept_at = monotonic()
            for key, toolset in self._toolsets.copy().items():
                if toolset.connection.is_spare:
                    self._toolsets.pop(key, None)

    async def _sign_in(self, server: Server, ctx: RunContextWrapper[Any] | None) -> None:
        connection = cast(UserConnection, self._toolset(server, user_of(ctx)).connection)
        await connection.sign_in(cast(MCPServerOAuth, server.oauth))

    def with_sign_in(self, tools: list[Tool]) -> list[Tool]:
        """An agent's own servers and its agency's share the one tool."""
        earlier = next((tool for tool in tools if tool.name == SIGN_IN_TOOL), None)
        if id(earlier) not in self._sign_in_tools:
            if not isinstance(earlier, SignInTool | None):
                raise ValueError(f"The tool name {SIGN_IN_TOOL} is reserved. Rename your tool.")
            theirs: Mapping[str, SignIn] = earlier.servers if earlier else {}
            if both := sorted(self._sign_ins.keys() & theirs):
                raise ValueError(
                    f"The agent and its agency both have an MCP server named {both[0]!r}. "
                    "Keep one, or give each its own name."
                )
            self._sign_in_tools[id(earlier)] = SignInTool({**theirs, **self._sign_ins}), earlier
        return [*(t for t in tools if t is not earlier), self._sign_in_tools[id(earlier)][0]]


async def _connect(connections: list[Connection], has_tools: bool) -> list[MCPConnectionError]:
    """Open those that have listed no tools yet, all at once, and return the failures."""
    waiting = [connection for connection in connections if connection.tools is None]
    if has_tools or len(waiting) < len(connections):
        # A server that has failed before does not hold up a run that has others.
        for failed in [connection for connection in waiting if connection.retry_at]:
            waiting.remove(failed)
            if failed.retry_at < monotonic():
                failed.retry_at = monotonic() + _RETRY_SECONDS
                background.submit(_open(failed))
    if not waiting:
        return []
    outcomes = await asyncio.gather(*(background.run(_open(each)) for each in waiting))
    return [failure for failure in outcomes if failure]


async def _open(connection: Connection) -> MCPConnectionError | None:
    try:
        await connection.open()
    except SignInRequired:
        pass
    except MCPConnectionError as error:
        connection.retry_at = monotonic() + _RETRY_SECONDS
        return error
    connection.retry_at = 0.0
    return None
