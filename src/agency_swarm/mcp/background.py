"""The event loop that all connections live on, so that they outlive their callers' loops."""

import asyncio
import os
import threading
from collections.abc import Coroutine
from concurrent.futures import Future
from contextvars import Context
from typing import Any

# By process: a forked child inherits the loop but not the thread that runs it.
_loops: dict[int, asyncio.AbstractEventLoop] = {}
_starting = threading.Lock()


def is_running() -> bool:
    return os.getpid() in _loops


def submit[T](work: Coroutine[Any, Any, T]) -> Future[T]:
    return asyncio.run_coroutine_threadsafe(work, _loops.get(os.getpid()) or _start())


async def run[T](work: Coroutine[Any, Any, T], *, detach: bool = False) -> T:
    """Await `work` from any loop. Cancelling the caller cancels it. See `detached` for `detach`."""
    return await asyncio.wrap_future(Context().run(submit, work) if detach else submit(work))


def _start() -> asyncio.AbstractEventLoop:
    with _starting:
        if not is_running():
            loop = asyncio.new_event_loop()
            threading.Thread(target=loop.run_forever, name="agency-swarm-mcp", daemon=True).start()
            _loops[os.getpid()] = loop
    return _loops[os.getpid()]
