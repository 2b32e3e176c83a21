"""Call async code from sync code, and take turns across threads and event loops."""

import asyncio
import inspect
import logging
import os
import threading
import weakref
from collections import deque
from collections.abc import Awaitable, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import Context, ContextVar, copy_context
from typing import Any, cast

logger = logging.getLogger(__name__)

_local = threading.local()
_background_tasks: set[asyncio.Task[None]] = set()
_blocked: ContextVar[tuple[asyncio.AbstractEventLoop, ...]] = ContextVar("blocked", default=())


def running_loop() -> asyncio.AbstractEventLoop | None:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None


def run_sync[T](work: Coroutine[Any, Any, T]) -> T:
    """Run `work` to its end and return its result, even inside a running event loop."""
    context = copy_context()
    if (loop := running_loop()) is None:
        results: list[T] = []

        async def keep() -> None:
            # Not returned: as it restores the SIGINT handler, asyncio takes that result's repr.
            results.append(await work)

        _own_loop().runner.run(keep(), context=context)
        return results.pop()

    started: Future[asyncio.Task[Any] | None] = Future()

    async def beside() -> T:
        _blocked.set((*_blocked.get(), loop))
        started.set_result(asyncio.current_task())
        return await work

    with ThreadPoolExecutor(1) as pool:
        outcome = pool.submit(context.run, asyncio.run, beside())
        try:
            return outcome.result()
        finally:
            # Only an interrupt gets here with the work unfinished.
            if not outcome.done() and (task := started.result()):
                task.get_loop().call_soon_threadsafe(task.cancel)


async def settled[T](value: T | Awaitable[T]) -> T:
    """Return the result of a user's function, which may be sync or async."""
    return cast(T, await value if inspect.isawaitable(value) else value)


def detached[T](work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
    """Start `work` outside the caller's context, for I/O that sets timers.

    A timer holds its context long after it is cancelled, and with it the whole of a finished run.
    """
    return asyncio.create_task(work, context=Context())


def start_in_background(work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
    """Start `work` for a caller that may not wait for it. A failure is logged."""

    def finish(task: asyncio.Task[None]) -> None:
        _background_tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            logger.error("%s failed.", work.__qualname__, exc_info=error)

    task = detached(work)
    _background_tasks.add(task)  # The event loop holds tasks weakly.
    task.add_done_callback(finish)
    return task


async def uninterrupted(work: Coroutine[Any, Any, None]) -> None:
    """Do `work` to its end. A cancel that comes meanwhile is raised afterwards."""
    task, cancel = detached(work), None
    while not task.done():
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError as error:
            cancel = error
    task.result()
    if cancel:
        raise cancel


class _OwnLoop:
    """A thread's loop for sync calls. It outlives each call so that connections stay open."""

    def __init__(self) -> None:
        self.pid = os.getpid()
        self.runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
        weakref.finalize(self, _close, self.runner.get_loop(), self.pid)


def _own_loop() -> _OwnLoop:
    own: _OwnLoop | None = getattr(_local, "loop", None)
    if own is None or own.pid != os.getpid():
        own = _local.loop = _OwnLoop()
    return own


def _close(loop: asyncio.AbstractEventLoop, pid: int) -> None:
    # A forked child shares the parent's sockets, and must leave them open.
    if pid == os.getpid() and not loop.is_running() and running_loop() is None:
        loop.run_until_complete(loop.shutdown_asyncgens())
        loop.close()


class TurnLock:
    """A first-come, first-served async lock that callers on different loops can share."""

    def __init__(self) -> None:
        self._mutex = threading.Lock()
        self._holder: asyncio.AbstractEventLoop | None = None
        self._waiting: deque[tuple[asyncio.AbstractEventLoop, Future[None]]] = deque()

    async def __aenter__(self) -> None:
        loop = asyncio.get_running_loop()
        with self._mutex:
            if self._holder is None:
                self._holder = loop
                return
            blocked = _blocked.get()
            if blocked and any(
                ahead in blocked for ahead in (self._holder, *(w[0] for w in self._waiting))
            ):
                raise RuntimeError(
                    "This sync call would wait for ever: it blocks the event loop that is running "
                    "an earlier turn of the same thread. Use `await get_response(...)` instead."
                )
            turn: Future[None] = Future()
            self._waiting.append((loop, turn))
        try:
            await asyncio.wrap_future(turn)
        except asyncio.CancelledError:
            if not turn.cancel():
                self._release()
            raise

    async def __aexit__(self, *_: object) -> None:
        self._release()

    def _release(self) -> None:
        with self._mutex:
            while self._waiting:
                self._holder, turn = self._waiting.popleft()
                if turn.set_running_or_notify_cancel():
                    turn.set_result(None)
                    return
            self._holder = None
