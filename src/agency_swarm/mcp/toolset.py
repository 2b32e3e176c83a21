"""One connection's tools, as function tools."""

import asyncio
import copy
import hashlib
import logging
import re
from collections.abc import Container
from typing import Any, cast

from agents import (
    Agent,
    FunctionTool,
    RunContextWrapper,
)
from agents.agent import MCPConfig
from agents.mcp import MCPUtil, ToolFilterContext
from mcp import Tool
from mcp.types import CallToolResult, TextContent

from agency_swarm.blocking import settled
from agency_swarm.tools.failures import failure_text
from agency_swarm.tools.functions import as_tool_context
from agency_swarm.tools.owner import Owner

from . import background
from .clients import is_stock
from .declared import Server
from .errors import MCPToolError
from .oauth.users import User
from .pool import default_mcp_manager

logger = logging.getLogger("agency_swarm.mcp")

_ILLEGAL = re.compile(r"[^A-Za-z0-9_-]")
_LONGEST_NAME = 64


class Toolset:
    def __init__(self, server: Server, user: User | None, owner: Owner | None = None) -> None:
        self.server = server
        self.connection = default_mcp_manager.connection(server, user, self, owner)
        self._stock = is_stock(server.definition)
        # The SDK's tools take their options from a server and call it. This one has the
        # user's options, and the pooled connection's calls.
        self._front = copy.copy(server.definition)
        vars(self._front)["call_tool"] = self._call
        self._made: dict[tuple[str | None, str], tuple[Tool, FunctionTool, object]] = {}

    async def listed(self, ctx: RunContextWrapper[Any], agent: Agent[Any] | None) -> list[Tool]:
        """Return the tools that this agent may use in this run."""
        if not self._stock:
            return await background.run(self.connection.ask_for_tools(ctx, agent))
        tools = self.connection.tools or []
        wanted: Any = getattr(self.server.definition, "tool_filter", None)
        if wanted is None:
            return tools
        if callable(wanted):
            asking = ToolFilterContext(ctx, cast(Agent[Any], agent), self.server.name)
            return [tool for tool in tools if await _passes(wanted, asking, tool)]
        allowed, blocked = wanted.get("allowed_tool_names"), wanted.get("blocked_tool_names") or ()
        return [
            t for t in tools if (allowed is None or t.name in allowed) and t.name not in blocked
        ]

    def function_tool(
        self, tool: Tool, agent: Agent[Any] | None, config: MCPConfig, taken: Container[str]
    ) -> FunctionTool:
        """Return the same object for as long as the definition and the free name are the same."""
        name = self._name(tool.name, config.get("include_server_in_tool_names", False), taken)
        # By the agent's name: a structure asks a new copy of it for each typed answer.
        key = agent.name if agent else None, name
        known, made, owner = self._made.get(key, (None, None, None))
        if made is None or owner is not agent or not (known is tool or known == tool):
            made = self._converted(tool, name, agent, config)
        if known is not tool or owner is not agent:
            self._made[key] = tool, made, agent
        return made

    def _converted(
        self, tool: Tool, name: str, agent: Agent[Any] | None, config: MCPConfig
    ) -> FunctionTool:
        strict = config.get("convert_schemas_to_strict", False)
        on_failure = config.get("failure_error_function", failure_text)
        # Given the agent, the SDK would tie approvals to its own RunState, which ours replaces.
        made = MCPUtil.to_function_tool(tool, self._front, strict, None, on_failure, name)
        if agent and (made.needs_approval or agent.mcp_config.get("tool_needs_approval")):
            # A policy is given the server, and may compare it with the user's own object.
            original = MCPUtil.to_function_tool(tool, self.server.definition, False, agent)
            made.needs_approval = original.needs_approval
        invoke = made.on_invoke_tool

        async def on_invoke_tool(ctx: Any, arguments: str) -> Any:
            return await invoke(as_tool_context(ctx, name, arguments), arguments)

        made.on_invoke_tool = on_invoke_tool
        return made

    def _name(self, own: str, prefixed: bool, taken: Container[str]) -> str:
        name = own if own.isidentifier() and own.isascii() else _ILLEGAL.sub("_", own)
        if prefixed or name in taken:
            name = f"mcp_{_ILLEGAL.sub('_', self.server.name).strip('_-')}__{name}"
        while name in taken or not 0 < len(name) <= _LONGEST_NAME:
            digest = hashlib.sha256(f"{own} {name}".encode()).hexdigest()[:8]
            name = f"{name[: _LONGEST_NAME - 9]}_{digest}"
        return name

    async def _call(self, tool: str, arguments: Any, **meta: Any) -> CallToolResult:
        result = await background.run(self._answer(tool, arguments, meta), detach=self._stock)
        if result.is_error:
            texts = [part.text for part in result.content if isinstance(part, TextContent)]
            raise MCPToolError("\n".join(texts) or str(result.structured_content or "It failed."))
        return result

    async def _answer(self, tool: str, arguments: Any, meta: dict[str, Any]) -> CallToolResult:
        """Repeat a call that got no result only if the user has set `max_retry_attempts`."""
        own: Any = self.server.definition
        retries, attempt = own.max_retry_attempts if self._stock else 0, 0
        while True:
            try:
                return await self.connection.call(tool, arguments, self.server.call_seconds, **meta)
            except MCPToolError:
                if attempt == retries:
                    raise
            longest = own.retry_backoff_seconds_max
            delay = own.retry_backoff_seconds_base * 2**attempt
            await asyncio.sleep(delay if longest is None else min(delay, longest))
            attempt += 1


async def _passes(wanted: Any, asking: ToolFilterContext, tool: Tool) -> bool:
    try:
        return bool(await settled(wanted(asking, tool)))
    except Exception:
        logger.exception("The tool filter failed, so %s is left out.", tool.name)
        return False
