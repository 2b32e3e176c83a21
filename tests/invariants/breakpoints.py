"""Block a run inside a tool or a model call, so that an interruption needs no timing."""

import asyncio
import itertools
import threading

TIMEOUT_SECONDS = 30
"""Only a failing test waits this long."""


class Breakpoint:
    """Blocks the call number `index` of `kind`: "tool", "model", "guardrail" or "write"."""

    def __init__(self, kind=None, index=0):
        self.reached = asyncio.Event()
        self._kind, self._index = kind, index
        self._call_indexes = itertools.count()
        self._loop = asyncio.get_running_loop()
        self._task_released = asyncio.Event()
        self._thread_released = threading.Event()

    async def block_task(self, kind):
        if self._matches(kind):
            self.reached.set()
            await self._task_released.wait()

    def block_thread(self, kind):
        if self._matches(kind):
            self._loop.call_soon_threadsafe(self.reached.set)
            self._thread_released.wait()

    def release_thread(self):
        self._thread_released.set()

    def release(self):
        self._task_released.set()
        self._thread_released.set()

    def _matches(self, kind):
        return kind == self._kind and next(self._call_indexes) == self._index
