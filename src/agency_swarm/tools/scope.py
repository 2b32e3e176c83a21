"""What a running tool may ask of the run around it."""

import asyncio
from collections.abc import Awaitable
from concurrent.futures import Future
from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar
from typing import Any, Protocol

from agents import Agent, FunctionTool
from agents.tool_context import ToolContext

from .agent_tool import AgentToolOptions


class CallScope(Protocol):
    """Accounts for the calls of one agent."""

    def track(self, call_id: str) -> AbstractContextManager[None]:
        """While entered, a stopped run waits for the current task before it closes the call."""
        ...

    def mark_failed(self, call_id: str, error: Exception) -> None:
        """Record the call's result, which describes `error`, as a failed step."""
        ...

    def record_when_done(
        self, call_id: str, outcome: asyncio.Future[Any], thread_outcome: Future[Any] | None
    ) -> None:
        """Record the result of a call that goes on although it was cancelled."""
        ...


class ToolScope(Protocol):
    @property
    def user(self) -> str | None:
        """Whose thread the run is on."""
        ...

    @property
    def agency_name(self) -> str | None: ...

    @property
    def calls(self) -> CallScope: ...

    async def delegate(
        self, call_id: str, recipient: Agent[Any], text: str, instructions: str | None
    ) -> str:
        """Have `recipient` answer `text`, and return its answer or an error as text."""
        ...

    async def call_agent_tool(
        self, options: AgentToolOptions, tool: FunctionTool, ctx: ToolContext[Any], arguments: str
    ) -> Any:
        """Have the agent behind an `as_tool` tool answer the call, inside this run."""
        ...


current_scope: ContextVar[ToolScope | None] = ContextVar("current_scope", default=None)


def track_call(call_id: str) -> AbstractContextManager[None]:
    scope = current_scope.get()
    return scope.calls.track(call_id) if scope else nullcontext()


def mark_call_failed(call_id: str | None, error: Exception) -> None:
    if call_id and (scope := current_scope.get()):
        scope.calls.mark_failed(call_id, error)


async def unstoppable[T](
    call_id: str | None, work: Awaitable[T], thread_outcome: Future[T] | None = None
) -> T:
    """Await `work`, which runs in a thread and so has its effect even if the run is cancelled.

    The thread itself completes `thread_outcome`, so that the result can be saved even after the
    event loop has stopped.
    """
    outcome = asyncio.ensure_future(work)
    try:
        return await asyncio.shield(outcome)
    except asyncio.CancelledError:
        if call_id and (scope := current_scope.get()):
            scope.calls.record_when_done(call_id, outcome, thread_outcome)
        raise
