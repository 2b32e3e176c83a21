"""One turn on a thread, from waiting for its place to saving. Every interface leads here."""

import asyncio
import copy
import dataclasses
from collections.abc import AsyncGenerator, Generator
from contextlib import (
    AbstractAsyncContextManager,
    AbstractContextManager,
    asynccontextmanager,
    contextmanager,
    nullcontext,
)
from functools import partial
from typing import Any

import agents
from agents import Agent, AgentsException, RunErrorDetails, trace

from agency_swarm.context import compartment, served
from agency_swarm.exceptions import LimitExceeded, RunError, StaleStateError
from agency_swarm.history.items import Item, as_items, check_message
from agency_swarm.models.clients import default_client, on_this_loop
from agency_swarm.records import Address, RunRecord
from agency_swarm.store import ThreadManager

from . import starter_cache
from .addressing import default_recipient, recipient_reminder
from .approvals import Paused
from .call_reports import record_call_report, report_calls_of_dead_run
from .calls import STOP_GRACE_SECONDS
from .events import Watcher
from .idempotency import build_run_record, find_original_run
from .invocation import Invocation, current_invocation
from .ledger import Ledger
from .recording import build_pending_notice, complete, decline, decline_run, end, pause, recording
from .rejoining import rejoin, take
from .repeating import rebuild_result
from .request import Home, Options, RunnerOptions
from .result import AgencyResult
from .retrying import prepare_retry
from .sdk_loop import Stopped
from .shared import Run
from .state import RunState, agent_named
from .warming import warm_up

Message = str | list[Any] | RunState


async def take_turn(
    home: Home, message: Message, options: Options, watcher: Watcher | None = None
) -> AgencyResult:
    given = message if isinstance(message, RunState) else checked_message(message, options)
    record = None if options.idempotency_key is None else _build_keyed_record(home, given, options)
    async with holding(thread := home.thread):
        if options.retry_from:
            state, options, record = prepare_retry(home, options.retry_from, options)
            return await resume_turn(home, state, options, watcher, record)
        if not isinstance(given, RunState):
            if record and home.store and (original := await find_original_run(home.store, record)):
                return rebuild_result(home, original, options, watcher)
            return await begin_turn(home, given, options, watcher, record)
        given.check_agents(home)
        rejoin(given.pause, thread)
        record = thread.waiting_runs.get(given.pause.run_id)
        if record is None:
            address = home.address or Address(listed=False)
            record = RunRecord(given.pause.run_id, address, steps=list(given.pause.steps))
        return await resume_turn(home, given, options, watcher, record)


def _build_keyed_record(home: Home, message: list[Item] | RunState, options: Options) -> RunRecord:
    if isinstance(message, RunState):
        raise ValueError("A paused state is resumed only once. Pass it without idempotency_key.")
    if not (home.store and home.address and home.store.thread(home.address) is home.thread):
        raise ValueError(
            "idempotency_key needs one of an agency's own threads, where the first run is found. "
            "Pass it to agency.get_response or to agency.thread(...).get_response."
        )
    if home.thread.load_threads_callback:
        raise ValueError(
            "idempotency_key cannot be used with load_threads_callback, which restores a history "
            "without its runs, so a repeat would run again. Give the agency a store instead."
        )
    request = ["get_response", message, *options.describe_request()]
    return build_run_record(home, options.idempotency_key, request)


def holding(thread: ThreadManager) -> AbstractAsyncContextManager[None]:
    # A tool that starts a run on its own thread would otherwise wait for itself.
    outer = current_invocation()
    return nullcontext() if outer and outer.run.holds(thread) else thread.turn()


async def begin_turn(
    home: Home,
    items: list[Item],
    options: Options,
    watcher: Watcher | None,
    record: RunRecord | None,
) -> AgencyResult:
    async with open_run(home, options, watcher, record) as run:
        agent = options.agent or default_recipient(home)
        top = Invocation(Ledger(run, agent, options.caller), run.chain, options.instructions)
        top.ledger.conversation.check(items)
        code_files = await _attach(options.file_ids, items, run, agent) if options.file_ids else []
        starter = starter_cache.starter_for(top.ledger, items)
        if not options.keeps_waiting_runs:
            decline(home.thread, "the user sent a new message instead of approving this")
        if options.caller is None:
            reminder = recipient_reminder(top.ledger.conversation.items, agent)
            report = await report_calls_of_dead_run(home)
            items = [*reminder, *report, *build_pending_notice(home.thread), *items]
        with recording(run, agent.name):
            top.receive(items, code_files)
            if options.runner and options.runner.view is not None:
                top.ledger.show_instead(options.runner.view)
            return await _finish(top, starter)


async def resume_turn(
    home: Home, state: RunState, options: Options, watcher: Watcher | None, record: RunRecord
) -> AgencyResult:
    if record.cancel_requested and record.status == "waiting":
        decline_run(record, home.thread, "the run was cancelled")
        raise StaleStateError(f"{record.run_id} is not waiting: it has been cancelled.")
    async with open_run(home, _resuming(state, home, options), watcher, record) as run:
        top = _resume(run, state)
        with _restore_client_context(record), recording(run, state.pause.agent):
            # Saved before any call runs, so that no other process takes the approval for unused.
            await home.thread.flush()
            return await _finish(top, None)


@contextmanager
def _restore_client_context(record: RunRecord) -> Generator[None]:
    """Keep a server client's run within that client's files, in whichever process resumes it."""
    data = next(step.data for step in record.steps if step.kind == "input")
    if "served" not in data:
        yield
        return
    with served.set(True), compartment.set(data["compartment"]):
        yield


@asynccontextmanager
async def open_run(
    home: Home, options: Options, watcher: Watcher | None, record: RunRecord | None = None
) -> AsyncGenerator[Run]:
    """The caller has the thread's turn."""
    await warm_up(streamed=watcher is not None)
    outer = current_invocation()
    chain = outer.progress.full_chain if outer else ()
    run = Run(home, options, watcher, outer.run if outer else None, chain, record)
    try:
        with _tracing(run):
            yield run
    finally:
        run.ended = True
        try:
            if running := [outcome for is_awaited, outcome in run.unstoppable if is_awaited()]:
                await home.thread.flush()
                await asyncio.wait(running, timeout=STOP_GRACE_SECONDS)
        finally:
            if run.record.status in ("failed", "cancelled"):
                record_call_report(run.record, home.thread)
            run.context.save()
            run.release_thread()


async def _attach(file_ids: list[str], items: list[Item], run: Run, agent: Agent[Any]) -> list[str]:
    from agency_swarm.files.attachments import attach

    async with on_this_loop(run.endpoint(agent).client or default_client()) as client:
        return await attach(items, file_ids, client)


def checked_message(message: object, options: Options) -> list[Item]:
    if isinstance(message, agents.RunState):
        raise TypeError(
            "This is the SDK's RunState, which only agents.Runner can resume. "
            "Ours come from result.to_state() and run_state_from_json()."
        )
    items = as_items(message)
    for index, item in enumerate(items):
        check_message(item, f"message[{index}]")
    blank = not (message.strip() if isinstance(message, str) else items)
    if blank and options.runner is None:
        raise ValueError("The message is empty. Send some text, or a list of items.")
    return items


def _resuming(state: RunState, home: Home, options: Options) -> Options:
    """Return the options that the run began with, updated by those given now."""
    paused = state.pause
    state.check_agents(home)
    runner = override = None
    if paused.runner is None:
        override = {key: state.context[key] for key in paused.overridden if key in state.context}
        override |= options.context_override or {}
    else:
        runner = dataclasses.replace(options.runner or RunnerOptions(), **paused.runner)
        runner.context = state.context if runner.context is None else runner.context
    return dataclasses.replace(
        options,
        agent=agent_named(home, paused.agent),
        caller=paused.caller,
        context_override=override,
        instructions=options.instructions or paused.instructions,
        limits=options.limits or paused.limits,
        max_turns=paused.max_turns,
        runner=runner,
    )


def _resume(run: Run, state: RunState) -> Invocation:
    paused, options = state.pause, run.options
    said = (item for step in paused.steps for item in step.items)
    run.trace_id = next(
        (item["run_trace_id"] for item in said if "run_trace_id" in item), run.trace_id
    )
    if not run.home.thread.is_authority:
        run.claim_pause = partial(take, paused.id, object())
    run.decisions = copy.deepcopy(paused.decisions)
    run.earlier_pending = {pending.key: pending for pending in paused.pending}
    run.earlier_seconds = paused.working_seconds
    noted = {s.key: s.data["approved"] for s in run.journal.steps if s.kind == "decision"}
    for key, (_, verdict) in run.decisions.calls.items():
        if noted.get(key) != verdict.approved:
            run.note_decision(key)
    run.meter.add(paused.usage)
    for budget in run.budgets:
        if budget.run is run.meter:
            by_members = sum(bool(step.usage) for step in paused.steps if not step.in_thread)
            budget.calls = paused.usage["request_count"] - by_members * budget.is_guard
    if paused.runner is None:
        run.user_context |= {**state.context, **(options.context_override or {})}
    ledger = Ledger(run, agent_named(run.home, paused.agent), paused.caller)
    return Invocation(ledger, run.chain, options.instructions)


async def _finish(top: Invocation, starter: starter_cache.Starter | None) -> AgencyResult:
    run, ledger = top.run, top.ledger
    said_before = ledger.count_input_items()
    output = state = None
    try:
        work = _answer_in_time(top, starter)
        output = await (run.observer.run(top, work) if run.observer else work)
        complete(run, output)
    except Paused:
        state = pause(run)
    except Stopped:
        end(run.record, run.home.thread, "cancelled")
    except AgentsException as error:
        result = AgencyResult(top, None, said_before, None)
        error.run_data = _details(result)
        vars(error).update(run_id=result.run_id, usage=result.usage)
        raise
    return AgencyResult(top, output, said_before, state)


async def _answer_in_time(top: Invocation, starter: starter_cache.Starter | None) -> Any:
    run = top.run
    seconds = None if run.seconds is None else run.seconds - run.earlier_seconds
    deadline = asyncio.timeout(seconds)
    is_running = True

    def cancel() -> None:
        # Through the deadline, so that the caller gets a result and its own task is not cancelled.
        if is_running and not deadline.expired():
            run.cancel_requested = True
            deadline.reschedule(0)

    try:
        async with deadline:
            try:
                with run.home.thread.watch_for_cancel(run.id, cancel):
                    output = await (starter.answer(top) if starter else top.answer())
            finally:
                is_running = False
    except AgentsException:
        raise
    except Exception as error:
        if run.cancel_requested:
            raise Stopped from None
        if run.seconds is not None and deadline.expired():
            raise LimitExceeded("seconds", run.seconds, top.progress.full_chain) from None
        raise RunError(f"The run of {top.ledger.speaker.name} failed: {error!r}") from error
    for budget in run.budgets:
        budget.check_spending(top.progress.full_chain, more=False)
    return output


def _details(result: AgencyResult) -> RunErrorDetails:
    fields = dataclasses.fields(RunErrorDetails)
    return RunErrorDetails(**{field.name: getattr(result, field.name) for field in fields})


def _tracing(run: Run) -> AbstractContextManager[object]:
    """Put all of the run's passes and delegates in one trace."""
    if not run.traced or run.in_trace:
        return nullcontext()
    config = run.config
    return trace(
        config.workflow_name,
        trace_id=config.trace_id or run.trace_id,
        group_id=config.group_id,
        metadata=config.trace_metadata,
        tracing=config.tracing,
    )
