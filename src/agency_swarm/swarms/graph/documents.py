"""A graph as JSON. No member's settings are ever written."""

import json
from collections.abc import Mapping
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from agency_swarm.tools.failures import explain

from .building import Graph
from .topology import Condition, Edge, Node


class _Node(BaseModel):
    id: str
    agent_name: str | None = None
    type: Literal["subgraph"] | None = None
    spec: _Document | None = None
    metadata: dict[str, Any] | None = None


class _Edge(BaseModel):
    source: str
    target: str
    metadata: dict[str, Any] | None = None
    condition: str | None = None


class _Document(BaseModel):
    name: str | None = None
    description: str | None = None
    max_loops: int = 1
    nodes: list[_Node]
    edges: list[_Edge] = []
    entry_points: list[str] = []
    end_points: list[str] = []


def written(graph: Graph) -> str:
    return _document(graph).model_dump_json(indent=2, exclude_unset=True)


def _document(graph: Graph) -> _Document:
    return _Document(
        name=graph.name,
        description=graph.description,
        max_loops=graph.max_loops,
        nodes=[_node(node) for node in graph.nodes.values()],
        edges=[_edge(edge) for edge in graph.edges],
        entry_points=graph.entry_points,
        end_points=graph.end_points,
    )


def _node(node: Node) -> _Node:
    if isinstance(node.agent, Graph):
        return _Node(
            id=node.id, type="subgraph", spec=_document(node.agent), metadata=node.metadata
        )
    return _Node(id=node.id, agent_name=node.agent.name, metadata=node.metadata)


def _edge(edge: Edge) -> _Edge:
    entry = _Edge(source=edge.source, target=edge.target, metadata=edge.metadata)
    if edge.condition:
        entry.condition = name = getattr(edge.condition, "__name__", "")
        if not name.isidentifier():
            raise ValueError(
                f"The condition from {edge.source!r} to {edge.target!r} has no name to be saved "
                "under. Define it with def."
            )
    return entry


def read[Kind: Graph](
    kind: type[Kind],
    text: str | bytes,
    members: Mapping[str, Any],
    conditions: Mapping[str, Condition],
    options: Mapping[str, Any],
) -> Kind:
    def built(document: _Document, options: Mapping[str, Any]) -> Kind:
        own = document.model_dump(include={"name", "description", "max_loops"})
        graph = kind(**{**own, **options})
        for node in document.nodes:
            name = node.agent_name or node.id
            member = built(node.spec, {}) if node.spec else _found(members, name, "agent_registry")
            graph.add_node(member, node.id, node.metadata)
        for edge in document.edges:
            condition = _found(conditions, edge.condition, "conditions") if edge.condition else None
            graph.add_edge(edge.source, edge.target, condition, edge.metadata)
        # Those that are only the default must go on following later edits.
        if document.entry_points != graph.entry_points:
            graph.set_entry_points(document.entry_points)
        if document.end_points != graph.end_points:
            graph.set_end_points(document.end_points)
        graph.compile()
        return graph

    try:
        data = json.loads(text.removeprefix("\ufeff") if isinstance(text, str) else text)
        return built(_Document.model_validate(data), options)
    except (json.JSONDecodeError, ValidationError) as error:
        problem = explain(error) if isinstance(error, ValidationError) else error
        raise ValueError(f"This is not a graph as to_json writes it: {problem}") from error


def _found(registry: Mapping[str, Any], name: str, option: str) -> Any:
    if name not in registry:
        raise ValueError(f"The graph needs {name!r}. Add it to {option}={{{name!r}: ...}}.")
    return registry[name]
