"""Tell this process's runs when any process has asked to cancel them."""

import asyncio
import contextlib
import logging
import os
import threading
import time
from collections.abc import Callable, Generator, Iterable

import sqlalchemy as sa

from agency_swarm.exceptions import PersistenceError

from .database import Database
from .schema import runs

logger = logging.getLogger(__name__)

_POLL_SECONDS = 0.2
_REQUESTED = sa.select(runs.c.run_id).where(runs.c.status == "running", runs.c.cancel)


class CancelWatcher:
    """One thread polls the database for all watched runs, and ends when there are none."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._callbacks: dict[str, tuple[asyncio.AbstractEventLoop, Callable[[], None]]] = {}
        self._polling_pid: int | None = None
        self._mutex = threading.Lock()

    @contextlib.contextmanager
    def watch(self, run_id: str, on_cancel: Callable[[], None]) -> Generator[None]:
        """Call `on_cancel` on the current event loop, at most once."""
        with self._mutex:
            if self._polling_pid != os.getpid():
                self._polling_pid, self._callbacks = os.getpid(), {}
                threading.Thread(target=self._poll, name="agency-swarm-cancel", daemon=True).start()
            self._callbacks[run_id] = asyncio.get_running_loop(), on_cancel
        try:
            yield
        finally:
            self._callbacks.pop(run_id, None)

    def notify(self, run_ids: Iterable[str]) -> None:
        for run_id in run_ids:
            if watched := self._callbacks.pop(run_id, None):
                loop, on_cancel = watched
                with contextlib.suppress(RuntimeError):  # The loop has closed.
                    loop.call_soon_threadsafe(on_cancel)

    def _poll(self) -> None:
        while True:
            time.sleep(_POLL_SECONDS)
            with self._mutex:
                if not self._callbacks:
                    self._polling_pid = None
                    return
            try:
                self.notify(self._database.transact(lambda db: db.scalars(_REQUESTED).all(), False))
            except PersistenceError as error:
                logger.debug("Cancel requests could not be read: %s", error)
