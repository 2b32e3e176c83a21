"""Tools: your own, ready-made ones, and those with which agents talk to each other."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from agency_swarm.extras import has_extra, require_extra

from .base_tool import BaseTool
from .functions import function_tool
from .handoff import Handoff
from .send_message import SendMessage

if TYPE_CHECKING:
    from .built_in.attachment import LoadFileAttachment
    from .built_in.interpreter import IPythonInterpreter as IPythonInterpreter
    from .built_in.present import PresentFiles
    from .built_in.shell import PersistentShellTool
    from .factory import ToolFactory
    from .openapi import validate_openapi_spec
    from .outputs import (
        tool_output_file_from_file_id,
        tool_output_file_from_path,
        tool_output_file_from_url,
        tool_output_image_from_file_id,
        tool_output_image_from_path,
    )

__all__ = [
    "BaseTool",
    "Handoff",
    "LoadFileAttachment",
    "PersistentShellTool",
    "PresentFiles",
    "SendMessage",
    "ToolFactory",
    "function_tool",
    "tool_output_file_from_file_id",
    "tool_output_file_from_path",
    "tool_output_file_from_url",
    "tool_output_image_from_file_id",
    "tool_output_image_from_path",
    "validate_openapi_spec",
]
if has_extra("jupyter"):
    __all__ += ["IPythonInterpreter"]

_ON_DEMAND = {
    "IPythonInterpreter": ".built_in.interpreter",
    "LoadFileAttachment": ".built_in.attachment",
    "PersistentShellTool": ".built_in.shell",
    "PresentFiles": ".built_in.present",
    "ToolFactory": ".factory",
    "validate_openapi_spec": ".openapi",
    **{name: ".outputs" for name in __all__ if name.startswith("tool_output_")},
}


def __getattr__(name: str) -> Any:
    if name not in _ON_DEMAND:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if name == "IPythonInterpreter":
        require_extra("jupyter", name)
    return getattr(import_module(_ON_DEMAND[name], __name__), name)
