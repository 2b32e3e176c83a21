"""Between Chat Completions and the Responses items that scripts are written in."""

from collections.abc import Iterator, Sequence
from typing import cast

from agency_swarm.history.items import Item, texts_of
from agency_swarm.models.events import events_of


def items_of(messages: Sequence[Item]) -> list[Item]:
    items: list[Item] = []
    for message in messages:
        if message["role"] == "tool":
            output = {"call_id": message["tool_call_id"], "output": "".join(texts_of(message))}
            items.append({"type": "function_call_output", **output})
            continue
        if message.get("content"):
            items.append({"role": message["role"], "content": message["content"]})
        for call in cast(Sequence[Item], message.get("tool_calls") or ()):
            items.append({"type": "function_call", "call_id": call["id"], **call["function"]})
    return items


def completion_of(reply: Item) -> Item:
    output: list[Item] = reply["output"]
    text = "".join(text for item in output if item.get("role") for text in texts_of(item))
    message: Item = {"role": "assistant", "content": text or None}
    if calls := [_tool_call(item) for item in output if item["type"] == "function_call"]:
        message["tool_calls"] = calls
    choice = {"index": 0, "message": message, "finish_reason": _finish_reason(reply)}
    return {**_envelope(reply, "chat.completion"), "choices": [choice], "usage": _usage(reply)}


def chunks_of(reply: Item, piece: int) -> Iterator[Item]:
    envelope = _envelope(reply, "chat.completion.chunk")

    def chunk(delta: Item, finish_reason: str | None = None) -> Item:
        return envelope | {
            "choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]
        }

    yield chunk({"role": "assistant"})
    calls = -1
    for event in events_of(reply, piece):
        match event["type"].removeprefix("response."):
            case "output_text.delta":
                yield chunk({"content": event["delta"]})
            case "output_item.added" if event["item"]["type"] == "function_call":
                calls += 1
                yield chunk({"tool_calls": [{"index": calls, **_tool_call(event["item"])}]})
            case "function_call_arguments.delta":
                arguments = {"arguments": event["delta"]}
                yield chunk({"tool_calls": [{"index": calls, "function": arguments}]})
            case _:
                pass
    yield chunk({}, _finish_reason(reply))
    yield envelope | {"choices": [], "usage": _usage(reply)}


def _envelope(reply: Item, kind: str) -> Item:
    return {
        "id": reply["id"],
        "object": kind,
        "created": reply["created_at"],
        "model": reply["model"],
    }


def _tool_call(item: Item) -> Item:
    function = {"name": item["name"], "arguments": item["arguments"]}
    return {"id": item["call_id"], "type": "function", "function": function}


def _finish_reason(reply: Item) -> str:
    if reply["status"] != "completed":
        return "length" if reply["status"] == "incomplete" else "error"
    return "tool_calls" if any(i["type"] == "function_call" for i in reply["output"]) else "stop"


def _usage(reply: Item) -> Item:
    usage = reply["usage"]
    return {
        "prompt_tokens": usage["input_tokens"],
        "completion_tokens": usage["output_tokens"],
        "total_tokens": usage["total_tokens"],
        "prompt_tokens_details": usage["input_tokens_details"],
        "completion_tokens_details": usage["output_tokens_details"],
    }
