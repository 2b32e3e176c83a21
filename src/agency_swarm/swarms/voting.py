"""`MajorityVoting`: members answer apart, and one agent writes down what they agree on."""

from functools import partial
from typing import Unpack

from .stage import Stage
from .structure import Common, Members, ModelChoice, Structure

_CONSENSUS = (
    "Several agents have each answered the user's task. Give the answer that most of them "
    "support. If they are evenly split, choose the better argued. Say briefly who disagreed."
)


class MajorityVoting(Structure):
    default_output = "dict"

    def __init__(
        self,
        agents: Members,
        *,
        consensus_agent: object = None,
        consensus_agent_model_name: ModelChoice = None,
        consensus_agent_prompt: str | None = None,
        **options: Unpack[Common],
    ) -> None:
        super().__init__(agents, **options)
        prompt = consensus_agent_prompt or _CONSENSUS
        self.consensus_agent = self.helper(
            "Consensus", prompt, consensus_agent_model_name, consensus_agent
        )

    async def conduct(self, stage: Stage) -> str:
        verdict = ""
        for _ in range(self.max_loops):
            await stage.ask_all(self.agents, partial(stage.ask, sees=stage.said))
            verdict = await stage.hear(self.consensus_agent)
        return verdict
