"""A run, watched as it goes."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, Callable, Coroutine
from contextvars import copy_context
from typing import Any, Literal, Self

from agents import InputGuardrailTripwireTriggered

from .events import Event, Watcher
from .result import AgencyResult

Start = Callable[[Watcher], Coroutine[Any, Any, AgencyResult]]

# The loop holds tasks weakly, and a caller may drop a stream whose run is still going.
_running: set[asyncio.Task[AgencyResult]] = set()


class StreamingRunResponse(AsyncGenerator[Any]):
    """The events of a run, its delegates' included. The run starts when first iterated or awaited.

    A failure is the last event, as `{"type": "error", "content": text}`. Leaving the loop early
    does not stop the run; `cancel()` and `aclose()` do. Once it has ended, the result's
    attributes can be read from here too.
    """

    def __init__(self, start: Start) -> None:
        self._start = start
        self._context = copy_context()
        self._events: deque[Event] = deque()
        self._watcher = Watcher(self._emit)
        self._task: asyncio.Task[AgencyResult] | None = None
        self._arrival: asyncio.Future[None] | None = None
        self._cancelled = False
        self._error_told = False

    @property
    def is_complete(self) -> bool:
        return self._task.done() if self._task else self._cancelled

    @property
    def final_result(self) -> AgencyResult | None:
        """The result, or None until there is one."""
        task = self._task
        finished = task and task.done() and not task.cancelled() and not task.exception()
        return task.result() if task and finished else None

    @property
    def final_output(self) -> Any:
        return result.final_output if (result := self.final_result) else None

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or (result := self.final_result) is None:
            raise AttributeError(f"A stream has no {name!r} until its run has ended with a result.")
        return getattr(result, name)

    def start(self) -> Self:
        if self._task is None and not self._cancelled:
            loop = asyncio.get_running_loop()
            self._task = loop.create_task(self._start(self._watcher), context=self._context)
            _running.add(self._task)
            self._task.add_done_callback(self._ended)
        return self

    async def wait_final_result(self) -> AgencyResult | None:
        """Return the result, or None after an immediate cancel. Raises what the run raised."""
        if error := await self._wait():
            raise error
        return self.final_result

    async def forward(self, listener: Callable[[Event], None], raw: bool = True) -> AgencyResult:
        """In place of iterating: call `listener` as each event happens, so that none is queued.

        Raises what the run raised. If this is cancelled, so is the run, and it is saved first.
        With `raw=False` the models do not stream, which costs less.
        """
        self._watcher.emit, self._watcher.wants_raw = listener, raw
        try:
            result = await self.wait_final_result()
        except asyncio.CancelledError:
            await self.aclose()
            raise
        if result is None:
            raise asyncio.CancelledError
        return result

    def cancel(self, mode: Literal["immediate", "after_turn"] = "immediate") -> None:
        """Stop now, or once the current model reply and its tool calls have finished."""
        if mode == "after_turn":
            self._watcher.stop_after_turn = True
        elif mode != "immediate":
            raise ValueError(f"mode must be 'immediate' or 'after_turn', not {mode!r}.")
        elif not self._cancelled:
            self._cancelled = True
            self._events.clear()
            if self._task:
                self._task.cancel()

    async def aclose(self) -> None:
        """Cancel the run, and wait until what it had finished is saved."""
        ended = self.is_complete
        self.cancel()
        if (error := await self._wait()) and not ended:
            raise error

    async def stream_events(self) -> AsyncGenerator[Any]:
        """Iterate as with the SDK's streams, where a failure is raised and is not an event."""
        async for event in self:
            if isinstance(event, dict):
                break
            yield event
        await self.wait_final_result()

    async def __anext__(self) -> Any:
        while not self._events:
            if self.start().is_complete:
                return self._last_event()
            if self._arrival:
                raise RuntimeError("Another task is reading this stream. It can have one reader.")
            self._arrival = asyncio.get_running_loop().create_future()
            try:
                await self._arrival
            except asyncio.CancelledError:
                await self.aclose()
                raise
        return self._events.popleft()

    async def asend(self, value: None, /) -> Any:
        return await anext(self)

    async def athrow(self, typ: Any, val: Any = None, tb: Any = None, /) -> Any:
        await self.aclose()
        raise typ if val is None else val

    def _emit(self, event: Event) -> None:
        if not self._cancelled:
            self._events.append(event)
            if self._arrival:
                self._wake()

    def _wake(self) -> None:
        arrival, self._arrival = self._arrival, None
        if arrival and not arrival.done():
            arrival.set_result(None)

    def _ended(self, task: asyncio.Task[AgencyResult]) -> None:
        _running.discard(task)
        self._wake()

    def _error(self) -> BaseException | None:
        return None if self._task is None or self._task.cancelled() else self._task.exception()

    async def _wait(self) -> BaseException | None:
        if task := self.start()._task:
            try:
                await asyncio.wait([task])
            except asyncio.CancelledError:
                self.cancel()
                raise
        return self._error()

    def _last_event(self) -> dict[str, str]:
        error = self._error()
        tripped = isinstance(error, InputGuardrailTripwireTriggered)
        if error and not self._error_told:
            self._error_told = True
            reason = error.guardrail_result.output.output_info if tripped else error
            return {"type": "error", "content": str(reason)}
        raise error if tripped else StopAsyncIteration
