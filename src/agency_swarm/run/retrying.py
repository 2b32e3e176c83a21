"""Prepare a new run that continues a failed or interrupted one after its finished steps."""

import dataclasses
from collections.abc import Sequence

from agency_swarm.history.items import NEVER_STORED, answered_id_of, call_id_of
from agency_swarm.records import ASIDES, Address, RunRecord, Step, new_run_id

from .approvals import Decisions
from .journal import in_flight
from .request import Home, Options, RunProgress
from .state import Pause, RunState


def prepare_retry(
    home: Home, progress: RunProgress, options: Options
) -> tuple[RunState, Options, RunRecord]:
    """Fill the empty thread of `home` from `progress`, and return what `resume_turn` needs."""
    steps = select_finished_steps(progress.steps)
    never_started = {
        answered_id_of(step.items[0])
        for step in progress.steps
        if step.kind == "tool" and step.status == "incomplete"
    }
    items = [item for step in steps if step.in_thread for item in step.items]
    home.thread.append([item for item in items if item["type"] not in NEVER_STORED])
    record = RunRecord(new_run_id(), home.address or Address(listed=False), steps[0].agent)
    record.steps = steps
    pause = Pause(
        run_id=record.run_id,
        agent=record.agent,
        caller=None,
        address=home.address,
        items=items,
        first_item=0,
        steps=list(steps),
        pending=[],
        decisions=Decisions(),
        usage=record.usage,
        overridden=[],
        instructions=None,
        limits=None,
        max_turns=options.max_turns,
        runner=None,
    )
    options = dataclasses.replace(options, in_flight=in_flight(steps) - never_started)
    return RunState(pause, home, progress.context), options, record


def select_finished_steps(steps: Sequence[Step], *, repeats_raised: bool = False) -> list[Step]:
    """Return the steps that a retry builds on, without their usage, which is already counted.

    Left out is what ended the earlier run: a member's failure, the result that closed an
    interrupted call, and a final reply that was not accepted. With `repeats_raised`, so is the
    call of a function member that raised, which is then made again even if it is not idempotent.
    """
    raised_steps = (step for step in steps if "raised" in step.data or _is_v1_error(step))
    raised_paths = {step.path for step in raised_steps if repeats_raised}
    kept = [
        dataclasses.replace(step, data={k: v for k, v in step.data.items() if k != "usage"})
        for step in steps
        if step.kind not in ASIDES
        and not (step.status == "incomplete" or step.data.get("interrupted"))
        and not (step.kind == "end" and step.error)
        and not (step.path in raised_paths and step.data.keys() & {"calling", "raised"})
    ]
    last_steps = {step.path: step for step in kept}
    unaccepted = {
        id(step)
        for step in last_steps.values()
        if step.kind == "model" and not any(map(call_id_of, step.items))
    }
    return [step for step in kept if id(step) not in unaccepted]


def _is_v1_error(step: Step) -> bool:
    """Version 1 has no `raised` note, and its end steps have no `reason`."""
    return step.data.get("late") is False and "reason" not in step.data
