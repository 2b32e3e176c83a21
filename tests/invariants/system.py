"""The system under test: a database, a loopback server, and one simulated process at a time.

This is the only module that uses the runtime's private names. A real process takes seconds to
start, and a real worker chooses for itself when to execute a run.
"""

import asyncio
import contextlib
import contextvars
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from unittest.mock import patch

import sqlalchemy as sa
from fastapi import Header

from agency_swarm import PersistenceError
from agency_swarm.durable.worker import Worker
from agency_swarm.store.sql import leases, schema, store as sql_store
from serving import app_of, served

from .breakpoints import TIMEOUT_SECONDS, Breakpoint
from .definitions import build_agencies
from .provider import FakeProvider

AGENCY_NAMES = ("north", "south")


async def get_user(x_user: str = Header("")):
    return x_user


async def get_operator(x_operator: str = Header("")):
    return x_operator


def refuse_transaction(*_):
    raise PersistenceError("The process has ended.")


async def execute_queued_run(agency, run_id):
    """Do what a worker does when it is given the run."""
    address = (await agency.get_run(run_id)).address
    await Worker(agency.store, agency.home_at, 1, None)._attempt(run_id, address)


class Process:
    """Shares nothing with earlier processes but the database."""

    def __init__(self, history, deployment, store_url):
        self.history = history
        self.deployment = deployment
        self.has_crashed = False
        self.breakpoint = Breakpoint()
        self.provider = FakeProvider(self)
        # In a context of its own, so that the server's tasks do not keep an earlier provider.
        self._context = contextvars.Context()
        self._context.run(self.provider.__enter__)
        with patch.object(sql_store, "_stores", {}):
            self.agencies = build_agencies(self, AGENCY_NAMES, store_url)
        self.database = store_url and self.agencies[AGENCY_NAMES[0]].store.database
        if self.database:
            self._transact = self.database._persevere
            self.database._persevere = self._intercept_transaction

    @cached_property
    def app(self):
        return app_of(
            self.agencies,
            user_dependency=get_user,
            operator_dependency=get_operator,
            durable_runs=self.deployment.has_durable_routes,
        )

    async def list_due_run_ids(self, agency_name):
        """Return the runs that a worker would be given when it starts."""
        queue = self.agencies[agency_name].store.queue
        past = schema.runs.update().where(schema.runs.c.retry_at.is_not(None)).values(retry_at=0)
        await self.database.write(lambda connection: connection.execute(past))
        return [due.run_id for due in await queue.due()]

    def crash(self):
        """From now on, nothing that this process does reaches the database or is observed."""
        self.has_crashed = True

    def _intercept_transaction(self, begin, work, is_write):
        if is_write:
            self.breakpoint.block_thread("write")
        if self.has_crashed:
            refuse_transaction()
        return self._transact(begin, work, is_write)

    def close(self):
        # The oracle reports the errors that leaving the provider raises.
        with contextlib.suppress(AssertionError):
            self._context.run(self.provider.__exit__)
        if self.database:
            self.database._threads.shutdown()
            self.database.close()
            # A fork handler keeps the database until exit, and must not keep this process with it.
            self.database._persevere = refuse_transaction
            self.database._engine.clear_compiled_cache()


class System:
    def __init__(self, history, store_url):
        self.history = history
        self.store_url = store_url
        self._exit_stack = contextlib.AsyncExitStack()

    async def start(self, deployment):
        # Leases expire only when `restart` expires them, however slow the machine is.
        self._exit_stack.enter_context(patch.object(leases, "LEASE_SECONDS", 2 * TIMEOUT_SECONDS))
        self._install_executor()
        self.process = Process(self.history, deployment, self.store_url)
        self._exit_stack.callback(lambda: self.process.close())
        self.http = await self._exit_stack.enter_async_context(served(self._handle_request))

    async def stop(self):
        self.process.breakpoint.release()
        await self._exit_stack.aclose()

    async def restart(self, deployment):
        previous = self.process
        await asyncio.to_thread(previous.close)
        self.process = Process(self.history, deployment, self.store_url)
        if previous.has_crashed:
            expiry = sa.update(schema.threads).values(lease_until=0)
            await self.process.database.write(lambda connection: connection.execute(expiry))
        if not self.store_url:
            # A memory store ends with its process, so only the definitions are replaced.
            for name, agency in self.process.agencies.items():
                agency.store = previous.agencies[name].store

    async def join_tool_threads(self):
        """Wait for every sync tool that was called, although its thread may not have started."""
        previous = self._executor
        self._install_executor()
        await asyncio.to_thread(previous.shutdown)

    def _install_executor(self):
        self._executor = ThreadPoolExecutor()
        asyncio.get_running_loop().set_default_executor(self._executor)

    def get_agency(self, thread):
        return self.process.agencies[thread.agency]

    def get_chat(self, thread):
        return self.get_agency(thread).thread(thread.thread_id, thread.user)

    def set_stop_grace(self, seconds):
        return patch("agency_swarm.run.turn.STOP_GRACE_SECONDS", seconds)

    async def _handle_request(self, scope, receive, send):
        if scope["type"] == "http":
            await self.process.app(scope, receive, send)
