"""Render a scripted reply as the HTTP answer that a provider would give."""

import secrets
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from pydantic import BaseModel

from agency_swarm.history.items import HOSTED_CALLS, Item, encode
from agency_swarm.models.events import events_of

from . import chat_format
from .replies import Part, Reply
from .request import Request
from .rules import REASONED

_DELTA_LENGTH = 4


@dataclass
class Answer:
    status: int
    headers: Mapping[str, str]
    chunks: list[bytes] = field(repr=False)
    delay: float = 0
    dropped: bool = False


class Renderer:
    epoch = 0
    """Sealed items verify only in the epoch that issued them."""

    def answer(self, request: Request, reply: Reply, size: int) -> Answer:
        if reply.status != 200:
            answer = error_answer(reply.status, str(reply.parts))
        else:
            response = self._response(request, reply, size)
            chat = request.path.startswith("/chat")
            cut = reply.fault in ("cut", "dropped")
            if not request.body.get("stream"):
                answer = _json(200, chat_format.completion_of(response) if chat else response)
                answer.chunks = [answer.chunks[0][:-20]] if cut else answer.chunks
            elif chat:
                frames = _frames(chat_format.chunks_of(response, _DELTA_LENGTH))
                answer = _stream(frames[:-2] if cut else [*frames, b"data: [DONE]\n\n"])
            else:
                frames = _frames(events_of(response, _DELTA_LENGTH))
                answer = _stream(frames[:-1] if cut else frames)
        answer.headers = {**answer.headers, **reply.headers}
        answer.delay, answer.dropped = reply.delay, reply.fault == "dropped"
        return answer

    def _response(self, request: Request, reply: Reply, size: int) -> Item:
        parts = [reply.parts] if isinstance(reply.parts, str | BaseModel | dict) else [*reply.parts]
        managed: list[Item] = request.body.get("context_management") or []
        if any(size // 4 > entry.get("compact_threshold", size) for entry in managed):
            parts.insert(0, {"type": "compaction"})
        output = self._output(parts)
        status = reply.fault if reply.fault in ("failed", "incomplete") else "completed"
        failure = {"code": "server_error", "message": "Scripted failure."}
        return {
            "id": _new_id("resp"),
            "object": "response",
            "created_at": int(time.time()),
            "model": request.body.get("model", ""),
            "status": status,
            "error": failure if status == "failed" else None,
            "incomplete_details": {"reason": "max_output_tokens"}
            if status == "incomplete"
            else None,
            "output": output,
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
            "usage": _usage(size, output, reply.usage),
        }

    def _output(self, parts: Iterable[Part]) -> list[Item]:
        output: list[Item] = []
        after = ""
        for part in parts:
            if not isinstance(part, dict):
                text = part if isinstance(part, str) else part.model_dump_json()
                content: list[Item] = [{"type": "output_text", "text": text, "annotations": []}]
                part = {"type": "message", "role": "assistant", "content": content}
            kind = str(part["type"])
            if kind in ("reasoning", "compaction"):
                item_id = _new_id("rs" if kind == "reasoning" else "cmp")
                filled = {"id": item_id, "encrypted_content": self.seal(item_id)}
                after = REASONED + item_id if kind == "reasoning" else ""
            else:
                prefix = {"message": "msg", "function_call": "fc"}.get(kind, "item")
                filled = {"id": _new_id(prefix) + after, "status": "completed"}
                if kind.endswith("_call") and kind not in HOSTED_CALLS:
                    filled["call_id"] = _new_id("call")
            output.append(filled | part)
        return output

    def compacted(self, request: Request, size: int) -> Answer:
        latest = [item for item in request.items if item.get("role") == "user"][-1:]
        output = [*latest, *self._output([{"type": "compaction"}])]
        usage = _usage(size, output, None)
        body = {"id": _new_id("resp"), "object": "response.compaction", "output": output}
        return _json(200, body | {"usage": usage})

    def seal(self, item_id: str) -> str:
        return f"sealed-{self.epoch}-{item_id}"


def _new_id(prefix: str) -> str:
    return f"{prefix}_{secrets.token_hex(8)}"


def _usage(size: int, output: list[Item], given: Mapping[str, Any] | None) -> Item:
    usage: Item = {
        "input_tokens": size // 4,
        "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
        "output_tokens": len(encode(output)) // 4,
        "output_tokens_details": {"reasoning_tokens": 0},
        **(given or {}),
    }
    return {"total_tokens": usage["input_tokens"] + usage["output_tokens"], **usage}


def _json(status: int, body: Item) -> Answer:
    return Answer(status, {"content-type": "application/json"}, [encode(body)])


def error_answer(status: int, message: str, code: str | None = None) -> Answer:
    kind = "invalid_request_error" if status < 500 else "server_error"
    return _json(status, {"error": {"message": message, "type": kind, "code": code}})


def _stream(frames: list[bytes]) -> Answer:
    return Answer(200, {"content-type": "text/event-stream"}, frames)


def _frames(events: Iterable[Item]) -> list[bytes]:
    return [
        (f"event: {event['type']}\n".encode() if "type" in event else b"")
        + b"data: %b\n\n" % encode(event)
        for event in events
    ]
