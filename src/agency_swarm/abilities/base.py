"""How an ability plugs into a run."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Literal

from agents import Agent, RunContextWrapper, Tool

from agency_swarm.history.items import Item
from agency_swarm.records import Step
from agency_swarm.tools.functions import function_tool
from agency_swarm.usage import UsageTotals

from .workspace import folder_for

Status = Literal["completed", "refused", "waiting", "failed", "cancelled"]


@dataclass(slots=True)
class Scene:
    """One agent answering one message. It is made anew when a run resumes."""

    agent: Agent[Any]
    user: str | None = None
    """The thread's user, or else `user_id` in the run's context."""
    run_id: str = ""
    id: str = ""
    """The `agent_run_id` of its items, which a resumed run keeps."""
    task: str = ""
    items: Sequence[Item] = ()
    """The message and all that has followed it. It grows as the run goes on."""
    history: Sequence[Item] = ()
    """The conversation that the message is part of."""
    steps: Sequence[Step] = ()
    """The journal's steps that hold `items`. It grows too."""
    publish: Callable[[str, Any], None] = lambda _name, _value: None
    """Sends the event `{name}_updated`. At the top, it also sets `result.report[name]`."""
    is_guest: bool = False
    """Whether it is for a server's client who is not named, and so must share nothing."""
    agency: str | None = None
    """The name of the agency that it works in."""
    compartment: str | None = None
    """What tells apart those who go by one `user`: an A2A context, or a server's caller."""
    source_ids: Sequence[str] = ()
    """Identify the threads and turns that it is part of, so that its data can go with them."""
    thread_keys: Sequence[str] = ()
    """Identify the same threads as possible forks."""
    replay_start_time: float | None = None
    """In a replay, when the recorded run began. Nothing saved since then may be shown."""
    _kept: dict[object, Any] = field(default_factory=dict[object, Any])

    @property
    def folder(self) -> Path:
        """The agent's folder for this user. A guest's serves one run."""
        user = self.run_id if self.is_guest else self.user
        return folder_for(self.agent.name, user, self.agency, self.compartment)

    def kept[T](self, key: object, make: Callable[[], T]) -> T:
        """Return what `make` made for `key`. What must outlast a pause is read from `items`."""
        if key not in self._kept:
            self._kept[key] = make()
        return self._kept[key]


@dataclass(frozen=True, slots=True)
class Outcome:
    status: Status
    """A message is refused when an input guardrail's feedback takes the answer's place."""
    text: str
    """The answer, the feedback or the error."""
    usage: UsageTotals
    """The whole run's, so far."""
    transcript: Sequence[Item]
    """The scene's items, with those of its delegates and members."""


class Ability:
    """Part of a definition: one object serves all runs at once. Override what you need."""

    in_asides: ClassVar[bool] = True
    """Whether it applies to a structure's private questions, such as for a bid."""

    async def prepare(self, scene: Scene) -> None:
        """Fetch what the other methods need, before the scene's first model call."""

    def instructions(self, scene: Scene) -> str | None:
        """Return text to follow the agent's own instructions in the next model call."""

    def opening(self, scene: Scene) -> Sequence[Item]:
        """Return what the model sees before the conversation. It is asked once, and not stored."""
        return ()

    def tools(self, scene: Scene, tools: list[Tool]) -> list[Tool]:
        """Return the tools for the next model call, leaving the given list as it is."""
        return tools

    def steer(self, scene: Scene) -> str | None:
        """Return a system message to add to the conversation before the next model call."""

    def explain(self, scene: Scene, error: BaseException) -> str | None:
        """Return what to tell the model of a tool's error, whose text is otherwise withheld."""

    def is_satisfied(self, scene: Scene) -> bool:
        """Return whether the model's latest answer ends the scene. If not, it is called again."""
        return True

    async def after(self, scene: Scene, outcome: Outcome) -> None:
        """Act on how the scene ended. An error here is logged, and never fails the run."""


class Aside(Ability):
    """Informs the model as another ability does, and keeps nothing of its answer."""

    def __init__(self, whole: Ability, with_tools: bool) -> None:
        self.prepare, self.instructions = whole.prepare, whole.instructions
        self.opening = whole.opening
        if with_tools:
            self.tools = whole.tools


def scene_of(ctx: RunContextWrapper[Any]) -> Scene:
    """Return the scene that a tool is called in, if its agent has any ability."""
    return vars(ctx)["scene"]


def check_free(scene: Scene, tools: Sequence[Tool], own: Sequence[Tool]) -> None:
    """Raise if one of an ability's `own` tools would take the place of one of `tools`."""
    if taken := {tool.name for tool in own} & {tool.name for tool in tools}:
        raise ValueError(
            f"{scene.agent.name} has a tool named {min(taken)}, which one of its abilities needs. "
            "Rename the tool."
        )


def reading_tool(function: Callable[..., Any]) -> Tool:
    """Return a tool that changes nothing, so a run that crashed may call it again."""
    return function_tool(function, idempotent=True)
