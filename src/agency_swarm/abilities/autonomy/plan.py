"""A plan's steps, and which of them is next."""

from collections.abc import Sequence
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from typing import Any, Literal

from pydantic import BaseModel, Field

Status = Literal["pending", "running", "completed", "failed", "skipped"]
_OPEN = ("pending", "running")


class PlannedStep(BaseModel):
    step_id: str
    description: str
    priority: Literal["low", "medium", "high", "critical"] = "medium"
    dependencies: list[str] = Field(default=[], description="Ids of steps that must succeed first.")


@dataclass(slots=True)
class Step:
    step_id: str
    description: str
    priority: str
    dependencies: list[str]
    status: Status = "pending"
    summary: str = ""
    turns: int = 0


class Plan:
    def __init__(self) -> None:
        self.steps: dict[str, Step] = {}
        self.current: Step | None = None
        self.changed = False
        self.has_setback = False
        """Whether a step has failed since the plan was made, and the task has not been ended."""

    def revise(self, planned: Sequence[PlannedStep]) -> None:
        """Replace the steps that have not run to their end, or raise if those form a cycle.

        One that stays keeps its count of turns.
        """
        earlier, ids = self.steps, {each.step_id for each in planned}
        steps = {
            id: step
            for id, step in earlier.items()
            if step.status not in _OPEN and not (step.status == "skipped" and id in ids)
        }
        known = {*steps, *ids}
        for each in planned:
            id = each.step_id
            needs = [other for other in each.dependencies if other in known and other != id]
            turns = earlier[id].turns if id in earlier else 0
            steps.setdefault(id, Step(id, each.description, each.priority, needs, turns=turns))
        waits = {id: step.dependencies for id, step in steps.items() if step.status in _OPEN}
        try:
            TopologicalSorter(waits).prepare()
        except CycleError as error:
            raise ValueError(f"these steps form a cycle: {' > '.join(error.args[1])}.") from error
        self.steps = steps
        self._advance()
        self.has_setback = self.has_setback and self.current is None

    def can_finish(self, id: str) -> bool:
        return id in self.steps and self._is_ready(self.steps[id])

    def finish(self, id: str, summary: str, success: bool) -> None:
        step = self.steps[id]
        step.status, step.summary = "completed" if success else "failed", summary
        self.has_setback = self.has_setback or not success
        self._advance()

    def close(self, summary: str, success: bool) -> None:
        """End the task with the current step, which has the task's outcome."""
        if step := self.current:
            step.status, step.summary = "completed" if success else "failed", summary
        self.stop("The task ended before it.")

    def stop(self, reason: str) -> None:
        for step in self.steps.values():
            if step.status in _OPEN:
                step.status, step.summary = "failed" if step.turns else "skipped", reason
        self.current = None
        self.changed, self.has_setback = True, False

    def snapshot(self) -> list[dict[str, Any]]:
        fields = ("step_id", "description", "priority", "dependencies", "status", "summary")
        return [{name: getattr(step, name) for name in fields} for step in self.steps.values()]

    def __str__(self) -> str:
        return "\n".join(
            f"- {step.step_id} ({step.description}): {step.status}. {step.summary}".strip()
            for step in self.steps.values()
        )

    def _is_ready(self, step: Step) -> bool:
        return step.status in _OPEN and all(
            self.steps[id].status == "completed" for id in step.dependencies
        )

    def _advance(self) -> None:
        if self.current and self.current.status == "running":
            self.current.status = "pending"
        self._skip_dependants()
        self.current = next(filter(self._is_ready, self.steps.values()), None)
        if self.current:
            self.current.status = "running"
        self.changed = True

    def _skip_dependants(self) -> None:
        lost = [id for id, step in self.steps.items() if step.status in ("failed", "skipped")]
        for id in lost:
            for step in self.steps.values():
                if step.status in _OPEN and id in step.dependencies:
                    step.status, step.summary = "skipped", f"It depends on {id}."
                    lost.append(step.step_id)
