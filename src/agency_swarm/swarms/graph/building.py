"""Build a graph, and check it."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Unpack

from agents import Agent

from agency_swarm.coded import outline_of
from agency_swarm.swarms.adapters import as_agent
from agency_swarm.swarms.structure import Common, Members, Structure

from .topology import Condition, Edge, Node, layers_of, reachable

Metadata = Mapping[str, Any] | None
NodeRef = Any
"""A node's id, or the member that it was added as."""


class Graph(Structure):
    fewest_members = 0

    def __init__(self, agents: Members = (), **options: Unpack[Common]) -> None:
        super().__init__(**options)
        self.nodes: dict[str, Node] = {}
        self.edges: list[Edge] = []
        self._ids: dict[int, tuple[object, str]] = {}
        self._entry_points: list[str] = []
        self._end_points: list[str] = []
        self._layers: list[list[str]] | None = None
        for member in agents:
            self.add_node(member)

    def add_node(self, member: object, id: str | None = None, metadata: Metadata = None) -> str:
        """Add a member, under its name unless given another `id`, and return that."""
        agent = as_agent(member)
        id = id or agent.name
        if id in self.nodes:
            raise ValueError(f"The graph has a node {id!r} already. Give this one another id.")
        if any(each is self for each in _with_subgraphs(agent)):
            raise ValueError(f"{self.name} cannot be inside itself. To repeat it, set max_loops.")
        self.nodes[id] = Node(id, agent, dict(metadata or {}), {}, [])
        self.agents.append(agent)
        self._ids.setdefault(_identity(member), (member, id))
        self._layers = None
        return id

    def add_edge(
        self,
        source: NodeRef,
        target: NodeRef,
        condition: Condition | None = None,
        metadata: Metadata = None,
    ) -> None:
        """`condition` is given the source's answer. A node runs if any edge to it is taken."""
        start, end = self._node(source), self._node(target)
        if start is end:
            raise ValueError(f"An edge from {start.id!r} to itself is a cycle. Set max_loops.")
        if start.id in end.incoming:
            raise ValueError(f"The graph has an edge from {start.id!r} to {end.id!r} already.")
        if not (condition is None or callable(condition)):
            raise TypeError(f"A condition is a function of an answer, not {condition!r}.")
        end.incoming[start.id] = edge = Edge(start.id, end.id, condition, dict(metadata or {}))
        start.targets.append(end.id)
        self.edges.append(edge)
        self._layers = None

    def add_edges_from_source(self, source: NodeRef, targets: Iterable[NodeRef]) -> None:
        self.add_parallel_chain([source], targets)

    def add_edges_to_target(self, sources: Iterable[NodeRef], target: NodeRef) -> None:
        self.add_parallel_chain(sources, [target])

    def add_parallel_chain(self, sources: Iterable[NodeRef], targets: Iterable[NodeRef]) -> None:
        """Add an edge from each of `sources` to each of `targets`."""
        ends = list(targets)
        for source in sources:
            for target in ends:
                self.add_edge(source, target)

    @property
    def entry_points(self) -> list[str]:
        """The nodes that see the previous loop's outcome: by default, those with no edge in."""
        return self._entry_points or [id for id, node in self.nodes.items() if not node.incoming]

    @property
    def end_points(self) -> list[str]:
        """The nodes whose answers are a loop's outcome. By default, those with no edge onward."""
        return self._end_points or [id for id, node in self.nodes.items() if not node.targets]

    def set_entry_points(self, nodes: Sequence[NodeRef]) -> None:
        self._entry_points = [self._node(each).id for each in nodes]

    def set_end_points(self, nodes: Sequence[NodeRef]) -> None:
        self._end_points = [self._node(each).id for each in nodes]

    def compile(self) -> list[list[str]]:
        """Check for cycles, and return the nodes in layers. It is kept until the next edit."""
        if self._layers is None:
            self._layers = layers_of(self.nodes)
        return self._layers

    def outline(self) -> list[Any]:
        return [[id, outline_of(node.agent), *node.targets] for id, node in self.nodes.items()]

    def validate(self) -> dict[str, Any]:
        errors = [] if self.nodes else ["The graph has no nodes."]
        try:
            self.compile()
        except ValueError as error:
            errors.append(str(error))
        reached = reachable(self.nodes, self.entry_points)
        warnings = [f"No entry point leads to {id!r}." for id in self.nodes if id not in reached]
        if len(self.nodes) > 1:
            alone = (id for id, node in self.nodes.items() if not (node.incoming or node.targets))
            warnings += [f"{id!r} has no edge." for id in alone]
        return {"is_valid": not errors, "errors": errors, "warnings": warnings}

    def _node(self, given: NodeRef) -> Node:
        id = given if isinstance(given, str) else self._ids.get(_identity(given), (None, ""))[1]
        if id not in self.nodes:
            name = getattr(given, "name", given)
            raise ValueError(f"{name!r} is not a node of this graph. Add it with add_node first.")
        return self.nodes[id]


def _identity(member: object) -> int:
    return id(member)


def _with_subgraphs(agent: Agent[Any]) -> list[Agent[Any]]:
    found = [agent]
    for each in found:
        found += (
            [a for a in each.cast() if isinstance(a, Structure)]
            if isinstance(each, Structure)
            else ()
        )
    return found
