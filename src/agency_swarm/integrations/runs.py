"""The runs that a server has going: how many, and what becomes of them when it stops."""

import asyncio
import contextlib
import contextvars
from collections import Counter
from collections.abc import AsyncGenerator, Callable, Coroutine
from typing import Any

from agency_swarm.context import served

from .errors import Refused, logger
from .limits import ServerLimits

_RETRY = {"Retry-After": "1"}
_BACKGROUND_TIMEOUT_SECONDS = 2


class Runs:
    def __init__(self, limits: ServerLimits) -> None:
        self.limits = limits
        self.stopping = False
        self._tasks: set[asyncio.Task[Any]] = set()
        self._background_tasks: set[asyncio.Task[Any]] = set()
        self._by_user = Counter[str | None]()
        self._deadline: asyncio.TimerHandle | None = None

    def check_room(self, user: str | None = None) -> None:
        if self.stopping:
            raise Refused(503, "The server is shutting down. Try again.", _RETRY)
        if len(self._tasks) >= (most := self.limits.concurrent_runs):
            raise Refused(429, f"The server is at its limit of {most} runs. Try again.", _RETRY)
        if user is not None and self._by_user[user] >= (most := self.limits.runs_per_user):
            raise Refused(429, f"You have {most} runs going. Wait for one to end.", _RETRY)

    def start[T](
        self, work: Callable[[], Coroutine[Any, Any, T]], user: str | None = None
    ) -> asyncio.Task[T]:
        """Return the task that does `work`, or raise `Refused` if there is no room for it."""
        self.check_room(user)

        def ended(task: asyncio.Task[T]) -> None:
            self._tasks.discard(task)
            self._by_user[user] -= 1
            if not self._by_user[user]:
                del self._by_user[user]

        (context := contextvars.copy_context()).run(served.set, True)
        task = asyncio.create_task(work(), context=context)
        self._tasks.add(task)
        self._by_user[user] += 1
        task.add_done_callback(ended)
        return task

    def await_at_shutdown(self, task: asyncio.Task[Any]) -> None:
        """Have `lifespan` wait for `task` after the runs. It does not count as a run."""
        self._background_tasks.add(task)
        task.add_done_callback(self._background_tasks.discard)

    def stop(self) -> None:
        """Take no more, and cancel those that have not finished in `shutdown_seconds`."""
        if not self.stopping:
            self.stopping = True
            loop = asyncio.get_running_loop()
            self._deadline = loop.call_later(self.limits.shutdown_seconds, self._cancel)

    @contextlib.asynccontextmanager
    async def lifespan(self, _app: object = None) -> AsyncGenerator[None]:
        """On leaving, wait until every run has finished, or has been cancelled and saved."""
        self.stopping = False
        try:
            yield
        finally:
            self.stop()
            if self._tasks:
                await asyncio.wait(self._tasks)
            if self._background_tasks:
                await asyncio.wait(self._background_tasks, timeout=_BACKGROUND_TIMEOUT_SECONDS)
            if self._deadline:
                self._deadline.cancel()

    def _cancel(self) -> None:
        if self._tasks:
            logger.warning("Stopping %d unfinished runs, and saving them.", len(self._tasks))
        for task in self._tasks:
            task.cancel()
