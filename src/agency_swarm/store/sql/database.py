"""Run transactions from any event loop, through a restart of the server."""

import asyncio
import os
import sqlite3
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy import event, exc
from sqlalchemy.dialects import postgresql, sqlite

from agency_swarm.exceptions import PersistenceError
from agency_swarm.extras import require_extra

from .cursor import Cursor, transaction
from .migrations import migrate
from .schema import metadata, threads

type Work[T] = Callable[[sa.Connection], T]

_CONNECTIONS = 8
_PATIENCE_SECONDS = 30
_USAGE = "Use sqlite:///desk.db, or postgresql://user:password@host/database."


def checked_url(text: str) -> sa.URL:
    try:
        url = sa.make_url(text.replace("postgres://", "postgresql://", 1))
    except exc.ArgumentError, ValueError:
        raise ValueError(f"store is not a database URL. {_USAGE}") from None
    if url.get_backend_name() == "postgresql":
        require_extra("postgres", "A PostgreSQL store")
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() != "sqlite" or url.database in (None, "", ":memory:"):
        raise ValueError(
            f"{_without_secrets(url)} cannot be a store. {_USAGE} For memory, leave store out."
        )
    file = Path(url.database or "").expanduser().absolute()
    if not file.parent.is_dir():
        raise ValueError(f"The store's folder {file.parent} does not exist. Create it.")
    return url.set(drivername="sqlite", database=str(file))


class Database:
    """It connects at first use, and again in a forked child."""

    def __init__(self, url: sa.URL) -> None:
        self.url = url
        self.name = _without_secrets(url)
        self.is_sqlite = url.get_backend_name() == "sqlite"
        self.insert: Callable[[sa.Table], Any] = (sqlite if self.is_sqlite else postgresql).insert
        self.adding = {
            table: self.insert(table).on_conflict_do_nothing() for table in metadata.tables.values()
        }
        """Inserts that can be repeated."""
        # The database's clock, since those of its clients differ.
        self.now = sa.literal_column(
            "((julianday('now') - 2440587.5) * 86400)"
            if self.is_sqlite
            else "extract(epoch from clock_timestamp())::float8",
            sa.Double,
        )
        options = {"timeout": _PATIENCE_SECONDS} if self.is_sqlite else {"connect_timeout": 5}
        # One more than the pool's threads, for the renewal of leases.
        self._engine = sa.create_engine(
            url,
            pool_size=_CONNECTIONS + 1,
            connect_args=options,
            hide_parameters=True,
            paramstyle="named" if self.is_sqlite else "pyformat",
        )
        if self.is_sqlite:
            event.listen(self._engine, "connect", _configure_sqlite)
        self._ready = False
        self.has_unowned_threads = False
        """Whether a thread from schema version 1 had no agency when this process connected."""
        self._start()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._start)

    async def read[T](self, work: Work[T]) -> T:
        return await asyncio.wrap_future(self._threads.submit(self.transact, work, False))

    async def write[T](self, work: Work[T]) -> T:
        """`work` may be repeated after a commit whose answer was lost, so it must allow that."""
        return await asyncio.wrap_future(self._threads.submit(self.transact, work, True))

    def write_directly[T](self, work: Callable[[Cursor], T]) -> asyncio.Future[T]:
        """As `write`, for the statements of every turn. It starts at once."""
        begin = partial(transaction, self._engine)
        return asyncio.wrap_future(self._threads.submit(self._persevere, begin, work, True))

    def transact[T](self, work: Work[T], writes: bool) -> T:
        return self._persevere(self._engine.begin, work, writes)

    def _persevere[C, T](
        self, begin: Callable[[], AbstractContextManager[C]], work: Callable[[C], T], writes: bool
    ) -> T:
        deadline, pause = time.monotonic() + _PATIENCE_SECONDS, 0.01
        while True:
            try:
                self._prepare()
                # SQLite's own waiting for a writer is a sleep of up to 100 ms.
                turn = self._writing if writes and self.is_sqlite else nullcontext()
                with turn, begin() as connection:
                    return work(connection)
            except exc.DBAPIError as error:
                # A server that has never answered is more likely misspelt than restarting.
                passing = isinstance(error, exc.OperationalError) or error.connection_invalidated
                if self.is_sqlite or not (passing and self._ready) or time.monotonic() > deadline:
                    raise PersistenceError(f"The store {self.name} failed: {error.orig}") from error
            time.sleep(pause := min(pause * 2, 0.5))

    def close(self) -> None:
        """Close the connections. The next use opens new ones, and checks the schema again."""
        self._engine.dispose()
        self._ready = False

    def _prepare(self) -> None:
        if not self._ready:
            with self._writing, self._engine.connect() as connection:
                connection.detach()
                migrate(connection)
                is_unowned = sa.exists().where(threads.c.agency.is_(None))
                self.has_unowned_threads = bool(connection.scalar(sa.select(is_unowned)))
                connection.commit()
            self._ready = True

    def _start(self) -> None:
        self._engine.dispose(close=False)
        # Threads of its own: the loop's could all be busy with tools whose results wait for these.
        self._threads = ThreadPoolExecutor(_CONNECTIONS, "agency-swarm-store")
        self._writing = threading.Lock()


def _without_secrets(url: sa.URL) -> str:
    return url.set(query={}).render_as_string(hide_password=True)


def _configure_sqlite(connection: sqlite3.Connection, _: object) -> None:
    # Unlike other statements, this one does not wait for another process that makes the file.
    for attempt in range(100):
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            break
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or attempt == 99:
                raise
            time.sleep(0.05)
    connection.execute("PRAGMA synchronous = FULL")
    connection.execute("PRAGMA foreign_keys = ON")
