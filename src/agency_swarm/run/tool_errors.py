"""Note how each tool call that did not succeed ended, and retry it where the user asked."""

import asyncio
import logging
from collections.abc import Callable, Container
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from agents import FunctionTool, ModelBehaviorError, ToolErrorFormatterArgs
from agents.tool_context import ToolContext

from agency_swarm.blocking import settled
from agency_swarm.records import StepStatus
from agency_swarm.tools.failures import ToolFailure, UnknownOutcome

from .intercepting import Interceptor, is_idempotent

if TYPE_CHECKING:
    from agency_swarm.abilities import Scene

logger = logging.getLogger(__name__)

TOOL_FAILED = "Error: the tool failed."
UNKNOWN_OUTCOME = (
    "The outcome of this call is unknown: the run stopped while it was running. "
    "Check whether it took effect before you repeat it."
)

_FIRST_BACKOFF = 0.1
_LONGEST_BACKOFF = 5.0


@dataclass(frozen=True, slots=True)
class CallOutcome:
    status: StepStatus = "succeeded"
    error: str | None = None
    error_type: str | None = None
    public_output: str | None = None
    """What a server's client sees in place of a result that may quote an exception."""
    interrupted: bool = False
    """Whether the result only closes a call that was running when its invocation stopped."""


SUCCEEDED = CallOutcome()
UNKNOWN = CallOutcome("unknown")


def build_failure(error: BaseException, public_output: str | None = TOOL_FAILED) -> CallOutcome:
    is_safe_to_show = isinstance(error, ToolFailure | ModelBehaviorError)
    public_output = None if is_safe_to_show and public_output is TOOL_FAILED else public_output
    status = "unknown" if isinstance(error, UnknownOutcome) else "failed"
    return CallOutcome(status, repr(error), type(error).__name__, public_output)


class ToolErrors:
    """A run's `tool_error_formatter`, through which every failure that a tool handles passes."""

    def __init__(self, formatter: Any, in_flight: Container[str]) -> None:
        self._formatter = formatter
        self._in_flight = in_flight
        self._raised: set[str] = set()
        self.outcomes: dict[str, CallOutcome] = {}
        """By call id, until the call's result is recorded."""

    async def __call__(self, failure: ToolErrorFormatterArgs[Any]) -> str | None:
        call_id, error = failure.call_id, failure.error
        if failure.kind == "tool_not_found" and call_id in self._in_flight:
            self.outcomes[call_id] = UNKNOWN
            return UNKNOWN_OUTCOME
        if error and not isinstance(error, ModelBehaviorError):
            self._raised.add(call_id)
        text = await self._format(failure)
        if error:
            # The SDK's default text, which None selects, does not quote the exception.
            self.outcomes[call_id] = build_failure(error, None if text is None else TOOL_FAILED)
        elif failure.kind == "tool_not_found":
            self.outcomes[call_id] = CallOutcome("failed", failure.default_message)
        return text

    async def _format(self, failure: ToolErrorFormatterArgs[Any]) -> str | None:
        error = failure.error
        if self._formatter and (text := await settled(self._formatter(failure))) is not None:
            return text
        if isinstance(error, ModelBehaviorError):
            return f"Error: {error}. Call it again with arguments that match its schema."
        scene: Scene | None = vars(failure.run_context).get("scene")
        for ability in getattr(scene.agent, "abilities", ()) if scene and error else ():
            if text := ability.explain(scene, error):
                logger.info("Tool %s failed.", failure.tool_name, exc_info=error)
                return f"{TOOL_FAILED} {text}"
        if error:
            logger.warning("Tool %s failed.", failure.tool_name, exc_info=error)
        return None

    def retrying(self, attempts: int, was_approved: Callable[[str], bool]) -> Interceptor:
        """Return what makes each call up to `attempts` times, for as long as it raises.

        An approval is for one execution, so an approved call is retried only if it is idempotent.
        """

        async def invoke(tool: FunctionTool, ctx: ToolContext[Any], arguments: str) -> Any:
            may_repeat = is_idempotent(tool) or not was_approved(ctx.tool_call_id)
            for number in range(attempts - 1 if may_repeat else 0):
                self._raised.discard(ctx.tool_call_id)
                try:
                    result = await tool.on_invoke_tool(ctx, arguments)
                except ModelBehaviorError:
                    raise
                except Exception as error:
                    logger.warning("Tool %s failed.", tool.name, exc_info=error)
                else:
                    if ctx.tool_call_id not in self._raised:
                        return result
                self.outcomes.pop(ctx.tool_call_id, None)
                await asyncio.sleep(min(_FIRST_BACKOFF * 2**number, _LONGEST_BACKOFF))
            return await tool.on_invoke_tool(ctx, arguments)

        return invoke

    async def skip_in_flight(
        self, tool: FunctionTool, ctx: ToolContext[Any], arguments: str
    ) -> Any:
        """An interceptor that does not repeat a call which was running when its process died."""
        if ctx.tool_call_id in self._in_flight and not is_idempotent(tool):
            self.outcomes[ctx.tool_call_id] = UNKNOWN
            return UNKNOWN_OUTCOME
        return await tool.on_invoke_tool(ctx, arguments)
