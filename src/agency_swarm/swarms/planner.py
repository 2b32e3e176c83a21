"""`PlannerWorkerSwarm`: a plan of tasks that any worker may take, and a judge of the outcome."""

import graphlib
import time
from collections import Counter
from dataclasses import dataclass, field
from typing import Annotated, Unpack

from agents import ModelBehaviorError
from pydantic import AfterValidator, BaseModel, Field

from agency_swarm.keywords import at_least, checked_seconds

from .failures import Failure, unless_all_failed
from .stage import Stage
from .structure import Common, Members, ModelChoice, Structure
from .transcript import Answers, labelled
from .values import Filled, Mark

_PLANNER = (
    "You split a goal into tasks for interchangeable workers. A worker sees only its task and the "
    "results of those that it depends on, so describe each in full. Add no needless dependency."
)
_JUDGE = "You judge whether the finished tasks meet a goal, and say exactly what is missing."
_ATTEMPTS = 3
_CRITICAL = 3


class PlannedTask(BaseModel):
    title: Filled
    description: str
    priority: Annotated[int, AfterValidator(lambda n: min(max(n, 0), _CRITICAL))] = Field(
        default=1, description="From 0, low, to 3, critical."
    )
    depends_on_titles: list[str] = []


class Plan(BaseModel):
    plan: str = ""
    tasks: list[PlannedTask]


class Verdict(BaseModel):
    is_complete: bool
    overall_quality: Mark = Field(default=0, description="From 0 to 10.")
    summary: str = ""
    gaps: list[str] = []
    follow_up_instructions: str | None = None
    needs_fresh_start: bool = False


@dataclass(eq=False)
class _Job:
    task: PlannedTask
    needs: list[_Job] = field(default_factory=list["_Job"])
    worker: str = ""
    outcome: str | Failure | None = None

    @property
    def is_done(self) -> bool:
        return isinstance(self.outcome, str)


class PlannerWorkerSwarm(Structure):
    """`task_timeout` is for one attempt at a task, and `worker_timeout` for a loop's work."""

    default_output = "dict-all-except-first"

    def __init__(
        self,
        agents: Members,
        *,
        planner_model_name: ModelChoice = None,
        judge_model_name: ModelChoice = None,
        max_planner_depth: int = 1,
        task_timeout: float | None = None,
        worker_timeout: float | None = None,
        **options: Unpack[Common],
    ) -> None:
        super().__init__(agents, **options)
        self.max_workers = min(self.max_workers, len(self.agents))
        self.max_planner_depth = at_least(1, "max_planner_depth", max_planner_depth)
        self.task_timeout = checked_seconds("task_timeout", task_timeout, or_none=True)
        self.worker_timeout = checked_seconds("worker_timeout", worker_timeout, or_none=True)
        self._planner = self.helper("Planner", _PLANNER, planner_model_name)
        self._judge = self.helper("Judge", _JUDGE, judge_model_name)

    async def conduct(self, stage: Stage) -> Answers:
        done: list[_Job] = []
        prompt = stage.task
        answers = Answers()
        for loop_number in range(1, self.max_loops + 1):
            jobs = await self._plan(stage, prompt, done, 1)
            await self._work(stage, jobs)
            verdict = await self._verdict(stage, [*done, *jobs])
            done += [job for job in jobs if job.is_done]
            answers = Answers({job.task.title: str(job.outcome) for job in done})
            if verdict.is_complete:
                break
            if loop_number == self.max_loops:
                _raise_if_no_final_result(jobs)
            done = [] if verdict.needs_fresh_start else done
            prompt = _follow_up(stage.task, verdict, done)
        if not answers:
            raise ModelBehaviorError(
                f"{self.name} has no answer, because {self._planner.name} planned no tasks."
            )
        return answers

    async def _plan(self, stage: Stage, prompt: str, done: list[_Job], depth: int) -> list[_Job]:
        plan = await stage.decide(self._planner, Plan, prompt, check=_check)
        stage.post(self._planner.name, plan.model_dump_json())
        parts: list[list[_Job]] = []
        for task in plan.tasks:
            split: list[_Job] = []
            if task.priority == _CRITICAL and depth < self.max_planner_depth:
                goal = f"{stage.task}\n\nPlan only this part. {task.title}: {task.description}"
                split = await self._plan(stage, goal, [], depth + 1)
            parts.append(split or [_Job(task)])
        titled = {job.task.title: [job] for job in done}
        titled |= {task.title: jobs for task, jobs in zip(plan.tasks, parts, strict=True)}
        for task, jobs in zip(plan.tasks, parts, strict=True):
            titles = dict.fromkeys(t for t in task.depends_on_titles if t != task.title)
            for job in jobs:
                job.needs += [needed for title in titles for needed in titled.get(title, ())]
        return [job for jobs in parts for job in jobs]

    async def _work(self, stage: Stage, jobs: list[_Job]) -> None:
        deadline = self.worker_timeout and time.monotonic() + self.worker_timeout
        workers = {agent.name: agent for agent in self.agents}
        busy, taken = Counter[str](), Counter[str]()

        def idlest() -> str:
            return min(workers, key=lambda name: (busy[name], taken[name]))

        async def work(index: int) -> None:
            job = jobs[index]
            for attempt in range(1, _ATTEMPTS + 1) if all(n.is_done for n in job.needs) else ():
                job.worker = name = stage.once("worker", idlest)
                left = None if deadline is None else deadline - time.monotonic()
                seconds = min((s for s in (left, self.task_timeout) if s is not None), default=None)
                busy[name] += 1
                taken[name] += 1
                asking = stage.ask(
                    workers[name],
                    _briefing(job),
                    seconds=seconds,
                    retries=_ATTEMPTS - attempt,
                    only_if_acted=True,
                )
                job.outcome = await stage.attempt(asking)
                busy[name] -= 1
                # Another worker would start afresh, and could repeat what this one has done.
                if isinstance(job.outcome, str) or job.outcome.called:
                    break

        place = {job: index for index, job in enumerate(jobs)}
        by_priority = sorted(jobs, key=lambda job: -job.task.priority)
        needs = {place[job]: [place[n] for n in job.needs if n in place] for job in by_priority}
        await stage.schedule(needs, work)
        tried = [(job, job.outcome) for job in jobs if job.outcome is not None]
        for job, outcome in tried:
            stage.post(job.worker, outcome)
        unless_all_failed([outcome for _, outcome in tried])

    async def _verdict(self, stage: Stage, jobs: list[_Job]) -> Verdict:
        never = "Not run: something that it depends on was not done."
        outcomes = labelled((job.task.title, str(job.outcome or never)) for job in jobs)
        prompt = f"Goal:\n{stage.task}\n\nTasks and their outcomes:\n\n{outcomes}"
        verdict = await stage.attempt(stage.decide(self._judge, Verdict, prompt))
        if isinstance(verdict, Failure):
            stage.post(self._judge.name, verdict)
            return Verdict(is_complete=False)
        stage.post(self._judge.name, verdict.model_dump_json())
        return verdict


def _raise_if_no_final_result(jobs: list[_Job]) -> None:
    """Raise the first failure if the only jobs that are done are inputs to other jobs."""
    dependencies = {dependency for job in jobs for dependency in job.needs}
    if not any(job.is_done and job not in dependencies for job in jobs):
        for job in jobs:
            if isinstance(job.outcome, Failure):
                raise job.outcome.error


def _check(plan: Plan) -> None:
    needs = {task.title: set(task.depends_on_titles) - {task.title} for task in plan.tasks}
    if len(needs) < len(plan.tasks):
        raise ValueError("two tasks have the same title")
    try:
        graphlib.TopologicalSorter(needs).prepare()
    except graphlib.CycleError as error:
        raise ValueError(f"these tasks wait for each other: {', '.join(error.args[1])}") from error


def _briefing(job: _Job) -> str:
    text = f"{job.task.title}: {job.task.description}"
    results = labelled((needed.task.title, needed.outcome) for needed in job.needs)
    return f"{text}\n\nResults to build on:\n\n{results}" if results else text


def _follow_up(goal: str, verdict: Verdict, done: list[_Job]) -> str:
    sections = {
        "Already done, and not to be planned again": "\n".join(f"- {j.task.title}" for j in done),
        "Still missing": "\n".join(f"- {gap}" for gap in verdict.gaps),
        "Instructions": verdict.follow_up_instructions,
    }
    return "\n\n".join([goal, *(f"{title}:\n{text}" for title, text in sections.items() if text)])
