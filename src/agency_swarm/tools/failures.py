"""What the model, and the run, are told when a call fails."""

from typing import Any

from agents import (
    ModelBehaviorError,
    RunContextWrapper,
    ToolErrorFormatterArgs,
    UserError,
    default_tool_error_function,
)
from agents.tool_context import ToolContext
from pydantic import ValidationError

from agency_swarm.blocking import settled


# The SDK hands a UserError to a tool's failure function as it is, and wraps any other.
class ToolFailure(UserError):
    """A failure whose text is meant for the model. Any other's may hold secrets."""


class UnknownOutcome(ToolFailure):
    """A request was sent and got no answer, so it may have taken effect."""


async def failure_text(ctx: RunContextWrapper[Any], error: Exception) -> str:
    """Pass a failure through the run's formatter, as the SDK does that of a function tool."""
    if isinstance(error, ToolFailure | ModelBehaviorError):
        text = f"Error: {error}"
        # The log gets the message. The frames are only ours, and a cause can quote a secret URL.
        error.__traceback__ = error.__cause__ = None
    else:
        text = default_tool_error_function(ctx, error)
    if not (isinstance(ctx, ToolContext) and ctx.run_config):
        return text
    if (formatter := ctx.run_config.tool_error_formatter) is None:
        return text
    own = formatter(
        ToolErrorFormatterArgs[Any](
            "tool_exception", "function", ctx.tool_name, ctx.tool_call_id, text, ctx, error
        )
    )
    return await settled(own) or text


def refusal_text(ctx: ToolContext[Any], error: ValidationError) -> str:
    return f"{default_tool_error_function(ctx, error)} Error: {explain(error)}"


def explain(error: ValidationError) -> str:
    """Say what is wrong with a model's arguments, in a line."""
    problems = error.errors()
    messages = [problem["msg"].removeprefix("Value error, ") for problem in problems]
    if len(problems) == 1 and problems[0]["type"] == "value_error":
        return messages[0]
    fields = [".".join(map(str, problem["loc"])) for problem in problems]
    return "; ".join(f"{f}: {m}" if f else m for f, m in zip(fields, messages, strict=True))
