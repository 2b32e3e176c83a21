"""What a run returns."""

import copy
from functools import cached_property
from typing import Any

from agents import RunResult, TResponseInputItem

from agency_swarm.history.items import as_input
from agency_swarm.usage import UsageTotals

from .invocation import Invocation
from .state import RunState


class AgencyResult(RunResult):
    """The SDK's `RunResult`, with the run's id and usage.

    `new_items` are those of the addressed agent and its handoff targets; `usage` and
    `interruptions` cover delegates too.
    """

    def __init__(
        self, top: Invocation, output: Any, said_before: int, state: RunState | None
    ) -> None:
        ledger, run = top.ledger, top.run
        super().__init__(
            [],
            ledger.new_items,
            top.progress.responses,
            output,
            top.input_checks,
            top.output_checks,
            [check for each in top.passes for check in each.tool_input_guardrail_results],
            [check for each in top.passes for check in each.tool_output_guardrail_results],
            top.progress.ctx,
            ledger.speaker,
            max_turns=run.options.max_turns,
            interruptions=state.get_interruptions() if state else [],
        )
        self.run_id: str = run.id
        self.answer: Any = run.record.answer
        """As on the run's record."""
        self.usage: UsageTotals = run.meter.totals()
        self.report: dict[str, Any] = run.home.report
        """What a structure says about this run, such as a router's `active_swarm_type`."""
        self._state = state
        # A conversation only grows, so its length stands for a copy until one is asked for.
        self._said = run.home.thread.record.conversation(ledger.parties).items
        self._said_before, self._said_after = said_before, len(self._said)
        self._filtered = ledger.conversation.items if ledger.filtered else None
        runner = run.options.runner
        if runner and runner.input is not None:
            vars(self)["input"] = runner.input
        else:
            del self.input

    @cached_property
    def input(self) -> str | list[TResponseInputItem]:  # pyright: ignore[reportIncompatibleVariableOverride]
        return as_input(self._said[: self._said_before])

    def to_input_list(self, *, mode: str = "preserve_all") -> list[TResponseInputItem]:
        """Return the whole conversation; with `mode="normalized"`, as handoffs filtered it."""
        filtered = self._filtered if mode == "normalized" else None
        return as_input(filtered or self._said[: self._said_after])

    def to_state(self) -> RunState:  # pyright: ignore[reportIncompatibleMethodOverride]
        if self._state is None:
            raise ValueError(
                "This run is not paused, so it has no state. Check result.interruptions first."
            )
        pause = copy.copy(self._state.pause)
        pause.decisions = copy.deepcopy(pause.decisions)
        return RunState(pause, self._state.home, self._state.context)

    def __repr__(self) -> str:
        return f"AgencyResult(run_id={self.run_id!r}, final_output={self.final_output!r:.200})"
