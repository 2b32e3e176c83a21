"""Assemble a Chat Completions reply as Responses items, and as the events that deliver them."""

import time
from dataclasses import dataclass, field
from typing import Any, cast

from agents import ModelResponse
from agents.models.chatcmpl_helpers import ChatCmplHelpers

from agency_swarm.history.items import PLACEHOLDER_ID, Item
from agency_swarm.models.call import OnEvent
from agency_swarm.models.events import closing_events, delta_event, opening_events, start_event
from agency_swarm.models.wire import UnfinishedReplyError, model_response, output_item, stream_event

_REASONING_TEXT = ("reasoning_content", "reasoning")
# OpenRouter's and LiteLLM's lists of signed reasoning, and where Gemini's signature travels.
_REASONING_BLOCKS = ("reasoning_details", "thinking_blocks")
_BLOCK_TEXT = ("text", "summary", "thinking")
_CALL_EXTRAS = ("extra_content", "provider_specific_fields")
_UNFINISHED = {"length": "max_output_tokens", "content_filter": "content_filter", "error": "error"}


@dataclass(slots=True)
class _Draft:
    index: int
    item: Item
    pieces: list[str] = field(default_factory=list[str])


class ReplyReader:
    """Reads a reply's chunks. One that was not streamed is a single chunk."""

    def __init__(self, model: str, on_event: OnEvent | None) -> None:
        self._model = model
        self._on_event = on_event
        self._drafts: list[_Draft] = []
        self._open: dict[object, _Draft] = {}
        self._reasoning_field = ""
        self._blocks: dict[str, list[Item]] = {}
        self._refusal = ""
        self._annotations: list[Item] = []
        self._logprobs: list[Item] = []
        self._finish_reason: str | None = None
        self._usage: Item | None = None
        self._events = 0

    def read(self, chunk: Item) -> None:
        if error := chunk.get("error"):
            raise UnfinishedReplyError(f"The provider ended the reply with an error: {error}")
        if self._on_event and not self._events:
            self._emit(start_event(self._envelope()))
        self._usage = chunk.get("usage") or self._usage
        for choice in cast(list[Item], chunk.get("choices") or ()):
            if not choice.get("index"):
                self._read_choice(choice)

    def response(self) -> ModelResponse:
        if self._finish_reason is None:
            raise UnfinishedReplyError(
                "The provider's reply ends before it is complete. Try again."
            )
        output = [self._finished(draft) for draft in self._drafts]
        self._attach_reasoning(output)
        reply = self._envelope() | {"status": "completed", "usage": _responses_usage(self._usage)}
        if reason := _UNFINISHED.get(self._finish_reason):
            reply |= {"status": "incomplete", "incomplete_details": {"reason": reason}}
        response = model_response(reply, [output_item(item) for item in output])
        response.response_id, response.raw_usage = None, self._usage
        if self._on_event:
            for index, item in enumerate(output):
                self._emit(*closing_events(index, item))
            self._emit({"type": "response.completed", "response": reply | {"output": output}})
        return response

    def _read_choice(self, choice: Item) -> None:
        delta: Item = choice.get("delta") or choice.get("message") or {}
        if name := next((name for name in _REASONING_TEXT if delta.get(name)), None):
            self._reasoning_field = name
            self._add(self._open.get("reasoning") or self._begin("reasoning"), delta[name])
        for name in _REASONING_BLOCKS:
            for block in delta.get(name) or ():
                _merge(self._blocks.setdefault(name, []), block)
        if (text := _text_of(delta.get("content"))) or delta.get("refusal"):
            self._refusal += delta.get("refusal") or ""
            self._add(self._open.get("message") or self._begin("message"), text)
        for call in delta.get("tool_calls") or ():
            self._read_call(call, whole="delta" not in choice)
        self._annotations += delta.get("annotations") or ()
        if logprobs := choice.get("logprobs"):
            self._logprobs += logprobs.get("content") or ()
        unstreamed = "stop" if "message" in choice and "delta" not in choice else None
        self._finish_reason = choice.get("finish_reason") or self._finish_reason or unstreamed

    def _read_call(self, call: Item, whole: bool) -> None:
        function: Item = call.get("function") or {}
        call_id = ChatCmplHelpers.clean_gemini_tool_call_id(call.get("id") or "", self._model)
        draft = self._open.get(key := call.get("index") or 0)
        # Some servers give every call of a reply the same index, or none.
        if (
            whole
            or not draft
            or (function.get("name") and call_id not in ("", draft.item["call_id"]))
        ):
            fields = {"call_id": call_id, "name": function.get("name") or "", "arguments": ""}
            draft = self._begin("function_call", key, fields)
        draft.item["name"] = draft.item["name"] or function.get("name") or ""
        if extras := {name: call[name] for name in _CALL_EXTRAS if call.get(name)}:
            draft.item["provider_data"].setdefault("call", {}).update(extras)
        self._add(draft, function.get("arguments") or "")

    def _begin(self, kind: str, key: object = None, fields: Item | None = None) -> _Draft:
        blank: dict[str, Item] = {
            "message": {"role": "assistant", "status": "completed", "content": []},
            "reasoning": {"summary": []},
        }
        item = {"type": kind, "id": PLACEHOLDER_ID, **(fields or blank[kind])}
        draft = _Draft(len(self._drafts), item | {"provider_data": {"model": self._model}})
        self._drafts.append(draft)
        self._open[kind if key is None else key] = draft
        if self._on_event:
            self._emit(*opening_events(draft.index, item))
        return draft

    def _add(self, draft: _Draft, piece: str) -> None:
        draft.pieces.append(piece)
        if piece and self._on_event:
            self._emit(delta_event(draft.index, draft.item, piece))

    def _finished(self, draft: _Draft) -> Item:
        item, text = draft.item, "".join(draft.pieces)
        if item["type"] == "function_call":
            return item | {"arguments": text or "{}"}
        if item["type"] == "reasoning":
            return item | {"summary": [{"type": "summary_text", "text": text}]}
        citations = ChatCmplHelpers.convert_url_citations(self._annotations)
        part = {"type": "output_text", "text": text, "annotations": [*map(dict, citations)]}
        parts: list[Item] = [part | {"logprobs": self._logprobs}] if text else []
        parts += [{"type": "refusal", "refusal": self._refusal}] if self._refusal else []
        return item | {"content": parts}

    def _attach_reasoning(self, output: list[Item]) -> None:
        """Providers want reasoning back only with the calls it led to, so it rides on those."""
        attached: Item = {**self._blocks}
        if not attached and (thoughts := self._open.get("reasoning")):
            attached[self._reasoning_field] = "".join(thoughts.pieces)
        first = next((item for item in output if item["type"] == "function_call"), None)
        if first and attached:
            first["provider_data"]["message"] = attached

    def _envelope(self) -> Item:
        fixed: Item = {"object": "response", "output": [], "tools": [], "tool_choice": "auto"}
        own = {"id": PLACEHOLDER_ID, "model": self._model, "created_at": time.time()}
        return fixed | own | {"parallel_tool_calls": False}

    def _emit(self, *events: Item) -> None:
        for event in events:
            event["sequence_number"] = self._events
            self._events += 1
            if self._on_event:
                self._on_event(stream_event(event))


def _text_of(content: Any) -> str:
    if isinstance(content, list):
        return "".join(part.get("text") or "" for part in cast(list[Item], content))
    return content or ""


def _merge(blocks: list[Item], piece: Item) -> None:
    """Add a streamed piece of reasoning to its block. A signature ends the block."""
    last = blocks[-1] if blocks else {}
    same = all(last.get(key) == piece.get(key) for key in ("type", "index"))
    if not same or last.get("signature") or "data" in piece:
        blocks.append(dict(piece))
        return
    for key, value in piece.items():
        last[key] = (
            (last.get(key) or "") + (value or "")
            if key in _BLOCK_TEXT
            else value or last.get(key, value)
        )


def _responses_usage(usage: Item | None) -> Item:
    usage = usage or {}
    inputs: Item = usage.get("prompt_tokens_details") or {}
    outputs: Item = usage.get("completion_tokens_details") or {}
    input, output = usage.get("prompt_tokens") or 0, usage.get("completion_tokens") or 0
    written = inputs.get("cache_write_tokens") or inputs.get("cache_creation_tokens") or 0
    return {
        "input_tokens": input,
        "input_tokens_details": {
            "cached_tokens": inputs.get("cached_tokens") or 0,
            "cache_write_tokens": written,
        },
        "output_tokens": output,
        "output_tokens_details": {"reasoning_tokens": outputs.get("reasoning_tokens") or 0},
        "total_tokens": usage.get("total_tokens") or input + output,
    }
