"""Make a tool from a function."""

import functools
import inspect
import uuid
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from typing import Any, TypedDict, Unpack, overload

import agents
from agents import (
    AgentBase,
    FunctionTool,
    RunContextWrapper,
    ToolInputGuardrail,
    ToolOutputGuardrail,
)
from agents.function_schema import DocstringStyle, function_schema
from agents.tool import (
    FunctionToolCustomDataExtractor,
    ToolCaller,
    ToolErrorFunction,
    ToolTimeoutBehavior,
)
from agents.tool_context import ToolContext

from .approval import on_validated_arguments
from .calling import call_tool_body
from .scope import mark_call_failed, track_call
from .threads import still_running

_call_id: ContextVar[str | None] = ContextVar("call_id", default=None)


class ToolOptions(TypedDict, total=False):
    idempotent: bool
    name_override: str | None
    description_override: str | None
    docstring_style: DocstringStyle | None
    use_docstring_info: bool
    failure_error_function: ToolErrorFunction | None
    strict_mode: bool
    is_enabled: bool | Callable[[RunContextWrapper[Any], AgentBase[Any]], bool | Awaitable[bool]]
    needs_approval: bool | Callable[[RunContextWrapper[Any], dict[str, Any], str], Awaitable[bool]]
    tool_input_guardrails: list[ToolInputGuardrail[Any]] | None
    tool_output_guardrails: list[ToolOutputGuardrail[Any]] | None
    timeout: float | None
    timeout_behavior: ToolTimeoutBehavior
    timeout_error_function: ToolErrorFunction | None
    defer_loading: bool
    custom_data_extractor: FunctionToolCustomDataExtractor | None
    allowed_callers: list[ToolCaller] | None
    output_type: Any
    output_json_schema: dict[str, Any] | None


def as_tool_context(
    ctx: RunContextWrapper[Any] | None, name: str, arguments: str
) -> ToolContext[Any]:
    """Complete the context of a call made by hand, as tests of a tool do."""
    if isinstance(ctx, ToolContext):
        return ctx
    ctx = ctx or RunContextWrapper(None)
    return ToolContext(ctx.context, ctx.usage, name, f"call_{uuid.uuid4().hex}", arguments)


def _make_async(function: Callable[..., Any], *, has_timeout: bool) -> Callable[..., Any]:
    @functools.wraps(function)
    async def call(*args: Any, **kwargs: Any) -> Any:
        body = functools.partial(function, *args, **kwargs)
        return await call_tool_body(body, _call_id.get(), has_timeout=has_timeout)

    return call


def _report_failures(format_error: ToolErrorFunction) -> ToolErrorFunction:
    """A tool's own `failure_error_function` bypasses the run's formatter, which notes failures."""

    def report(ctx: RunContextWrapper[Any], error: Exception) -> Any:
        mark_call_failed(_call_id.get(), error)
        return format_error(ctx, error)

    return report


def _adapted(function: Callable[..., Any], options: dict[str, Any]) -> FunctionTool:
    idempotent = (options := dict(options)).pop("idempotent", False)
    if inspect.isroutine(function) and not inspect.iscoroutinefunction(function):
        has_timeout = options.get("timeout") is not None
        function = _make_async(function, has_timeout=has_timeout)
        if has_timeout and not options.get("timeout_error_function"):
            options["timeout_error_function"] = still_running
    if format_error := options.get("failure_error_function"):
        options["failure_error_function"] = _report_failures(format_error)
    tool: FunctionTool = agents.function_tool(function, **options)
    invoke = tool.on_invoke_tool

    async def on_invoke_tool(ctx: Any, arguments: str) -> Any:
        ctx = as_tool_context(ctx, tool.name, arguments)
        _call_id.set(ctx.tool_call_id)
        with track_call(ctx.tool_call_id):
            return await invoke(ctx, arguments)

    tool.on_invoke_tool = on_invoke_tool
    vars(tool)["idempotent"] = idempotent
    if callable(policy := tool.needs_approval):
        schema = function_schema(function, name_override=tool.name, strict_json_schema=False)
        tool.needs_approval = on_validated_arguments(policy, schema.params_pydantic_model)
    return tool


@overload
def function_tool(func: Callable[..., Any], **options: Unpack[ToolOptions]) -> FunctionTool: ...
@overload
def function_tool(
    **options: Unpack[ToolOptions],
) -> Callable[[Callable[..., Any]], FunctionTool]: ...
def function_tool(
    func: Callable[..., Any] | None = None, **options: Any
) -> FunctionTool | Callable[[Callable[..., Any]], FunctionTool]:
    """The SDK's decorator, with the same options and `idempotent`.

    A sync function can have a `timeout` too. Its tools can be called by hand, as
    `await tool.on_invoke_tool(None, json_text)`.
    """
    if func is None:
        return lambda function: _adapted(function, options)
    return _adapted(func, options)
