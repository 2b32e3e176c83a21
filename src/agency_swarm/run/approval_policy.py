"""Keep a durable run from asking for approval of a call that may already have started."""

import copy
from typing import Any

from agents import FunctionTool, RunContextWrapper, Tool

from agency_swarm.blocking import settled
from agency_swarm.tools import SendMessage

from .intercepting import is_idempotent
from .shared import Run


def has_approval_policy(tool: Tool) -> bool:
    """Return whether `tool` can need approval and must not be repeated."""
    if not isinstance(tool, FunctionTool) or isinstance(tool, SendMessage):
        return False
    return bool(tool.needs_approval) and not is_idempotent(tool)


def record_approval_requests(run: Run, tool: Tool) -> Tool:
    """Return `tool` with a `needs_approval` that saves which calls it has stopped.

    After a crash, any other call without a result may have started. If the policy has become
    stricter, an approval would run it again, so it goes on to get the outcome `unknown`.
    """
    if not (isinstance(tool, FunctionTool) and has_approval_policy(tool)):
        return tool
    policy = tool.needs_approval

    async def needs_approval(
        ctx: RunContextWrapper[Any], arguments: dict[str, Any], call_id: str
    ) -> bool:
        was_stopped = call_id in run.approval_call_ids
        if call_id in run.options.in_flight and not was_stopped:
            return False
        is_needed = await settled(policy(ctx, arguments, call_id)) if callable(policy) else policy
        if is_needed and not was_stopped:
            run.approval_call_ids.append(call_id)
            await run.home.thread.flush()
        return is_needed

    recording = copy.copy(tool)
    recording.needs_approval = needs_approval
    return recording
