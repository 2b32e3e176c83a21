"""Keep a run's record up to date, and turn an unfinished record back into a state."""

import time
from collections.abc import Container, Generator
from contextlib import contextmanager
from typing import Any

from pydantic_core import to_jsonable_python

from agency_swarm.context import unshared
from agency_swarm.exceptions import DefinitionChangedError
from agency_swarm.history.items import (
    NEVER_STORED,
    PENDING_NOTICE,
    Item,
    answer_with_text,
    answered_id_of,
    call_id_of,
    get_source_metadata,
    message,
)
from agency_swarm.records import FINAL_STATUSES, UNDER_WAY, RunRecord, Status, Step, StepStatus
from agency_swarm.store import ThreadManager

from .call_reports import record_call_report
from .journal import in_flight
from .request import Home
from .shared import Run
from .state import RunState, validated_pause
from .tool_errors import UNKNOWN_OUTCOME

_SERVER_HISTORY_OPTIONS = ("previous_response_id", "auto_previous_response_id", "conversation_id")


@contextmanager
def recording(run: Run, agent: str) -> Generator[None]:
    record, thread = run.record, run.home.thread
    was_waiting, earlier_sequel = record.status == "waiting", record.sequel
    record.agent, record.status = agent, "running"
    record.set_error(None)
    record.sequel = _sequel_of(run) if record.durable else None
    thread.keep(record)
    try:
        yield
    except DefinitionChangedError as error:
        if was_waiting and earlier_sequel:
            _restore_pause(record, earlier_sequel)
        elif record.durable:
            record.status = "queued"
        else:
            end(record, thread, "failed")
        record.set_error(error)
        thread.keep(record)
        raise
    except Exception as error:
        end(record, thread, "failed", error)
        raise
    except BaseException:
        # Whoever stops a process has not asked for its durable runs to end.
        if not record.durable:
            end(record, thread, "cancelled")
        raise
    finally:
        while run.deferred_cleanups and record.status not in UNDER_WAY:
            run.deferred_cleanups.popitem()[1]()


def _restore_pause(record: RunRecord, sequel: dict[str, Any]) -> None:
    """Have the run wait again, for those of its calls that have no result yet."""
    answered = {answered_id_of(item) for step in record.steps for item in step.items}
    record.status = "waiting"
    record.sequel = sequel | {
        "pending": [each for each in sequel["pending"] if call_id_of(each["call"]) not in answered],
        "open_calls": [call for call in sequel["open_calls"] if call_id_of(call) not in answered],
    }


def complete(run: Run, output: Any) -> None:
    run.record.final_output = (
        to_jsonable_python(output, fallback=str) if not isinstance(output, str) else output
    )
    end(run.record, run.home.thread, "completed")


def end(
    record: RunRecord,
    thread: ThreadManager,
    status: Status,
    error: BaseException | str | None = None,
) -> None:
    """Give the run its final status, unless it has one."""
    if record.status not in FINAL_STATUSES:
        record.status, record.sequel = status, None
        record.set_error(error)
        thread.keep(record)


def pause(run: Run) -> RunState:
    record, thread = run.record, run.home.thread
    run.context.save()
    record.status, record.sequel = "waiting", _sequel_of(run)
    record.sequel["pending"] = to_jsonable_python(run.pending)
    thread.keep(record)
    return state_of(record, run.home)


def decline(thread: ThreadManager, reason: str) -> None:
    """Cancel every run that waits on `thread`."""
    for record in list(thread.waiting_runs.values()):
        decline_run(record, thread, reason)


def decline_run(record: RunRecord, thread: ThreadManager, reason: str) -> None:
    """Close the calls of a waiting run as rejected, and cancel it."""
    open_ids = {call_id_of(call) for call in (record.sequel or {})["open_calls"]}
    pending_ids = {call_id_of(each["call"]) for each in (record.sequel or {})["pending"]}
    _close_calls(record, thread, open_ids | pending_ids, f"Not done: {reason}.", "rejected")
    record_call_report(record, thread)
    end(record, thread, "cancelled", f"Declined: {reason}.")


def cancel_suspended_run(record: RunRecord, thread: ThreadManager) -> None:
    """Cancel a durable run that no process is executing, and close the calls that it left open."""
    sequel, open_ids = record.sequel or {}, in_flight(record.steps)
    pending_ids = {call_id_of(each["call"]) for each in sequel.get("pending", ())}
    decisions = (step.data for step in record.steps if step.kind == "decision")
    approved_ids = {data["call_id"] for data in decisions if data["approved"]}
    unstarted_ids = open_ids & (pending_ids - approved_ids)
    _close_calls(record, thread, unstarted_ids, "Not done: the run was cancelled.", "rejected")
    _close_calls(record, thread, open_ids - unstarted_ids, UNKNOWN_OUTCOME, "unknown")
    record_call_report(record, thread)
    end(record, thread, "cancelled")


def _close_calls(
    record: RunRecord,
    thread: ThreadManager,
    call_ids: Container[str | None],
    text: str,
    status: StepStatus,
) -> None:
    """Record `text` as the result of each call in `call_ids`, the innermost first."""
    replies = [step for step in reversed(record.steps) if step.kind == "model"]
    for reply, call in ((step, item) for step in replies for item in step.items):
        call_id = call_id_of(call)
        if call_id in call_ids and (output := answer_with_text(call, text)):
            output |= get_source_metadata(call)
            items = [thread.record.stamp(output | {"step_status": status})]
            data = {"ran": status == "unknown", "tool": call.get("name")}
            key = f"{reply.path}/{call_id}"
            step = Step(key, reply.path, "tool", reply.agent, items, data, status=status)
            record.steps.append(step)
            thread.append(items if step.in_thread else [])


def build_pending_notice(thread: ThreadManager) -> list[Item]:
    """Return what tells the model of the calls that go on waiting while it answers a message."""
    waiting = thread.waiting_runs.values()
    if not (tools := [approval.tool for record in waiting for approval in record.approvals()]):
        return []
    text = (
        f"These earlier calls are waiting for approval and have not run: {', '.join(tools)}. "
        "Their results will follow. Do not make them again."
    )
    return [message("system", text, PENDING_NOTICE)]


def state_of(record: RunRecord, home: Home) -> RunState:
    sequel, said = record.sequel or {}, home.thread.record.items
    shared = (step for step in record.steps if step.in_thread)
    own = sum(item["type"] not in NEVER_STORED for step in shared for item in step.items)
    known: dict[str, Any] = {
        "run_id": record.run_id,
        "agent": record.agent,
        "address": home.address,
    }
    known |= {
        "items": [],
        "steps": [],
        "first_item": max(len(said) - own, 0),
        "usage": record.usage,
    }
    if record.status != "waiting" and "saved_at" in sequel:
        # The process died, some time after its last step.
        since_save = max(record.steps[-1].at - sequel["saved_at"], 0)
        known["working_seconds"] = sequel["working_seconds"] + since_save
    paused = validated_pause(sequel | known)
    paused.items, paused.steps = list(said), list(record.steps)
    context = sequel["context"]
    if record.status == "waiting" and paused.runner is None:
        # Other turns may have changed the thread's values while the run waited.
        overridden = {key: context[key] for key in paused.overridden if key in context}
        context = {**unshared(home.first_context or {}), **home.user_context, **overridden}
    return RunState(paused, home, context)


def _sequel_of(run: Run) -> dict[str, Any]:
    options, runner = run.options, run.options.runner
    return {
        "caller": options.caller,
        "pending": to_jsonable_python(list(run.earlier_pending.values())),
        "working_seconds": run.get_working_seconds(),
        "saved_at": time.time(),
        "open_calls": run.open_calls,
        "approval_call_ids": run.approval_call_ids,
        "decisions": run.decisions,
        "context": runner.context if runner else run.user_context,
        "overridden": list(options.context_override or ()),
        "instructions": options.instructions,
        "limits": run.call_limits,
        "max_turns": options.max_turns,
        "runner": runner and {name: getattr(runner, name) for name in _SERVER_HISTORY_OPTIONS},
    }
