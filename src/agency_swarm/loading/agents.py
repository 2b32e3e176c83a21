"""From an entry in a file to an `Agent`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Literal

from agents import ModelSettings, Tool
from pydantic import Field

from agency_swarm.agent import Agent
from agency_swarm.keywords import reject_unknown
from agency_swarm.paths import located, text_or_file

from .fields import Fields, Fraction, Names, Whole

_SETTINGS = ("temperature", "top_p", "max_tokens")
_FOLDERS = ("tools_folder", "schemas_folder", "files_folder")


class AgentFields(Fields):
    """Those of `Agent`'s options that a file can hold. One left out keeps `Agent`'s default."""

    aliases: ClassVar[Mapping[str, str]] = {
        "agent_name": "name",
        "model_name": "model",
        "agent_description": "description",
        "system_prompt": "instructions",
        **dict.fromkeys(("note", "comment", "comments", "remarks"), "notes"),
    }

    name: str
    description: str | None = None
    instructions: str | None = None
    model: str | None = None
    model_settings: dict[str, Any] | None = None
    temperature: Fraction | None = Field(None, ge=0, le=2)
    top_p: Fraction | None = Field(None, ge=0, le=1)
    max_tokens: Whole | None = Field(None, ge=1)
    reasoning_effort: str | None = None
    llm_base_url: str | None = None
    llm_api: Literal["chat", "responses"] | None = None
    fallback_models: Names | None = None
    retry_attempts: Whole | None = None
    context_length: Whole | None = None
    context_compression: bool | None = None
    tools: Names | None = None
    tool_retry_attempts: Whole | None = None
    tools_folder: str | None = None
    schemas_folder: str | None = None
    files_folder: str | None = None
    mcp_url: str | None = None
    mcp_urls: Names | None = None
    mcp_api_key: str | None = None
    mcp_headers: dict[str, str] | None = None
    mcp_timeout: float | None = None
    conversation_starters: list[str] | None = None
    quick_replies: list[str] | None = None
    handoff_reminder: str | None = None
    voice: str | None = None
    dynamic_tools: bool | None = None
    skills_dir: Names | None = None
    messages: list[dict[str, Any]] | None = None
    persistent_memory: bool | None = None
    autosave: bool | None = None
    marketplace_prompt_id: str | None = None
    max_loops: Literal["auto", 1, "1"] | None = None
    max_planning_attempts: Whole | None = None
    max_subtask_loops: Whole | None = None
    max_subtask_iterations: Whole | None = None
    think_tool: bool | None = None
    selected_tools: Names | None = None
    notes: Any = Field(None, exclude=True)


def build_agent(
    entry: object, folder: Path, tools: Mapping[str, Tool], overrides: Mapping[str, Any]
) -> Agent:
    """`folder` is where the entry's relative paths start, and `tools` are those it may name."""
    changed = {AgentFields.field_for(key): value for key, value in overrides.items()}
    given = {key: value for key, value in AgentFields.given_in(entry).items() if key not in changed}
    named = {"name": changed["name"]} if "name" in changed else {}
    options = AgentFields.of(given | named).model_dump(exclude_unset=True)
    if text := options.get("instructions"):
        options["instructions"] = text_or_file(text.replace("\r\n", "\n"), folder, "instructions")
    for option in options.keys() & _FOLDERS:
        options[option] = located(options[option], folder)
    if "skills_dir" in options:
        options["skills_dir"] = [located(each, folder) for each in options["skills_dir"]]
    if options.get("max_loops") == "1":
        del options["max_loops"]
    if "tools" in options:
        options["tools"] = tools_named(options["tools"], tools)
    return Agent(**_with_settings(options | changed))


def tools_named(names: Sequence[str], tools: Mapping[str, Tool]) -> list[Tool]:
    for name in names:
        if name not in tools:
            raise ValueError(
                f"There is no tool {name!r}. Give it to AgentLoader(tools=[...]), which has: "
                f"{', '.join(tools) or 'none'}. Or put it in a tools_folder."
            )
    return [tools[name] for name in names]


def _with_settings(options: dict[str, Any]) -> dict[str, Any]:
    """A table has no nesting, so the commonest model settings are fields of their own."""
    flat = {field: options.pop(field) for field in _SETTINGS if field in options}
    if effort := options.pop("reasoning_effort", None):
        flat["reasoning"] = {"effort": effort}
    nested: dict[str, Any] | ModelSettings = options.get("model_settings") or {}
    if not isinstance(nested, ModelSettings):
        reject_unknown("model_settings", nested, vars(ModelSettings()))
        nested = ModelSettings(**nested)
    return options | {"model_settings": nested.resolve(ModelSettings(**flat))}
