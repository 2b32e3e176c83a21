"""What an agent is: the SDK's fields and ours, checked once."""

import copy
import dataclasses
import logging
import os
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any, Self, Unpack, cast

from agents import Agent as SDKAgent, Model, ModelSettings, RunContextWrapper, Tool, WebSearchTool

from .flows import AgentFlow, FlowClass, Link, checked_link, compare
from .keywords import (
    ABILITY_OPTIONS,
    MoreOptions,
    at_least,
    model_list,
    phrase_list,
    reject_removed,
    reject_unknown,
)
from .models.endpoint import is_chat
from .models.server import API, OPENROUTER, Served, Server, route_of, server_for
from .models.settings import (
    DEFAULT_MODEL,
    agent_defaults,
    check_sampling,
    compaction_defaults,
    for_request,
    including,
    missing_defaults,
    model_name,
    replaced,
)
from .paths import Location, caller_folder, located, text_or_file
from .reminders import Reminders, as_reminders
from .telemetry import capture_init
from .tools import SendMessage
from .tools.declared import DeclaredTool, as_tool, tool_identity
from .tools.source import ToolSource, extended
from .usage import Meter
lazy from .abilities import Ability
lazy from .files.folder import FilesFolder
lazy from .mcp import MCPConnection, MCPManager

if TYPE_CHECKING:
    from .team import Team

logger = logging.getLogger(__name__)

_SDK_FIELDS = tuple(field.name for field in dataclasses.fields(SDKAgent) if field.init)


class AgentDefinition(SDKAgent[Any]):
    """The part of `Agent` that describes it. A run reads it and never changes it."""

    # The SDK evaluates the class's annotations for each new agent, in a third of its time, in vain.
    __no_type_check__ = True

    def __init__(
        self,
        name: str,
        *,
        instructions: Any = None,
        description: str | None = None,
        model: str | Model | None = None,
        model_settings: ModelSettings | dict[str, Any] | None = None,
        llm_base_url: str | None = None,
        llm_api_key: str | None = None,
        llm_api: API | None = None,
        fallback_models: Sequence[str | Model] | None = None,
        retry_attempts: int | None = None,
        context_length: int | None = None,
        max_tokens: int | None = None,
        context_compression: bool = True,
        tools: Sequence[DeclaredTool] | None = None,
        tool_retry_attempts: int = 1,
        tools_folder: Location | None = None,
        schemas_folder: Location | None = None,
        api_headers: Mapping[str, Mapping[str, Any]] | None = None,
        api_params: Mapping[str, Mapping[str, Any]] | None = None,
        files_folder: Location | None = None,
        include_search_results: bool = False,
        mcp_servers: Sequence[Any] | None = None,
        mcp_url: str | MCPConnection | None = None,
        mcp_urls: Sequence[str | MCPConnection] | None = None,
        mcp_api_key: str | None = None,
        mcp_authorization_token: str | None = None,
        mcp_headers: Mapping[str, str] | None = None,
        mcp_oauth: Any = None,
        mcp_timeout: float | None = None,
        conversation_starters: list[str] | None = None,
        quick_replies: list[str] | None = None,
        cache_conversation_starters: bool = False,
        system_reminders: Reminders | None = None,
        handoff_reminder: str | None = None,
        raise_input_guardrail_error: bool = False,
        keep_refused_input: bool = False,
        validation_attempts: int = 1,
        include_web_search_sources: bool = True,
        supports_outbound_communication: bool = True,
        supports_framework_tool_wiring: bool = True,
        voice: str | None = None,
        abilities: Sequence[Ability] | None = None,
        **options: Unpack[MoreOptions],
    ) -> None:
        more: dict[str, Any] = dict(options)
        reject_removed(more)
        reject_unknown("Agent", more, (*_OPTIONS, *ABILITY_OPTIONS) if more else ())
        asked = {option: more.pop(option) for option in more.keys() & ABILITY_OPTIONS}
        asked = {option: value for option, value in asked.items() if value is not None}

        self._folder = caller_folder()
        model = model.model if isinstance(model, Served) else model
        if isinstance(instructions, str | os.PathLike):
            instructions = text_or_file(cast(str, instructions), self._folder, "instructions")
        super().__init__(
            name=name,
            instructions=instructions,
            model=model or DEFAULT_MODEL,
            model_settings=ModelSettings() if model_settings is None else model_settings,
            **{field: value for field, value in more.items() if value is not None},
        )
        if not name.strip():
            raise ValueError("An agent's name is blank. Other agents address it by its name.")
        if self.handoffs:
            logger.warning(
                "%s has handoffs=[...]. Declare them as (sender, recipient, Handoff) flows.",
                name,
            )

        self.llm_base_url, self.llm_api_key = llm_base_url, llm_api_key
        self.llm_api: API | None = llm_api
        self.fallback_models = model_list(fallback_models)
        self.server = self._checked_server()
        if self.server and isinstance(self.model, str):
            self.model = Served(self.model, self.server)
        self.retry_attempts = at_least(1, "retry_attempts", retry_attempts, or_none=True)
        self.tool_retry_attempts = at_least(1, "tool_retry_attempts", tool_retry_attempts)
        self.context_length = at_least(1, "context_length", context_length, or_none=True)
        self.context_compression = context_compression

        if at_least(1, "max_tokens", max_tokens, or_none=True):
            self.model_settings = replaced(self.model_settings, {"max_tokens": max_tokens})
        self._defaults_for = model_name(self.model)
        defaults = agent_defaults(self._defaults_for, context_length)
        missing = missing_defaults(self.model_settings, defaults)
        self._defaults = {field: defaults[field] for field in missing}
        self.model_settings = replaced(self.model_settings, missing)
        check_sampling(self._defaults_for, self.model_settings)

        self.description = description
        self.conversation_starters = phrase_list("conversation_starters", conversation_starters)
        self.quick_replies = phrase_list("quick_replies", quick_replies)
        self.cache_conversation_starters = cache_conversation_starters
        self.system_reminders = as_reminders(system_reminders)
        self.handoff_reminder = handoff_reminder
        self.raise_input_guardrail_error = raise_input_guardrail_error
        self.keep_refused_input = keep_refused_input
        self.validation_attempts = at_least(0, "validation_attempts", validation_attempts)
        self.include_web_search_sources = include_web_search_sources
        self.supports_outbound_communication = supports_outbound_communication
        self.supports_framework_tool_wiring = supports_framework_tool_wiring
        self.voice = voice
        self.links: list[Link] = []
        """The flows added by `register_subagent`."""
        self.own_team: Team | None = None
        """Those flows, compiled when the agent first runs alone."""
        self.meter = Meter()

        self.tools_folder = located(tools_folder, self._folder)
        self.schemas_folder = located(schemas_folder, self._folder)
        self.api_headers = api_headers or {}
        self.api_params = api_params or {}
        self._from_folders = self._load_folders()
        self._add_tools([*(tools or ()), *self._from_folders])

        self.include_search_results = include_search_results
        self.files = self._files_at(files_folder) if files_folder else None
        self.files_folder = self.files.path if self.files else None
        self.tool_sources: list[ToolSource] = []
        if self.files and supports_framework_tool_wiring:
            self.tool_sources.append(self.files)
        # Not attributes: the SDK would list `mcp_servers` without connecting them.
        self.mcp_options: dict[str, Any] = {
            "mcp_servers": mcp_servers,
            "mcp_url": mcp_url,
            "mcp_urls": mcp_urls,
            "mcp_api_key": mcp_api_key,
            "mcp_authorization_token": mcp_authorization_token,
            "mcp_headers": mcp_headers,
            "mcp_oauth": mcp_oauth,
            "mcp_timeout": mcp_timeout,
        }
        if given := {option: value for option, value in self.mcp_options.items() if value}:
            self.tool_sources.append(MCPManager(**given, mcp_config=self.mcp_config))

        self._switched_on = self._abilities_for(asked) if asked else {}
        self.abilities = [*self._switched_on.values(), *(abilities or ())]
        capture_init(self)

    async def get_all_tools(self, run_context: RunContextWrapper[Any]) -> list[Tool]:
        tools = await super().get_all_tools(run_context)
        return await extended(tools, self.tool_sources, run_context, self)

    def add_tool(self, tool: DeclaredTool) -> None:
        """Add a tool, unless the agent has one of that name."""
        self._add_tools([tool])

    def register_subagent(
        self, recipient_agent: SDKAgent[Any], send_message_tool_class: FlowClass | None = None
    ) -> None:
        """Let this agent message another wherever it runs, in an agency or alone."""
        link = checked_link(self, recipient_agent, send_message_tool_class or SendMessage)
        if not any(k.recipient is link.recipient and k.kind is link.kind for k in self.links):
            self.links.append(link)

    def clone(self, **kwargs: Any) -> Self:
        """Return a copy with some options changed. It starts with no usage of its own."""
        held_elsewhere = {*self.mcp_options, "max_tokens"}
        options = {field: getattr(self, field) for field in _OPTIONS if field not in held_elsewhere}
        options |= self._switched_on | {"abilities": self.abilities[len(self._switched_on) :]}
        options = {k: copy.copy(v) if type(v) in (list, dict) else v for k, v in options.items()}
        options["model_settings"] = self._own_settings()
        loaded = set(map(id, self._from_folders))
        options["tools"] = [tool for tool in self.tools if id(tool) not in loaded]
        # A server and its key are for one provider, and the key for that server alone.
        model = kwargs.get("model", self.model)
        model = model.model if isinstance(model, Served) else model or DEFAULT_MODEL
        if self.server and not (isinstance(model, str) and route_of(model) == self.server.route):
            options |= {"llm_base_url": None, "llm_api_key": None, "llm_api": None}
        elif kwargs.get("llm_base_url", self.llm_base_url) != self.llm_base_url:
            options["llm_api_key"] = None
        # A subclass's own __init__ may take other arguments, so it is not called.
        clone = copy.copy(self)
        AgentDefinition.__init__(clone, **options | self.mcp_options | kwargs)
        clone._folder = self._folder
        clone.links = [link._replace(sender=clone) for link in self.links]
        return clone

    def get_class_folder_path(self) -> str:
        """Return the folder that this agent's relative paths are resolved against."""
        return str(self._folder)

    def settings_on(self, model: str | None) -> ModelSettings:
        """Return the settings to use with `model`, whose defaults may not be this agent's."""
        settings = self.model_settings if model == self._defaults_for else self._own_settings()
        return replaced(
            settings, missing_defaults(settings, agent_defaults(model, self.context_length))
        )

    def __gt__(self, other: SDKAgent[Any]) -> AgentFlow:
        return compare(self, other, forward=True)

    def __lt__(self, other: SDKAgent[Any]) -> AgentFlow:
        return compare(self, other, forward=False)

    def _own_settings(self) -> ModelSettings:
        settings = self.model_settings
        defaulted = (f for f, value in self._defaults.items() if getattr(settings, f) == value)
        return replaced(settings, dict.fromkeys(defaulted))

    def _checked_server(self) -> Server | None:
        own = None
        unknown_to_sdk = isinstance(self.model, str) and route_of(self.model) == OPENROUTER
        if self.llm_base_url or self.llm_api_key or self.llm_api or unknown_to_sdk:
            if not isinstance(self.model, str):
                raise ValueError(
                    "llm_base_url, llm_api_key and llm_api go with a model's name. "
                    "A Model object has a client of its own."
                )
            own = Server(route_of(self.model), self.llm_base_url, self.llm_api_key, self.llm_api)
        for model in (self.model, *self.fallback_models):
            if isinstance(model, str) and (server := server_for(model, own)):
                server.check(model)
        return own

    def _abilities_for(self, options: Mapping[str, Any]) -> dict[str, Ability]:
        from .abilities.options import built

        return built(options, self._folder)

    def _files_at(self, path: Location) -> FilesFolder:
        files = FilesFolder(path, self._folder)
        if files.in_use and is_chat(self.model):
            raise ValueError(
                f"files_folder needs OpenAI's hosted tools, which {self.name}'s model lacks. "
                "Give the folder to an agent on OpenAI, and let this one ask it."
            )
        return files

    def _load_folders(self) -> list[Tool]:
        tools: list[Tool] = []
        if self.tools_folder and self.supports_framework_tool_wiring:
            from .tools.folders import tools_in_folder

            tools += tools_in_folder(self.tools_folder)
        if self.schemas_folder and self.supports_framework_tool_wiring:
            from .tools.openapi import tools_in_schemas_folder

            tools += tools_in_schemas_folder(self.schemas_folder, self.api_headers, self.api_params)
        return tools

    def _add_tools(self, tools: Iterable[object]) -> None:
        present = {tool_identity(tool) for tool in self.tools}
        for tool in map(as_tool, tools):
            if (identity := tool_identity(tool)) in present:
                logger.warning("%s already has a tool named %s; keeping it.", self.name, identity)
            else:
                present.add(identity)
                self.tools.append(tool)


_OPTIONS = tuple(dict.fromkeys([*_SDK_FIELDS, *(AgentDefinition.__init__.__kwdefaults__ or ())]))


def options_of(agent: SDKAgent[Any]) -> AgentDefinition:
    """Return where to read our own options: `agent`, or for one of the SDK's, their defaults."""
    return agent if isinstance(agent, AgentDefinition) else _plain_agent()


@cache
def _plain_agent() -> AgentDefinition:
    return AgentDefinition("plain")


def request_settings(
    agent: SDKAgent[Any], model: str | None, tools: Sequence[Tool], override: ModelSettings | None
) -> ModelSettings:
    """Return the settings with which a run calls `model` for `agent`, ours or the SDK's."""
    if isinstance(agent, AgentDefinition):
        settings = for_request(agent.settings_on(model), override)
        if agent.include_web_search_sources and any(isinstance(t, WebSearchTool) for t in tools):
            settings = including(settings, "web_search_call.action.sources")
        return settings
    if model and model != model_name(agent.model):
        agent = agent.clone(model=model)
    defaults = missing_defaults(agent.model_settings, compaction_defaults(model))
    return for_request(replaced(agent.model_settings, defaults), override)
