"""`HierarchicalSwarm`: a director gives orders, and finds other hands when one fails."""

from collections.abc import Mapping, Sequence
from typing import Any, Unpack

from agents import Agent, ModelBehaviorError, ModelSettings
from pydantic import BaseModel

from agency_swarm.keywords import at_least
from agency_swarm.tools.handoff import roster_of

from .failures import Failure, unless_all_failed
from .stage import Stage
from .structure import Common, Members, ModelChoice, Structure
from .transcript import Answers, Row, labelled
from .values import Filled, Mark

_DIRECTOR = "You direct a team. You do none of the work yourself, and use only whom you need."
_JUDGE = "You judge a team's work on a task. Score from 0 to 10, and say how each could do better."
_PLAN = "Before giving any order, write a short plan in prose."
_ORDER = "Give the orders that come next. If the task is done, give none."
_FEEDBACK = "Review the work so far, and tell your team what to improve next."


class Order(BaseModel):
    agent_name: str
    task: Filled


class Orders(BaseModel):
    orders: list[Order]


class Score(BaseModel):
    agent_name: str
    score: Mark
    reasoning: str
    suggestions: str


class Judgement(BaseModel):
    overall_quality: Mark
    scores: list[Score]
    summary: str


Outcome = tuple[Order, str | Failure]


class HierarchicalSwarm(Structure):
    default_output = "dict-all-except-first"
    validates_prompts = False

    def __init__(
        self,
        agents: Members,
        *,
        director: object = None,
        director_model_name: ModelChoice = None,
        director_temperature: float | None = None,
        director_settings: Mapping[str, Any] | None = None,
        planning_enabled: bool = False,
        parallel_execution: bool = True,
        max_agent_retries: int = 1,
        max_reassignment_attempts: int = 1,
        agent_as_judge: bool = False,
        judge_model_name: ModelChoice = None,
        director_feedback_on: bool = False,
        **options: Unpack[Common],
    ) -> None:
        super().__init__(agents, **options)
        settings: dict[str, Any] = {
            "model_settings": ModelSettings(temperature=director_temperature),
            **(director_settings or {}),
        }
        self.director = self.helper(
            settings.pop("name", "Director"),
            settings.pop("instructions", _DIRECTOR),
            settings.pop("model", director_model_name),
            director,
            **settings,
        )
        judge_model = judge_model_name or director_model_name
        self._judge = self.helper("Judge", _JUDGE, judge_model) if agent_as_judge else None
        self.planning_enabled = planning_enabled
        self.parallel_execution = parallel_execution
        self.max_agent_retries = at_least(0, "max_agent_retries", max_agent_retries)
        self.max_reassignment_attempts = at_least(
            0, "max_reassignment_attempts", max_reassignment_attempts
        )
        self.director_feedback_on = director_feedback_on

    async def conduct(self, stage: Stage) -> Answers:
        loops: list[Answers | Failure] = []
        for number in range(1, self.max_loops + 1):
            loops.append(answers := await stage.attempt(self._loop(stage)))
            if isinstance(answers, Failure):
                stage.post(f"Loop {number}", answers)
            elif not answers:
                break
            else:
                await self._review(stage, is_last=number == self.max_loops)
        if not (worked := [each for each in loops if each]):
            raise ModelBehaviorError(
                f"{self.name} has no answer, because {self.director.name} gave no orders."
            )
        succeeded = [each for each in unless_all_failed(worked[::-1]) if isinstance(each, Answers)]
        return Answers({name: text for each in succeeded[::-1] for name, text in each.items()})

    async def _loop(self, stage: Stage) -> Answers:
        if self.planning_enabled:
            await stage.hear(self.director, f"Your team:{roster_of(self.agents)}\n\n{_PLAN}")
        outcomes = await self._carry_out(stage, await self._orders(stage, self.agents, _ORDER))
        failed = _select_failed(outcomes)
        unavailable: set[str] = set()
        for _ in range(self.max_reassignment_attempts):
            unavailable |= {order.agent_name for order, _ in failed}
            healthy = [agent for agent in self.agents if agent.name not in unavailable]
            # Another worker would start afresh, and could repeat the tools that were called.
            reassignable = [each for each in failed if stage.is_version_1_run or not each[1].called]
            if not (reassignable and healthy):
                break
            if not (orders := await self._replace(stage, reassignable, healthy)):
                break
            outcomes += (again := await self._carry_out(stage, orders))
            failed = [each for each in failed if each not in reassignable] + _select_failed(again)
        for order, failure in failed:
            stage.post(order.agent_name, failure)
        unless_all_failed([outcome for _, outcome in reversed(outcomes)])
        answers = Answers()
        for order, text in outcomes:
            if isinstance(text, str):
                earlier = answers.get(order.agent_name)
                answers[order.agent_name] = f"{earlier}\n\n{text}" if earlier else text
        return answers

    async def _orders(self, stage: Stage, team: Sequence[Agent[Any]], ask: str) -> list[Order]:
        prompt = f"Your team:{roster_of(team)}\n\n{ask}"
        orders = (await stage.decide(self.director, Orders, prompt, sees=stage.said)).orders
        spelled = {agent.name.casefold(): agent.name for agent in self.agents}
        for order in orders:
            if self._worker(order) is None:
                order.agent_name = spelled.get(order.agent_name.casefold(), order.agent_name)
        return orders

    async def _replace(
        self, stage: Stage, failed: Sequence[Outcome], healthy: Sequence[Agent[Any]]
    ) -> list[Order]:
        listed = labelled((order.agent_name, _account(order, why)) for order, why in failed)
        ask = f"These orders failed:\n\n{listed}\n\nGive their work to those listed above."
        orders = await stage.attempt(self._orders(stage, healthy, ask))
        names = {agent.name for agent in healthy}
        return [] if isinstance(orders, Failure) else [o for o in orders if o.agent_name in names]

    async def _carry_out(self, stage: Stage, orders: Sequence[Order]) -> list[Outcome]:
        if not orders:
            return []
        seen = list(stage.said)
        stage.post(self.director.name, labelled((o.agent_name, o.task) for o in orders))
        outcomes: list[Outcome] = []
        for batch in [orders] if self.parallel_execution else [[order] for order in orders]:
            results = await stage.map(lambda order: self._obey(stage, order, seen), batch)
            for order, result in zip(batch, results, strict=True):
                outcomes.append((order, result))
                if isinstance(result, str):
                    stage.post(order.agent_name, result)
                    seen.append(stage.said[-1])
        return outcomes

    async def _obey(self, stage: Stage, order: Order, seen: Sequence[Row]) -> str | Failure:
        if (worker := self._worker(order)) is None:
            reason = (
                f"{self.director.name} gave an order to {order.agent_name!r}, who is no member."
            )
            return Failure(reason, ModelBehaviorError(reason))
        prompt = f"Your order from {self.director.name}: {order.task}"
        return await stage.attempt(
            stage.ask(worker, prompt, sees=seen, retries=self.max_agent_retries)
        )

    def _worker(self, order: Order) -> Agent[Any] | None:
        return next((agent for agent in self.agents if agent.name == order.agent_name), None)

    async def _review(self, stage: Stage, is_last: bool) -> None:
        if judge := self._judge:
            verdict = await stage.attempt(stage.decide(judge, Judgement, sees=stage.said))
            stage.post(
                judge.name, verdict if isinstance(verdict, Failure) else verdict.model_dump_json()
            )
        elif self.director_feedback_on and not is_last:
            feedback = await stage.attempt(stage.ask(self.director, _FEEDBACK, sees=stage.said))
            stage.post(self.director.name, feedback)


def _select_failed(outcomes: Sequence[Outcome]) -> list[tuple[Order, Failure]]:
    return [(order, outcome) for order, outcome in outcomes if isinstance(outcome, Failure)]


def _account(order: Order, outcome: str | Failure) -> str:
    called = ", ".join(outcome.called) if isinstance(outcome, Failure) else ""
    warning = called and f"\nIt had already called these, which must not be repeated: {called}."
    return f"{order.task}\n{outcome}{warning}"
