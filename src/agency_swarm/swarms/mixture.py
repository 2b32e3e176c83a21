"""`MixtureOfAgents`: layers of answers that build on each other, then one synthesis."""

from functools import partial
from typing import Unpack

from agency_swarm.keywords import at_least

from .stage import Stage
from .structure import Common, Members, ModelChoice, Structure

_AGGREGATOR = (
    "Several agents have answered the user's task, some more than once. Write the single best "
    "answer: keep what is right, drop what is wrong or repeated, and settle their disagreements."
)


class MixtureOfAgents(Structure):
    default_output = "final"

    def __init__(
        self,
        agents: Members,
        *,
        layers: int = 3,
        aggregator_agent: object = None,
        aggregator_model_name: ModelChoice = None,
        **options: Unpack[Common],
    ) -> None:
        super().__init__(agents, **options)
        self.layers = at_least(1, "layers", layers)
        self.aggregator_agent = self.helper(
            "Aggregator", _AGGREGATOR, aggregator_model_name, aggregator_agent
        )

    async def conduct(self, stage: Stage) -> str:
        prompt = latest = None
        for _ in range(self.layers * self.max_loops):
            answers = await stage.ask_all(
                self.agents, partial(stage.ask, prompt=prompt, latest=latest)
            )
            latest = str(answers)
            prompt = f"{stage.task}\n\nAnswers so far. Improve on them.\n\n{latest}"
        return await stage.hear(self.aggregator_agent)
