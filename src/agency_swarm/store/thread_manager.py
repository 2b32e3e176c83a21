"""One chat's history in memory, loaded and saved through the user's callbacks."""

import asyncio
import inspect
import logging
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, asynccontextmanager, nullcontext
from typing import Any, cast

from agency_swarm.blocking import TurnLock, run_sync, running_loop, settled
from agency_swarm.exceptions import PersistenceError
from agency_swarm.history.items import NEVER_STORED, Item, as_items, copied
from agency_swarm.history.mend import Dialect
from agency_swarm.history.record import Parties, Record, parties
from agency_swarm.history.shapes import check_shapes
from agency_swarm.records import RunRecord, Step
from agency_swarm.usage import Meter, UsageTotals

from .feed import Feed

LoadCallback = Callable[[], list[Any] | Awaitable[list[Any]]]
SaveCallback = Callable[[list[Any]], object]

logger = logging.getLogger(__name__)


def require_callable(name: str, callback: object) -> None:
    if not callable(callback):
        raise TypeError(f"{name} must be a function, not {type(callback).__name__}.")


class ThreadManager:
    """Every conversation of one chat, as one flat list of items.

    A sync `load_threads_callback` runs here; an async one runs at first use. The save
    callback is given the whole list after each change, never two saves at once. When either
    fails, `PersistenceError` is raised, and nothing is saved until the load has succeeded.
    """

    is_authority = False
    """Whether `waiting_runs` is what every process sees, so that no other pause can be resumed."""

    def __init__(
        self,
        load_threads_callback: LoadCallback | None = None,
        save_threads_callback: SaveCallback | None = None,
    ) -> None:
        if load_threads_callback is not None:
            require_callable("load_threads_callback", load_threads_callback)
        if save_threads_callback is not None:
            require_callable("save_threads_callback", save_threads_callback)
        self.load_threads_callback = load_threads_callback
        self.save_threads_callback = save_threads_callback

        self.turns = TurnLock()
        self.spent = Meter()
        self.context: dict[str, Any] = {}
        """What runs have set, kept from turn to turn."""
        self.waiting_runs: dict[str, RunRecord] = {}
        """The runs that wait for approval, by id, in the order in which they paused."""
        self.unchecked_inputs: set[str] = set()
        """The `agent_run_id` of each stored input that has yet to pass its guardrails."""
        self.was_cleared = False

        self._record: Record | None = None if load_threads_callback else Record()
        self._unsaved = False
        self._saving: asyncio.Task[None] | None = None
        if load_threads_callback and not inspect.iscoroutinefunction(load_threads_callback):
            self._load_now(load_threads_callback)

    def get_all_messages(self) -> list[Item]:
        """Return a copy of every item, oldest first."""
        return copied(self.record.items)

    def get_conversation_history(self, agent: str, caller_agent: str | None = None) -> list[Item]:
        """Return a copy of what two parties have said to each other, oldest first.

        A `caller_agent` of None is the user, who has a single conversation with the whole
        agency, so `agent` does not narrow it.
        """
        return copied(self.record.get_stored_items(parties(agent, caller_agent)))

    def add_message(self, message: Mapping[str, Any]) -> None:
        self.add_messages([message])

    def add_messages(self, messages: Iterable[Mapping[str, Any]]) -> None:
        items = as_items(list(messages), "messages")
        self.append([self.record.stamp(i) for i in items if i.get("type") not in NEVER_STORED])
        self.persist()

    def replace_messages(self, messages: Iterable[Mapping[str, Any]]) -> None:
        """Make `messages` the whole history, without saving."""
        self._record = Record(checked_history(list(messages), "messages", TypeError))
        for paused in list(self.waiting_runs.values()):
            paused.status, paused.sequel = "cancelled", None
            self.keep(paused)

    def clear(self) -> None:
        self.replace_messages([])
        self.was_cleared = True
        self.persist()

    def persist(self) -> None:
        """Save now. Inside an event loop, an async callback is started and not waited for."""
        self._unsaved = True
        if self.save_threads_callback is None:
            return
        if running_loop() is None:
            run_sync(self.flush())
        elif saving := self._start_saving():
            saving.add_done_callback(_log_failure)

    # What runs and stores use

    @asynccontextmanager
    async def turn(self) -> AsyncGenerator[None]:
        """Wait for the earlier turns, and save afterwards whatever happens."""
        async with self.turns:
            await self.load()
            try:
                yield
            finally:
                await self.flush()

    def keep(self, run: RunRecord) -> None:
        """Take note of a run's new status."""
        self.waiting_runs.pop(run.run_id, None)
        if run.status == "waiting":
            self.waiting_runs[run.run_id] = run

    @property
    def paused(self) -> RunRecord | None:
        """The waiting run that paused last."""
        return next(reversed(self.waiting_runs.values()), None)

    def set_unchecked_inputs(self, agent_run_ids: set[str]) -> None:
        """Replace `unchecked_inputs`, and hide exactly those inputs from models."""
        self.unchecked_inputs = agent_run_ids
        self.record.withhold_inputs(agent_run_ids)

    async def read_unchecked_inputs(self) -> set[str]:
        """Return `unchecked_inputs` to a caller that does not have the thread's turn."""
        return set(self.unchecked_inputs)

    def mark_context_changed(self) -> None:
        """Have the next save include `context`."""

    def watch_for_cancel(
        self, run_id: str, on_cancel: Callable[[], None]
    ) -> AbstractContextManager[None]:
        """While entered, call `on_cancel` if any process asks the store to cancel the run."""
        return nullcontext()

    async def add_late_steps(
        self, run: RunRecord, steps: Sequence[Step], save_context: Callable[[], None]
    ) -> None:
        """Record results that arrived after `run` released the thread, unless it was deleted.

        This calls no save callback, because another agency may have saved a newer history.
        """
        async with self.turns:
            if self._has_message_of(run):
                self._append_late_steps(run, steps)
                save_context()

    def _has_message_of(self, run: RunRecord) -> bool:
        received = run.steps[0].items
        return bool(received) and received[-1] in self.record.items

    def _append_late_steps(self, run: RunRecord, steps: Sequence[Step]) -> None:
        for step in steps:
            if step.kind != "tool" or not run.has_result(step.key):
                run.steps.append(step)
                self.append(step.items if step.in_thread else [])
                if step.usage:
                    self.spent.add(step.usage)

    def usage(self) -> UsageTotals:
        return self.spent.totals()

    async def open_feed(self, run_id: str) -> Feed:
        """Return the feed of a run that this turn is about to begin or resume."""
        return Feed()

    def reset(self) -> None:
        """Forget everything, as a deleted thread does."""
        self._record, self.spent, self.waiting_runs = Record(), Meter(), {}
        self._unsaved = self.was_cleared = True
        self.unchecked_inputs = set()
        self.context.clear()

    async def everything(self) -> list[Item]:
        await self.load()
        return self.get_all_messages()

    async def load_originals(self, between: Parties, dialect: Dialect) -> None:
        """Give a conversation what came before its compaction, if unread and now needed."""

    @property
    def record(self) -> Record:
        """The live history. Runs append to it; treat it as read-only."""
        if self._record is not None:
            return self._record
        if running_loop():
            raise PersistenceError(
                "This history has an async load callback and is not loaded yet. "
                "Call `await thread_manager.load()` first."
            )
        return run_sync(self.load())

    async def load(self) -> Record:
        """Return the history, running an async load callback if it has not yet succeeded."""
        if self._record is None:
            loaded = await load_with(self.load_threads_callback or list[Any])
            # Another caller may have loaded it, and added to it, in the meantime.
            self._record = self._record or Record(loaded)
        return self._record

    def append(self, items: list[Item]) -> None:
        """Add stamped items, leaving the save to the next `flush`."""
        self.record.extend(items)
        self._unsaved = True

    async def flush(self) -> None:
        """Return once everything appended so far is saved."""
        if self.save_threads_callback and (saving := self._start_saving()):
            # A save cut short could land after a later one and undo it.
            await asyncio.shield(saving)

    def _load_now(self, callback: LoadCallback) -> None:
        try:
            loaded = callback()
        except Exception as error:
            raise _load_failure(error) from error
        if inspect.iscoroutine(loaded):
            # A lambda around an async function; it is called again at first use.
            loaded.close()
        elif not inspect.isawaitable(loaded):
            self._record = Record(_loaded_history(loaded))

    def _start_saving(self) -> asyncio.Task[None] | None:
        """Save what is unsaved, and return the task to wait for if the callback is async."""
        if self._saving and not self._saving.done():
            return self._saving
        if pending := self._call_save():
            self._saving = asyncio.create_task(self._finish_saving(pending))
            return self._saving
        return None

    def _call_save(self) -> Awaitable[object] | None:
        if not (self._unsaved and self.save_threads_callback):
            return None
        items = list(self.record.items)
        self._unsaved = False
        try:
            outcome = self.save_threads_callback(items)
        except Exception as error:
            raise self._save_failure(error) from error
        return outcome if inspect.isawaitable(outcome) else None

    async def _finish_saving(self, pending: Awaitable[object] | None) -> None:
        while pending:
            try:
                await pending
            except asyncio.CancelledError:
                self._unsaved = True
                raise
            except Exception as error:
                raise self._save_failure(error) from error
            pending = self._call_save()

    def _save_failure(self, error: Exception) -> PersistenceError:
        self._unsaved = True
        return PersistenceError(
            f"save_threads_callback failed: {error!r}. The messages are still in memory, "
            "and the next save includes them."
        )


async def load_with(callback: LoadCallback) -> list[Item]:
    try:
        loaded = await settled(callback())
    except Exception as error:
        raise _load_failure(error) from error
    return _loaded_history(loaded)


def checked_history(value: object, what: str, error: type[Exception]) -> list[Item]:
    if not isinstance(value, list):
        raise error(f"{what} must be a list, not {type(value).__name__}. Use [] for a new chat.")
    check_shapes(items := cast(list[Item], value), what, error)
    return items


def _loaded_history(loaded: object) -> list[Item]:
    return checked_history(loaded, "What load_threads_callback returns", PersistenceError)


def _load_failure(error: Exception) -> PersistenceError:
    return PersistenceError(
        f"load_threads_callback failed: {error!r}. Nothing was saved over the stored history. "
        "For a chat that does not exist yet, return []."
    )


def _log_failure(saving: asyncio.Task[None]) -> None:
    if not saving.cancelled() and (error := saving.exception()):
        logger.error("%s", error)
