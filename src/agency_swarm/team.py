"""A set of agents with their flows compiled into tools. Agents themselves are left as they are."""

import dataclasses
import weakref
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, cast

from agents import Agent, Handoff as SDKHandoff, Tool

from .coded import CodedAgent
from .definition import AgentDefinition
from .flows import Link
from .sdk_objects import held_by
from .tools import Handoff, SendMessage
from .tools.declared import tool_identity
from .tools.names import legal_tool_name
from .tools.source import ToolSource


@dataclass
class AgentRuntimeState:
    """What one agent has in one agency, beyond its own definition."""

    subagents: dict[str, Agent[Any]] = field(default_factory=dict[str, Agent[Any]])
    send_message_tools: dict[str, SendMessage] = field(default_factory=dict[str, SendMessage])
    handoffs: list[SDKHandoff[Any, Any]] = field(default_factory=list[SDKHandoff[Any, Any]])
    handoff_flows: dict[str, type[Handoff]] = field(default_factory=dict[str, type[Handoff]])
    """The class behind each of `handoffs`, by tool name."""


_NO_FLOWS = AgentRuntimeState()


class Team:
    def __init__(
        self,
        members: Iterable[Agent[Any]],
        links: Sequence[Link] = (),
        shared_tools: Sequence[Tool] = (),
    ) -> None:
        self.agents: dict[str, Agent[Any]] = {}
        self.runtime_states: dict[str, AgentRuntimeState] = {}
        self.sticky_flows: set[tuple[str, str]] = set()
        self._shared_tools = shared_tools
        self.shared_sources: list[ToolSource] = []
        self._links: dict[int, list[Link]] = {}
        self._compiled: dict[int, tuple[Agent[Any], int, AgentRuntimeState]] = {}
        for link in links:
            self._links.setdefault(id(link.sender), []).append(link)
        self._admit([*members, *(agent for link in links for agent in link[:2])])

    def runtime_state(self, agent: Agent[Any]) -> AgentRuntimeState:
        registered = agent.links if isinstance(agent, AgentDefinition) else []
        declared = self._links.get(id(agent), [])
        if not (registered or declared):
            return _NO_FLOWS
        compiled = self._compiled.get(id(agent))
        if compiled is None or compiled[1] != len(registered):
            state = _compile(agent, [*declared, *registered])
            compiled = self._compiled[id(agent)] = (agent, len(registered), state)
            self.runtime_states[agent.name] = state
            self.sticky_flows |= {
                (agent.name, handoff.agent_name)
                for handoff in state.handoffs
                if state.handoff_flows[handoff.tool_name].sticky
            }
            self._admit(link.recipient for link in registered)
        return compiled[2]

    def has(self, agent: Agent[Any]) -> bool:
        return self.agents.get(agent.name) is agent

    def added_tools(self, agent: Agent[Any]) -> list[Tool]:
        """Return the tools that `agent` has here on top of its own."""
        tools: list[Tool] = list(self.runtime_state(agent).send_message_tools.values())
        if self._shared_tools and _takes_shared(agent):
            own = {tool_identity(tool) for tool in agent.tools}
            tools[:0] = [tool for tool in self._shared_tools if tool_identity(tool) not in own]
        return tools

    def added_sources(self, agent: Agent[Any]) -> Sequence[ToolSource]:
        return self.shared_sources if _takes_shared(agent) else ()

    def find(self, name: str) -> Agent[Any] | None:
        """Return the agent called `name`, looking behind handoffs and into structures too."""
        seen: set[int] = set()
        agents = list(self.agents.values())
        for agent in agents:
            if agent.name == name:
                return agent
            if id(agent) not in seen:
                seen.add(id(agent))
                agents += filter(None, map(_target_of, agent.handoffs))
                agents += self.runtime_state(agent).subagents.values()
                agents += agent.cast() if isinstance(agent, CodedAgent) else ()
        return None

    def _admit(self, agents: Iterable[Agent[Any]]) -> None:
        new = [agent for agent in agents if not self.has(agent)]
        for agent in new:
            if self.agents.setdefault(agent.name, agent) is not agent:
                raise ValueError(f"Two agents are named {agent.name!r}. Give each its own name.")
            self.runtime_states.setdefault(agent.name, AgentRuntimeState())
        for agent in new:
            self.runtime_state(agent)


def _takes_shared(agent: Agent[Any]) -> bool:
    return getattr(agent, "supports_framework_tool_wiring", True)


def _target_of(handoff: Agent[Any] | SDKHandoff[Any, Any]) -> Agent[Any] | None:
    if isinstance(handoff, Agent):
        return handoff
    reference = held_by(handoff, cast(type[weakref.ref[Any]], weakref.ref))
    return cast(Agent[Any] | None, reference() if reference else None)


def _compile(sender: Agent[Any], links: Sequence[Link]) -> AgentRuntimeState:
    state = AgentRuntimeState()
    taken = {tool.name for tool in sender.tools}
    groups: dict[type[SendMessage], dict[str, Agent[Any]]] = {}
    for _, recipient, kind in links:
        state.subagents[recipient.name] = recipient
        if issubclass(kind, SendMessage):
            groups.setdefault(kind, {})[recipient.name] = recipient
            continue
        handoff = kind().create_handoff(recipient)
        if handoff.tool_name in taken:
            wanted = f"transfer_to_{recipient.name}_{kind.__name__}"
            name = legal_tool_name(wanted, distinct_from=taken)
            handoff = dataclasses.replace(handoff, tool_name=name)
        taken.add(handoff.tool_name)
        state.handoffs.append(handoff)
        state.handoff_flows[handoff.tool_name] = kind

    for kind in sorted(groups, key=lambda kind: kind is not SendMessage):
        tool = kind(sender, groups[kind], runtime_state=state)
        if tool.name == "send_message" and tool.name in state.send_message_tools:
            tool.name = legal_tool_name(f"send_message_{kind.__name__}", distinct_from=taken)
        if not tool.name.startswith("send_message") or legal_tool_name(tool.name) != tool.name:
            raise ValueError(
                f"{kind.__name__} is named {tool.name!r}. Its tool_name must start with "
                "'send_message', and have at most 64 ASCII letters, digits, '_' or '-'."
            )
        if tool.name in taken:
            raise ValueError(
                f"{sender.name} has two tools named {tool.name!r}. "
                f"Give {kind.__name__} another tool_name, or rename the other tool."
            )
        taken.add(tool.name)
        state.send_message_tools[tool.name] = tool
    return state


def team_of(agent: Agent[Any]) -> Team:
    """Return the team of an agent that runs outside any agency: itself and its subagents."""
    if not (isinstance(agent, AgentDefinition) and agent.links):
        return Team([agent])
    if agent.own_team is None:
        agent.own_team = Team([agent])
    return agent.own_team
