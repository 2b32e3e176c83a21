"""Tools that are not known until a run needs them."""

from collections.abc import Iterable
from typing import Any, Protocol

from agents import Agent, RunContextWrapper, Tool


class ToolSource(Protocol):
    async def extend(
        self, tools: list[Tool], ctx: RunContextWrapper[Any], agent: Agent[Any]
    ) -> list[Tool]:
        """Return `tools` with this source's own, leaving the list and its members as they are.

        It is asked before every model call. Requests are encoded once for the same tool objects.
        """
        ...


async def extended(
    tools: list[Tool], sources: Iterable[ToolSource], ctx: RunContextWrapper[Any], agent: Agent[Any]
) -> list[Tool]:
    for source in sources:
        tools = await source.extend(tools, ctx, agent)
    return tools
