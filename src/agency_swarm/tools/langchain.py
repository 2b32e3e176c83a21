"""Use a LangChain tool."""

import inspect
from typing import Any

from agents import FunctionTool
from pydantic import TypeAdapter, ValidationError

from .failures import failure_text, refusal_text
from .functions import as_tool_context
from .names import legal_tool_name
from .scope import unstoppable

_ARGUMENTS = TypeAdapter(dict[str, Any])


def adapt_langchain_tool(tool: Any) -> FunctionTool:
    """Take a LangChain tool, or its class if that needs no arguments."""
    try:
        from langchain_core.tools import BaseTool
        from langchain_core.utils.function_calling import convert_to_openai_function
    except ImportError as error:
        raise ImportError("This needs LangChain. Run: pip install langchain-core") from error

    source: Any = tool() if isinstance(tool, type) else tool
    if not isinstance(source, BaseTool):
        raise TypeError(f"{tool!r} is not a LangChain tool. Pass it to the agent as it is.")
    name = legal_tool_name(source.name)
    schema = {"type": "object", "properties": dict[str, Any]()}
    schema |= convert_to_openai_function(source).get("parameters", {})
    runnable: Any = source
    # LangChain runs a tool in a thread unless it has async code of its own.
    stock = inspect.getattr_static(source, "_arun") is vars(BaseTool)["_arun"]
    in_thread = getattr(source, "coroutine", not stock) in (None, False)

    async def run(call: dict[str, Any]) -> Any:
        result = await runnable.ainvoke(call)
        return getattr(result, "content", result)

    async def on_invoke_tool(ctx: Any, text: str) -> Any:
        ctx = as_tool_context(ctx, name, text)
        try:
            call = {"type": "tool_call", "id": ctx.tool_call_id, "name": runnable.name}
            work = run(call | {"args": _ARGUMENTS.validate_json(text or "{}")})
            return await (unstoppable(ctx.tool_call_id, work) if in_thread else work)
        except Exception as error:
            # The error of another model comes from inside the tool, and may hold its secrets.
            titles = (_ARGUMENTS.validator.title, getattr(runnable.args_schema, "__name__", None))
            if isinstance(error, ValidationError) and error.title in titles:
                return refusal_text(ctx, error)
            return await failure_text(ctx, error)

    return FunctionTool(name, source.description, schema, on_invoke_tool, strict_json_schema=False)
