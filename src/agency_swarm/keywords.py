"""Check the options that a user passes, and name the way out of each mistake."""

import difflib
import inspect
from annotationlib import Format
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from os import PathLike
from typing import Any, Literal, TypedDict, TypeGuard, cast

from agents import (
    Agent,
    AgentHooks,
    AgentOutputSchemaBase,
    DynamicPromptFunction,
    Handoff,
    InputGuardrail,
    Model,
    OutputGuardrail,
    Prompt,
    StopAtTools,
    ToolsToFinalOutputFunction,
)
from agents.agent import MCPConfig


class _AutonomyOptions(TypedDict, total=False):
    max_planning_attempts: int | None
    max_subtask_loops: int | None
    max_subtask_iterations: int | None
    think_tool: bool | None
    selected_tools: Sequence[str] | None


class _AbilityOptions(_AutonomyOptions, total=False):
    """Each switches on a part of `abilities/`, which is not even imported until one does."""

    dynamic_tools: bool | None
    skills_dir: str | PathLike[str] | Iterable[str | PathLike[str]] | None
    messages: Iterable[Mapping[str, Any]] | None
    persistent_memory: bool | None
    autosave: bool | None
    marketplace_prompt_id: str | None
    publish_to_marketplace: bool | None
    max_loops: Literal[1, "auto"] | None


class MoreOptions(_AbilityOptions, total=False):
    """The options that `Agent` passes on: those of its abilities, and the SDK's fields."""

    handoff_description: str | None
    mcp_config: MCPConfig | None
    prompt: Prompt | DynamicPromptFunction | None
    handoffs: list[Agent[Any] | Handoff[Any, Any]] | None
    input_guardrails: list[InputGuardrail[Any]] | None
    output_guardrails: list[OutputGuardrail[Any]] | None
    output_type: type[Any] | AgentOutputSchemaBase | None
    hooks: AgentHooks[Any] | None
    tool_use_behavior: (
        Literal["run_llm_again", "stop_on_first_tool"] | StopAtTools | ToolsToFinalOutputFunction
    )
    reset_tool_choice: bool | None


AUTONOMY_OPTIONS = tuple(_AutonomyOptions.__annotations__)
ABILITY_OPTIONS = tuple(_AbilityOptions.__annotations__)

_INSTEAD = {
    "temperature": "model_settings=ModelSettings(temperature=...)",
    "top_p": "model_settings=ModelSettings(top_p=...)",
    "max_completion_tokens": "model_settings=ModelSettings(max_tokens=...)",
    "max_prompt_tokens": "model_settings=ModelSettings(context_management=...)",
    "reasoning_effort": "model_settings=ModelSettings(reasoning=Reasoning(effort=...))",
    "truncation_strategy": "model_settings=ModelSettings(truncation=...)",
    "parallel_tool_calls": "model_settings=ModelSettings(parallel_tool_calls=...)",
    "id": "Agency(load_threads_callback=..., save_threads_callback=...)",
    "refresh_from_id": "Agency(load_threads_callback=..., save_threads_callback=...)",
    "response_validator": "output_guardrails=[...]",
    "return_input_guardrail_errors": "raise_input_guardrail_error",
    "throw_input_guardrail_error": "raise_input_guardrail_error",
    "response_format": "output_type=...",
    "tool_resources": "tools=[FileSearchTool(...), CodeInterpreterTool(...)]",
    "file_search": "tools=[FileSearchTool(...)]",
    "file_ids": "tools=[FileSearchTool(...), CodeInterpreterTool(...)]",
    "send_message_tool_class": "communication_flows=[(sender, recipient, YourClass)]",
    "examples": "example messages before the user's, in get_response(message=[...])",
    "agent_name": "name",
    "agent_description": "description",
    "system_prompt": "instructions",
    "model_name": "model",
    "fallback_model_name": "fallback_models=[...]",
}


def reject_removed(given: Iterable[str]) -> None:
    if removed := next((option for option in given if option in _INSTEAD), None):
        raise TypeError(f"Agent has no option {removed!r}. Use {_INSTEAD[removed]}.")


def get_parameters(function: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    """Return a function's parameters, even if an annotation names a type that is not imported."""
    return inspect.signature(function, annotation_format=Format.FORWARDREF).parameters


def reject_unknown(owner: str, given: Iterable[str], known: Iterable[str]) -> None:
    """Raise for the first of the `given` keywords that is not `known`, suggesting the nearest."""
    known = list(known)
    for name in given:
        if name not in known:
            nearest = difflib.get_close_matches(name, known, n=1)
            hint = f"Did you mean {nearest[0]!r}?" if nearest else f"It has: {', '.join(known)}."
            raise TypeError(f"{owner} has no option {name!r}. {hint}")


def is_number(value: object) -> TypeGuard[float]:
    """NumPy's floats and our YAML's numbers are subclasses, and count. A bool does not."""
    return isinstance(value, int | float) and not isinstance(value, bool)


def at_least[Count: int | None](
    least: int, option: str, value: Count, *, or_none: bool = False
) -> Count:
    fits = is_number(value) and isinstance(value, int) and value >= least
    _require(fits, option, f"a whole number, {least} or more", value, or_none)
    return value


def checked_seconds[Seconds: float | None](
    option: str, value: Seconds, *, or_none: bool = False
) -> Seconds:
    _require(is_number(value) and value > 0, option, "a number of seconds above 0", value, or_none)
    return value


def checked_fraction(option: str, value: float) -> float:
    _require(is_number(value) and 0 <= value <= 1, option, "a number from 0 to 1", value, False)
    return value


def _require(fits: bool, option: str, wanted: str, value: object, or_none: bool) -> None:
    if not (fits or (or_none and value is None)):
        raise ValueError(f"{option} must be {wanted}{', or None' * or_none}, not {value!r}.")


def one_of[Choice: str](choices: Collection[str], option: str, value: Choice) -> Choice:
    if value not in choices:
        raise ValueError(f"{option} must be one of: {', '.join(choices)}. It is {value!r}.")
    return value


def model_list(given: object) -> list[str | Model]:
    models = cast(list[Any], given or [])
    if not isinstance(given, list | tuple | None) or not all(
        isinstance(m, str | Model) for m in models
    ):
        raise TypeError(f"fallback_models is a list of model names or Models, not {given!r}.")
    return list(models)


def phrase_list(option: str, value: object) -> list[str] | None:
    if value is None:
        return None
    phrases = cast(list[Any], value)
    if not isinstance(value, list) or not all(isinstance(p, str) and p.strip() for p in phrases):
        raise ValueError(f"{option} must be a list of non-blank strings, not {value!r}.")
    return list(phrases)
