"""Members in steps: `AgentRearrange`, and `SequentialWorkflow` for one at a time."""

from collections.abc import Sequence
from functools import partial
from typing import Any, Unpack

from agents import Agent
from pydantic import BaseModel, Field

from agency_swarm.coded import outline_of
from agency_swarm.keywords import at_least, checked_fraction

from .failures import Failure
from .stage import Stage
from .structure import Common, Members, ModelChoice, Structure
from .transcript import Answers
from .values import Fraction

Steps = Sequence[Sequence[Agent[Any]]]

_DRIFT_JUDGE = "You judge how well an answer does what a task asked for, and nothing else."


class AgentRearrange(Structure):
    """In `flow="a -> b, c -> d"`, `->` separates steps, and the members of a step run together."""

    default_output = "all"

    def __init__(self, agents: Members, *, flow: str = "", **options: Unpack[Common]) -> None:
        super().__init__(agents, **options)
        self.flow = flow
        self._steps = parse_flow(flow, self.agents)

    async def conduct(self, stage: Stage) -> str | Answers:
        return await _follow(stage, self._steps, self.max_loops)

    def outline(self) -> list[Any]:
        return [[outline_of(member) for member in step] for step in self._steps]


class Drift(BaseModel):
    score: Fraction = Field(description="1 if it does just what was asked, 0 if it is unrelated.")


class SequentialWorkflow(Structure):
    """Each member in turn sees the task and all the earlier answers."""

    default_output = "dict"

    def __init__(
        self,
        agents: Members,
        *,
        drift_detection: bool = False,
        drift_model: ModelChoice = None,
        drift_threshold: float = 0.75,
        drift_max_retries: int = 3,
        **options: Unpack[Common],
    ) -> None:
        super().__init__(agents, **options)
        self.drift_threshold = checked_fraction("drift_threshold", drift_threshold)
        self.drift_max_retries = at_least(0, "drift_max_retries", drift_max_retries)
        self._judge = (
            self.helper("Drift judge", _DRIFT_JUDGE, drift_model) if drift_detection else None
        )

    async def conduct(self, stage: Stage) -> str | Answers:
        steps = [[agent] for agent in self.agents]
        answer = await _follow(stage, steps, self.max_loops)
        for _ in range(self.drift_max_retries):
            if not await self._has_drifted(stage, answer):
                break
            stage.start_over()
            answer = await _follow(stage, steps, self.max_loops)
        return answer

    async def _has_drifted(self, stage: Stage, answer: object) -> bool:
        if self._judge is None:
            return False
        prompt = f"Task:\n{stage.task}\n\nAnswer:\n{answer}"
        drift = await stage.attempt(stage.decide(self._judge, Drift, prompt))
        return not isinstance(drift, Failure) and drift.score < self.drift_threshold


def parse_flow(flow: str, agents: Sequence[Agent[Any]]) -> Steps:
    known = {agent.name: agent for agent in agents}
    steps = [[name.strip() for name in step.split(",")] for step in flow.split("->")]
    for name in (name for step in steps for name in step if name not in known):
        problem = f"names {name!r:.80}, which is no member" if name else "has an empty step"
        raise ValueError(
            f"The flow {flow!r:.200} {problem}. "
            f"Write it as 'a -> b, c -> d', with: {', '.join(known)}."
        )
    return [[known[name] for name in step] for step in steps]


async def _follow(stage: Stage, steps: Steps, loops: int) -> str | Answers:
    answers = Answers()
    for _ in range(loops):
        for index, declared_step in enumerate(steps):
            step = stage.pin_members(declared_step) if len(declared_step) > 1 else declared_step
            latest = str(answers) if len(answers) > 1 else None
            ask = partial(stage.ask, sees=stage.said, latest=latest)
            if len(step) == 1:
                texts = [await ask(step[0], instructions=_neighbours(steps, index))]
            else:
                texts = await stage.map(ask, step)
            for member, text in zip(step, texts, strict=True):
                stage.post(member.name, text)
            answers = Answers(zip((member.name for member in step), texts, strict=True))
    return answers if len(steps[-1]) > 1 else answers[steps[-1][0].name]


def _neighbours(steps: Steps, index: int) -> str:
    sides = {"Before": steps[max(index - 1, 0) : index], "After": steps[index + 1 : index + 2]}
    return " ".join(
        f"{side} you in this workflow: {', '.join(member.name for member in step)}."
        for side, near in sides.items()
        for step in near
    )
