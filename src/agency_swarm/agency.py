"""`Agency`: agents, and who may talk to whom."""

import dataclasses
import warnings
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, Never, Unpack, cast

from agents import Agent, Tool

from .context import AgencyContext, unshared
from .flows import FlowClass, flow_class, parse_flows
from .keywords import reject_unknown
from .operations import Operations
from .paths import Location, caller_folder, located, text_or_file
from .records import Address, new_run_id
from .run.limits import Limits, checked_limits
from .run.request import Home
from .run.runnable import Runnable
from .run.state import RunState
from .run.turn import Message
from .store import LoadCallback, MemoryStore, PersistenceHooks, SaveCallback, Store, ThreadManager
from .team import AgentRuntimeState, Team
from .telemetry import capture_init
from .thread import Chat, Thread, member
from .tools import SendMessage
from .tools.declared import DeclaredTool, as_tool, tool_identity
from .usage import Meter, UsageTotals

if TYPE_CHECKING:
    from .integrations.fastapi.options import AgencyOptions, WebOptions

_USER_CONTEXT_DEPRECATED = (
    "Agency's user_context is deprecated. Pass context_override to get_response, and read "
    "result.context_wrapper.context."
)


class Agency(Chat, Operations, Runnable):
    """A team of agents. Users write to its entry points; the first is the default.

    Its own `get_response` methods use one default thread, which the callbacks load and save.
    `thread()` gives each further chat a history of its own.
    """

    def __init__(
        self,
        *entry_points: Agent[Any],
        communication_flows: Sequence[object] | None = None,
        name: str | None = None,
        shared_instructions: Location | None = None,
        shared_tools: Sequence[DeclaredTool] | None = None,
        shared_tools_folder: Location | None = None,
        shared_files_folder: Location | None = None,
        shared_mcp_servers: Sequence[Any] | None = None,
        oauth_token_path: Location | None = None,
        send_message_tool_class: FlowClass | None = None,
        load_threads_callback: LoadCallback | None = None,
        save_threads_callback: SaveCallback | None = None,
        user_context: dict[str, Any] | None = None,
        randomize_agent_voices: bool = False,
        voice_random_seed: int | None = None,
        store: str | None = None,
        limits: Limits | None = None,
        openai_tracing: bool = False,
        **unknown: Never,
    ) -> None:
        reject_unknown("Agency", unknown, Agency.__init__.__kwdefaults__ or ())
        for agent in cast(Sequence[object], entry_points):
            if not isinstance(agent, Agent):
                raise TypeError(
                    f"Agency's positional arguments are agents, not {type(agent).__name__}. "
                    "Declare flows with communication_flows=[...]."
                )
        if not isinstance(communication_flows, list | tuple | None):
            raise TypeError("communication_flows is a list of flows, such as [ceo > developer].")
        default_class = flow_class(send_message_tool_class or SendMessage)
        links = parse_flows(communication_flows or (), default_class)
        folder = caller_folder()
        tools = _shared_tools(shared_tools or (), located(shared_tools_folder, folder))
        self._team = team = Team(entry_points, links, tools)
        if shared_files_folder:
            from .files.folder import FilesFolder
            from .files.shared import SharedFiles

            files = FilesFolder(shared_files_folder, folder)
            team.shared_sources.append(SharedFiles(files, team.agents.values()))
        if shared_mcp_servers:
            from .mcp import MCPManager

            team.shared_sources.append(MCPManager(mcp_servers=shared_mcp_servers))
        declared = [*tools, *(tool for agent in team.agents.values() for tool in agent.tools)]
        if hosted := [tool for tool in declared if getattr(tool, "oauth_enabled", False)]:
            from .mcp.hosted_sign_ins import HostedSignIns

            team.shared_sources.append(HostedSignIns(hosted))
        if not self._team.agents:
            raise ValueError("An agency needs at least one agent, as in Agency(agent).")
        if user_context is not None:
            warnings.warn(_USER_CONTEXT_DEPRECATED, DeprecationWarning, stacklevel=2)

        self.name = name
        self.agents = self._team.agents
        self.entry_points = list({id(agent): agent for agent in entry_points}.values())
        self.shared_instructions = (
            text_or_file(shared_instructions, folder, "shared_instructions")
            if shared_instructions
            else None
        )
        self.limits = checked_limits(limits)
        self.openai_tracing = openai_tracing
        self.randomize_agent_voices = randomize_agent_voices
        self.voice_random_seed = voice_random_seed
        self.oauth_token_path = located(oauth_token_path, folder)
        self.store = _open(store, name, load_threads_callback, save_threads_callback)
        self.thread_manager: ThreadManager = self.store.thread(Address())
        self.persistence_hooks = (
            PersistenceHooks(load_threads_callback, save_threads_callback)
            if load_threads_callback and save_threads_callback
            else None
        )
        self._first_context = unshared(user_context)
        if user_context is not None and store is None:
            self.thread_manager.context = user_context
        self._meter = Meter()
        capture_init(self)

    def thread(self, id: str, user: str | None = None) -> Thread:
        """Return a chat, new if the id is. The same id under another user is another chat."""
        return Thread(id, user, self.home_at)

    @property
    def usage(self) -> UsageTotals:
        """What all of this agency's runs have used, on every thread."""
        return self._meter.totals()

    @property
    def user_context(self) -> dict[str, Any]:
        """Deprecated. The context of the default thread."""
        warnings.warn(_USER_CONTEXT_DEPRECATED, DeprecationWarning, stacklevel=2)
        return self.thread_manager.context

    @user_context.setter
    def user_context(self, value: dict[str, Any]) -> None:
        warnings.warn(_USER_CONTEXT_DEPRECATED, DeprecationWarning, stacklevel=2)
        self.thread_manager.context = value

    def get_agent_context(
        self, agent_name: str, thread_manager_override: ThreadManager | None = None
    ) -> AgencyContext:
        """Return what `Agent.get_response` needs to run inside this agency."""
        return AgencyContext(
            self,
            thread_manager_override or self.thread_manager,
            self.get_agent_runtime_state(agent_name),
            self.shared_instructions,
        )

    def get_agent_runtime_state(self, agent_name: str) -> AgentRuntimeState:
        member(self.home_at(Address()), agent_name)
        return self._team.runtime_states[agent_name]

    def get_agency_graph(self, include_tools: bool = True) -> dict[str, Any]:
        """Return the agents, tools and flows as `{nodes, edges}`, each node with a position."""
        return _edge("integrations.graph").graph_of(self, include_tools)

    def get_metadata(self, include_tools: bool = True) -> dict[str, Any]:
        """Return the graph, with a summary under `metadata`."""
        return _edge("integrations.graph").metadata_of(self, include_tools)

    def run_fastapi(
        self,
        host: str | None = None,
        port: int = 8000,
        app_token_env: str | None = "APP_TOKEN",
        cors_origins: Sequence[str] | None = None,
        enable_agui: bool = False,
        **options: "Unpack[AgencyOptions]",  # noqa: UP037
    ) -> Any:
        """Serve this agency under its name. `options` are those of `run_fastapi`."""
        given = {"host": host, "port": port, "app_token_env": app_token_env}
        return _edge("integrations.fastapi").run_fastapi(
            self, **given, cors_origins=cors_origins, enable_agui=enable_agui, **options
        )

    def to_realtime(self, agent: str | Agent[Any] | None = None) -> Any:
        """Return the agency as realtime agents, starting at `agent` or the first entry point."""
        return _edge("integrations.realtime").to_realtime(self, agent)

    def tui(self, show_reasoning: bool | None = None, reload: bool = True) -> None:
        """Chat in the terminal. With `reload`, the program restarts when its files change."""
        _edge("ui.terminal").start(self, show_reasoning, reload)

    terminal_demo = tui

    def copilot_demo(
        self,
        host: str = "127.0.0.1",
        port: int = 8000,
        **options: "Unpack[WebOptions]",  # noqa: UP037
    ) -> Any:
        """Serve the web app. `options` are those of `agency_swarm.ui.web.start`."""
        return _edge("ui.web").start(self, host=host, port=port, **options)

    def visualize(
        self,
        output_file: Location = "agency_visualization.html",
        include_tools: bool = True,
        open_browser: bool = True,
    ) -> str:
        """Write the graph as one self-contained page, and return its path."""
        return _edge("ui.web.picture").write(self, output_file, include_tools, open_browser)

    def home_at(self, address: Address | None) -> Home:
        """Return the thread at `address`, as a run needs it. None gives one for a single run."""
        address = address or Address(new_run_id(), listed=False)
        default = address == Address()
        thread = self.thread_manager if default else self.store.thread(address)
        return Home(
            self._team,
            thread,
            thread.context,
            address,
            self.entry_points[0] if self.entry_points else None,
            self.shared_instructions,
            self.limits,
            self.openai_tracing,
            self._meter,
            self.oauth_token_path,
            self.store,
            None if default and not thread.is_authority else self._first_context,
            agency_name=self.name,
        )

    def _home(self, message: Message | None) -> Home:
        if not isinstance(message, RunState):
            return self.home_at(Address())
        address = message.pause.address
        return self.home_at(address) if address else dataclasses.replace(message.home)

    def _fresh_home(self) -> Home:
        return self.home_at(None)


def _edge(name: str) -> ModuleType:
    """These build on agencies, and are loaded only when used."""
    return import_module(f".{name}", __package__)


def _open(
    url: object, name: str | None, load: LoadCallback | None, save: SaveCallback | None
) -> Store:
    if url is None:
        return MemoryStore(load, save)
    if not isinstance(url, str):
        raise TypeError(f"store is a URL such as 'sqlite:///desk.db', not {type(url).__name__}.")
    if load or save:
        raise ValueError(
            "Keep the history in a store or with callbacks, not both. To move a saved chat "
            "into the store, use `await chat.import_messages(items)`."
        )
    from .store.sql import open_store

    return open_store(url, name)


def _shared_tools(declared: Sequence[DeclaredTool], folder: Path | None) -> list[Tool]:
    tools = [as_tool(tool) for tool in declared]
    if folder:
        from .tools.folders import tools_in_folder

        tools += tools_in_folder(folder, shared=True)
    return list({tool_identity(tool): tool for tool in reversed(tools)}.values())[::-1]
