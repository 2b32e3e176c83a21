"""What a tool or an agent returned, as MCP content."""

from typing import Any, cast

from agents import ToolOutputFileContent, ToolOutputImage, ToolOutputText
from fastmcp.tools import ToolResult
from mcp.types import ContentBlock, ImageContent, TextContent
from pydantic_core import from_json

from agency_swarm.integrations.narrator import answer_text

_PARTS = (ToolOutputText, ToolOutputImage, ToolOutputFileContent)


def result_of(output: object) -> ToolResult:
    """An object comes as JSON text, and as structured content too."""
    parts = cast(list[object], output) if isinstance(output, list) else [output]
    if parts and all(isinstance(part, _PARTS) for part in parts):
        return ToolResult([_block(part) for part in parts])
    text = answer_text(cast(Any, output))
    is_object = not isinstance(output, str) and text.startswith("{")
    return ToolResult([_block(text)], from_json(text) if is_object else None)


def _block(part: object) -> ContentBlock:
    if isinstance(part, ToolOutputImage) and (part.image_url or "").startswith("data:"):
        kind, _, data = str(part.image_url).removeprefix("data:").partition(";base64,")
        return ImageContent(type="image", data=data, mime_type=kind)
    text = part.text if isinstance(part, ToolOutputText) else answer_text(part)
    return TextContent(type="text", text=text)
