"""An agency's answer as a model's, whole or as a stream. Its tools and delegates stay unseen."""

import time
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from itertools import count

from agency_swarm.history.items import Item
from agency_swarm.integrations.errors import Refused
from agency_swarm.integrations.fastapi.responses import frame
from agency_swarm.integrations.narrator import Narrator
from agency_swarm.models.events import closing_events, delta_event, opening_events, start_event
from agency_swarm.run.events import Event, Origin
from agency_swarm.usage import UsageTotals

_INTERRUPTED_MESSAGE = (
    "The model's reply was interrupted after part of it had been streamed, so the run was stopped. "
    "Discard the partial text. Tool calls that had finished have taken effect."
)


def error_json(refusal: Refused) -> Item:
    kind = "server_error" if refusal.status >= 500 else "invalid_request_error"
    code = "model_not_found" if refusal.status == 404 else None
    return {"error": {"message": str(refusal), "type": kind, "param": None, "code": code}}


class Reply(Narrator, ABC):
    """Neither protocol can retract sent text, so a model reply that is replaced ends the stream."""

    _put: Callable[[bytes], None]
    abort_run: Callable[[Refused], None]
    _is_aborted = False

    def __call__(self, event: Event) -> None:
        if not self._is_aborted:
            super().__call__(event)

    def withdrawn(self, at: Origin, count: int) -> None:
        if at.callerAgent is None:
            self._is_aborted = True
            self.abort_run(Refused(502, _INTERRUPTED_MESSAGE))

    @abstractmethod
    def whole(self, text: str, usage: UsageTotals) -> Item: ...

    @abstractmethod
    def begin(self, put: Callable[[bytes], None]) -> None: ...

    @abstractmethod
    def end(self, failure: Refused | None, usage: UsageTotals) -> None: ...


class Completion(Reply):
    def __init__(self, model: str, with_usage: bool) -> None:
        super().__init__()
        self._head = {
            "id": f"chatcmpl-{uuid.uuid4().hex}",
            "created": int(time.time()),
            "model": model,
        }
        self._with_usage = with_usage
        self._has_text = False

    def whole(self, text: str, usage: UsageTotals) -> Item:
        message = {"role": "assistant", "content": text}
        choice = {"index": 0, "message": message, "finish_reason": "stop"}
        return {
            **self._head,
            "object": "chat.completion",
            "choices": [choice],
            "usage": _chat_usage(usage),
        }

    def begin(self, put: Callable[[bytes], None]) -> None:
        self._put = put
        self._delta({"role": "assistant", "content": ""})

    def text_began(self, at: Origin) -> None:
        if at.callerAgent is None:
            if self._has_text:
                self.text(at, "\n\n")
            self._has_text = True

    def text(self, at: Origin, delta: str) -> None:
        if at.callerAgent is None:
            self._delta({"content": delta})

    def end(self, failure: Refused | None, usage: UsageTotals) -> None:
        if failure:
            self._put(frame(error_json(failure)))
            return
        self._delta({}, "stop")
        if self._with_usage:
            self._chunk(choices=[], usage=_chat_usage(usage))
        self._put(b"data: [DONE]\n\n")

    def _delta(self, delta: Item, finish_reason: str | None = None) -> None:
        self._chunk(choices=[{"index": 0, "delta": delta, "finish_reason": finish_reason}])

    def _chunk(self, **fields: object) -> None:
        self._put(frame({**self._head, "object": "chat.completion.chunk", **fields}))


class ResponseReply(Reply):
    def __init__(self, model: str) -> None:
        super().__init__()
        self._output: list[Item] = []
        self._response: Item = {
            "id": f"resp_{uuid.uuid4().hex}",
            "object": "response",
            "model": model,
            "created_at": int(time.time()),
            "output": self._output,
            "error": None,
            "tools": [],
            "tool_choice": "auto",
            "parallel_tool_calls": True,
            "store": False,
        }
        self._pieces: list[str] = []
        """Of the last message, which stays open until it is known whether its reply broke off."""
        self._index = -1
        self._numbers = count()

    def whole(self, text: str, usage: UsageTotals) -> Item:
        self._output.append(_message() | _finished(text))
        return self._ended("completed", usage)

    def begin(self, put: Callable[[bytes], None]) -> None:
        self._put = put
        self._send([start_event(self._response)])

    def text_began(self, at: Origin) -> None:
        if at.callerAgent is None:
            self._close("completed")
            self._output.append(_message())
            self._index += 1
            self._send(opening_events(self._index, self._output[-1]))

    def text(self, at: Origin, delta: str) -> None:
        if at.callerAgent is None:
            self._pieces.append(delta)
            self._send([delta_event(self._index, self._output[-1], delta)])

    def said(self, at: Origin, message: Item) -> None:
        if at.callerAgent is None:
            self._close("completed")

    def end(self, failure: Refused | None, usage: UsageTotals) -> None:
        self._close("incomplete" if failure else "completed")
        if failure:
            self._response["error"] = {"code": "server_error", "message": str(failure)}
        status = "failed" if failure else "completed"
        self._send([{"type": f"response.{status}", "response": self._ended(status, usage)}])

    def _close(self, status: str) -> None:
        if self._pieces:
            self._output[-1] |= _finished("".join(self._pieces)) | {"status": status}
            self._pieces = []
            self._send(closing_events(self._index, self._output[-1]))

    def _ended(self, status: str, usage: UsageTotals) -> Item:
        cached = {name: usage[name] for name in ("cached_tokens", "cache_write_tokens")}
        counts = {name: usage[name] for name in ("input_tokens", "output_tokens", "total_tokens")}
        reasoning = {"reasoning_tokens": usage["reasoning_tokens"]}
        used = {**counts, "input_tokens_details": cached, "output_tokens_details": reasoning}
        return self._response | {"status": status, "usage": used}

    def _send(self, events: Iterable[Item]) -> None:
        for event in events:
            event["sequence_number"] = next(self._numbers)
            self._put(frame(event, event["type"]))


def _message() -> Item:
    return {
        "id": f"msg_{uuid.uuid4().hex}",
        "type": "message",
        "role": "assistant",
        "status": "in_progress",
    }


def _finished(text: str) -> Item:
    return {
        "status": "completed",
        "content": [{"type": "output_text", "text": text, "annotations": []}],
    }


def _chat_usage(usage: UsageTotals) -> Item:
    return {
        "prompt_tokens": usage["input_tokens"],
        "completion_tokens": usage["output_tokens"],
        "total_tokens": usage["total_tokens"],
        "prompt_tokens_details": {"cached_tokens": usage["cached_tokens"]},
        "completion_tokens_details": {"reasoning_tokens": usage["reasoning_tokens"]},
    }
