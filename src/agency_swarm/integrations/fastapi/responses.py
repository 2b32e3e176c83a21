"""JSON and server-sent events, from bytes that are encoded once."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterable, AsyncIterator, Callable, Coroutine, Mapping
from typing import Any

from pydantic_core import PydanticSerializationError, to_json
from starlette.responses import Response, StreamingResponse
from starlette.types import Message, Receive, Scope, Send

from agency_swarm.history.items import encode
from agency_swarm.integrations.errors import logger
from agency_swarm.integrations.runs import Runs

KEEPALIVE_SECONDS = 15
STALL_SECONDS = 60
_HEADERS = {"Cache-Control": "no-cache", "X-Accel-Buffering": "no"}


def as_json(value: object) -> bytes:
    """Encode anything: an agent's output and a tool's result can be of any type."""
    try:
        return to_json(value, inf_nan_mode="null", bytes_mode="base64", fallback=str)
    except PydanticSerializationError:
        return encode(value)


def json_response(
    value: object, status: int = 200, headers: Mapping[str, str] | None = None
) -> Response:
    return Response(as_json(value), status, headers, "application/json")


def frame(value: object, name: str | None = None) -> bytes:
    """JSON has no line breaks, so it is always one `data` line."""
    data = b"data: %b\n\n" % as_json(value)
    return b"event: %b\n%b" % (name.encode(), data) if name else data


class EventStream(StreamingResponse):
    """Ends as soon as its reader leaves, even while idle, or has taken nothing for a minute.

    It has one slow timer for that and for keepalives. One for each frame would double their cost.
    """

    media_type = "text/event-stream"

    def __init__(
        self, chunks: AsyncIterable[bytes], on_close: Callable[[], object] = lambda: None
    ) -> None:
        super().__init__(chunks, headers=_HEADERS)
        self._on_close = on_close
        self._writing = asyncio.Lock()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def write(message: Message) -> None:
            async with self._writing:
                await send(message)

        sending = asyncio.create_task(self.stream_response(write))
        listening = asyncio.create_task(self.listen_for_disconnect(receive))
        listening.add_done_callback(lambda _: sending.cancel())
        try:
            with contextlib.suppress(OSError):
                await self._watch(sending, send)
        finally:
            sending.cancel()
            listening.cancel()
            self._on_close()

    async def _watch(self, sending: asyncio.Task[None], send: Send) -> None:
        while not (await asyncio.wait([sending], timeout=KEEPALIVE_SECONDS))[0]:
            async with asyncio.timeout(STALL_SECONDS), self._writing:
                if not sending.done():
                    comment = b": keepalive %d\n\n" % time.time()
                    await send({"type": "http.response.body", "body": comment, "more_body": True})
        if not sending.cancelled():
            sending.result()


class RunStream(EventStream):
    def __init__(self, outbox: Outbox) -> None:
        super().__init__(outbox.read_chunks(), outbox.disconnect)
        self.outbox = outbox


class Outbox:
    """The frames of a run, which by default lasts only as long as its connection."""

    def __init__(self, runs: Runs) -> None:
        self._runs = runs
        self._unread = bytearray()
        self._most: float = runs.limits.unread_bytes
        self._arrived = asyncio.Event()
        self._copy: Callable[[bytes], None] | None = None
        self._survives_disconnect = False
        self._is_detached = False
        self.task: asyncio.Task[None]

    def stream(self, produce: Callable[[], Coroutine[Any, Any, None]]) -> RunStream:
        """Start `produce`, which is to end its frames in good order even when it is cancelled."""
        self.task = self._runs.start(produce)
        self.task.add_done_callback(self._ended)
        return RunStream(self)

    def copy_to(self, write: Callable[[bytes], None], survives_disconnect: bool) -> None:
        """Pass every frame to `write` too. Call this before the stream is read."""
        write(bytes(self._unread))
        self._copy, self._survives_disconnect = write, survives_disconnect

    def disconnect(self) -> None:
        if self._survives_disconnect:
            self._is_detached = True
            self._unread.clear()
        else:
            self.cancel()

    def put(self, data: bytes) -> None:
        if self._copy:
            self._copy(data)
        if self._is_detached:
            return
        if len(self._unread) > self._most:
            logger.warning("A run is cancelled: its reader is %d bytes behind.", self._most)
            self._most = float("inf")  # the last frames say what the run had finished
            self.cancel()
        self._unread += data
        self._arrived.set()

    def cancel(self) -> None:
        if not self.task.cancelling():
            self.task.cancel()

    def _ended(self, task: asyncio.Task[None]) -> None:
        self._arrived.set()
        if not task.cancelled() and (error := task.exception()):
            logger.error("A stream was cut short.", exc_info=error)

    async def read_chunks(self) -> AsyncIterator[bytes]:
        while self._unread or not self.task.done():
            if self._unread:
                chunk, self._unread = bytes(self._unread), bytearray()
                yield chunk
                continue
            self._arrived.clear()
            await self._arrived.wait()
