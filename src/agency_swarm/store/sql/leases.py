"""One turn at a time on a thread, across processes. A lease that is not renewed runs out."""

import asyncio
import logging
import os
import secrets
import threading
import time
from collections.abc import AsyncGenerator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import sqlalchemy as sa

from agency_swarm.blocking import detached
from agency_swarm.exceptions import PersistenceError
from agency_swarm.records import Address

from .cursor import Cursor
from .database import Database
from .rows import address_columns
from .schema import THREAD_ADDRESS, threads

logger = logging.getLogger(__name__)

LEASE_SECONDS = 8.0
_RENEWALS_PER_LEASE = 4
_MAX_EXTENDED_LEASE_SECONDS = 300.0
_EXTENSION_PERIOD_SECONDS = 600.0
_HELD = sa.and_(threads.c.key == sa.bindparam("held"), threads.c.lease == sa.bindparam("token"))
_UPDATE = threads.update().where(_HELD)
_CLAIM = (
    threads.update()
    .where(threads.c.agency.is_(None))
    .where(*(threads.c[name] == sa.bindparam(f"own_{name}") for name in THREAD_ADDRESS[:-1]))
    .values(agency=sa.bindparam("own_agency"))
)


class _ThreadRow(NamedTuple):
    key: int
    length: int
    state: str


@dataclass(slots=True)
class Lease:
    token: str
    thread: Any
    """The thread's row, as it was when the lease began."""
    released: bool = False
    failure: BaseException | None = None
    """Why a save failed, after which the turn makes no other."""

    def update(self, cursor: Cursor, **columns: object) -> bool:
        """Change the thread's row, unless another turn has taken over."""
        held = {"held": self.thread.key, "token": self.token}
        return cursor.execute(_UPDATE, held | columns).rowcount == 1


class Leases:
    def __init__(self, database: Database, agency: str) -> None:
        self._database = database
        self._agency = agency
        self._extended_seconds = 0.0
        self._extension_ends_at = 0.0
        self._held: dict[str, Lease] = {}
        self._renewing_in: int | None = None
        self._starting = threading.Lock()
        self._until = database.now + sa.bindparam("seconds", type_=sa.Double)
        self.is_free = sa.or_(threads.c.lease.is_(None), threads.c.lease_until < database.now)
        taken: dict[str, Any] = {"lease": sa.bindparam("token"), "lease_until": self._until}
        self._take = (
            database.insert(threads)
            .values(taken)
            .on_conflict_do_update(
                index_elements=THREAD_ADDRESS,
                set_=taken,
                where=self.is_free | (threads.c.lease == sa.bindparam("token")),
            )
            .returning(threads.c.key, threads.c.length, threads.c.state)
        )

    def claim_thread(self, cursor: Cursor, address: Address) -> dict[str, object]:
        """Take ownership of the thread if it has no agency, and return its identifying columns."""
        columns = address_columns(address) | {"agency": self._agency}
        if self._database.has_unowned_threads:
            cursor.execute(_CLAIM, {f"own_{name}": value for name, value in columns.items()})
        return columns

    @asynccontextmanager
    async def holding(self, address: Address) -> AsyncGenerator[Lease]:
        lease = Lease(secrets.token_hex(8), None)
        terms = {"token": lease.token, "seconds": self._get_duration()}
        pause = 0.002

        def take(cursor: Cursor) -> None:
            found = cursor.execute(
                self._take, self.claim_thread(cursor, address) | terms
            ).fetchall()
            lease.thread = _ThreadRow(*found[0]) if found else None

        attempt = None
        try:
            while True:
                await asyncio.shield(attempt := self._database.write_directly(take))
                if lease.thread:
                    break
                await asyncio.sleep(pause := min(pause * 2, 0.1))
            self._keep_alive(lease)
            yield lease
        finally:
            self._held.pop(lease.token, None)
            if not lease.released:
                await asyncio.shield(detached(self._release(lease, attempt)))

    async def _release(self, lease: Lease, attempt: asyncio.Future[None] | None) -> None:
        try:
            await (attempt or asyncio.sleep(0))  # a cancel can come while it is being taken
            if lease.thread:
                await self._database.write_directly(lambda cursor: lease.update(cursor, lease=None))
        except PersistenceError as error:
            logger.debug("A lease is left to run out: %s", error)

    def _keep_alive(self, lease: Lease) -> None:
        with self._starting:
            if self._renewing_in != os.getpid():
                self._renewing_in, self._held = os.getpid(), {}
                # A thread, so that a tool which blocks the event loop does not lose the lease.
                threading.Thread(target=self._renew, name="agency-swarm-lease", daemon=True).start()
            self._held[lease.token] = lease

    def _get_duration(self) -> float:
        is_extended = time.monotonic() < self._extension_ends_at
        return self._extended_seconds if is_extended else LEASE_SECONDS

    def _extend_after_stall(self, stall_seconds: float) -> None:
        """Take longer leases for a while if this process could not renew one in time.

        Code that holds the GIL for longer than a lease would otherwise lose it on every attempt.
        """
        if stall_seconds > LEASE_SECONDS:
            self._extended_seconds = min(2 * stall_seconds, _MAX_EXTENDED_LEASE_SECONDS)
            self._extension_ends_at = time.monotonic() + _EXTENSION_PERIOD_SECONDS

    def _renew(self) -> None:
        renewal = _UPDATE.values(lease_until=self._until)
        while True:
            sleep_start = time.monotonic()
            time.sleep(LEASE_SECONDS / _RENEWALS_PER_LEASE)
            self._extend_after_stall(time.monotonic() - sleep_start)
            with self._starting:
                # In the order of their keys, so that two processes cannot deadlock.
                leases = sorted(self._held.copy().values(), key=lambda lease: lease.thread.key)
                if not leases:
                    self._renewing_in = None
                    return
            seconds = self._get_duration()
            held = [{"held": e.thread.key, "token": e.token, "seconds": seconds} for e in leases]
            try:
                self._database.transact(lambda db, held=held: db.execute(renewal, held), True)
            except PersistenceError as error:
                logger.warning("Leases could not be renewed: %s", error)
