"""Execute an agency's submitted runs.

DBOS decides which worker gets which run, and when. The thread's lease and the run's journal see
to it that being given a run twice does no harm.
"""

import asyncio
import concurrent.futures
import hashlib
import logging
import secrets
import time
from collections.abc import Callable
from contextvars import Context, copy_context

from dbos import DBOS, DBOSPortableJSONSerializer, SetWorkflowID
from sqlalchemy.exc import DataError

from agency_swarm.exceptions import DefinitionChangedError, PersistenceError
from agency_swarm.records import Address, RunRecord
from agency_swarm.run.continuing import carry_on
from agency_swarm.run.recording import cancel_suspended_run, decline_run, end
from agency_swarm.run.request import Home
from agency_swarm.store.sql import SQLStore
from agency_swarm.store.sql.queue import Due

logger = logging.getLogger(__name__)

_POLL_SECONDS = 0.1
_SWEEP_SECONDS = 1.0
_DRAIN_SECONDS = 20
_MIN_POSTPONE_SECONDS = 2.0
_MAX_POSTPONE_SECONDS = 300.0
_GIVEN_UP = ["ERROR", "MAX_RECOVERY_ATTEMPTS_EXCEEDED"]


class _Abandoned(BaseException):
    """Not an Exception, so DBOS leaves the workflow pending for another worker."""


class Worker:
    """There can be one in a process, since DBOS is process-wide."""

    def __init__(
        self,
        store: SQLStore,
        home_at: Callable[[Address], Home],
        concurrency: int,
        total_concurrency: int | None,
    ) -> None:
        self._store = store
        self._home_at = home_at
        self._concurrency = min(concurrency, total_concurrency or concurrency)
        self._total_concurrency = total_concurrency
        self._id = f"worker_{secrets.token_hex(8)}"
        self._queue_name = f"agency_swarm_{hashlib.sha256(store.agency.encode()).hexdigest()[:16]}"
        self._running: set[asyncio.Task[bool]] = set()
        self._stopping = False

    async def run(self) -> None:
        """Work until cancelled, then give the runs under way some time to finish."""
        # Holding this lease is how the other workers know that this one lives.
        async with self._store.leases.holding(_presence(self._id)):
            try:
                await asyncio.to_thread(self._launch, asyncio.get_running_loop(), copy_context())
                logger.info("Ready for runs from %s.", self._store.database.name)
                await self._store.queue.expedite_postponed()
                await self._serve()
            finally:
                self._stopping = True
                # First, or DBOS would go on giving this worker the others' work.
                await asyncio.to_thread(DBOS.destroy, destroy_registry=True)
                if running := list(self._running):
                    for task in (await asyncio.wait(running, timeout=_DRAIN_SECONDS))[1]:
                        task.cancel()
                    await asyncio.wait(running)

    def _launch(self, loop: asyncio.AbstractEventLoop, context: Context) -> None:
        DBOS(
            config={
                "name": "agency-swarm",
                "system_database_url": self._store.database.url.render_as_string(False),
                "executor_id": self._id,
                # The workflow never changes, and any deploy is to finish the runs of any other.
                "application_version": "1",
                "serializer": DBOSPortableJSONSerializer(),
                "log_level": "ERROR",
                "sys_db_pool_size": 5,
            }
        )

        @DBOS.workflow(name="agency_swarm.run")
        def workflow(run_id: str) -> None:
            try:
                work = self._execute(run_id)
                context.copy().run(asyncio.run_coroutine_threadsafe, work, loop).result()
            except concurrent.futures.CancelledError:
                raise _Abandoned from None
            if self._stopping:
                raise _Abandoned

        self._workflow = workflow
        DBOS.listen_queues([self._queue_name])
        DBOS.launch()
        # Not partitioned by thread: partitions are served at random, so that under a backlog a
        # dead worker's runs would wait as long as any.
        DBOS.register_queue(
            self._queue_name,
            worker_concurrency=self._concurrency,
            global_concurrency=self._total_concurrency,
            polling_interval_sec=_POLL_SECONDS,
        )

    async def _serve(self) -> None:
        queue, swept = self._store.queue, 0.0
        while True:
            try:
                if due := await queue.due():
                    await asyncio.to_thread(self._enqueue, due)
                    await queue.mark_dispatched(due)
                if time.monotonic() > swept + _SWEEP_SECONDS:
                    swept = time.monotonic()
                    await self._sweep()
            except Exception as error:
                logger.warning("The queue could not be read, and will be tried again: %s", error)
            await asyncio.sleep(_POLL_SECONDS)

    def _enqueue(self, due: list[Due]) -> None:
        for each in due:
            with SetWorkflowID(f"{each.ticket}:{self._queue_name}"):
                DBOS.enqueue_workflow(self._queue_name, self._workflow, each.run_id)

    async def _sweep(self) -> None:
        queue = self._store.queue
        workflows = await asyncio.to_thread(
            DBOS.list_workflows,
            status=["PENDING", "SUCCESS", *_GIVEN_UP],
            queue_name=self._queue_name,
            load_input=False,
            load_output=False,
        )
        for worker in {each.executor_id for each in workflows if each.status == "PENDING"}:
            if worker and worker != self._id and not await queue.is_held(_presence(worker)):
                logger.info("Taking over the runs of %s.", worker)
                await asyncio.to_thread(DBOS.recover_workflows, [worker])
        for each in workflows:
            if each.status in _GIVEN_UP:
                run_id = each.workflow_id.partition(":")[0]
                await queue.fail(run_id, f"The workers gave it up: {each.status}.")
        # The run's record has all that is worth keeping.
        if done := [each.workflow_id for each in workflows if each.status != "PENDING"]:
            await asyncio.to_thread(DBOS.delete_workflows, done)

    async def _execute(self, run_id: str) -> None:
        """An earlier run of the thread, which an approval has woken, is finished first."""
        while not self._stopping:
            try:
                if (found := await self._store.queue.next_up_to(run_id)) is None:
                    return
                if not await self._supervise(*found) and found[0] == run_id:
                    return
            except PersistenceError as error:
                logger.warning("%s will be tried again: %s", run_id, error)
                await asyncio.sleep(_SWEEP_SECONDS)
        raise asyncio.CancelledError

    async def _supervise(self, run_id: str, address: Address) -> bool:
        """Return False if the run was postponed."""
        attempt = asyncio.create_task(self._attempt(run_id, address))
        self._running.add(attempt)
        try:
            await asyncio.wait([attempt])
        finally:
            self._running.discard(attempt)
        if attempt.cancelled() and self._stopping:
            return True
        error = asyncio.CancelledError() if attempt.cancelled() else attempt.exception()
        if error is None:
            return attempt.result()
        if isinstance(error, PersistenceError) and not isinstance(error.__cause__, DataError):
            raise error
        logger.error("%s cannot go on.", run_id, exc_info=error)
        await self._store.queue.fail(run_id, ascii(error))
        return True

    async def _attempt(self, run_id: str, address: Address) -> bool:
        home, thread = self._home_at(address), self._store.thread(address)
        async with thread.turn():
            record = await thread.take_up(run_id)
            if record is None or record.status == "waiting":
                return True
            if record.cancel_requested:
                cancel_suspended_run(record, thread)
                return True
            if record.sequel is None:  # It could not be read, as `error` says.
                end(record, thread, "failed", record.error)
                return True
            try:
                await carry_on(home, record)
            except DefinitionChangedError as error:
                await self._postpone(record, error)
                return False
            except PersistenceError:
                raise
            except Exception as error:
                logger.warning("%s failed: %s", run_id, error)
                end(record, thread, "failed", error)
            if run_id in thread.waiting_runs and await self._store.queue.cancelled_among([run_id]):
                decline_run(record, thread, "the run was cancelled")
            return True

    async def _postpone(self, record: RunRecord, error: DefinitionChangedError) -> None:
        """Leave the run in the queue for a worker with other code, with what this one lacks."""
        if record.error_type is None:
            logger.error("%s stays in the queue: %s", record.run_id, error)
        record.status = "queued"
        record.set_error(error)
        age = time.time() - record.created_at.timestamp()
        delay = min(max(age / 10, _MIN_POSTPONE_SECONDS), _MAX_POSTPONE_SECONDS)
        await self._store.queue.postpone(record.run_id, delay)


def _presence(worker: str) -> Address:
    return Address(worker, listed=False)
