"""A graph as a picture. An edge with a condition is dashed."""

import re
from importlib import import_module
from pathlib import Path
from typing import Any

from agency_swarm.extras import require_extra
from agency_swarm.paths import write_whole

from .building import Graph

_LONGEST_NAME = 60


def mermaid(graph: Graph) -> str:
    keys = _keys(graph)
    nodes = (f'{key}["{_entities(id)}"]' for id, key in keys.items())
    edges = (
        f"{keys[edge.source]} {'-.->' if edge.condition else '-->'} {keys[edge.target]}"
        for edge in graph.edges
    )
    return "\n    ".join(["flowchart TD", *nodes, *edges]) + "\n"


def drawn(graph: Graph, format: str, folder: Path) -> Path:
    is_text = format == "mermaid"
    content = mermaid(graph).encode() if is_text else _rendered(graph, format)
    stem = re.sub(r"[^\w-]", "_", graph.name)[:_LONGEST_NAME]
    folder.mkdir(parents=True, exist_ok=True)
    write_whole(path := folder / f"{stem}.{'mmd' if is_text else format}", content)
    return path


def _rendered(graph: Graph, format: str) -> bytes:
    require_extra("graphviz", f"Drawing as {format}")
    graphviz: Any = import_module("graphviz")
    picture = graphviz.Digraph(format=format, node_attr={"shape": "box", "style": "rounded"})
    keys = _keys(graph)
    for id, key in keys.items():
        picture.node(key, graphviz.escape(id))
    for edge in graph.edges:
        style = "dashed" if edge.condition else "solid"
        picture.edge(keys[edge.source], keys[edge.target], style=style)
    try:
        return picture.pipe()
    except graphviz.ExecutableNotFound as error:
        raise FileNotFoundError(
            "Graphviz's dot program is not on the PATH. Install it, or use format='mermaid'."
        ) from error


def _keys(graph: Graph) -> dict[str, str]:
    return {id: f"n{number}" for number, id in enumerate(graph.nodes)}


def _entities(text: str) -> str:
    return re.sub(r"[^\w -]", lambda found: f"#{ord(found[0])};", text)
