"""A process's working copy of a stored thread: its conversations from their latest compactions."""

import asyncio
import logging
import time
from collections.abc import AsyncGenerator, Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, asynccontextmanager
from typing import Any, NoReturn, cast

import sqlalchemy as sa
from pydantic_core import from_json

from agency_swarm.blocking import TurnLock, detached, run_sync, start_in_background, uninterrupted
from agency_swarm.context import json_context
from agency_swarm.exceptions import PersistenceError
from agency_swarm.history.conversation import replay_start
from agency_swarm.history.items import Item
from agency_swarm.history.mend import Dialect
from agency_swarm.history.record import Parties, Record, parties
from agency_swarm.records import FINAL_STATUSES, Address, RunRecord, Step
from agency_swarm.store.feed import Feed
from agency_swarm.store.thread_manager import ThreadManager
from agency_swarm.usage import Meter, UsageTotals

from . import rows
from .cancellation import CancelWatcher
from .cursor import Cursor
from .database import Database
from .leases import Lease, Leases
from .run_writer import LeaseLostError, RunWriter
from .schema import events, items, runs, threads

logger = logging.getLogger(__name__)

_SALVAGE_WAIT_SECONDS = 5
_SPAN = sa.select(items.c.position, items.c.conversation, items.c.item).where(
    items.c.thread == sa.bindparam("held"),
    items.c.conversation == sa.bindparam("name"),
    items.c.position >= sa.bindparam("start"),
    items.c.position < sa.bindparam("end"),
)
_RUNS_OF_TURN = sa.select(runs.c.run_id, runs.c.status).where(
    runs.c.thread == sa.bindparam("held"), runs.c.lease == sa.bindparam("token")
)


class StoredThread(ThreadManager):
    is_authority = True

    def __init__(
        self,
        database: Database,
        leases: Leases,
        cancel_watcher: CancelWatcher,
        agency: str,
        address: Address,
    ) -> None:
        super().__init__()
        self._database, self._leases, self._address = database, leases, address
        self._cancel_watcher = cancel_watcher
        self._agency = agency
        self._lease: Lease | None = None
        self._writing = TurnLock()
        self._runs = RunWriter(agency)
        self._feeds: dict[str, Feed] = {}
        self._late: list[Item] = []
        self._next_save: asyncio.Task[None] | None = None
        self._context_text: str | None = None
        self._unsaved_keys: list[str] = []
        """The context keys whose values JSON cannot hold."""
        self._forget()

    @asynccontextmanager
    async def turn(self) -> AsyncGenerator[None]:
        lost_runs = None
        try:
            async with self.turns, self._leases.holding(self._address) as lease:
                await self._catch_up(lease)
                self._lease = lease
                try:
                    late, self._late = self._late, []
                    self.append(late)
                    yield
                finally:
                    try:
                        # If a cancel got past this, the lease would be let go before it had saved.
                        await uninterrupted(self._save(lease, release=True))
                    finally:
                        self._lease, self._feeds = None, {}
                        self._next_save = self._context_text = None
                        if isinstance(lease.failure, LeaseLostError):
                            lost_runs = self._runs
        finally:
            # The run belongs to another process now, but what happened here still happened.
            for run, outcomes in lost_runs.iter_unsaved_outcomes() if lost_runs else ():
                salvage = start_in_background(self.add_late_steps(run, outcomes, lambda: None))
                await asyncio.wait([salvage], timeout=_SALVAGE_WAIT_SECONDS)

    async def flush(self) -> None:
        if self._lease:
            # Parallel calls end together, and one save that has yet to begin serves them all.
            save = self._next_save
            if save is None or save.get_loop() is not asyncio.get_running_loop():
                save = self._next_save = detached(self._save(self._lease, release=False))
            await asyncio.shield(save)

    def append(self, items: list[Item]) -> None:
        if self._lease:
            super().append(items)
        else:
            self._late += items

    def keep(self, run: RunRecord) -> None:
        super().keep(run)
        self._runs.track(run)

    def mark_context_changed(self) -> None:
        self._context_text = None

    def watch_for_cancel(
        self, run_id: str, on_cancel: Callable[[], None]
    ) -> AbstractContextManager[None]:
        return self._cancel_watcher.watch(run_id, on_cancel)

    async def add_late_steps(
        self, run: RunRecord, steps: Sequence[Step], save_context: Callable[[], None]
    ) -> None:
        async with self.turn():
            stored_run = await self._load_run(run.run_id)
            # If the record was pruned, the thread still gets the items.
            if stored_run or self._has_message_of(run):
                self._append_late_steps(stored_run or run, steps)
                save_context()

    async def take_up(self, run_id: str) -> RunRecord | None:
        """Read an unfinished run's record, for this turn to go on with."""
        run = await self._load_run(run_id)
        return run if run and run.status not in FINAL_STATUSES else None

    async def _load_run(self, run_id: str) -> RunRecord | None:
        query = rows.RECORDS.where(runs.c.run_id == run_id)
        found = await self._database.read(lambda db: rows.read_runs(db, query))
        return self._runs.track_saved(found[0]) if found else None

    async def open_feed(self, run_id: str) -> Feed:
        feed = self._feeds[run_id] = Feed()
        if run_id in self._runs:
            query = sa.select(sa.func.max(events.c.last)).where(events.c.run_id == run_id)
            feed.earlier = await self._database.read(lambda db: db.scalar(query)) or 0
        return feed

    async def everything(self) -> list[Item]:
        await self.flush()
        return await self._database.read(self._read_all)

    def get_all_messages(self) -> list[Item]:
        unsaved = self.record.items[self._saved :] if self._lease else []
        return self._database.transact(self._read_all, False) + from_json(rows.text_of(unsaved))

    def get_conversation_history(self, agent: str, caller_agent: str | None = None) -> list[Item]:
        return Record(self.get_all_messages()).get_stored_items(parties(agent, caller_agent))

    def usage(self) -> UsageTotals:
        if self._lease:
            return super().usage()
        return _spent(self._database.transact(self._read_state, False)).totals()

    async def read_unchecked_inputs(self) -> set[str]:
        return set((await self._database.read(self._read_state)).get("unchecked_inputs", ()))

    async def load_originals(self, between: Parties, dialect: Dialect) -> None:
        name, conversation = rows.conversation_name(between), self.record.conversation(between)
        if self._loaded_from.get(name) and conversation.needs_originals(dialect):
            found = await self._read_between({name: (0, self._loaded_from.pop(name))})
            originals = Record()
            for row in found:
                originals.add(from_json(row.item), between)
            originals.withhold_inputs(self.unchecked_inputs)
            conversation.put_before(originals.conversation(between).items)

    def reset(self) -> None:
        super().reset()
        self._forget()

    def persist(self) -> None:
        async def save() -> None:
            async with self.turn():
                pass

        # A running turn saves what is added to it.
        if self._lease is None:
            run_sync(save())

    def replace_messages(self, messages: Iterable[Mapping[str, Any]]) -> NoReturn:
        raise PersistenceError(
            "A stored thread only grows. Use `await chat.delete()`, then "
            "`await chat.import_messages(items)`."
        )

    # Reading

    def _forget(self) -> None:
        self._record = Record()
        self._key: int | None = None
        self._length = 0
        """How many items the database holds."""
        self._saved = 0
        """How many of `record.items` are among them."""
        self._positions: dict[int, int] = {}
        self._starts: dict[str, int] = {}
        self._loaded_from: dict[str, int] = {}
        self._state: str = ""

    async def _catch_up(self, lease: Lease) -> None:
        """Read what other processes have added, or after a compaction start again from that."""
        row = lease.thread
        state: Item = rows.parse_json(row.state)
        starts: dict[str, int] = state.get("starts", {})
        current = row.key == self._key and row.state == self._state
        if row.key != self._key:
            self.context.clear()
        if row.key != self._key or any(at > self._starts.get(n, 0) for n, at in starts.items()):
            self._forget()
            self._key, self._loaded_from = row.key, dict(starts)
        if row.length > self._length:
            wanted = {name: (max(at, self._length), row.length) for name, at in starts.items()}
            for _, name, item in await self._read_between(wanted):
                self.record.add(from_json(item), rows.parties_named(name))
        self._length, self._saved = row.length, len(self.record.items)
        self._starts, self._state, self._positions = starts, row.state, {}
        if not current:
            self._load_context(state)
            self.spent = _spent(state)
        self.set_unchecked_inputs(set(state.get("unchecked_inputs", ())))
        self._runs, self.waiting_runs = RunWriter(self._agency), {}
        for run_id in state.get("waiting", ()):
            if (run := await self.take_up(run_id)) and run.status == "waiting" and run.sequel:
                self.waiting_runs[run_id] = run

    def _load_context(self, state: Item) -> None:
        """Replace the context with the stored one, keeping the values that only live here."""
        unsaved_keys: list[str] = state.get("unsaved_keys", [])
        local = {key: self.context[key] for key in unsaved_keys if key in self.context}
        if missing := [key for key in unsaved_keys if key not in local]:
            logger.warning(
                "The context of thread %r lacks %s: the values were not JSON, and this process "
                "does not have them. Set values that JSON can hold.",
                self._address.thread_id,
                missing,
            )
        self.context.clear()
        self.context.update(state.get("context", {}) | local)

    async def _read_between(self, spans: Mapping[str, tuple[int, int]]) -> list[Any]:
        """One query a conversation: given them together, a database may scan the whole thread."""
        asked = [
            {"held": self._key, "name": name, "start": start, "end": end}
            for name, (start, end) in spans.items()
        ]
        return await self._database.read(
            lambda db: sorted((row for each in asked for row in db.execute(_SPAN, each)), key=tuple)
        )

    def _read_state(self, connection: sa.Connection) -> Item:
        query = sa.select(threads.c.state).where(rows.at_address(self._agency, self._address))
        return rows.parse_json(connection.scalar(query) or "{}")

    def _read_all(self, connection: sa.Connection) -> list[Item]:
        is_own = rows.at_address(self._agency, self._address)
        query = sa.select(items.c.item).join(threads).where(is_own)
        return [from_json(text) for text in connection.scalars(query.order_by(items.c.position))]

    # Writing

    async def _save(self, lease: Lease, release: bool) -> None:
        async with self._writing:
            self._next_save = None
            if lease.failure:
                raise lease.failure
            if lease.released:
                return  # this waited behind the turn's last save
            try:
                await self._write(lease, release)
            except BaseException as error:
                # Nothing more is written, and the next turn reads afresh.
                lease.failure, self._key = error, None
                raise
            lease.released = release

    async def _write(self, lease: Lease, release: bool) -> None:
        new_items, new_events = self._item_rows(), self._event_rows()
        run_changes = self._runs.collect_changes(self._key, lease.token, self._positions)
        changes: dict[str, object] = {"lease": None} if release else {}
        if (text := self._state_text(release)) != self._state:
            changes["state"] = self._state = text
        if not (changes or new_items or run_changes or new_events):
            return
        changes |= {"length": self._length, "updated_at": time.time()} if new_items else {}
        adding = self._database.adding

        def write(cursor: Cursor) -> None:
            if not lease.update(cursor, **changes or {"length": self._length}):
                if release and self._has_ended(cursor, lease):
                    return
                raise LeaseLostError
            run_changes.execute(cursor, self._database)
            cursor.execute_many(adding[items], new_items)
            cursor.execute_many(adding[events], new_events)

        await self._database.write_directly(write)
        self._runs.mark_saved(run_changes)

    def _state_text(self, release: bool) -> str:
        # The context can be large, so it is encoded again only when it may have changed.
        if release or self._context_text is None:
            self._context_text = self._encode_context()
        state = {
            "starts": self._starts,
            "spent": vars(self.spent),
            "waiting": list(self.waiting_runs),
            "unchecked_inputs": sorted(self.unchecked_inputs),
            "unsaved_keys": self._unsaved_keys,
        }
        return f'{rows.text_of(state)[:-1]},"context":{self._context_text}}}'

    def _encode_context(self) -> str:
        context = dict(self.context)
        storable = cast(Item, json_context(context, quiet=True))
        unsaved_keys = [key for key in context if key not in storable]
        if new_keys := [key for key in unsaved_keys if key not in self._unsaved_keys]:
            logger.warning(
                "The context values %s are not JSON, or are nested too deeply, so the store "
                "cannot keep them. Set values that JSON can hold.",
                new_keys,
            )
        self._unsaved_keys = unsaved_keys
        return rows.text_of(storable)

    def _has_ended(self, cursor: Cursor, lease: Lease) -> bool:
        """Return whether the turn's last write took effect, although its answer never came."""
        saved = dict(cursor.execute(_RUNS_OF_TURN, {"held": self._key, "token": lease.token}))
        ended = saved.items() <= self._runs.get_statuses().items()
        return bool(saved) and ended and "running" not in saved.values()

    def _item_rows(self) -> list[dict[str, object]]:
        new = self.record.items[self._saved :]
        names = [rows.conversation_name(self.record.parties_of(item)) for item in new]
        first = self._length
        self._saved, self._length = self._saved + len(new), first + len(new)
        self._positions |= {id(item): position for position, item in enumerate(new, first)}
        for index, (name, item) in enumerate(zip(names, new, strict=True)):
            self._starts.setdefault(name, 0)
            if item.get("type") == "compaction":
                self._starts[name] = first + replay_start(new, index)
        return [
            {"thread": self._key, "position": at, "conversation": name, "item": rows.text_of(item)}
            for at, (name, item) in enumerate(zip(names, new, strict=True), first)
        ]

    def _event_rows(self) -> list[dict[str, object]]:
        new: list[dict[str, object]] = []
        for run_id, feed in self._feeds.items():
            if run_id in self._runs and (unsaved := feed.events[feed.saved :]):
                feed.saved += len(unsaved)
                lines = b"\n".join(unsaved).decode()
                new.append({"run_id": run_id, "last": feed.earlier + feed.saved, "lines": lines})
        return new


def _spent(state: Item) -> Meter:
    vars(meter := Meter()).update(state.get("spent", {}))
    return meter
