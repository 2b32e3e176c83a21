"""Where an autonomous agent stands, as the sum of its replies. A resumed run reads them again."""

from collections.abc import Sequence
from dataclasses import dataclass

from agents import ModelBehaviorError
from pydantic import BaseModel, Field, ValidationError

from agency_swarm.history.items import Item, answered_id_of, call_id_of
from agency_swarm.records import Step
from agency_swarm.tools.failures import explain

from .plan import Plan, PlannedStep


class CreatePlan(BaseModel):
    """Lay out the steps of the task. Call it again to change those that are not finished."""

    task_description: str
    steps: list[PlannedStep] = Field(min_length=1)


class SubtaskDone(BaseModel):
    """Report that a step is finished, or that it cannot be done."""

    task_id: str = Field(description="The step's id.")
    summary: str
    success: bool


class CompleteTask(BaseModel):
    """End the whole task now, leaving any further steps undone."""

    task_id: str = ""
    summary: str
    success: bool


class Think(BaseModel):
    """Reason about what to do next. It changes nothing."""

    thought: str


ORDERS: dict[str, type[BaseModel]] = {
    "create_plan": CreatePlan,
    "subtask_done": SubtaskDone,
    "complete_task": CompleteTask,
    "think": Think,
}


@dataclass(frozen=True)
class Guards:
    max_planning_attempts: int = 5
    max_subtask_loops: int = 20
    max_subtask_iterations: int = 100


class Course:
    def __init__(self, agent: str, guards: Guards) -> None:
        self.plan = Plan()
        self.results: dict[str, str] = {}
        """What each of the `ORDERS` is answered with, by call id."""
        self.is_summed_up = False
        self._agent, self._guards = agent, guards
        self._read = self._turns = self._attempts = self._thoughts = 0
        self._open: set[str | None] = set()
        self._closing = False
        self._advice: str | None = None

    @property
    def is_over(self) -> bool:
        return bool(self.plan.steps) and self.plan.current is None

    @property
    def may_act(self) -> bool:
        """A call made before the end may still wait for approval, and then needs its tool."""
        return not self._closing and (not self.is_over or bool(self._open))

    @property
    def may_replan(self) -> bool:
        """Whether a failure has ended the work, and there is room to try another way."""
        guards = self._guards
        return (
            self.is_over
            and self.plan.has_setback
            and self._attempts < guards.max_planning_attempts
            and self._turns < guards.max_subtask_iterations
        )

    def read(self, steps: Sequence[Step]) -> None:
        for step in steps[self._read :]:
            if step.kind == "model" and step.agent == self._agent:
                self._take_reply(step.items)
            elif step.kind == "tool":
                self._open.discard(answered_id_of(step.items[0]))
            elif "steering" in step.data:
                self._advice, self._closing = None, self.is_over
        self._read = len(steps)

    def advice(self) -> str | None:
        """Return what the model has to be told before its next reply."""
        if not self.plan.steps and self._attempts >= self._guards.max_planning_attempts:
            raise ModelBehaviorError(
                f"{self._agent} made no plan in {self._attempts} replies. Use a model that calls "
                "tools reliably, or raise max_planning_attempts."
            )
        if self.is_over and not self._closing:
            other_way = " Or, if another way could succeed, call create_plan." * self.may_replan
            return (
                f"The work is over. This is how each step ended:\n{self.plan}\n"
                f"Now give the user your answer, and the status of each step.{other_way}"
            )
        return self._advice

    def _take_reply(self, items: Sequence[Item]) -> None:
        calls = [item for item in items if call_id_of(item)]
        self._open = set(map(call_id_of, calls))
        if self._closing:
            self.is_summed_up = not calls
            calls = [call for call in calls if call.get("name") == "create_plan"]
            if not (calls and self.may_replan):
                return
            self._closing = False
        if step := self.plan.current:
            step.turns += 1
            self._turns += 1
        else:
            self._attempts += 1
        for call in calls:
            name = call.get("name")
            self._thoughts = self._thoughts + 1 if name == "think" else 0
            if name in ORDERS:
                self.results[call["call_id"]] = self._carry_out(ORDERS[name], call["arguments"])
        if not (calls and self.plan.steps):
            self._advice = self._next()
        self._enforce_guards()

    def _enforce_guards(self) -> None:
        guards, step = self._guards, self.plan.current
        if step and self._turns >= guards.max_subtask_iterations:
            self.plan.stop(f"The task reached its limit of {self._turns} turns.")
        elif step and step.turns >= guards.max_subtask_loops:
            self.plan.finish(step.step_id, f"It was not done in {step.turns} turns.", success=False)
            self._advice = f"Step {step.step_id} has run out of turns. {self._next()}"

    def _carry_out(self, kind: type[BaseModel], arguments: str) -> str:
        plan = self.plan
        try:
            order = kind.model_validate_json(arguments)
        except ValidationError as error:
            return f"Error: {explain(error)}"
        match order:
            case CreatePlan():
                return self._revise(order.steps)
            case Think():
                return "Noted." if self._thoughts < 2 else f"Enough thinking. Act. {self._next()}"
            case SubtaskDone() if plan.can_finish(order.task_id):
                plan.finish(order.task_id, order.summary, order.success)
            case CompleteTask() if plan.steps:
                plan.close(order.summary, order.success)
            case _:
                return f"Error: there is no such step under way. {self._next()}"
        return f"Recorded. {self._next()}"

    def _revise(self, planned: Sequence[PlannedStep]) -> str:
        try:
            self.plan.revise(planned)
        except ValueError as error:
            return f"Error: {error} Nothing was recorded. Call create_plan without the cycle."
        failed = [s.step_id for s in planned if self.plan.steps[s.step_id].status == "failed"]
        stays = "".join(f"Step {id} stays failed: to try again, use a new id. " for id in failed)
        return f"Recorded. {stays}{self._next()}"

    def _next(self) -> str:
        if step := self.plan.current:
            return f"Work on step {step.step_id}: {step.description} Then call subtask_done."
        return "No step is left." if self.plan.steps else "First call create_plan."
