"""`GroupChat`: each turn, whoever most wants to speak does."""

from typing import Any, Unpack

from agents import Agent, ModelBehaviorError
from pydantic import BaseModel, Field

from agency_swarm.coded import CodedAgent
from agency_swarm.keywords import at_least, checked_fraction

from .failures import Failure
from .stage import Stage
from .structure import Common, Members, Structure
from .typed import has_equipment
from .values import Fraction

_TURN = (
    "You are {name}, in a group chat with {others}. Draft your next message, and score how much "
    "it adds. If the task is settled or you would repeat someone, score 0."
)
_TOOLS_NOTE = (
    " You have no tools for this draft. If it is chosen, you can use them before you speak."
)
_SPEAK = (
    "It is your turn to speak. Your draft was:\n\n{draft}\n\n"
    "Use your tools if you need them, then reply with only your message."
)


class Respond(BaseModel):
    score: Fraction = Field(description="From 0, nothing to add, to 1, essential.")
    message: str = ""


class GroupChat(Structure):
    """It ends when nobody scores above `threshold`, or at `max_loops` messages with the task."""

    default_output = "str-all-except-first"
    fewest_members = 2
    validates_prompts = False

    def __init__(
        self,
        agents: Members,
        *,
        threshold: float = 0.5,
        recency_penalty: float = 0.3,
        recency_window: int = 1,
        auto_equip: bool = True,
        **options: Unpack[Common],
    ) -> None:
        options.setdefault("max_loops", 20)
        super().__init__(agents, **options)
        self.threshold = checked_fraction("threshold", threshold)
        self.recency_penalty = checked_fraction("recency_penalty", recency_penalty)
        self.recency_window = at_least(0, "recency_window", recency_window)
        self.auto_equip = auto_equip

    async def conduct(self, stage: Stage) -> str:
        async def draft(agent: Agent[Any]) -> Respond:
            others = ", ".join(other.name for other in self.agents if other is not agent)
            prompt = _TURN.format(name=agent.name, others=others)
            if needs_final_call(agent):
                prompt += _TOOLS_NOTE
            return await stage.decide(
                agent,
                Respond,
                prompt,
                sees=stage.said,
                tools=not needs_final_call(agent),
                as_it_is=not self.auto_equip,
            )

        def needs_final_call(agent: Agent[Any]) -> bool:
            """A draft may lose, so it is written without tools, which only the speaker gets."""
            if stage.is_version_1_run or isinstance(agent, CodedAgent):
                return False
            return has_equipment(agent)

        last = ""
        drafts: list[Respond | Failure] = []
        for _ in range(self.max_loops - 1):
            members = stage.pin_members(self.agents)
            drafts = await stage.attempt_all(draft, members)
            recent = {row["role"] for row in stage.said[:0:-1][: self.recency_window]}
            offers = [
                (each.score - self.recency_penalty * (agent.name in recent), agent, each)
                for agent, each in zip(members, drafts, strict=True)
                if not isinstance(each, Failure) and each.message.strip()
            ]
            # Rounded, or 0.8 less a penalty of 0.3 would be above 0.5.
            best = max(offers, key=lambda offer: round(offer[0], 9), default=None)
            if best is None or round(best[0], 9) <= self.threshold:
                break
            _, speaker, winning_draft = best
            message = winning_draft.message
            if needs_final_call(speaker):
                prompt = _SPEAK.format(draft=message)
                message = await stage.attempt(stage.ask(speaker, prompt, sees=stage.said))
            stage.post(speaker.name, message)
            if isinstance(message, Failure):
                # Another turn could repeat the tools that the speaker has called.
                drafts = [message]
                break
            last = message
        if last:
            return last
        if failure := next((each for each in drafts if isinstance(each, Failure)), None):
            raise failure.error
        raise ModelBehaviorError(
            f"{self.name} has no answer: no message scored above threshold={self.threshold} "
            f"within max_loops={self.max_loops}, which counts the task."
        )
