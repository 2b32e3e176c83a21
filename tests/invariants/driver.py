"""Execute operations against the system, interrupt them, and record them in the history."""

import asyncio
import contextlib
from dataclasses import dataclass

from .breakpoints import TIMEOUT_SECONDS, Breakpoint
from .clients import HttpClient, LibraryClient
from .oracle import check_thread, count_occurrences, list_result_steps, require
from .plans import ToolCall
from .system import execute_queued_run

_RESULT_TIMEOUT_SECONDS = 10
_POLL_SECONDS = 0.005


@dataclass(frozen=True)
class Interruption:
    """What happens while the run is blocked in its call number `index` of `kind`.

    `action` is "cancel" (by the run's id), "abort" (the caller's task is cancelled), "crash", or
    an async function after which the run continues.
    """

    action: object
    kind: str
    index: int
    outlasts_grace: bool = True
    """Whether a blocked sync tool returns only after its aborted run has ended."""


class Driver:
    def __init__(self, system):
        self.system = system
        self.history = system.history
        self.library = LibraryClient(system)
        self.http = HttpClient(system)

    @property
    def deployment(self):
        return self.system.process.deployment

    def get_client(self, message):
        return self.http if message.entry_point.startswith("http") else self.library

    async def send(self, message, interruption=None):
        client = self.get_client(message)
        message.recipient = self.deployment.get_agent_name(message.plan.role)
        message.billing_names.add(self.deployment.billing_name)
        if message.entry_point == "submit":
            message.is_durable = True
            message.run_id = await client.send(message)
        else:
            message.is_durable = client is self.http and self.deployment.has_durable_routes
            message.was_dispatched = True
            if client is self.library:
                for earlier in self.history.list_messages(message.thread):
                    earlier.was_cancelled |= earlier.status == "waiting"
            await self._execute(message, client, client.send(message), interruption)
        await check_thread(self.system, message.thread)

    async def repeat(self, message):
        run_id = await self.get_client(message).send(message)
        require(1, run_id == message.run_id, f"A repeat of {message.number} started another run.")

    async def decide(self, message, client, verdicts, interruption=None):
        """Return False if the deployed code cannot continue the run."""
        approve = [marker for marker, is_approved in verdicts.items() if is_approved]
        reject = [marker for marker, is_approved in verdicts.items() if not is_approved]
        message.verdicts |= verdicts
        request = client.decide(message, approve, reject)
        is_refused = await self._execute(message, client, request, interruption) is False
        if is_refused:
            self._check_definition_changed(message)
            for marker in verdicts:
                del message.verdicts[marker]
        await check_thread(self.system, message.thread)
        return not is_refused

    async def run_worker(self, agency_name, interruption=None):
        """Execute each run that is due."""
        run_ids = await self.system.process.list_due_run_ids(agency_name)
        messages = {message.run_id: message for message in self.history.list_messages()}
        for run_id in run_ids:
            message = messages[run_id]
            require(5, message.thread.agency == agency_name, f"{agency_name} got {message}.")
            was_dispatched, message.was_dispatched = message.was_dispatched, True
            message.is_suspended = False
            request = execute_queued_run(self.system.get_agency(message.thread), run_id)
            await self._execute(message, self.library, request, interruption)
            run = await self.system.get_agency(message.thread).get_run(run_id)
            if run.status == "queued":
                if not message.is_suspended:
                    self._check_definition_changed(message)
                message.was_dispatched = message.is_suspended = was_dispatched
            await check_thread(self.system, message.thread)

    async def cancel(self, message, client):
        message.was_cancelled |= message.final_state is None
        request = asyncio.create_task(client.cancel(message))
        if message.is_suspended and message.status in ("queued", "running"):
            # Its process has stopped, so it is a worker that ends it.
            agency = self.system.get_agency(message.thread)
            while not (await agency.get_run(message.run_id)).cancel_requested:
                await asyncio.sleep(_POLL_SECONDS)
            await execute_queued_run(agency, message.run_id)
        await request
        await check_thread(self.system, message.thread)

    async def delete(self, thread, client):
        await client.delete(thread)
        self.history.record_deletion(thread)
        await check_thread(self.system, thread)

    async def fork(self, source, target, fraction):
        """Replace `target` with the first `fraction` of the items of `source`."""
        await self.delete(target, self.library)
        chat = self.system.get_chat(source)
        items = await chat.messages()
        item_count = round(len(items) * fraction)
        await chat.fork(target.thread_id, at=item_count)
        self.history.inherited_numbers[target] = {
            number
            for number in self.history.get_visible_numbers(source)
            if count_occurrences(self.history.messages[number], items[:item_count])
        }
        await check_thread(self.system, target)

    def _check_definition_changed(self, message):
        is_renamed = len(message.billing_names) > 1
        require(7, is_renamed, f"No deployment removed anything that {message} needs.")

    async def _execute(self, message, client, request, interruption):
        """Await the coroutine `request`. Return its result, or None if it was aborted."""
        process, earlier_tasks = self.system.process, asyncio.all_tasks()
        breakpoint = Breakpoint()
        if interruption:
            breakpoint = Breakpoint(interruption.kind, interruption.index)
        process.breakpoint = breakpoint
        message.billing_names.add(self.deployment.billing_name)
        self.history.active_messages.append(message)
        task, reached = asyncio.create_task(request), asyncio.create_task(breakpoint.reached.wait())
        with self.system.set_stop_grace(0):
            try:
                await asyncio.wait([task, reached], return_when=asyncio.FIRST_COMPLETED)
                if not task.done():
                    await self._interrupt(message, client, task, interruption, earlier_tasks)
            finally:
                reached.cancel()
                breakpoint.release()
            await asyncio.wait([task])
        self.history.active_messages.remove(message)
        if not self.history.active_messages:
            await self.system.join_tool_threads()
        result = None if task.cancelled() or process.has_crashed else task.result()
        await self._find_run_id(message)
        if not process.has_crashed:
            await self._wait_for_sync_tools(message)
        return result

    async def _interrupt(self, message, client, task, interruption, earlier_tasks):
        action, has_database = interruption.action, bool(self.system.store_url)
        if callable(action):
            await self._find_run_id(message)
            await action(message)
            return
        message.interruption_count += 1
        if action == "crash" and has_database:
            await self._crash(message, interruption.kind, earlier_tasks)
        elif client is self.http or (action == "cancel" and has_database):
            await self._find_run_id(message)
            message.was_cancelled = True
            await client.cancel(message)
        else:
            message.is_suspended = message.is_durable
            message.was_cancelled = not message.is_durable
            await self._abort(task, interruption.outlasts_grace)

    async def _abort(self, task, outlasts_grace):
        with self.system.set_stop_grace(0 if outlasts_grace else TIMEOUT_SECONDS):
            task.cancel()
            if not outlasts_grace:
                # Either order of the tool's return and the run's cleanup is valid.
                await asyncio.wait([task], timeout=0.02)
                self.system.process.breakpoint.release_thread()
            await asyncio.wait([task])

    async def _crash(self, message, kind, earlier_tasks):
        process = self.system.process
        process.crash()
        message.crash_count += 1
        message.markers_before_crash = set(message.tool_starts)
        if message.plan.count_parallel_calls():
            message.unsaved_markers |= set(message.tool_starts)
        elif kind == "write":
            message.unsaved_markers |= set(list(message.tool_starts)[-1:])
        message.is_suspended = message.is_durable
        process.breakpoint.release_thread()
        while tasks := asyncio.all_tasks() - earlier_tasks:
            for each in tasks:
                each.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
        await self.system.restart(process.deployment)

    async def _find_run_id(self, message):
        if message.run_id is None:
            runs = await self._list_new_runs(message.thread)
            require(1, len(runs) == 1, f"Message {message.number} has {len(runs)} runs.")
            message.run_id = runs[0].run_id

    async def _list_new_runs(self, thread):
        known_ids = {message.run_id for message in self.history.list_messages(thread)}
        agency = self.system.get_agency(thread)
        runs = await agency.runs(user=thread.user, thread_id=thread.thread_id, limit=2)
        return [run for run in runs if run.run_id not in known_ids]

    async def _wait_for_sync_tools(self, message):
        """A sync tool outlives its stopped run, and nothing signals that its result is saved."""
        calls = message.plan.list_calls(ToolCall)
        markers = [call.marker for call in calls if call.tool == "pay_sync"]
        agency = self.system.get_agency(message.thread)
        # After the timeout, the oracle reports what is missing.
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_RESULT_TIMEOUT_SECONDS):
                while (
                    started := (message.tool_starts.keys() & markers) - message.markers_before_crash
                ):
                    run = await agency.get_run(message.run_id)
                    if all(list_result_steps(run, marker) for marker in started):
                        return
                    await asyncio.sleep(_POLL_SECONDS)
