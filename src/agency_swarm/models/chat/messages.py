"""From mended Responses items to Chat Completions messages."""

from collections.abc import Sequence
from typing import Any, cast

from agents.models.chatcmpl_converter import Converter
from pydantic_core import from_json

from agency_swarm.history.items import Item, encode, parts_of, texts_of


def encoded_messages(elements: bytes) -> bytes:
    return encode(messages_of(from_json(b"[%b]" % elements)))[1:-1]


def messages_of(items: Sequence[Item]) -> list[Item]:
    messages: list[Item] = []
    media: list[Item] = []
    for item in items:
        kind = item.get("type")
        if kind == "function_call_output":
            messages.append(_result(item, media))
            continue
        if media:
            messages.append(_showing(media))
            media = []
        if kind == "function_call":
            if not messages or messages[-1]["role"] != "assistant":
                messages.append({"role": "assistant", "content": None})
            _add_call(messages[-1], item)
        elif (role := item.get("role")) == "assistant":
            _add_text(messages, item)
        elif role:
            content = Converter.extract_all_content(item["content"])
            messages.append({"role": role, "content": content})
    return [*messages, _showing(media)] if media else messages


def _add_call(message: Item, item: Item) -> None:
    function = {"name": item["name"], "arguments": item["arguments"] or "{}"}
    # What the model attached to its calls, such as signed reasoning, it needs back.
    attached: Item = item.get("provider_data") or {}
    message |= attached.get("message", {})
    call = {"id": item["call_id"], "type": "function", "function": function}
    message.setdefault("tool_calls", []).append(call | attached.get("call", {}))


def _add_text(messages: list[Item], item: Item) -> None:
    refusals = [part["refusal"] for part in parts_of(item) if part.get("refusal")]
    text = "\n".join(texts_of(item) or refusals)
    # Nothing may come between calls and their results.
    if messages and "tool_calls" in (reply := messages[-1]):
        reply["content"] = "\n".join(filter(None, (reply["content"], text)))
    else:
        messages.append({"role": "assistant", "content": text})


def _result(item: Item, media: list[Item]) -> Item:
    """A result can hold only text, so its images and files are put aside in `media`."""
    content: Any = item["output"]
    if not isinstance(content, str):
        parts = cast(list[Item], Converter.extract_all_content(content))
        shown = [part for part in parts if part["type"] != "text"]
        media += shown
        texts = [part["text"] for part in parts if part["type"] == "text"]
        content = "\n".join([*texts, *(["See the attachment below."] if shown else [])])
    return {"role": "tool", "tool_call_id": item["call_id"], "content": content}


def _showing(media: list[Item]) -> Item:
    label = {"type": "text", "text": "The tools above returned this."}
    return {"role": "user", "content": [label, *media]}
