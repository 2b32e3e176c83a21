"""Account for every tool call of an invocation, also when the invocation stops."""

import asyncio
import contextlib
import inspect
import time
from collections.abc import Generator, Sequence
from concurrent.futures import Future
from typing import Any, cast

from agents import (
    ApplyPatchTool,
    ComputerTool,
    FunctionTool,
    ItemHelpers,
    LocalShellTool,
    ShellTool,
    Tool,
    UserError,
)
from openai.types.responses import ResponseFunctionToolCall

from agency_swarm.history.items import (
    CALL_REPORT,
    Item,
    answer_with_text,
    copied,
    message,
    without_metadata,
)
from agency_swarm.models.wire import output_item
from agency_swarm.records import Step

from .call_reports import describe_late_result
from .ledger import Ledger
from .tool_errors import (
    SUCCEEDED,
    TOOL_FAILED,
    UNKNOWN,
    UNKNOWN_OUTCOME,
    CallOutcome,
    build_failure,
)

STOP_GRACE_SECONDS = 5
"""How long a stopped run waits for the tools that are still running."""

_NOT_STARTED = "Not done: the run stopped before this call started."
_WITHHELD = "The tool finished. Its result was not checked, and is withheld."
_NATIVE_CALL_TYPES: list[tuple[type, str]] = [
    (ShellTool, "shell_call"),
    (LocalShellTool, "local_shell_call"),
    (ApplyPatchTool, "apply_patch_call"),
    (ComputerTool, "computer_call"),
]

type AnyFuture = asyncio.Future[Any] | Future[Any]


class CallTracker:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._outcomes = ledger.run.tool_errors.outcomes
        self._tasks: set[asyncio.Task[Any]] = set()
        self._in_thread: dict[str, Item | None] = {}
        """By id, the calls that were cancelled and whose threads have yet to give a result."""
        self._native_results: dict[str, str] = {}
        self.guarded: set[str] = set()
        """Calls whose results must pass a tool output guardrail."""

    # What tools ask for

    @contextlib.contextmanager
    def track(self, call_id: str) -> Generator[None]:
        task = cast(asyncio.Task[Any], asyncio.current_task())
        self._tasks.add(task)
        try:
            yield
        except asyncio.CancelledError:
            # If the run goes on, this was the tool's timeout.
            self._outcomes[call_id] = UNKNOWN
            raise
        finally:
            # A tool that is called by hand may share its task with the run.
            task.get_loop().call_soon(self._tasks.discard, task)

    def mark_failed(self, call_id: str, error: Exception) -> None:
        self._outcomes[call_id] = build_failure(error)

    def record_when_done(
        self, call_id: str, outcome: asyncio.Future[Any], thread_outcome: Future[Any] | None
    ) -> None:
        ledger, run = self._ledger, self._ledger.run
        self._in_thread[call_id] = ledger.open_calls.get(call_id)

        def record_in_turn(future: AnyFuture) -> None:
            if not future.cancelled():
                future.exception()  # Marks it as retrieved, also if it is recorded elsewhere.
            if (run.trunk or run).holds_thread and (step := self._build_late_step(call_id, future)):
                run.context.save()
                ledger.commit(step)

        def record_after_turn(future: AnyFuture) -> None:
            if step := self._build_late_step(call_id, future):
                run.add_late_step(step)

        outcome.add_done_callback(record_in_turn)
        source = thread_outcome or outcome
        run.call_after_release(lambda: source.add_done_callback(record_after_turn))
        run.unstoppable.append((lambda: call_id in ledger.open_calls, outcome))

    # Results

    def start(self, call_id: str, tool: Tool) -> None:
        self._ledger.started[call_id] = time.monotonic()
        if isinstance(tool, FunctionTool) and tool.tool_output_guardrails:
            self.guarded.add(call_id)

    def record_result(
        self, call_id: str, result: object, schema: dict[str, Any] | None = None
    ) -> None:
        """Record what a function tool returned."""
        if call_id in self._ledger.open_calls:
            outcome = self._outcomes.pop(call_id, SUCCEEDED)
            output = _build_output(self._ledger.open_calls[call_id], result, schema)
            self._ledger.record_output(output, outcome, live=[result])

    def keep_native_result(self, call_id: str, text: str) -> None:
        """Keep a native tool's result in case the Runner stops before it hands over the item."""
        self._native_results[call_id] = text

    def _build_late_step(self, call_id: str, future: AnyFuture) -> Step | None:
        """Return the step for the result of a cancelled call's thread, the first time only."""
        ledger = self._ledger
        if (call := self._in_thread.pop(call_id, None)) is None:
            return None
        result, outcome = self._read_thread_result(call_id, future)
        output = _build_output(call, result, None)
        if call_id in ledger.open_calls:
            return ledger.build_output_step(output, outcome)
        if outcome is UNKNOWN:
            return None
        # The call has its result already, which says that it timed out.
        note = message("system", describe_late_result(call, output, outcome.status), CALL_REPORT)
        return ledger.build_step("note", [note], outcome.status, {"error": outcome.error})

    def _read_thread_result(self, call_id: str, future: AnyFuture) -> tuple[object, CallOutcome]:
        if future.cancelled():
            return UNKNOWN_OUTCOME, UNKNOWN
        if error := future.exception():
            return TOOL_FAILED, build_failure(error, None)
        result = future.result()
        if inspect.iscoroutine(result):
            result.close()
        if inspect.isawaitable(result) or inspect.isasyncgen(result):
            return UNKNOWN_OUTCOME, UNKNOWN
        noted = self._outcomes.get(call_id, SUCCEEDED)
        result = _WITHHELD if call_id in self.guarded else result
        return result, SUCCEEDED if noted is UNKNOWN else noted

    # Stopping

    async def wait_for_tasks(self) -> None:
        """Wait for the calls that the Runner has cancelled. It does not wait for them itself."""
        if tasks := {t for t in self._tasks if not t.done() and t is not asyncio.current_task()}:
            await asyncio.wait(tasks, timeout=STOP_GRACE_SECONDS)

    def close_open_calls(self, *, only_started: bool = False) -> None:
        """Record a result for each open call that will get no other.

        With `only_started`, the calls that a resumed run can still make or continue stay open.
        """
        ledger, run = self._ledger, self._ledger.run
        for call_id, call in list(ledger.open_calls.items()):
            has_child = ledger.has_child_invocation(call_id)
            has_started = call_id in ledger.started and not has_child
            if call_id in self._in_thread or (only_started and not has_started):
                continue
            if call_id in self._native_results:
                text, outcome = self._native_results[call_id], SUCCEEDED
            elif has_started or has_child or call_id in run.options.in_flight:
                text, outcome = UNKNOWN_OUTCOME, CallOutcome("unknown", interrupted=True)
            else:
                text, outcome = _NOT_STARTED, CallOutcome("incomplete")
            if output := answer_with_text(call, text, succeeded=outcome is SUCCEEDED):
                ledger.record_output(output, outcome, ran=outcome.status != "incomplete")
            elif call["type"] == "computer_call":
                self._close_computer_call(call_id, text, outcome)

    def _close_computer_call(self, call_id: str, text: str, outcome: CallOutcome) -> None:
        """Its output can only be a screenshot, so one that has none is explained in a note."""
        if outcome is SUCCEEDED:
            image = {"type": "computer_screenshot", "image_url": f"data:image/png;base64,{text}"}
            output = {"type": "computer_call_output", "call_id": call_id, "output": image}
            self._ledger.record_output(output, outcome)
        elif outcome.status == "unknown":
            note = message("system", f"A computer action was interrupted. {text}", "interruption")
            self._ledger.record("note", [note], status="unknown")

    def find_native_call(self, tool: Tool, approval_checks: Sequence[str]) -> str | None:
        """Return the id of the call of a native tool that is starting, which no hook is given.

        The Runner executes the calls of one type in order, and checks the approval of each just
        before it starts, if the type has approvals.
        """
        ledger = self._ledger
        call_types = [name for kind, name in _NATIVE_CALL_TYPES if isinstance(tool, kind)]
        unstarted = [
            call_id
            for call_id, call in ledger.open_calls.items()
            if call["type"] in call_types and call_id not in ledger.started
        ]
        checked = (call_id for call_id in reversed(approval_checks) if call_id in unstarted)
        return next(checked, unstarted[0] if unstarted else None)


def _build_output(stored_call: Item, result: object, schema: dict[str, Any] | None) -> Item:
    call = cast(ResponseFunctionToolCall, output_item(without_metadata(stored_call)))
    try:
        output = ItemHelpers.tool_call_output_item(call, result, output_json_schema=schema)
    except UserError:
        # An error's text does not fit the tool's output schema.
        output = ItemHelpers.tool_call_output_item(call, result)
    # A copy guards against a tool's later edits and its lone surrogates. ASCII has neither.
    is_ascii = type(text := output["output"]) is str and text.isascii()
    return cast(Item, output) if is_ascii else copied([cast(Item, output)])[0]
