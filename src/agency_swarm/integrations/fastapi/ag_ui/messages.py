"""From AG-UI's messages to history items."""

import mimetypes
from collections.abc import Iterable
from typing import Any

from ag_ui.core import AssistantMessage, Message, ToolMessage

from agency_swarm.history.items import Item, message
from agency_swarm.integrations.errors import Refused


def items_of(messages: Iterable[Message]) -> list[Item]:
    """What delegates said, reasoning and activity are for display, and are left out."""
    items: list[Item] = []
    for each in messages:
        if each.subagent_run_id or each.role in ("activity", "reasoning"):
            continue
        if isinstance(each, AssistantMessage):
            items += [message("assistant", each.content)] if each.content else []
            items += [
                {
                    "type": "function_call",
                    "call_id": call.id,
                    **call.function.model_dump(include={"name", "arguments"}),
                }
                for call in each.tool_calls or ()
            ]
        elif isinstance(each, ToolMessage):
            output = _content(each.content)
            items.append(
                {"type": "function_call_output", "call_id": each.tool_call_id, "output": output}
            )
        else:
            items.append({"type": "message", "role": each.role, "content": _content(each.content)})
    return items


def _content(content: Any) -> str | list[Item]:
    return content if isinstance(content, str) else [_part(part) for part in content]


def _part(part: Any) -> Item:
    if part.type == "text":
        return {"type": "input_text", "text": part.text}
    if part.type not in ("image", "document"):
        raise Refused(422, f"A message can hold text, images and documents, not {part.type}.")
    source, is_image = part.source, part.type == "image"
    item = {"type": "input_image", "detail": "auto"} if is_image else {"type": "input_file"}
    if source.type == "file":
        return item | {"file_id": source.value}
    if source.type == "url":
        return item | {"image_url" if is_image else "file_url": source.value}
    data = f"data:{source.mime_type};base64,{source.value}"
    name = f"document{mimetypes.guess_extension(source.mime_type) or ''}"
    return item | ({"image_url": data} if is_image else {"file_data": data, "filename": name})
