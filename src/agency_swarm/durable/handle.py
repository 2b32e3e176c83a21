"""A submitted run, seen from any process."""

import asyncio
import time
from collections.abc import AsyncGenerator
from typing import TYPE_CHECKING, cast

from agency_swarm.records import NO_STEPS, UNDER_WAY, RunRecord, Step
from agency_swarm.run.continuing import cancel_waiting
from agency_swarm.store import Store

if TYPE_CHECKING:
    from agency_swarm.store.sql import SQLStore

_LONGEST_PAUSE = 0.25
_CANCEL_TIMEOUT_SECONDS = 10
_CANCEL_POLL_SECONDS = 0.05


def durable_store(store: Store | None) -> SQLStore:
    if not hasattr(store, "queue"):
        raise ValueError("Durable runs need a database, as in Agency(store='sqlite:///desk.db').")
    return cast("SQLStore", store)


class RunHandle:
    def __init__(self, run_id: str, store: Store) -> None:
        self.run_id = run_id
        self._store = durable_store(store)

    def __repr__(self) -> str:
        return f"RunHandle({self.run_id!r})"

    async def result(self) -> RunRecord:
        """Wait until the run has ended or needs an approval, and return its record."""
        pause = 0.025
        while (await self._read(NO_STEPS)).status in UNDER_WAY:
            await asyncio.sleep(pause := min(pause * 2, _LONGEST_PAUSE))
        return await self._read(0)

    async def events(self, after: int = 0) -> AsyncGenerator[Step]:
        """Yield the run's steps as they are saved, leaving out the first `after` of them."""
        pause = 0.01
        while True:
            record = await self._read(after)
            for step in record.steps:
                yield step
            if record.status not in UNDER_WAY:
                return
            after += len(record.steps)
            await asyncio.sleep(pause := 0.02 if record.steps else min(pause * 2, _LONGEST_PAUSE))

    async def cancel(self) -> None:
        """End the run, in whichever process has it, and wait up to 10 seconds until it has."""
        await self._read(NO_STEPS)
        await self._store.queue.cancel(self.run_id)
        deadline = time.monotonic() + _CANCEL_TIMEOUT_SECONDS
        while (record := await self._read(NO_STEPS)).status in UNDER_WAY:
            if time.monotonic() > deadline:
                return
            await asyncio.sleep(_CANCEL_POLL_SECONDS)
        if record.status == "waiting":
            await cancel_waiting(self._store.thread(record.address), self.run_id)

    async def _read(self, skip: int) -> RunRecord:
        if (record := await self._store.get_run(self.run_id, skip)) is None:
            raise LookupError(
                f"There is no run {self.run_id!r}. It may have been pruned or deleted."
            )
        return record
