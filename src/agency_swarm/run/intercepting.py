"""Stand between the SDK and a tool's own code, for one run."""

import copy
import inspect
from collections.abc import Awaitable, Callable
from typing import Any

from agents import FunctionTool, Tool
from agents.tool_context import ToolContext

from agency_swarm.tools import SendMessage
from agency_swarm.tools.scope import track_call, unstoppable

Interceptor = Callable[[FunctionTool, ToolContext[Any], str], Awaitable[Any]]
"""Gives a call's result. To have the tool run, it awaits `tool.on_invoke_tool(ctx, arguments)`."""


def intercepted(tool: Tool, interceptor: Interceptor) -> Tool:
    if not isinstance(tool, FunctionTool) or isinstance(tool, SendMessage):
        return tool

    async def on_invoke_tool(ctx: Any, arguments: str) -> Any:
        return await interceptor(tool, ctx, arguments)

    stand_in = copy.copy(tool)
    stand_in.on_invoke_tool = on_invoke_tool
    return stand_in


def is_idempotent(tool: FunctionTool) -> bool:
    return getattr(tool, "idempotent", False)


def runs_in_thread(tool: Tool) -> bool:
    """Return whether `tool` is a sync function under `agents.function_tool`."""
    if not isinstance(tool, FunctionTool) or inspect.isfunction(tool.on_invoke_tool):
        return False
    function = getattr(tool, "__wrapped__", None)
    return inspect.isroutine(function) and not inspect.iscoroutinefunction(function)


async def shield_thread(tool: FunctionTool, ctx: ToolContext[Any], arguments: str) -> Any:
    """An interceptor that keeps the result of a call which a cancel cannot stop."""
    with track_call(ctx.tool_call_id):
        return await unstoppable(ctx.tool_call_id, tool.on_invoke_tool(ctx, arguments))
