"""The Responses API stream events that deliver a reply, as plain JSON."""

from collections.abc import Iterator

from agency_swarm.history.items import Item, texts_of

_BLANK_PART: Item = {"type": "output_text", "text": "", "annotations": []}


def events_of(reply: Item, piece: int | None = None) -> Iterator[Item]:
    """Yield the events of a finished `reply`, its text in deltas of `piece` characters."""
    for number, event in enumerate(_events_of(reply, piece)):
        event["sequence_number"] = number
        yield event


def _events_of(reply: Item, piece: int | None) -> Iterator[Item]:
    yield start_event(reply)
    for index, item in enumerate(reply["output"]):
        yield from opening_events(index, item)
        text = _text_of(item)
        size = piece or len(text) or 1
        for start in range(0, len(text), size):
            yield delta_event(index, item, text[start : start + size])
        yield from closing_events(index, item)
    yield {"type": f"response.{reply['status']}", "response": reply}


def start_event(reply: Item) -> Item:
    begun: Item = {"status": "in_progress", "output": [], "usage": None, "error": None}
    return {"type": "response.created", "response": reply | begun | {"incomplete_details": None}}


def opening_events(index: int, item: Item) -> Iterator[Item]:
    empty: Item = {"message": {"content": []}, "function_call": {"arguments": ""}}
    added = item | empty.get(item["type"], {})
    yield {"type": "response.output_item.added", "output_index": index, "item": added}
    if item["type"] == "message":
        yield _event("content_part.added", index, item, content_index=0, part=_BLANK_PART)


def delta_event(index: int, item: Item, delta: str) -> Item:
    if item["type"] == "message":
        return _event("output_text.delta", index, item, content_index=0, delta=delta, logprobs=[])
    if item["type"] == "reasoning":
        return _event("reasoning_summary_text.delta", index, item, summary_index=0, delta=delta)
    return _event("function_call_arguments.delta", index, item, delta=delta)


def closing_events(index: int, item: Item) -> Iterator[Item]:
    text = _text_of(item)
    if item["type"] == "message":
        part = _BLANK_PART | {"text": text}
        yield _event("output_text.done", index, item, content_index=0, text=text, logprobs=[])
        yield _event("content_part.done", index, item, content_index=0, part=part)
    elif item["type"] == "function_call":
        yield _event("function_call_arguments.done", index, item, name=item["name"], arguments=text)
    elif text:
        yield _event("reasoning_summary_text.done", index, item, summary_index=0, text=text)
    yield {"type": "response.output_item.done", "output_index": index, "item": item}


def _event(kind: str, index: int, item: Item, **fields: object) -> Item:
    return {"type": f"response.{kind}", "output_index": index, "item_id": item.get("id"), **fields}


def _text_of(item: Item) -> str:
    match item["type"]:
        case "function_call":
            return item["arguments"]
        case "reasoning":
            return "".join(part["text"] for part in item.get("summary") or ())
        case "message":
            return "".join(texts_of(item))
        case _:
            return ""
