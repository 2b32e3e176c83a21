"""An agent whose answer comes from code, so that it can stand wherever another does."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, NoReturn, cast

from agents import Agent, ModelSettings, UserError

from .exceptions import DefinitionChangedError
from .flows import AgentFlow, compare
from .records import Step
from .usage import Meter, UsageTotals

if TYPE_CHECKING:
    from .run.invocation import Invocation


class CodedAgent(Agent[Any]):
    supports_outbound_communication = False
    supports_framework_tool_wiring = False
    takes_handoffs = False
    is_function = False
    is_retryable = True
    """Whether another attempt after a failure repeats no side effect."""

    def __init__(self, name: str, description: str | None, **guardrails: Any) -> None:
        super().__init__(name, description, model_settings=ModelSettings(), **guardrails)
        if not name.strip():
            raise ValueError(f"A {type(self).__name__}'s name is blank. Others address it by name.")
        self.description = description
        self.meter = Meter()

    async def perform(self, invocation: Invocation) -> Any:
        """Return the final output for the message that `invocation` has received."""
        raise NotImplementedError

    def cast(self) -> Iterable[Agent[Any]]:
        """Return the agents that it is known to ask."""
        return ()

    def outline(self) -> list[Any]:
        """Return, as JSON, its members and their arrangement, which a run records."""
        return [outline_of(agent) for agent in self.cast()]

    @property
    def usage(self) -> UsageTotals:
        """What everything beneath it has used, in all runs."""
        return self.meter.totals()

    async def get_system_prompt(self, run_context: object) -> NoReturn:
        # Otherwise the SDK's default model would answer in its name.
        raise UserError(
            f"{self.name} has no model, so it cannot take a handoff, be a tool or run on "
            "agents.Runner. Call its run(), or make it the recipient of a flow."
        )

    def __gt__(self, other: Agent[Any]) -> AgentFlow:
        return compare(self, other, forward=True)

    def __lt__(self, other: Agent[Any]) -> AgentFlow:
        return compare(self, other, forward=False)

    def __eq__(self, other: object) -> bool:
        return self is other

    def __hash__(self) -> int:  # pyright: ignore[reportIncompatibleVariableOverride]
        return id(self)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r})"


def outline_of(agent: Agent[Any]) -> Any:
    if isinstance(agent, CodedAgent) and (parts := agent.outline()):
        return {f"{agent.name} ({type(agent).__name__})": parts}
    return agent.name


def validate_outline(agent: Agent[Any], recorded_outline: Any, steps: Sequence[Step]) -> None:
    """Raise DefinitionChangedError if `agent` is unfinished in `steps` and has another class now.

    A structure validates its members' steps itself when it resumes, before any member runs.
    """
    outline = outline_of(agent)
    if _get_class_label(recorded_outline) in (None, _get_class_label(outline)):
        return
    paths = {step.path for step in steps if step.data.get("outline") == recorded_outline}
    if paths - {step.path for step in steps if step.kind == "end"}:
        raise DefinitionChangedError(
            f"{agent.name} has changed{describe_outline_change(recorded_outline, outline)} since "
            "this run began. Resume the run with the earlier code, or cancel it."
        )


def _get_class_label(outline: object) -> str | None:
    """Return None for an agent with no members, whose outline is only its name."""
    return next(iter(cast(dict[str, Any], outline))) if isinstance(outline, dict) else None


def describe_outline_change(recorded_outline: object, outline: object) -> str:
    return f" from {recorded_outline!s:.300} to {outline!s:.300}"
