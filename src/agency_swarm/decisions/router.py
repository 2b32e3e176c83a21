"""`DecisionRouter`: a decision model picks the agent that answers."""

import json
import logging
from typing import Any, Unpack

from agency_swarm.keywords import checked_fraction
from agency_swarm.swarms import Stage, Structure, as_agent
from agency_swarm.swarms.structure import Common, Members

from .errors import DecisionModelError
from .model import DecisionModel
from .questions import Json

logger = logging.getLogger(__name__)


class DecisionRouter(Structure):
    """`fallback` answers when the confidence is below `threshold`, or the model fails."""

    fewest_members = 2
    reports = True

    def __init__(
        self,
        agents: Members,
        *,
        decision_model: DecisionModel,
        fallback: Any,
        threshold: float = 0.5,
        instructions: str = "Who should answer this message?",
        **options: Unpack[Common],
    ) -> None:
        super().__init__(agents, **options)
        self._run_once()
        self.threshold = checked_fraction("threshold", threshold)
        self.fallback = self.helper("", "", None, given=as_agent(fallback))
        self._by_name = {agent.name: agent for agent in self.agents}
        criteria = {name: getattr(a, "description", None) for name, a in self._by_name.items()}
        chooser = _Chooser(f"{self.name}'s choice", decision_model, instructions, criteria)
        self._chooser = self.helper("", "", None, given=chooser)

    async def conduct(self, stage: Stage) -> str:
        decision = json.loads(await stage.ask(self._chooser))
        sure = decision["choice"] is not None and decision["confidence"] >= self.threshold
        recipient = self._by_name[decision["choice"]] if sure else self.fallback
        stage.report.update(decision, recipient=recipient.name)
        return await stage.hear(recipient)


class _Chooser(Structure):
    """Being a member, it is asked once: a resumed run finds its answer in the journal."""

    fewest_members = 0

    def __init__(self, name: str, model: DecisionModel, instructions: str, criteria: Json) -> None:
        super().__init__(name=name)
        self._model, self._instructions, self._criteria = model, instructions, criteria

    async def conduct(self, stage: Stage) -> Json:
        try:
            answer = await self._model.achoice(stage.task, self._instructions, self._criteria)
        except DecisionModelError as error:
            logger.warning("%s falls back: %s", self.name, error)
            return {"choice": None, "confidence": 0.0}
        return {"choice": answer["choice"], "confidence": answer["confidence"]}
