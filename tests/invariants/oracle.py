"""The invariants. Each compares what the public API reports with the observed history."""

import json
from dataclasses import dataclass

from .clients import OPERATOR
from .plans import ToolCall, find_message_numbers

FINAL_STATUSES = ("completed", "failed", "cancelled")
# A structure reports a member's failure in an earlier pass as RunError.
_PROVIDER_ERROR_TYPES = ("AgentLLMError", "OutOfTokensError", "RunError")
INVARIANTS = {
    1: "An accepted message is in its thread exactly once.",
    2: "A call that is not idempotent starts at most once, and a finished call's result is stored.",
    3: "A call that waited runs only after an approval, with the arguments that were approved.",
    4: "Every model call is counted once, against every limit above it, and stays counted.",
    5: "Nothing of one user reaches another. Refused and deleted content reaches no model.",
    6: "A final status never changes, and tells the truth.",
    7: "After any failure the thread accepts another message.",
}


def require(invariant, condition, detail):
    if not condition:
        raise AssertionError(f"Invariant {invariant}: {INVARIANTS[invariant]} {detail}")


@dataclass
class Snapshot:
    """What the public API reports about one thread."""

    items: list
    runs: dict
    decisions: list
    request_count: int


async def read_snapshot(system, thread):
    agency = system.get_agency(thread)
    filters = {"user": thread.user, "thread_id": thread.thread_id, "limit": 1000}
    usage = (await agency.usage_report("thread")).get((thread.user, thread.thread_id))
    return Snapshot(
        items=await system.get_chat(thread).messages(),
        runs={run.run_id: run for run in await agency.runs(**filters)},
        decisions=await agency.list_decisions(**filters),
        request_count=usage["request_count"] if usage else 0,
    )


async def check_thread(system, thread):
    """Check every invariant, and record the reported state of the thread's runs."""
    history, snapshot = system.history, await read_snapshot(system, thread)
    errors = system.process.provider.list_errors()
    require(7, not errors, f"The provider refused a request: {errors}")
    check_isolation(history, thread, snapshot)
    for message in history.list_messages(thread):
        run = snapshot.runs.get(message.run_id)
        require(1, run, f"Message {message.number} has no run.")
        try:
            for check_run in RUN_CHECKS:
                check_run(message, run, snapshot)
        except AssertionError as error:
            steps = "".join(f"\n  {s.kind} {s.key} {s.agent} {s.status}" for s in run.steps)
            error.add_note(f"{message}\n{run}{steps}")
            raise
        record_run(message, run)
    check_accounts([each for each in history.messages if each.thread == thread], snapshot)


def record_run(message, run):
    message.status = run.status
    message.pending_markers = sorted(approval.call_id for approval in run.approvals())
    message.waited_markers.update(message.pending_markers)
    message.counted_request_count = run.usage["request_count"]
    if run.status in FINAL_STATUSES:
        message.final_state = run.status, run.final_output, run.error


def check_isolation(history, thread, snapshot):
    visible = history.get_visible_numbers(thread)
    foreign = find_message_numbers(json.dumps(snapshot.items)) - visible
    require(5, not foreign, f"{thread} has content of the messages {foreign}.")
    for message in history.list_messages(thread):
        leaked = message.leaked_numbers
        require(5, not leaked, f"The model got the messages {leaked} with {message.number}.")
    extra_ids = snapshot.runs.keys() - {each.run_id for each in history.list_messages(thread)}
    require(1, not extra_ids, f"{thread} has runs that no message started: {extra_ids}")
    for number in history.inherited_numbers[thread]:
        count = count_occurrences(history.messages[number], snapshot.items)
        require(1, count == 1, f"The fork {thread} has message {number} {count} times.")


def count_occurrences(message, items):
    return sum(item.get("role") == "user" and message.text in json.dumps(item) for item in items)


def check_message_is_stored(message, run, snapshot):
    """A submitted message enters the thread when its run starts, and a cancel withdraws it."""
    count = count_occurrences(message, snapshot.items)
    expected_count = 1 if message.was_dispatched else 0
    require(1, count == expected_count, f"It is there {count} times.")


def list_result_steps(run, marker):
    return [step for step in run.steps if step.kind == "tool" and step.key.endswith(f"/{marker}")]


def check_tool_calls(message, run, snapshot):
    for call in message.plan.list_calls(ToolCall):
        marker = call.marker
        starts, outcome = message.tool_starts.get(marker, ()), message.tool_outcomes.get(marker)
        steps = list_result_steps(run, marker)
        require(2, len(starts) <= 1, f"{marker} started {len(starts)} times.")
        require(2, len(steps) <= 1, f"{marker} has {len(steps)} results.")
        status = steps[0].status if steps else None
        may_be_lost = marker in message.unsaved_markers
        if outcome and not (may_be_lost and status in (None, "unknown")):
            require(2, status == outcome, f"{marker} {outcome}, and is stored as {status}.")
        if status == "succeeded":
            [item] = steps[0].items
            require(2, item["output"] == f"Paid {marker}", f"{marker} has the result {item}.")
            is_stored = not steps[0].in_thread or snapshot.items.count(item) == 1
            require(2, is_stored, f"The result of {marker} is not in the thread once.")
        if status in ("succeeded", "failed"):
            require(6, status == outcome, f"{marker} is stored as {status}, and was {outcome}.")
        if status in ("rejected", "incomplete"):
            require(6, not starts, f"{marker} started, and is stored as {status}.")
        if status == "unknown":
            require(6, may_be_interrupted(message), f"Nothing interrupted {marker}.")
        # No process takes over a run that is not durable, so a crash is the end of its journal.
        is_abandoned = message.crash_count and not message.is_durable
        if starts and run.status in FINAL_STATUSES and not is_abandoned:
            require(2, status, f"{marker} started, and has no step.")


def check_approvals(message, run, snapshot):
    calls = {call.marker: call for call in message.plan.list_calls(ToolCall)}
    for marker, starts in message.tool_starts.items():
        for start in starts:
            is_allowed = start.was_approved or not start.needed_approval
            require(3, is_allowed, f"{marker} ran without an approval.")
            require(3, start.amount == calls[marker].amount, f"{marker} ran with {start.amount}.")
    for approval in run.approvals():
        marker = approval.call_id
        arguments = {"marker": marker, "amount": calls[marker].amount}
        require(3, json.loads(approval.arguments) == arguments, f"{approval} has other arguments.")
        require(2, marker not in message.tool_starts, f"{marker} started, and waits for approval.")
        require(3, marker not in message.verdicts, f"{marker} was decided, and still waits.")


def may_be_interrupted(message):
    return message.interruption_count or message.model_call_limit is not None


def check_usage(message, run, snapshot):
    """The count is exact, but for the calls that were in progress when the run was stopped.

    A crash loses those. A cancel also charges one that had yet to reach the provider.
    """
    counted, billed = run.usage["request_count"], message.billed_request_count
    parallel_count, limit = message.plan.count_parallel_calls(), message.model_call_limit
    max_lost = message.crash_count * (1 + parallel_count)
    max_unsent = (message.interruption_count + (limit is not None)) * parallel_count
    is_exact = billed - max_lost <= counted <= billed + max_unsent
    require(4, is_exact, f"The provider billed {billed} calls, and the run has {counted}.")
    require(4, counted >= message.counted_request_count, f"The count fell to {counted}.")
    if limit is not None:
        require(4, billed <= limit + max_lost, f"{billed} calls passed model_calls={limit}.")


def check_status(message, run, snapshot):
    state = run.status, run.final_output, run.error
    require(6, message.final_state in (None, state), f"It changed to {state}.")
    require(6, message.was_cancelled <= (run.status in FINAL_STATUSES), "It was not stopped.")
    match run.status:
        case "completed":
            require(6, not message.was_cancelled, "It completed after a cancel.")
            check_answer(message, run)
        case "failed":
            require(7, has_failure_cause(message, run), f"Nothing caused {run.error!r}.")
        case "cancelled":
            require(6, message.was_cancelled, "Nobody cancelled it.")
        case "waiting":
            require(6, run.approvals(), "It waits for no call.")
        case _:
            is_pending = message.is_suspended or not message.was_dispatched
            require(6, message.is_durable and is_pending, f"Nothing will finish {run.status}.")


def has_failure_cause(message, run):
    if run.error_type == "LimitExceeded":
        attempt_count = message.billed_request_count + message.request_counts.total()
        attempt_count += message.plan.count_parallel_calls() * (1 + message.interruption_count)
        return message.model_call_limit is not None and attempt_count >= message.model_call_limit
    if run.error_type == "InputGuardrailTripwireTriggered":
        return message.is_refused
    if run.error_type is None:
        return message.crash_count and not message.is_durable
    return run.error_type in _PROVIDER_ERROR_TYPES and message.plan.has_provider_failure()


def check_answer(message, run):
    plan = message.plan
    if message.is_refused:
        require(6, run.answer == "Refused.", f"A refused message got {run.answer!r}.")
        return
    answers = [answer for answer in message.answers if plan.marker in answer]
    is_answered = any(answer in str(run.answer) for answer in answers)
    require(6, is_answered, f"The model did not answer {run.answer!r}.")
    for (marker, _), task in plan.tasks.items():
        has_failed = marker == plan.marker and task.ending in ("error", "truncated")
        is_handed_off = (marker, "specialist") in plan.tasks
        require(6, is_handed_off or not has_failed, "It completed although its model failed.")
    if not (plan.has_provider_failure() or message.interruption_count):
        for call in plan.list_calls(ToolCall):
            is_handled = call.marker in message.tool_outcomes or call.marker in message.verdicts
            require(6, is_handled, f"It completed without {call.marker}.")


def check_accounts(messages, snapshot):
    """Usage and decisions also cover the messages that were deleted."""
    expected_count, count = sum(m.counted_request_count for m in messages), snapshot.request_count
    require(4, count == expected_count, f"The report has {count} of {expected_count} calls.")
    expected = sorted((*each, OPERATOR) for m in messages for each in m.verdicts.items())
    decisions = sorted((each.call_id, each.approved, each.by) for each in snapshot.decisions)
    require(3, decisions == expected, f"The decisions are {decisions}, not {expected}.")


RUN_CHECKS = (check_message_is_stored, check_approvals, check_tool_calls, check_usage, check_status)
