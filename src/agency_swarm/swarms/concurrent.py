"""`ConcurrentWorkflow`: every member answers the task, at the same time."""

from typing import Literal, Unpack

from agency_swarm.keywords import one_of

from .stage import Stage
from .structure import Common, Members, Structure
from .transcript import Answers


class ConcurrentWorkflow(Structure):
    """With `on_error="store"` a failure is a row and the others finish; `"raise"` stops them."""

    default_output = "dict-all-except-first"

    def __init__(
        self,
        agents: Members,
        *,
        on_error: Literal["store", "raise"] = "store",
        **options: Unpack[Common],
    ) -> None:
        super().__init__(agents, **options)
        self.on_error = one_of(("store", "raise"), "on_error", on_error)

    async def conduct(self, stage: Stage) -> Answers:
        answers = Answers()
        for _ in range(self.max_loops):
            answers = await stage.ask_all(self.agents, strict=self.on_error == "raise")
        return answers
