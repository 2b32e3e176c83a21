"""`AuctionSwarm`: members bid for the task, and the best do it."""

import json
from collections.abc import Callable
from typing import Annotated, Any, Literal, Unpack

from agents import Agent
from pydantic import AfterValidator, BaseModel, Field

from agency_swarm.keywords import at_least, one_of

from .failures import Failure
from .stage import Stage
from .structure import Common, Members, Structure
from .values import Finite, Fraction

Scoring = Callable[[float, float], float]

_SCORINGS: dict[str, Scoring] = {"confidence_per_cost": lambda confidence, cost: confidence / cost}
_INVITATION = "Do not do this task yet. Bid for it, honestly."


class Bid(BaseModel):
    confidence: Fraction = Field(description="From 0 to 1, that you would do it well.")
    estimated_cost: Annotated[Finite, AfterValidator(lambda cost: max(cost, 1e-6))] = Field(
        description="The effort it would take you, where 1 is typical."
    )


class AuctionSwarm(Structure):
    """`scoring` is a function of a bid's confidence and cost. Bidders have no tools."""

    default_output = "dict"

    def __init__(
        self,
        agents: Members,
        *,
        top_k: int = 1,
        scoring: Literal["confidence_per_cost"] | Scoring = "confidence_per_cost",
        **options: Unpack[Common],
    ) -> None:
        super().__init__(agents, **options)
        self._run_once()
        self.top_k = at_least(1, "top_k", top_k)
        self.scoring = (
            scoring if callable(scoring) else _SCORINGS[one_of(_SCORINGS, "scoring", scoring)]
        )

    async def conduct(self, stage: Stage) -> str:
        async def score(agent: Agent[Any]) -> float:
            bidding = stage.decide(agent, Bid, _INVITATION, sees=stage.said, tools=False)
            if isinstance(bid := await stage.attempt(bidding), Failure):
                return self.scoring(0, 1)
            return self.scoring(bid.confidence, bid.estimated_cost)

        bidders = stage.pin_members(self.agents)
        names = [agent.name for agent in bidders]
        scores = dict(zip(names, await stage.map(score, bidders), strict=True))
        stage.post("Auction", json.dumps(scores, ensure_ascii=False))
        winners = sorted(bidders, key=lambda agent: -scores[agent.name])[: self.top_k]
        outcomes = zip(winners, await stage.attempt_all(stage.ask, winners), strict=True)
        best, *others = [(agent.name, text) for agent, text in outcomes if isinstance(text, str)]
        for name, text in (*others, best):
            stage.post(name, text)
        return best[1]
