"""From what a user lists as a tool to the SDK's object."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any, cast, get_args, get_origin

from agents import Tool, UserError

from .base_tool import BaseTool, adapt_base_tool
from .functions import function_tool
from .names import legal_tool_name

_TOOL_TYPES = tuple(get_origin(kind) or kind for kind in get_args(Tool))

DeclaredTool = Tool | type[BaseTool] | Callable[..., Any]


def as_tool(tool: object) -> Tool:
    if isinstance(tool, _TOOL_TYPES):
        return cast(Tool, tool)
    if isinstance(tool, type) and issubclass(tool, BaseTool):
        return adapt_base_tool(tool)
    if isinstance(tool, BaseTool):
        raise TypeError(f"Pass the class {type(tool).__name__} as a tool, not an instance of it.")
    if isinstance(tool, type) and issubclass(tool, _TOOL_TYPES):
        raise TypeError(f"Pass an instance as a tool: {tool.__name__}(...), not the class.")
    if inspect.isfunction(tool) or inspect.ismethod(tool):
        return _from_function(tool)
    raise TypeError(
        f"{tool!r} is not a tool. Pass a function, a BaseTool class or one of the SDK's tools. "
        "ToolFactory converts other kinds."
    )


def _from_function(function: Callable[..., Any]) -> Tool:
    if function.__name__ == "<lambda>":
        raise TypeError("A lambda has no name to show the model. Define the tool with def.")
    name = legal_tool_name(function.__name__)
    try:
        return function_tool(function, name_override=name)
    except UserError:
        # Strict schemas cannot express some parameters, such as a dict.
        return function_tool(function, name_override=name, strict_mode=False)


def tool_identity(tool: Tool) -> str:
    """Return what must differ between two tools of one agent."""
    config: Mapping[str, Any] = getattr(tool, "tool_config", None) or {}
    return f"{getattr(tool, 'qualified_name', tool.name)} {config.get('server_label', '')}".strip()
