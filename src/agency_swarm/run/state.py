"""A paused run, as an object and as JSON."""

import copy
import dataclasses
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any, cast

from agents import Agent, ToolApprovalItem
from pydantic import TypeAdapter
from pydantic_core import from_json

from agency_swarm.coded import validate_outline
from agency_swarm.context import json_context
from agency_swarm.exceptions import DefinitionChangedError
from agency_swarm.history.items import Item, encode
from agency_swarm.history.shapes import check_shapes
from agency_swarm.history.version1 import upgrade_item
from agency_swarm.records import ASIDES, Address, Step
from agency_swarm.usage import UsageTotals

from .approvals import Decisions, Interruption, Pending, Verdict
from .limits import Limits
from .request import Home

_FORMAT_KEY = "agency_swarm.run_state"
_FORMAT = 2


@dataclass
class Pause:
    """Everything needed to go on, apart from the code and the context."""

    run_id: str
    agent: str
    caller: str | None
    address: Address | None
    items: list[Item]
    """The whole thread, so that a process with no copy of it can resume."""
    first_item: int
    """Where this run's items begin."""
    steps: list[Step]
    pending: list[Pending]
    decisions: Decisions
    usage: UsageTotals
    overridden: list[str]
    """The context keys that last for this run only."""
    instructions: str | None
    limits: Limits | None
    max_turns: int | None
    runner: dict[str, Any] | None
    """Present if `Runner` began the run: its options for history kept by the server."""
    working_seconds: float = 0.0

    @property
    def id(self) -> str:
        return f"{self.run_id}:{len(self.steps)}"


class RunState:
    """A run that waits for approvals. Decide them, then pass it in place of a message."""

    def __init__(self, pause: Pause, home: Home, context: Any) -> None:
        self.pause = pause
        self.home = home
        self.context = context
        """The run's `user_context`, or under `Runner` its context object."""

    def get_interruptions(self) -> list[ToolApprovalItem]:
        # A structure may make its members as it runs, and they are then known by name alone.
        return [
            pending.interruption(self.home.team.find(pending.agent) or Agent(pending.agent))
            for pending in self.pause.pending
        ]

    def approve(self, approval_item: ToolApprovalItem, always_approve: bool = False) -> None:
        self.pause.decisions.decide(self._find(approval_item), Verdict(True), always_approve)

    def reject(
        self,
        approval_item: ToolApprovalItem,
        always_reject: bool = False,
        *,
        rejection_message: str | None = None,
    ) -> None:
        verdict = Verdict(False, rejection_message)
        self.pause.decisions.decide(self._find(approval_item), verdict, always_reject)

    def to_json(
        self,
        *,
        context_serializer: Callable[[Any], Mapping[str, Any]] | None = None,
        strict_context: bool = False,
    ) -> dict[str, Any]:
        """Return the state as JSON-ready data. It holds the whole chat, so keep it server-side."""
        context = context_serializer(self.context) if context_serializer else self.context
        data = {_FORMAT_KEY: _FORMAT, **dataclasses.asdict(self.pause)}
        return from_json(encode(data | {"context": json_context(context, strict=strict_context)}))

    def to_string(self, **options: Any) -> str:
        return json.dumps(self.to_json(**options))

    def check_agents(self, home: Home) -> None:
        for name in {
            self.pause.agent,
            *(s.agent for s in self.pause.steps if s.kind not in ASIDES and s.in_thread),
        }:
            agent_named(home, name)
        for step in self.pause.steps:
            if recorded_outline := step.data.get("outline"):
                agent = agent_named(home, step.agent)
                validate_outline(agent, recorded_outline, self.pause.steps)

    def _find(self, item: ToolApprovalItem) -> Pending:
        key = item.key if isinstance(item, Interruption) else None
        for pending in self.pause.pending:
            if key == pending.key and item.arguments == pending.interruption(item.agent).arguments:
                return pending
        raise ValueError(
            "That call is not waiting in this state. Take it from state.get_interruptions()."
        )


def parse_pause(data: object) -> Pause:
    found = cast(dict[str, Any], data).get(_FORMAT_KEY) if isinstance(data, dict) else None
    if found is None:
        raise ValueError("This is not a run state. Pass the dict that run_state_to_json returned.")
    if found not in (1, _FORMAT):
        raise ValueError(
            f"This run state has format {found!r}, and this version reads up to {_FORMAT}. "
            "Upgrade agency-swarm."
        )
    try:
        pause = validated_pause(copy.deepcopy(cast(Any, data)))
        check_shapes(pause.items, "items")
        check_shapes([item for step in pause.steps for item in step.items], "The steps' items")
        check_shapes([each.call for each in pause.pending], "The pending calls")
        if not any(step.kind == "input" and not step.path for step in pause.steps):
            raise ValueError("It has no first step.")
    except ValueError as error:
        raise ValueError(f"This run state is damaged: {error}") from error
    if found == 1:
        pause.items = list(map(upgrade_item, pause.items))
        for step in pause.steps:
            step.items = list(map(upgrade_item, step.items))
    return pause


def validated_pause(data: Any) -> Pause:
    return _adapter().validate_python(data)


@cache
def _adapter() -> TypeAdapter[Pause]:
    return TypeAdapter(Pause)


def agent_named(home: Home, name: str) -> Agent[Any]:
    agent = home.team.find(name)
    if agent is None:
        raise DefinitionChangedError(
            f"The run involves an agent named {name!r}, and here there are only: "
            f"{', '.join(home.team.agents)}. Resume it with the agents that began it."
        )
    return agent
