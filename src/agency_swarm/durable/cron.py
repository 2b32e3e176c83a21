"""Run a task on a schedule."""

import asyncio
import hashlib
import inspect
import logging
import re
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from datetime import UTC, datetime, tzinfo
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from agents import AgentsException
from croniter import croniter

from agency_swarm.blocking import run_sync, settled
from agency_swarm.exceptions import PersistenceError
from agency_swarm.keywords import at_least
from agency_swarm.records import Address
from agency_swarm.store import ThreadManager

logger = logging.getLogger(__name__)

_INTERVAL = re.compile(r"([1-9]\d*)\s*(second|minute|hour)s?", re.IGNORECASE)
_SECONDS = {"second": 1, "minute": 60, "hour": 3600}
_NAP_SECONDS = 0.05


class CronJobExecutionError(AgentsException):
    """A job stopped after `max_consecutive_errors` failures. `__cause__` is the last."""


class CronJob:
    """Gives a task to an agent, an agency or a function at each tick. Ticks never overlap.

    With a `store`, the schedule outlives the process, and each tick fires in only one of those
    that run the job. Jobs are told apart by `name`, by default made from the task and schedule.
    """

    def __init__(
        self,
        agent: Any,
        interval: str,
        callback: Callable[[Any, str, dict[str, Any]], Any] | None = None,
        max_consecutive_errors: int | None = None,
        *,
        task: str | None = None,
        store: str | None = None,
        name: str | None = None,
        timezone: str = "UTC",
    ) -> None:
        if not (hasattr(agent, "arun") or callable(agent)):
            raise TypeError(f"A job runs an agent, an agency or a function, not {agent!r}.")
        interval = str(interval)
        every = _INTERVAL.fullmatch(interval.strip())
        if not (every or croniter.is_valid(interval, strict=True)):
            raise ValueError(
                f"{interval!r} is no schedule. Write an interval in seconds, minutes or hours, "
                "such as '10minutes', or a cron expression, such as '0 6 * * mon'."
            )
        self.agent, self.interval, self.callback = agent, interval, callback
        self.task, self.store, self.name = task, store, name
        self.max_consecutive_errors = at_least(
            1, "max_consecutive_errors", max_consecutive_errors, or_none=True
        )
        self.execution_count = 0
        self._seconds = int(every[1]) * _SECONDS[every[2].lower()] if every else None
        self._zone = _zone_named(timezone)
        self._stopped = threading.Event()
        self._errors = 0

    def run(self, task: str | None = None) -> None:
        """Block until `stop()`. The first tick comes after one interval."""
        run_sync(self.arun(task))

    async def arun(self, task: str | None = None) -> None:
        if not (task := task or self.task):
            raise ValueError("A job needs a task: job.run('Write the report.').")
        keeper = self._keeper(task)
        try:
            while not self._stopped.is_set():
                due = await self._tick_if_due(keeper, task)
                while not self._stopped.is_set() and time.time() < due:
                    await asyncio.sleep(_NAP_SECONDS)
        finally:
            self._stopped.clear()

    def stop(self) -> None:
        """End the job once the tick that is running has finished. Any thread may call this."""
        self._stopped.set()

    @classmethod
    def run_many(cls, jobs: Iterable[Mapping[str, Any]], block: bool = True) -> list[CronJob]:
        """Run jobs side by side, each given as its options. One that fails stops no other."""
        made: list[CronJob] = [cls(**options) for options in jobs]
        if not all(job.task for job in made):
            raise ValueError("Each job needs a 'task'.")
        if block:
            run_sync(run_together(made))
        else:
            threading.Thread(target=lambda: asyncio.run(run_together(made)), daemon=True).start()
        return made

    @staticmethod
    def stop_many(jobs: Iterable[CronJob]) -> None:
        for job in jobs:
            job.stop()

    def _keeper(self, task: str) -> ThreadManager:
        """The schedule is a thread's context, so that taking its turn is claiming the tick."""
        if self.store is None:
            return ThreadManager()
        from agency_swarm.store.sql import open_store

        who = getattr(self.agent, "name", None) or getattr(self.agent, "__name__", "")
        name = self.name or hashlib.sha256(repr((who, self.interval, task)).encode()).hexdigest()
        return open_store(self.store).thread(Address(f"cron_{name}", listed=False))

    async def _tick_if_due(self, keeper: ThreadManager, task: str) -> float:
        """Return when the next tick is due."""
        try:
            async with keeper.turn():
                kept, schedule = keeper.context, f"{self.interval} {self._zone}"
                if kept.get("schedule") != schedule:
                    kept.update(schedule=schedule, due=self._next_after(time.time()))
                elif kept["due"] <= time.time():
                    # Saved first: a crash then skips this tick, and does not repeat it.
                    kept["due"] = self._next_after(kept["due"])
                    await keeper.flush()
                    await self._fire(task)
                    if kept["due"] <= time.time():
                        kept["due"] = self._next_after(kept["due"])
                return kept["due"]
        except PersistenceError as error:
            logger.error("The job's schedule could not be read or saved: %s", error)
            return time.time() + 5

    def _next_after(self, tick: float) -> float:
        """Return the first tick that is still to come. Those that were missed are skipped."""
        now = max(time.time(), tick)
        if self._seconds:
            return now + self._seconds - (now - tick) % self._seconds
        return croniter(self.interval, datetime.fromtimestamp(now, self._zone)).get_next(float)

    async def _fire(self, task: str) -> None:
        try:
            output = await _called(getattr(self.agent, "arun", self.agent), task)
        except Exception as error:
            self._errors += 1
            logger.error("A tick of the job %r failed.", self.name or task, exc_info=error)
            if self._errors == self.max_consecutive_errors:
                count, self._errors = self._errors, 0
                raise CronJobExecutionError(
                    f"The job failed {count} times in a row: {error}"
                ) from error
            return
        self._errors = 0
        self.execution_count += 1
        about = {
            "execution_count": self.execution_count,
            "timestamp": time.time(),
            "name": self.name,
        }
        try:
            if self.callback:
                await _called(self.callback, output, task, about)
        except Exception:
            logger.exception("The callback of the job %r failed.", self.name or task)


async def run_together(jobs: Iterable[CronJob]) -> None:
    for outcome in await asyncio.gather(*(job.arun() for job in jobs), return_exceptions=True):
        if outcome:
            logger.error("A job has stopped: %s", outcome)


def _zone_named(name: str) -> tzinfo:
    try:
        return UTC if name == "UTC" else ZoneInfo(name)
    except ZoneInfoNotFoundError:
        raise ValueError(f"{name!r} is no time zone. Name one such as 'Europe/Paris'.") from None


async def _called(function: Callable[..., Any], *arguments: object) -> Any:
    if inspect.iscoroutinefunction(function):
        return await function(*arguments)
    return await settled(await asyncio.to_thread(function, *arguments))
