"""Run a graph: each node as soon as its own predecessors have ended."""

import logging
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self, Unpack, cast

from agency_swarm.blocking import settled
from agency_swarm.keywords import at_least
from agency_swarm.paths import Location, write_whole
from agency_swarm.run.events import Watcher
from agency_swarm.run.request import Home, Options
from agency_swarm.run.result import AgencyResult
from agency_swarm.run.turn import Message
from agency_swarm.swarms.failures import Failure, unless_all_failed
from agency_swarm.swarms.stage import Stage
from agency_swarm.swarms.structure import Common, Members
from agency_swarm.swarms.transcript import Answers, Row, rows_text

from . import checkpoints, documents, drawing
from .building import Graph
from .topology import Condition, Edge

logger = logging.getLogger(__name__)

Outcomes = dict[str, str | Failure]


class GraphWorkflow(Graph):
    """A node sees the task and its predecessors' answers. `run` returns `{node id: answer}`.

    A failed node's entry is `"Error: ..."`, and the nodes that depend on it have none. The run
    fails if that leaves no end point with an answer.
    """

    def __init__(
        self,
        agents: Members = (),
        *,
        max_parallel_nodes: int | None = None,
        on_node_complete: Callable[[str, str], object] | None = None,
        checkpoint_dir: Location | None = None,
        **options: Unpack[Common],
    ) -> None:
        super().__init__(agents, **options)
        at_least(1, "max_parallel_nodes", max_parallel_nodes, or_none=True)
        self.max_workers = max_parallel_nodes or self.max_workers
        self.on_node_complete = on_node_complete
        self.checkpoint_dir = Path(checkpoint_dir).absolute() if checkpoint_dir else None

    @classmethod
    def from_spec(
        cls,
        agents: Members,
        edges: Iterable[Sequence[Any]],
        entry_points: Sequence[Any] = (),
        end_points: Sequence[Any] = (),
        **options: Any,
    ) -> Self:
        """An edge is `(source, target)` or `(source, target, condition)`. An end may be a list."""
        graph = cls(agents, **options)
        for edge in edges:
            if isinstance(edge, str) or len(edge) not in (2, 3):
                raise ValueError(f"An edge is (source, target), with a condition or not: {edge!r}.")
            for source in _listed(edge[0]):
                for target in _listed(edge[1]):
                    graph.add_edge(source, target, *edge[2:])
        graph.set_entry_points(entry_points)
        graph.set_end_points(end_points)
        graph.compile()
        return graph

    def to_json(self) -> str:
        """Return the topology. Members and conditions are there by name alone."""
        return documents.written(self)

    @classmethod
    def from_json(
        cls,
        text: str | bytes,
        agent_registry: Mapping[str, Any],
        conditions: Mapping[str, Condition] | None = None,
        **options: Any,
    ) -> Self:
        return documents.read(cls, text, agent_registry, conditions or {}, options)

    def save(self, path: Location) -> None:
        write_whole(Path(path), self.to_json().encode())

    @classmethod
    def load(cls, path: Location, agent_registry: Mapping[str, Any], **options: Any) -> Self:
        return cls.from_json(Path(path).read_bytes(), agent_registry, **options)

    def to_mermaid(self) -> str:
        return drawing.mermaid(self)

    def visualize(self, format: str = "png", directory: Location = ".") -> str:
        """Draw the graph to a file, and return its path. Only `"mermaid"` needs no Graphviz."""
        return str(drawing.drawn(self, format, Path(directory)))

    async def conduct(self, stage: Stage) -> Answers:
        self._check()
        loops: list[Outcomes] = []
        for _ in range(self.max_loops):
            loops.append(await self._loop(stage, loops[-1] if loops else {}))
        outputs = stage.report["outputs"] = {id: str(each) for id, each in loops[-1].items()}
        for number, outcomes in enumerate(loops if len(loops) > 1 else (), 1):
            outputs |= {f"{id}_loop_{number}": str(each) for id, each in outcomes.items()}
        answers = self._answers_only(loops[-1])
        if self.output_format is None and not stage.invocation.ledger.path:
            return Answers({id: str(each) for id, each in loops[-1].items()})
        return answers

    def _answers_only(self, outcomes: Outcomes) -> Answers:
        """Raise the first failure if no end point has an answer."""
        answers = {id: each for id, each in outcomes.items() if isinstance(each, str)}
        ends = {id: answers.pop(id) for id in self.end_points if id in answers}
        failure = next((each for each in outcomes.values() if isinstance(each, Failure)), None)
        if failure and not ends:
            raise failure.error
        return Answers(answers | ends)

    def result(self, stage: Stage, answer: Any) -> Any:
        return super().result(stage, answer) if self.output_format else stage.report["outputs"]

    async def _loop(self, stage: Stage, previous: Outcomes) -> Outcomes:
        outcomes: Outcomes = {}
        blocked: set[str] = set()
        carried = _rows(self.end_points, previous) if previous else []
        entries = set(self.entry_points if carried else ())

        async def visit(id: str) -> None:
            node = self.nodes[id]
            if not blocked.isdisjoint(node.incoming):
                blocked.add(id)
                return
            taken = [s for s, edge in node.incoming.items() if await _is_taken(edge, outcomes)]
            if taken or not node.incoming:
                rows = [*(carried if id in entries else ()), *_rows(taken, outcomes)]
                latest = rows_text(rows) if len(rows) > 1 else None
                asking = stage.ask(node.agent, sees=[stage.said[0], *rows], latest=latest)
                outcomes[id] = outcome = await stage.attempt(asking)
                if isinstance(outcome, Failure):
                    blocked.add(id)
                else:
                    await self._announce(stage, id, outcome)

        order = [id for layer in self.compile() for id in layer]
        await stage.schedule({id: self.nodes[id].incoming for id in order}, visit)
        ordered = {id: outcomes[id] for id in order if id in outcomes}
        unless_all_failed(list(ordered.values()))
        for id, outcome in ordered.items():
            stage.post(id, outcome)
        return ordered

    async def _announce(self, stage: Stage, id: str, answer: str) -> None:
        if self.on_node_complete is None or stage.is_dry_run:
            return
        fresh: list[bool] = []
        stage.once("announced", lambda: fresh.append(True))
        if fresh:
            try:
                await settled(self.on_node_complete(id, answer))
            except Exception:
                logger.exception("on_node_complete failed for %s.", id)

    def _check(self) -> None:
        if not self.compile():
            raise ValueError(f"{self.name} has no nodes. Add them with add_node.")

    def _take_turn(
        self, home: Home, task: Message, options: Options, watcher: Watcher | None
    ) -> Awaitable[AgencyResult]:
        self._check()
        if self.checkpoint_dir and isinstance(task, str | list):
            return checkpoints.take_turn(self, self.checkpoint_dir, home, task, options, watcher)
        return super()._take_turn(home, task, options, watcher)


async def _is_taken(edge: Edge, outcomes: Outcomes) -> bool:
    if not isinstance(answer := outcomes.get(edge.source), str):
        return False
    return edge.condition is None or bool(await settled(edge.condition(answer)))


def _rows(ids: Iterable[str], outcomes: Outcomes) -> list[Row]:
    return [Row(role=id, content=text) for id in ids if isinstance(text := outcomes.get(id), str)]


def _listed(ends: object) -> Sequence[Any]:
    return cast(Sequence[Any], ends) if isinstance(ends, list | tuple) else [ends]
