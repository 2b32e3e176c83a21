"""What `agent.as_tool(...)` was called with, for a run that executes the agent itself."""

import inspect
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from types import FunctionType
from typing import Any

from agents import (
    Agent,
    AgentToolStreamEvent,
    FunctionTool,
    ModelBehaviorError,
    RunConfig,
    RunResult,
    Session,
)
from agents.agent_tool_input import (
    AgentAsToolInput,
    StructuredInputSchemaInfo,
    StructuredToolInputBuilder,
    resolve_agent_tool_input,
)
from agents.lifecycle import RunHooksBase
from pydantic import TypeAdapter, ValidationError

from agency_swarm.sdk_objects import held_by

from .failures import explain


class InvalidArgumentsError(ModelBehaviorError):
    """The calling model's mistake, as opposed to one of the agent behind the tool."""


@dataclass(frozen=True, slots=True)
class AgentToolOptions:
    agent: Agent[Any]
    arguments_adapter: TypeAdapter[Any]
    schema_info: StructuredInputSchemaInfo
    # The rest are parameters of `as_tool`, under their own names.
    custom_output_extractor: Callable[[RunResult], Awaitable[str]] | None
    on_stream: Callable[[AgentToolStreamEvent], Any] | None
    run_config: RunConfig | None
    max_turns: int | None
    hooks: RunHooksBase[Any, Any] | None
    previous_response_id: str | None
    conversation_id: str | None
    session: Session | None
    input_builder: StructuredToolInputBuilder | None

    async def build_input(self, arguments: str) -> tuple[str | list[Any], Any]:
        """Return the agent's input for a call, and its `ctx.tool_input`."""
        try:
            parsed = self.arguments_adapter.validate_json(arguments or "{}")
        except ValidationError as error:
            raise InvalidArgumentsError(f"Invalid arguments: {explain(error)}") from error
        parameters = self.arguments_adapter.dump_python(parsed, mode="json")
        is_structured = self.input_builder is not None or not isinstance(parsed, AgentAsToolInput)
        agent_input = await resolve_agent_tool_input(
            params=parameters,
            schema_info=self.schema_info if is_structured else None,
            input_builder=self.input_builder,
        )
        return agent_input, parameters if is_structured else None


def get_agent_tool_options(tool: FunctionTool) -> AgentToolOptions | None:
    """Return None unless `tool` came from `as_tool`, on our `Agent` or the SDK's.

    The SDK has no accessor for these: it keeps them in the closure of the tool's function.
    """
    agent = held_by(tool, Agent)
    invoker = tool.on_invoke_tool
    function = agent and hasattr(invoker, "__dict__") and held_by(invoker, FunctionType)
    if not (agent and function):
        return None
    # Not `inspect.getclosurevars`, which also disassembles the function, in every run.
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    captured = {name: cell.cell_contents for name, cell in cells}
    by_type: dict[type, Any] = {type(value): value for value in captured.values()}
    if StructuredInputSchemaInfo not in by_type:
        return None
    parameters = captured.keys() & inspect.signature(Agent[Any].as_tool).parameters.keys()
    return AgentToolOptions(
        agent,
        by_type[TypeAdapter],
        by_type[StructuredInputSchemaInfo],
        **{name: captured[name] for name in parameters & AgentToolOptions.__annotations__.keys()},
    )
