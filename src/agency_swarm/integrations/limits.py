"""How much a server takes from its clients."""

import dataclasses
from array import array
from dataclasses import dataclass
from itertools import accumulate

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from .errors import Refused

_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}'))
_AS_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")


@dataclass(frozen=True, kw_only=True)
class ServerLimits:
    body_bytes: int = 32 * 2**20
    """Of a request or a WebSocket message. More is a 413."""
    nesting: int = 64
    """Of a request's JSON. Deeper is a 422."""
    concurrent_runs: int = 2500
    """In this process. One more is a 429."""
    runs_per_user: int = 8
    """The same for one customer, counting messages that wait for their turn."""
    streams_per_user: int = 32
    """How many streams of their threads one customer can have open."""
    unread_bytes: int = 32 * 2**20
    """Of a stream. When its reader falls further behind, the run is cancelled."""
    shutdown_seconds: float = 25
    """How long runs get to finish, before they are cancelled and saved."""

    def __post_init__(self) -> None:
        for name, value in dataclasses.asdict(self).items():
            if not value > 0:
                raise ValueError(f"ServerLimits.{name} must be above 0, not {value}.")


class BodyLimits:
    """Reads each body up to the limit, chunked or not, before the app sees any of it."""

    def __init__(self, app: ASGIApp, limits: ServerLimits) -> None:
        self.app = app
        self.limits = limits

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        try:
            unread = await self._read(scope, receive)
        except Refused as refusal:
            return await refusal(scope, receive, send)

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        return await self.app(scope, replay, send) if unread else None

    async def _read(self, scope: Scope, receive: Receive) -> list[Message]:
        """Return the whole body as one message, or none if its sender has left."""
        most, headers = self.limits.body_bytes, Headers(scope=scope)
        declared = headers.get("content-length", "")
        chunks: list[bytes] = []
        size = 0
        while size <= most and not (declared.isdecimal() and int(declared) > most):
            message = await receive()
            if message["type"] == "http.disconnect":
                return []
            chunks.append(message.get("body", b""))
            size += len(chunks[-1])
            if size <= most and not message.get("more_body"):
                body = b"".join(chunks)
                is_json = "json" in headers.get("content-type", "json").lower()
                if is_json and nests_deeper(body, self.limits.nesting):
                    raise Refused(422, f"The body nests more than {self.limits.nesting} deep.")
                return [{"type": "http.request", "body": body}]
        raise Refused(413, f"The body is larger than {most:,} bytes.")


def nests_deeper(json: bytes, limit: int) -> bool:
    """Measure JSON without parsing it, which is what deep nesting would break."""
    unescaped = json.replace(b"\\\\", b"").replace(b'\\"', b"") if b"\\" in json else json
    marks = unescaped.translate(None, _NOT_STRUCTURE).replace(b'""', b"")
    steps = b"".join(marks.split(b'"')[::2]).translate(_AS_STEPS)
    return len(steps) > limit and any(map(limit.__lt__, accumulate(array("b", steps))))
