"""Nodes and edges, apart from what running them means."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from agents import Agent

Condition = Callable[[str], object]
"""Is given the source's answer, and says whether the edge is taken. It may be async."""


@dataclass(slots=True)
class Edge:
    source: str
    target: str
    condition: Condition | None
    metadata: dict[str, Any]


@dataclass(slots=True)
class Node:
    id: str
    agent: Agent[Any]
    metadata: dict[str, Any]
    incoming: dict[str, Edge]
    """By source."""
    targets: list[str]


def layers_of(nodes: Mapping[str, Node]) -> list[list[str]]:
    """Return the nodes by their longest distance from a source, or raise for a cycle."""
    missing = {id: len(node.incoming) for id, node in nodes.items()}
    layers: list[list[str]] = []
    layer = [id for id, count in missing.items() if not count]
    while layer:
        layers.append(layer)
        layer = list[str]()
        for id in layers[-1]:
            for target in nodes[id].targets:
                missing[target] = left = missing[target] - 1
                if not left:
                    layer.append(target)
    if any(missing.values()):
        cycle = " -> ".join(_cycle(nodes, missing))
        raise ValueError(f"The graph has a cycle: {cycle}. To repeat work, set max_loops.")
    return layers


def _cycle(nodes: Mapping[str, Node], missing: Mapping[str, int]) -> list[str]:
    walked: dict[str, int] = {}
    id = next(id for id, count in missing.items() if count)
    while id not in walked:
        walked[id] = len(walked)
        id = next(source for source in nodes[id].incoming if missing[source])
    return [*list(walked)[walked[id] :], id][::-1]


def reachable(nodes: Mapping[str, Node], starts: Sequence[str]) -> set[str]:
    found, queue = set(starts), list(starts)
    for id in queue:
        queue += (new := [target for target in nodes[id].targets if target not in found])
        found.update(new)
    return found
