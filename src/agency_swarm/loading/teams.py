"""From a YAML file's `agency:` or `swarm_architecture:` to the team that it declares."""

from collections.abc import Mapping
from itertools import pairwise
from pathlib import Path
from typing import Any, ClassVar, Literal, cast

from agents import Tool

from agency_swarm.agency import Agency
from agency_swarm.agent import Agent
from agency_swarm.keywords import reject_unknown
from agency_swarm.paths import located, text_or_file
from agency_swarm.run.limits import DEFAULT_LIMITS, Limits
from agency_swarm.swarms import SwarmRouter
from agency_swarm.tools import Handoff, SendMessage

from .agents import tools_named
from .fields import Fields, Names, mistakes_in


class _AgencyFields(Fields):
    aliases: ClassVar[Mapping[str, str]] = {"flows": "communication_flows"}

    name: str | None = None
    entry_points: Names | None = None
    communication_flows: list[Any] | None = None
    shared_instructions: str | None = None
    shared_tools: Names | None = None
    shared_tools_folder: str | None = None
    shared_files_folder: str | None = None
    store: str | None = None
    limits: dict[str, int | float | None] | None = None


class _FlowFields(Fields):
    aliases: ClassVar[Mapping[str, str]] = {"from": "sender", "to": "recipient"}

    sender: str
    recipient: str
    kind: Literal["message", "handoff"] = "message"


class _RouterFields(Fields):
    aliases: ClassVar[Mapping[str, str]] = {"flow": "rearrange_flow"}

    name: str | None = None
    description: str | None = None
    swarm_type: str | None = None
    fallback_swarms: Names | None = None
    rearrange_flow: str | None = None
    max_loops: int | None = None
    max_workers: int | None = None
    swarm_options: dict[str, dict[str, Any]] | None = None
    output_type: str | None = None


def build_agency(
    entry: object, agents: Mapping[str, Agent], folder: Path, tools: Mapping[str, Tool]
) -> Agency:
    fields = _AgencyFields.of(entry)
    entry_points = [_named(name, agents) for name in fields.entry_points or list(agents)[:1]]
    flows: list[object] = []
    for number, flow in enumerate(fields.communication_flows or (), 1):
        with mistakes_in(f"flow {number}"):
            flows += _links(flow, agents)
    reject_unknown("limits", fields.limits or (), vars(DEFAULT_LIMITS))
    shared = fields.shared_instructions
    agency = Agency(
        *entry_points,
        communication_flows=flows,
        name=fields.name,
        shared_instructions=shared and text_or_file(shared, folder, "shared_instructions"),
        shared_tools=tools_named(fields.shared_tools or (), tools),
        shared_tools_folder=located(fields.shared_tools_folder, folder),
        shared_files_folder=located(fields.shared_files_folder, folder),
        store=fields.store,
        limits=Limits(**cast(Any, fields.limits)) if fields.limits else None,
    )
    if apart := [name for name in agents if name not in agency.agents]:
        raise ValueError(f"Nobody can reach {apart[0]}. Add it to entry_points or to a flow.")
    return agency


def build_router(entry: object, agents: Mapping[str, Agent]) -> SwarmRouter:
    options = _RouterFields.of(entry).model_dump(exclude_unset=True)
    return SwarmRouter(agents=list(agents.values()), **options)


def _links(flow: object, agents: Mapping[str, Agent]) -> list[tuple[object, ...]]:
    if not isinstance(flow, str):
        fields = _FlowFields.of(flow)
        kind = Handoff if fields.kind == "handoff" else SendMessage
        return [(_named(fields.sender, agents), _named(fields.recipient, agents), kind)]
    if ">" not in flow:
        raise ValueError("Write it as `A > B`, or `{from: A, to: B, kind: handoff}`.")
    names = flow.replace("->", ">").split(">")
    return list(pairwise(_named(name.strip(), agents) for name in names))


def _named(name: str, agents: Mapping[str, Agent]) -> Agent:
    if name not in agents:
        raise ValueError(f"There is no agent {name!r}. The file has: {', '.join(agents)}.")
    return agents[name]
