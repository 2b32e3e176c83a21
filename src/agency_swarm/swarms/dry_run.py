"""Before a run resumes, check that its recorded steps fit the structure's current definition.

`conduct` is executed with the recorded answers alone. A member with no recorded outcome suspends
its branch, as an approval does, so nothing runs. The recorded steps are valid if `conduct` reaches
each of them with the input that it had.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NoReturn, override

from agents import Agent

from agency_swarm.coded import CodedAgent, describe_outline_change, outline_of
from agency_swarm.exceptions import DefinitionChangedError
from agency_swarm.history.items import encode, texts_of
from agency_swarm.records import MEMBER, Step
from agency_swarm.run.approvals import Paused
from agency_swarm.run.invocation import FATAL, Invocation
from agency_swarm.run.members import Consultation, consult, find_end_step, restore_invocation

from .failures import Failure
from .stage import Stage

if TYPE_CHECKING:
    from .structure import Structure


async def validate_recorded_steps(structure: Structure, invocation: Invocation) -> None:
    """Raise DefinitionChangedError if `structure` cannot continue from the recorded steps."""
    journal, path = invocation.run.journal, invocation.ledger.path
    own_steps, steps = journal.at(path), journal.within(path)
    outline = outline_of(structure)
    recorded_outline = next((s.data["outline"] for s in own_steps if "outline" in s.data), outline)
    is_outline_changed = recorded_outline != outline
    if not is_outline_changed and not _are_inputs_reproducible(own_steps, steps):
        return
    # A failure cancels the other branches, and how far each had got depends on timing.
    requires_all_steps = is_outline_changed or not any(step.error for step in steps)
    try:
        await _DryRunStage(structure, invocation, requires_all_steps).validate()
    except DefinitionChangedError as error:
        change = describe_outline_change(recorded_outline, outline) if is_outline_changed else ""
        raise DefinitionChangedError(
            f"{structure.name} has changed{change} since this run began. {error} "
            "Resume the run with the earlier code, or cancel it."
        ) from None


def _are_inputs_reproducible(own_steps: Sequence[Step], steps: Sequence[Step]) -> bool:
    """Return False if even unchanged code may give its members other inputs than it did."""
    has_checkpointed_steps = steps[0] is not own_steps[0]
    has_retries = any("retry" in step.data for step in steps)
    return not (has_checkpointed_steps or has_retries)


class _DryRunStage(Stage):
    is_dry_run = True

    def __init__(
        self, structure: Structure, invocation: Invocation, requires_all_steps: bool
    ) -> None:
        super().__init__(structure, invocation)
        self.report = {}
        self._requires_all_steps = requires_all_steps
        prefix = invocation.ledger.path + MEMBER
        self._unvisited = {
            step.path: step
            for step in self._run.journal.within(invocation.ledger.path)
            if step.kind == "input"
            and step.path.startswith(prefix)
            and "/" not in step.path.removeprefix(prefix)
        }
        """The input step of each direct member that `conduct` has yet to ask, by path."""

    async def validate(self) -> None:
        # A function member has no members, and its `conduct` has side effects.
        if not self._unvisited:
            return
        # The real pass raises the same error, if it is one that unchanged code would raise too.
        with suppress(Exception):
            await self.play()
        if self._change:
            raise self._change
        if isinstance(self._halted, FATAL):
            raise self._halted
        if self._requires_all_steps and (step := next(iter(self._unvisited.values()), None)):
            raise DefinitionChangedError(
                f"The member {step.agent!r} had started in {self.structure.name}. Now it is "
                "missing, is at another position, or comes after a member that has not run."
            )

    @override
    async def _consult(self, asked: Consultation) -> str:
        input_step = self._unvisited.pop(asked.path, None)
        try:
            if input_step:
                self._validate_input(asked, input_step)
            if find_end_step(self._run, asked.path):
                return await consult(self._run, self._chain, asked)
            if input_step:
                await self._validate_unfinished(asked)
        except DefinitionChangedError as error:
            self._change = self._change or error
        raise Paused

    def _validate_input(self, asked: Consultation, input_step: Step) -> None:
        if recorded_digest := input_step.data.get("input_digest"):
            is_same = recorded_digest == asked.input_digest
        else:
            # Version 1 has only the last item, and prompts were worded differently in it.
            recorded, current = input_step.items[-1], asked.brief.items[-1]
            is_same = asked.has_prompt or encode(texts_of(recorded)) == encode(texts_of(current))
        if not is_same:
            raise DefinitionChangedError(
                f"The member {asked.agent.name!r} had started in {self.structure.name}, "
                "and would now get a different input."
            )

    async def _validate_unfinished(self, asked: Consultation) -> None:
        from .structure import Structure

        member, journal = asked.agent, self._run.journal
        recorded_type = _infer_member_type(asked.path, journal.within(asked.path))
        if recorded_type not in (None, _get_member_type(member)):
            raise DefinitionChangedError(
                f"The member {member.name!r} had started in {self.structure.name} as "
                f"{recorded_type}, and is now {_get_member_type(member)}."
            )
        invocation = restore_invocation(self._run, self._chain, asked)
        if isinstance(member, Structure):
            await _DryRunStage(member, invocation, self._requires_all_steps).validate()

    @override
    def _record_value(self, path: str, make: Callable[[], Any]) -> NoReturn:
        self._halted = Paused()
        raise self._halted

    @override
    def _record_failure(self, error: Exception) -> Failure:
        return self._wrap_error(error)


def _get_member_type(member: Agent[Any]) -> str:
    if not isinstance(member, CodedAgent):
        return "an agent"
    return "a function" if member.is_function else "a structure"


def _infer_member_type(path: str, steps: Sequence[Step]) -> str | None:
    for step in steps:
        if step.path == path and step.kind == "model":
            return "an agent"
        if step.path == path and "calling" in step.data:
            return "a function"
        if step.path.startswith(path + MEMBER):
            return "a structure"
    return None
