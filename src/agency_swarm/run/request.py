"""What a caller asks for, and where it is to run."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol, cast

from agents import Agent, FunctionTool, RunConfig, RunErrorHandlers
from agents.lifecycle import RunHooksBase
from agents.tool_context import ToolContext

from agency_swarm.history.items import Item
from agency_swarm.records import Address, Step
from agency_swarm.store import Store, ThreadManager
from agency_swarm.team import Team
from agency_swarm.usage import Meter

from .intercepting import Interceptor
from .limits import Limits, checked_limits


@dataclass(slots=True)
class Home:
    """A team and one of its threads."""

    team: Team
    thread: ThreadManager = field(default_factory=ThreadManager)
    user_context: dict[str, Any] = field(default_factory=dict[str, Any])
    """What the thread keeps from turn to turn."""
    address: Address | None = None
    """None for a thread that is no agency's."""
    entry_point: Agent[Any] | None = None
    shared_instructions: str | None = None
    limits: Limits | None = None
    tracing: bool = False
    meter: Meter | None = None
    oauth_token_path: Path | None = None
    store: Store | None = None
    first_context: Mapping[str, Any] | None = None
    """What the thread's context starts from."""
    remembers: bool = True
    """Whether a structure shows its members the thread's earlier turns."""
    report: dict[str, Any] = field(default_factory=dict[str, Any])
    """What the structure that was addressed has to say about its run."""
    agency_name: str | None = None
    known_as: str | None = None
    """What stays the same from turn to turn, for a history that is kept without our ids."""


@dataclass(slots=True)
class Brief:
    """What a structure gives one of its members."""

    items: list[Item]
    """The whole conversation. Only the last is recorded: the structure can repeat the rest."""
    instructions: str | None
    rows: Sequence[Mapping[str, object]]
    """The part of the structure's transcript that `items` shows."""
    latest: str
    """The text that a function is given."""


class Rehearsal(Protocol):
    """Stands in for everything in a run that could have a side effect."""

    recorded_start_time: float

    async def answer(self, tool: FunctionTool, ctx: ToolContext[Any], arguments: str) -> Any: ...

    def answer_for(self, function: str) -> str: ...

    def disarmed(self, team: Team) -> Team: ...


@dataclass(slots=True)
class RunnerOptions:
    """What only `Runner` takes. A run with these treats context and guardrails as the SDK does."""

    context: Any = None
    error_handlers: RunErrorHandlers[Any] | None = None
    previous_response_id: str | None = None
    auto_previous_response_id: bool = False
    conversation_id: str | None = None
    input: str | list[Any] | None = None
    """The input as given, for `result.input`."""
    view: list[Item] | None = None
    """What to send the model in place of the history and input."""

    @property
    def chained(self) -> bool:
        return self.auto_previous_response_id or self.previous_response_id is not None

    @property
    def server_keeps_history(self) -> bool:
        return self.chained or self.conversation_id is not None


@dataclass(slots=True)
class RunProgress:
    """How far a run has got, for a caller that keeps that outside a store."""

    steps: Sequence[Step]
    context: dict[str, Any]


@dataclass(slots=True)
class Options:
    agent: Agent[Any] | None = None
    caller: str | None = None
    context_override: Mapping[str, Any] | None = None
    hooks: RunHooksBase[Any, Any] | None = None
    config: RunConfig | None = None
    instructions: str | None = None
    limits: Limits | None = None
    max_turns: int | None = None
    runner: RunnerOptions | None = None
    file_ids: list[str] | None = None
    in_flight: frozenset[str] = frozenset()
    """The calls that were open when the run's process died."""
    rehearsal: Rehearsal | None = None
    idempotency_key: str | None = None
    keeps_waiting_runs: bool = False
    """Whether the sender may not decide approvals, so that their message declines none."""
    on_step: Callable[[RunProgress], None] | None = None
    """Called after each step of a conversation, before anything that follows from it."""
    retry_from: RunProgress | None = None
    """An earlier run to continue on an empty thread, in place of answering the message."""

    @property
    def interceptor(self) -> Interceptor | None:
        return self.rehearsal.answer if self.rehearsal else None

    def describe_request(self) -> list[object]:
        """Return the options that must be equal when an idempotency key is repeated."""
        agent_name = self.agent and self.agent.name
        return [agent_name, dict(self.context_override or {}), self.instructions, self.file_ids]

    def __post_init__(self) -> None:
        checked_limits(self.limits)
        if isinstance(config := cast(object, self.config), dict):
            self.config = RunConfig(**cast(dict[str, Any], config))
        _expect("run_config", self.config, RunConfig)
        _expect("The run's hooks", self.hooks, RunHooksBase)
        _expect("context_override", self.context_override, Mapping)
        _expect("additional_instructions", self.instructions, str)
        _expect("file_ids", self.file_ids, list)
        for name in ("sandbox", "input_queue"):
            if getattr(self.config, name, None) is not None:
                raise ValueError(f"RunConfig.{name} works only with the SDK's own agents.Runner.")


def _expect(name: str, value: object, kind: type[Any]) -> None:
    if value is not None and not isinstance(value, kind):
        expected = kind.__name__.removesuffix("Base")
        raise TypeError(f"{name} must be a {expected}, not {type(value).__name__}.")
