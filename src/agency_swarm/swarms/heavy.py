"""`HeavySwarm`: a question for each of several specialists, and a synthesis of their answers."""

from collections.abc import Sequence
from functools import cache
from typing import Any, Literal, Unpack

from agents import Agent as SDKAgent
from pydantic import BaseModel, Field, create_model

from agency_swarm.agent import Agent
from agency_swarm.keywords import checked_seconds, one_of
from agency_swarm.tools.declared import DeclaredTool

from .stage import Stage
from .structure import Common, ModelChoice, Structure
from .transcript import labelled
from .values import Filled

_SUBJECTS = (
    *("mathematics", "physics", "chemistry", "biology", "medicine", "computing", "engineering"),
    *("economics", "business", "law", "history", "politics", "psychology", "philosophy", "arts"),
)
_ROLES = {
    "default": {
        "research": "gather the relevant facts and say where each comes from",
        "analysis": "find the causes, patterns and consequences",
        "alternatives": "lay out other options and their trade-offs",
        "verification": "test the claims and assumptions, and name the risks",
    },
    "medium": {
        "facts": "establish what is known and how surely",
        "logic": "reason step by step and check each calculation",
        "creative": "look for approaches that others would miss",
    },
    "heavy": {subject: f"bring an expert's knowledge of {subject}" for subject in _SUBJECTS},
}
_QUESTIONER = (
    "Split the task into one question for each specialist. A specialist sees only its question, "
    "so put into it every fact from the task that it needs."
)
_SYNTHESISER = (
    "Specialists have answered questions about the user's task. Write one complete answer to the "
    "task from their work, and say where they disagree or are unsure."
)


class HeavySwarm(Structure):
    """It makes its own agents: 4 for `variant="default"`, 3 for "medium" and 15 for "heavy"."""

    default_output = "dict-all-except-first"

    def __init__(
        self,
        *,
        variant: Literal["default", "medium", "heavy"] = "default",
        question_agent_model_name: ModelChoice = None,
        worker_model_name: ModelChoice = None,
        worker_tools: Sequence[DeclaredTool] | None = None,
        timeout: float | None = 900,
        **options: Unpack[Common],
    ) -> None:
        self.variant = one_of(_ROLES, "variant", variant)
        self.timeout = checked_seconds("timeout", timeout, or_none=True)
        workers = [
            Agent(
                role.capitalize(),
                instructions=f"Answer the question. Your part is to {part}.",
                model=worker_model_name,
                tools=worker_tools,
            )
            for role, part in _ROLES[variant].items()
        ]
        super().__init__(workers, **options)
        self._questioner = self.helper("Questioner", _QUESTIONER, question_agent_model_name)
        self._synthesiser = self.helper("Synthesiser", _SYNTHESISER, worker_model_name)

    async def conduct(self, stage: Stage) -> str:
        synthesis = ""
        for _ in range(self.max_loops):
            synthesis = await self._round(stage, synthesis)
        return synthesis

    async def _round(self, stage: Stage, previous: str) -> str:
        task = f"{stage.task}\n\nThe answer so far:\n{previous}" if previous else stage.task
        written = await stage.decide(self._questioner, _questions(self.variant), task)
        questions = {role.capitalize(): text for role, text in written.model_dump().items()}
        stage.post(self._questioner.name, asked := labelled(questions.items()))

        async def ask(worker: SDKAgent[Any]) -> str:
            return await stage.ask(worker, questions[worker.name], seconds=self.timeout)

        answers = await stage.ask_all(self.agents, ask)
        prompt = f"{task}\n\nQuestions:\n\n{asked}\n\nAnswers:\n\n{answers}"
        stage.post(self._synthesiser.name, synthesis := await stage.ask(self._synthesiser, prompt))
        return synthesis


@cache
def _questions(variant: str) -> type[BaseModel]:
    fields: dict[str, Any] = {
        role: (Filled, Field(description=f"For the specialist who is to {part}."))
        for role, part in _ROLES[variant].items()
    }
    return create_model("Questions", **fields)
