"""An agency as nodes and edges, for a client to draw."""

import inspect
from collections.abc import Container, Iterable, Mapping, Sequence
from itertools import pairwise
from typing import Any

from agents import Agent, FunctionTool, Handoff, HostedMCPTool, Tool

from agency_swarm.agency import Agency
from agency_swarm.coded import CodedAgent
from agency_swarm.definition import options_of
from agency_swarm.history.items import Item, copied
from agency_swarm.models.settings import model_name
from agency_swarm.records import Address
from agency_swarm.swarms.graph.building import Graph
from agency_swarm.swarms.rearrange import AgentRearrange, SequentialWorkflow, parse_flow
from agency_swarm.team import Team
from agency_swarm.tools import SendMessage
from agency_swarm.tools.handoff import description_of

from .layout import layered, spread, wrapped

_MARGIN = 80
_AGENT_WIDTH, _AGENT_HEIGHT = 240, 160
_TOOL_ROOM, _TOOL_HEIGHT = 80, 38
_TOOL_ASIDE, _TOOL_BELOW = 114, 60


def graph_of(agency: Agency, include_tools: bool) -> Item:
    team = agency.home_at(Address()).team
    agents = _with_members(team.agents)
    tools = {name: _tools_of(agent, team) for name, agent in agents.items()}
    drawn = {name: own if include_tools else [] for name, own in tools.items()}
    flows = {name: _recipients(agent, team, agents) for name, agent in agents.items()}
    for agent in agents.values():
        for sender, recipient in _sequence(agent):
            flows[sender].setdefault(recipient, "passes its answer to")
    links = [(sender, recipient) for sender in flows for recipient in flows[sender]]
    entries = [agent.name for agent in agency.entry_points]
    places = _places(wrapped(layered(list(agents), links, entries)), links, drawn)

    nodes: list[Item] = []
    edges: list[Item] = []
    for name, agent in agents.items():
        data = _agent_data(agent, tools[name], agency.shared_instructions)
        data |= {"isEntryPoint": name in entries, "hasSubagents": bool(flows[name])}
        nodes.append({"id": name, "type": "agent", "position": places[name][0], "data": data})
        for index, tool in enumerate(drawn[name]):
            id = f"{name}_tool_{index}"
            data = {"label": tool["name"], "description": tool["description"]}
            data |= {"type": tool["type"], "parentAgent": name}
            nodes.append(
                {"id": id, "type": "tool", "position": places[name][index + 1], "data": data}
            )
            edges.append(_edge(name, id, "owns"))
    for sender, recipient in links:
        data = {"label": flows[sender][recipient], "bidirectional": False}
        edges.append(_edge(sender, recipient, "communication") | {"data": data})
    return {"nodes": copied(nodes), "edges": edges}


def metadata_of(agency: Agency, include_tools: bool) -> Item:
    graph = graph_of(agency, include_tools)
    summary = {
        "agencyName": agency.name or "Unnamed Agency",
        "totalAgents": len(agency.agents),
        "totalTools": sum(node["data"].get("toolCount", 0) for node in graph["nodes"]),
        "agents": list(agency.agents),
        "entryPoints": [agent.name for agent in agency.entry_points],
        "sharedInstructions": agency.shared_instructions or "",
        "layoutAlgorithm": "hierarchical",
    }
    return graph | {"metadata": summary}


def _with_members(agents: Mapping[str, Agent[Any]]) -> dict[str, Agent[Any]]:
    found = dict(agents)
    for agent in (unread := list(agents.values())):
        for member in _members(agent):
            if member.name not in found:
                found[member.name] = member
                unread.append(member)
    return found


def _members(agent: Agent[Any]) -> Iterable[Agent[Any]]:
    return agent.cast() if isinstance(agent, CodedAgent) else ()


def _sequence(agent: Agent[Any]) -> list[tuple[str, str]]:
    """Return the pairs of a structure's members of which the second works on the first's answer."""
    if isinstance(agent, Graph):
        pairs = [(agent.nodes[e.source].agent, agent.nodes[e.target].agent) for e in agent.edges]
    elif isinstance(agent, AgentRearrange):
        steps = pairwise(parse_flow(agent.flow, agent.agents))
        pairs = [(first, second) for before, after in steps for first in before for second in after]
    else:
        pairs = list(pairwise(agent.agents)) if isinstance(agent, SequentialWorkflow) else []
    return [(first.name, second.name) for first, second in pairs if first is not second]


def _edge(source: str, target: str, kind: str) -> Item:
    return {"id": f"{source}->{target}", "source": source, "target": target, "type": kind}


def _recipients(agent: Agent[Any], team: Team, drawn: Container[str]) -> dict[str, str]:
    """Return the label of each flow from `agent`, by its recipient."""
    state = team.runtime_state(agent)
    handoffs = [*state.handoffs, *agent.handoffs]
    targets = (each.agent_name if isinstance(each, Handoff) else each.name for each in handoffs)
    asked = (name for tool in state.send_message_tools.values() for name in tool.recipients)
    labels = dict.fromkeys(targets, "can hand off to")
    labels |= dict.fromkeys(asked, "can send messages to")
    members = [member.name for member in _members(agent)]
    later = {second for _, second in _sequence(agent)}
    # Where a flow comes back to its start, every member follows another.
    labels |= dict.fromkeys([name for name in members if name not in later] or members[:1], "asks")
    return {name: label for name, label in labels.items() if name in drawn}


def _tools_of(agent: Agent[Any], team: Team) -> list[Item]:
    tools = (*agent.tools, *team.added_tools(agent))
    return [_tool_data(tool) for tool in tools if not isinstance(tool, SendMessage)]


def _tool_data(tool: Tool) -> Item:
    if isinstance(tool, FunctionTool):
        described = {"description": tool.description, "inputSchema": tool.params_json_schema}
        return {"name": tool.name, "type": "FunctionTool", **described}
    name = tool.tool_config["server_label"] if isinstance(tool, HostedMCPTool) else tool.name
    return {"name": name, "type": type(tool).__name__, "description": inspect.getdoc(tool) or ""}


def _agent_data(agent: Agent[Any], tools: list[Item], shared: str | None) -> Item:
    options, reasoning = options_of(agent), agent.model_settings.reasoning
    own = agent.instructions if isinstance(agent.instructions, str) else None
    abilities = {
        "tools": options.tool_sources or any("inputSchema" in tool for tool in tools),
        "reasoning": reasoning and reasoning.effort != "none",
        **{tool.name: True for tool in agent.tools if not isinstance(tool, FunctionTool)},
    }
    phrases = {
        "conversationStarters": options.conversation_starters,
        "quickReplies": options.quick_replies,
    }
    return {
        "label": agent.name,
        "description": description_of(agent) or "",
        "toolCount": len(tools),
        "tools": tools,
        "instructions": "\n\n---\n\n".join(filter(None, (shared, own))),
        "model": model_name(agent.model),
        "capabilities": [name for name, has in abilities.items() if has],
        **({"structure": type(agent).__name__} if isinstance(agent, CodedAgent) else {}),
        **{key: given for key, given in phrases.items() if given},
    }


def _places(
    rows: Sequence[Sequence[str]],
    links: Sequence[tuple[str, str]],
    tools: Mapping[str, Sequence[object]],
) -> dict[str, list[Item]]:
    """Return the centre of each agent, and then of each of its tools.

    The tools hang below it to the right, which leaves room for its edges to go straight down.
    """
    across = spread(rows, links, _AGENT_WIDTH + (_TOOL_ROOM if any(tools.values()) else 0))
    places: dict[str, list[Item]] = {}
    y = _MARGIN
    for line in rows:
        for name in line:
            x = _MARGIN + _AGENT_WIDTH / 2 + across[name]
            places[name] = [{"x": x, "y": y}] + [
                {"x": x + _TOOL_ASIDE, "y": y + _TOOL_BELOW + index * _TOOL_HEIGHT}
                for index in range(len(tools[name]))
            ]
        y += _AGENT_HEIGHT + _TOOL_HEIGHT * max(len(tools[name]) for name in line)
    return places
