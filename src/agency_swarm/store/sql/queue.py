"""Durable runs as rows. Submitting one is a single insert, which a worker then finds."""

from collections.abc import Collection
from typing import NamedTuple

import sqlalchemy as sa

from agency_swarm.records import UNDER_WAY, Address, RunRecord

from . import rows
from .cancellation import CancelWatcher
from .cursor import Cursor
from .database import Database
from .leases import Leases
from .schema import THREAD_ADDRESS, runs, steps, threads

_AT_ONCE = 200
_ACTIVE = runs.c.durable & runs.c.status.in_(UNDER_WAY)
# A postponed run does not hold up the later runs of its thread.
_IN_ORDER = runs.c.retry_at.is_(None)
_TICKET = (
    runs.c.run_id
    + ":"
    + sa.func.coalesce(runs.c.lease, "")
    + sa.func.coalesce(sa.cast(runs.c.retry_at, sa.Text), "")
)
_OWN = runs.alias()
_NEXT = (
    rows.RECORDS.join(_OWN, _OWN.c.thread == runs.c.thread)
    .where(_OWN.c.run_id == sa.bindparam("id"), runs.c.created_at <= _OWN.c.created_at, _ACTIVE)
    .where(_IN_ORDER | (runs.c.run_id == _OWN.c.run_id))
    .order_by(runs.c.created_at)
    .limit(1)
)
_CANCELLED = sa.select(runs.c.run_id).where(runs.c.run_id.in_(sa.bindparam("ids")), runs.c.cancel)


class Due(NamedTuple):
    run_id: str
    ticket: str
    """The same for every worker that finds the run due, and new each time it becomes so."""


class Queue:
    def __init__(self, database: Database, leases: Leases, agency: str) -> None:
        self._database = database
        self._leases = leases
        self._agency = agency
        self.cancel_watcher = CancelWatcher(database)
        self._is_free = leases.is_free
        self.is_alive = (
            sa.exists()
            .where(threads.c.key == runs.c.thread, threads.c.lease == runs.c.lease, ~leases.is_free)
            .correlate(runs)
        )
        made = database.insert(threads)
        self._add_thread = made.on_conflict_do_update(
            index_elements=THREAD_ADDRESS,
            set_={"listed": made.excluded.listed},
        ).returning(threads.c.key)
        firsts = sa.select(runs.c.thread, sa.func.min(runs.c.created_at).label("at"))
        first = firsts.where(_ACTIVE, _IN_ORDER).group_by(runs.c.thread).subquery()
        is_first = (first.c.thread == runs.c.thread) & (first.c.at == runs.c.created_at)
        self._due = (
            sa.select(runs.c.run_id, _TICKET)
            .select_from(runs.join(threads).outerjoin(first, is_first))
            .where(rows.is_visible_to(agency))
            .where(first.c.at.is_not(None) | (runs.c.retry_at < database.now))
            .where(_ACTIVE, ~runs.c.dispatched, (runs.c.status == "queued") | ~self.is_alive)
            .order_by(runs.c.created_at)
            .limit(_AT_ONCE)
        )

    async def add(self, run: RunRecord) -> None:
        row, insert = rows.run_row(run), self._database.adding[runs]

        def add(cursor: Cursor) -> None:
            columns = self._leases.claim_thread(cursor, run.address)
            [(key,)] = cursor.execute(self._add_thread, columns).fetchall()
            cursor.execute(insert, row | {"thread": key})

        await self._database.write_directly(add)

    async def due(self) -> list[Due]:
        """Return each thread's next run, if it is new or the process that resumed it has died."""
        found = await self._database.read(lambda db: db.execute(self._due).all())
        return [Due(*row) for row in found]

    async def mark_dispatched(self, due: Collection[Due]) -> None:
        # By ticket, in case a run has been taken up and paused in the meantime.
        these = runs.c.run_id.in_([each.run_id for each in due])
        marking = runs.update().where(these, _TICKET.in_([each.ticket for each in due]))
        await self._database.write(lambda db: db.execute(marking.values(dispatched=True)))

    async def next_up_to(self, run_id: str) -> tuple[str, Address] | None:
        """Return the oldest unfinished run among this one and those before it on its thread."""
        row = await self._database.read(lambda db: db.execute(_NEXT, {"id": run_id}).first())
        return (row.run_id, rows.address_of(row)) if row else None

    async def postpone(self, run_id: str, seconds: float) -> None:
        """Offer a run that this worker cannot continue to the workers again after `seconds`."""
        update = runs.update().where(runs.c.run_id == run_id, _ACTIVE)
        retry_at = self._database.now + sa.bindparam("seconds", seconds)
        update = update.values(retry_at=retry_at, dispatched=False)
        await self._database.write(lambda db: db.execute(update))

    async def expedite_postponed(self) -> None:
        """Make every postponed run due now, for a worker that may have other code."""
        update = runs.update().where(_ACTIVE, ~_IN_ORDER).values(retry_at=self._database.now)
        await self._database.write(lambda db: db.execute(update))

    async def cancel(self, run_id: str) -> None:
        """End a run that has not started. Ask whichever process has or gets another to stop it."""
        own = runs.update().where(runs.c.run_id == run_id)

        def cancel(connection: sa.Connection) -> None:
            connection.execute(own.values(cancel=True))
            has_steps = sa.exists().where(steps.c.run_id == run_id)
            # A postponed run that has started needs a worker, which closes its open calls.
            connection.execute(own.where(~_IN_ORDER, has_steps).values(retry_at=0))
            queued = own.where(runs.c.status == "queued", ~has_steps)
            connection.execute(queued.values(status="cancelled", sequel=None, lease=None))

        await self._database.write(cancel)
        self.cancel_watcher.notify([run_id])

    async def fail(self, run_id: str, error: str) -> None:
        """End a run that no worker can go on with."""
        ending = runs.update().where(runs.c.run_id == run_id, _ACTIVE)
        ending = ending.values(status="failed", error=error, sequel=None, lease=None)
        await self._database.write(lambda db: db.execute(ending))

    async def cancelled_among(self, run_ids: Collection[str]) -> list[str]:
        given = {"ids": list(run_ids)}
        return await self._database.read(lambda db: list(db.scalars(_CANCELLED, given)))

    async def is_held(self, address: Address) -> bool:
        held = sa.exists().where(rows.at_address(self._agency, address))
        query = held.where(~self._is_free)
        return bool(await self._database.read(lambda db: db.scalar(sa.select(query))))
