"""Queries over all of a database's threads and runs."""

import threading
import time
import weakref
from collections import OrderedDict
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any, cast

import sqlalchemy as sa

from agency_swarm.records import (
    FINAL_STATUSES,
    Address,
    DecisionRecord,
    RunFilter,
    RunRecord,
    Spending,
    ThreadInfo,
    day_of,
)
from agency_swarm.store.base import Store
from agency_swarm.usage import UsageTotals

from . import rows
from .cursor import Cursor
from .database import Database, checked_url
from .leases import Leases
from .queue import Queue
from .schema import THREAD_ADDRESS, TOKENS, decisions, events, runs, threads, usage
from .thread import StoredThread

_CACHED_THREADS = 256
_DAY_SECONDS = 86_400
_DIED = "The process that ran it died, or lost its connection to the store."
_CHATS = sa.select(*threads.c["thread_id", "user_id", "title", "length", "updated_at"]).where(
    threads.c.listed,
    threads.c.thread_id != "",
    (threads.c.length > 0) | threads.c.title.is_not(None),
)
_UNSUPERVISED = (runs.c.status == "running") & ~runs.c.durable
_HOLDS_LEASE = (threads.c.key == runs.c.thread) & (threads.c.lease == runs.c.lease)

_stores: dict[tuple[sa.URL, str], SQLStore] = {}


def open_store(url: str, agency_name: str | None = None) -> SQLStore:
    """Return the process's one store for a database and an agency's name.

    Stores on one database share its connections, so an agency per request costs little.
    """
    checked, agency = checked_url(url), agency_name or ""
    unnamed = _stores.get((checked, "")) or _stores.setdefault((checked, ""), SQLStore(checked))
    return unnamed.open_agency(agency)


class SQLStore(Store):
    def __init__(self, url: sa.URL, agency: str = "", database: Database | None = None) -> None:
        self.database = database = database or Database(url)
        self.agency = agency
        self.leases = Leases(database, agency)
        self.queue = Queue(database, self.leases, agency)
        self._is_visible = rows.is_visible_to(agency)
        self._records = rows.RECORDS.where(self._is_visible)
        self._in_use = weakref.WeakValueDictionary[Address, StoredThread]()
        self._recent: OrderedDict[Address, StoredThread] = OrderedDict()
        self._mutex = threading.Lock()
        self._any_died = sa.select(sa.exists().where(_UNSUPERVISED, ~self.queue.is_alive))
        insert = database.insert(threads)
        self._set_title = insert.on_conflict_do_update(
            index_elements=THREAD_ADDRESS, set_={"title": insert.excluded.title}
        )

    def open_agency(self, agency: str) -> SQLStore:
        """Return the store of another agency on this database."""
        key = self.database.url, agency
        return _stores.get(key) or _stores.setdefault(key, SQLStore(*key, self.database))

    async def list_agency_stores(self) -> list[SQLStore]:
        """Return the store of each agency that has threads in this database."""
        query = sa.select(sa.func.coalesce(threads.c.agency, "")).distinct()
        names = await self.database.read(lambda db: db.scalars(query).all())
        return [self.open_agency(name) for name in names]

    def thread(self, address: Address) -> StoredThread:
        with self._mutex:
            if (thread := self._in_use.get(address)) is None:
                thread = self._in_use[address] = StoredThread(
                    self.database, self.leases, self.queue.cancel_watcher, self.agency, address
                )
            if address.listed:
                self._recent[address] = thread
                self._recent.move_to_end(address)
                if len(self._recent) > _CACHED_THREADS:
                    self._recent.popitem(last=False)
            return thread

    async def threads(self, user: str | None, limit: int, offset: int) -> list[ThreadInfo]:
        c = threads.c
        own = _CHATS.where(c.user_id == (user or "")).order_by(c.updated_at.desc(), c.key.desc())
        return await self._chats(own.limit(limit).offset(offset))

    async def find_thread(self, address: Address) -> ThreadInfo | None:
        return next(
            iter(await self._chats(_CHATS.where(rows.at_address(self.agency, address)))), None
        )

    async def set_title(self, address: Address, title: str | None) -> None:
        def set_title(cursor: Cursor) -> None:
            columns = self.leases.claim_thread(cursor, address)
            cursor.execute(self._set_title, columns | {"title": title, "updated_at": time.time()})

        await self.database.write_directly(set_title)

    async def adopt(self, previous_name: str) -> int:
        """Move all data of the agency `previous_name` to this one. Return the thread count."""

        def move(connection: sa.Connection) -> int:
            other = threads.alias()
            is_same_address = sa.and_(*(other.c[n] == threads.c[n] for n in THREAD_ADDRESS[:-1]))
            conflicts = sa.select(threads.c.thread_id, threads.c.user_id).where(
                threads.c.agency == self.agency, other.c.agency == previous_name, is_same_address
            )
            if previous_name != self.agency and (conflict := connection.execute(conflicts).first()):
                raise ValueError(
                    f"Both agencies have the thread {conflict.thread_id!r} of user "
                    f"{conflict.user_id or None!r}, so nothing was moved. Fork one of the two "
                    "under another id and delete it, then call adopt_data again."
                )
            counts = [
                connection.execute(
                    table.update().where(table.c.agency == previous_name).values(agency=self.agency)
                ).rowcount
                for table in (threads, usage, decisions)
            ]
            own_threads = sa.select(threads.c.key).where(threads.c.agency == self.agency)
            undispatch = runs.update().where(runs.c.dispatched, runs.c.thread.in_(own_threads))
            connection.execute(undispatch.values(dispatched=False))
            return counts[0]

        return await self.database.write(move)

    async def delete(self, address: Address) -> None:
        thread = self.thread(address)
        async with thread.turns, self.leases.holding(address) as lease:
            deletion = threads.delete().where(threads.c.key == lease.thread.key)
            await self.database.write(lambda db: db.execute(deletion))
            thread.reset()

    async def runs(self, wanted: RunFilter) -> list[RunRecord]:
        query = self._records.where(*_within(runs.c.created_at, wanted.since, wanted.until))
        if wanted.user is not None:
            query = query.where(threads.c.user_id == wanted.user)
        if wanted.thread_id is not None:
            query = query.where(threads.c.thread_id == wanted.thread_id, threads.c.listed)
        if wanted.status is not None:
            query = query.where(runs.c.status == wanted.status)
        query = query.order_by(runs.c.created_at.desc(), runs.c.run_id)
        return await self._read(query.limit(wanted.limit).offset(wanted.offset))

    async def get_run(self, run_id: str, skip: int = 0) -> RunRecord | None:
        if not (isinstance(cast(object, run_id), str) and run_id.isprintable()):
            return None
        found = await self._read(self._records.where(runs.c.run_id == run_id), skip)
        return found[0] if found else None

    async def find_run_by_key(self, address: Address, key_digest: str) -> RunRecord | None:
        is_match = rows.at_address(self.agency, address) & (runs.c.key_digest == key_digest)
        found = await self._read(rows.RECORDS.where(is_match))
        return found[0] if found else None

    async def events(self, run_id: str, after: int) -> list[bytes]:
        unread = (events.c.run_id == run_id) & (events.c.last > after)
        query = sa.select(events.c.last, events.c.lines).where(unread).order_by(events.c.last)
        found = await self.database.read(lambda db: db.execute(query).all())
        lines = [line for row in found for line in row.lines.encode().split(b"\n")]
        return lines[after - found[-1].last :] if found else []

    async def spending(self, since: datetime | None, until: datetime | None) -> Iterable[Spending]:
        days = usage.c.at / _DAY_SECONDS
        day = sa.cast(days if self.database.is_sqlite else sa.func.floor(days), sa.Integer)
        keys = [*usage.c["user_id", "thread_id", "agent", "model"], day.label("day")]
        names = (*TOKENS, "total_cost")
        query = (
            sa.select(*keys, *(sa.func.sum(usage.c[name]) for name in names))
            .where(rows.is_visible_to(self.agency, usage))
            .where(*_within(usage.c.at, since, until))
            .group_by("user_id", "thread_id", "agent", "model", "day", usage.c.total_cost.is_(None))
        )
        found: Any = await self.database.read(lambda db: db.execute(query).all())
        return [
            Spending(
                user or None,
                thread_id or None,
                agent,
                model,
                day_of(day_number * _DAY_SECONDS),
                cast(UsageTotals, dict(zip(names, sums, strict=True))),
            )
            for user, thread_id, agent, model, day_number, *sums in found
        ]

    async def list_decisions(self, run_filter: RunFilter) -> list[DecisionRecord]:
        query = sa.select(decisions).where(rows.is_visible_to(self.agency, decisions))
        query = query.where(*_within(decisions.c.at, run_filter.since, run_filter.until))
        if run_filter.user is not None:
            query = query.where(decisions.c.user_id == run_filter.user)
        if run_filter.thread_id is not None:
            query = query.where(decisions.c.thread_id == run_filter.thread_id)
        query = query.order_by(decisions.c.at.desc(), decisions.c.number.desc())
        page = query.limit(run_filter.limit).offset(run_filter.offset)
        return [
            DecisionRecord(
                run_id=row.run_id,
                call_id=row.call_id,
                agent=row.agent,
                tool=row.tool,
                approved=row.approved,
                by=row.decided_by,
                thread_id=row.thread_id or None,
                user=row.user_id or None,
                decided_at=datetime.fromtimestamp(row.at, UTC),
            )
            for row in await self.database.read(lambda db: db.execute(page).all())
        ]

    async def prune(self, before: datetime) -> int:
        old = runs.delete().where(
            runs.c.status.in_(FINAL_STATUSES),
            runs.c.created_at < before.timestamp(),
            runs.c.thread.in_(sa.select(threads.c.key).where(self._is_visible)),
        )
        # What single runs and past workers leave. A schedule has a state, and no items.
        unused = threads.delete().where(
            ~threads.c.listed,
            (threads.c.length > 0) | (threads.c.state == "{}"),
            threads.c.lease.is_(None) | (threads.c.lease_until + _DAY_SECONDS < self.database.now),
            ~sa.exists().where(runs.c.thread == threads.c.key),
        )

        def prune(connection: sa.Connection) -> int:
            count = connection.execute(old).rowcount
            connection.execute(unused)
            return count

        return await self.database.write(prune)

    async def _chats(self, query: sa.Select[Any]) -> list[ThreadInfo]:
        query = query.where(self._is_visible)
        found: Any = await self.database.read(lambda db: db.execute(query).all())
        return [
            ThreadInfo(id, user or None, title, length, datetime.fromtimestamp(updated_at, UTC))
            for id, user, title, length, updated_at in found
        ]

    async def _read(self, query: sa.Select[Any], skip: int = 0) -> list[RunRecord]:
        def unless_any_died(db: sa.Connection) -> list[RunRecord] | None:
            return None if db.scalar(self._any_died) else rows.read_runs(db, query, skip)

        if (found := await self.database.read(unless_any_died)) is not None:
            return found
        await self.database.write(self._fail_dead_runs)
        return await self.database.read(lambda db: rows.read_runs(db, query, skip))

    def _fail_dead_runs(self, connection: sa.Connection) -> None:
        """Revoke the expired leases first, so that a stalled process cannot undo the status."""
        is_running = sa.exists().where(_UNSUPERVISED, _HOLDS_LEASE).correlate(threads)
        expired = threads.update().where(threads.c.lease_until < self.database.now, is_running)
        connection.execute(expired.values(lease=None))
        dead = runs.update().where(_UNSUPERVISED, ~sa.exists().where(_HOLDS_LEASE).correlate(runs))
        connection.execute(dead.values(status="failed", error=_DIED, sequel=None, lease=None))


def _within(
    column: sa.Column[float], since: datetime | None, until: datetime | None
) -> list[sa.ColumnElement[bool]]:
    after = [column >= since.timestamp()] if since else []
    return after + ([column < until.timestamp()] if until else [])
