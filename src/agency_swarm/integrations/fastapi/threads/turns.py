"""Runs on kept threads. They outlive their requests, and publish their events to the store."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable, Coroutine
from dataclasses import dataclass, field
from typing import Any

from fastapi import Request

from agency_swarm.blocking import detached
from agency_swarm.durable.handle import durable_store
from agency_swarm.exceptions import (
    DefinitionChangedError,
    IdempotencyConflictError,
    StaleStateError,
)
from agency_swarm.history.items import Item
from agency_swarm.integrations.errors import Refused, logger
from agency_swarm.integrations.fastapi.exchange import Shared
from agency_swarm.integrations.fastapi.responses import as_json
from agency_swarm.integrations.fastapi.served import Served
from agency_swarm.integrations.idempotency import CONFLICT_MESSAGE
from agency_swarm.records import FINAL_STATUSES, NO_STEPS, UNDER_WAY, Address, RunRecord, new_run_id
from agency_swarm.run.approvals import Verdict
from agency_swarm.run.continuing import cancel_waiting, decided
from agency_swarm.run.events import Watcher
from agency_swarm.run.idempotency import build_run_record, find_original_run
from agency_swarm.run.request import Home, Options
from agency_swarm.run.result import AgencyResult
from agency_swarm.run.turn import begin_turn, holding, resume_turn
from agency_swarm.store import ThreadManager
from agency_swarm.store.feed import Feed

from .view import Telling, View

_TEND_SECONDS = 0.2
_STOP_SECONDS = 10

Go = Callable[[Watcher], Coroutine[Any, Any, AgencyResult]]
Prepare = Callable[[], Awaitable[tuple[RunRecord, Go] | None]]
"""Called once the thread's turn has come. It returns None if there is nothing to run."""


@dataclass
class Live:
    """A run that this process has going."""

    run_id: str
    thread: ThreadManager
    feed: Feed = field(default_factory=Feed)
    begun: asyncio.Event = field(default_factory=asyncio.Event)
    saved: RunRecord | None = None
    """Its record, once the turn is over and the store has all of it."""
    task: asyncio.Task[None] = field(init=False)
    _news: asyncio.Event | None = None

    def publish(self, event: Item) -> int:
        feed = self.feed
        if not self.begun.is_set():
            self.begun.set()
            self.publish({"type": "start", "run_id": self.run_id})
        feed.events.append(as_json(event))
        self.wake()
        return feed.earlier + len(feed.events)

    def news(self) -> asyncio.Event:
        """Return what is set at the next event, or when the run has ended."""
        self._news = self._news or asyncio.Event()
        return self._news

    def wake(self) -> None:
        if news := self._news:
            self._news = None
            news.set()


class Turns:
    def __init__(self, shared: Shared, served: Served, show_steps: bool, durable: bool) -> None:
        self.agency, self.runs = served.agency, shared.runs
        self.view = View(show_steps)
        self.live: dict[str, Live] = {}
        self._sign_ins = shared.sign_ins if served.signs_users_in else None
        self._durable = durable
        store = served.agency.store
        self._queue = durable_store(store).queue if durable or hasattr(store, "queue") else None
        self._tending: asyncio.Task[None] | None = None

    async def send(
        self, address: Address, items: list[Item], options: Options, idempotency_key: str | None
    ) -> str:
        """Return the run's id once the message is saved. A repeat gets the original run's id."""
        home, store = self.agency.home_at(address), self.agency.store
        request = {"message": items, "recipient": options.agent and options.agent.name}
        if idempotency_key is None:
            record = RunRecord(new_run_id(), address)
        else:
            record = build_run_record(home, idempotency_key, request)
        record.durable = self._durable

        original: RunRecord | None = None

        async def is_repeat() -> bool:
            nonlocal original
            original = await find_original_run(store, record) if idempotency_key else None
            return original is not None

        async def prepare() -> tuple[RunRecord, Go] | None:
            # The original may have been waiting for the thread's turn at the first check.
            if await is_repeat():
                return None
            return record, lambda watcher: begin_turn(home, items, options, watcher, record)

        try:
            if not await is_repeat():
                await self._start(home, record.run_id, prepare, address.user)
        except IdempotencyConflictError as error:
            raise Refused(422, CONFLICT_MESSAGE) from error
        return (original or record).run_id

    async def decide(self, run: RunRecord, verdicts: dict[str, Verdict]) -> None:
        """Resume the run, unless the same operator has already made the same decisions."""
        home = self.agency.home_at(run.address)

        async def prepare() -> tuple[RunRecord, Go] | None:
            try:
                record, state = decided(home, run.run_id, verdicts)
            except StaleStateError:
                if _has_decisions(await self.agency.store.get_run(run.run_id), verdicts):
                    return None
                raise
            return record, lambda watcher: resume_turn(home, state, Options(), watcher, record)

        await self._start(home, run.run_id, prepare, None)

    async def wait_for_run(self, run_id: str, request: Request) -> None:
        """Return when the run has ended or waits, in any process, or the client has left."""
        if live := self.live.get(run_id):
            await asyncio.wait([live.task])
            return
        while (
            run := await self.agency.store.get_run(run_id, NO_STEPS)
        ) and run.status in UNDER_WAY:
            if self.runs.stopping or await request.is_disconnected():
                return
            await asyncio.sleep(_TEND_SECONDS / 2)

    async def cancel(self, run: RunRecord) -> None:
        """Stop a run in whichever process has it, and decline what it waits for."""
        store, run_id = self.agency.store, run.run_id
        if self._queue and run.status not in FINAL_STATUSES:
            await self._queue.cancel(run_id)
        if live := self.live.get(run_id):
            # With a database, cancelling the task means shutdown, which a durable run survives.
            if not (self._queue or live.task.cancelling()):
                live.task.cancel()
            await asyncio.wait([live.task])
        deadline = time.monotonic() + _STOP_SECONDS
        while (now := await store.get_run(run_id, NO_STEPS)) and now.status in UNDER_WAY:
            if time.monotonic() > deadline or not self._queue:
                return
            await asyncio.sleep(_TEND_SECONDS / 4)
        if now and now.status == "waiting":
            await cancel_waiting(store.thread(run.address), run_id)

    async def _start(self, home: Home, run_id: str, prepare: Prepare, user: str | None) -> None:
        live = Live(run_id, home.thread)
        live.task = task = self.runs.start(lambda: self._take(home, live, prepare), user)
        task.add_done_callback(lambda _: self._ended(live))
        await live.begun.wait()
        if task.cancelled():
            raise Refused(503, "The server is shutting down. Try again.")
        if task.done() and (error := task.exception()):
            mistaken = type(error) is ValueError or isinstance(
                error, StaleStateError | DefinitionChangedError
            )
            raise Refused(409, str(error)) if mistaken else error
        if not task.done():
            await home.thread.flush()

    async def _take(self, home: Home, live: Live, prepare: Prepare) -> None:
        async with holding(home.thread):
            if (prepared := await prepare()) is None:
                return
            record, go = prepared
            live.feed = await home.thread.open_feed(live.run_id)
            self.live[live.run_id] = live
            if self._queue and (self._tending is None or self._tending.done()):
                self._tending = detached(self._tend())
            telling, result = Telling(self.view, live.publish), None
            try:
                with self._asking(live, record.user):
                    result = await go(Watcher(telling))
            except asyncio.CancelledError:
                if not live.begun.is_set():
                    raise
            except Exception:
                if not live.begun.is_set():
                    raise
                logger.exception("%s failed.", live.run_id)
            telling.finish(result)
        live.saved = record

    def _asking(self, live: Live, user: str | None) -> contextlib.AbstractContextManager[None]:
        def tell(name: str, about: Item) -> None:
            live.publish({"type": name, **about})

        return self._sign_ins.asking(user, tell) if self._sign_ins else contextlib.nullcontext()

    def _ended(self, live: Live) -> None:
        if self.live.get(live.run_id) is live:
            del self.live[live.run_id]
        if live.begun.is_set() and not live.task.cancelled() and (error := live.task.exception()):
            logger.error("%s was not saved.", live.run_id, exc_info=error)
        if not self.live and self._tending:
            self._tending.cancel()
            self._tending = None
        live.begun.set()
        live.wake()

    async def _tend(self) -> None:
        """Save new events for other processes' readers."""
        while True:
            await asyncio.sleep(_TEND_SECONDS)
            behind = [each for each in self.live.values() if each.feed.events[each.feed.saved :]]
            # A run whose save has failed is told so at its own next one.
            await asyncio.gather(*(each.thread.flush() for each in behind), return_exceptions=True)


def _has_decisions(run: RunRecord | None, verdicts: dict[str, Verdict]) -> bool:
    steps = run.steps if run else []
    recorded = {
        (step.data["call_id"], step.data["approved"], step.data["by"])
        for step in steps
        if step.kind == "decision"
    }
    return all((id, each.approved, each.by) in recorded for id, each in verdicts.items())
