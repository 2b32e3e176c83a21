"""Place a directed graph in layers, so that edges point down and few of them cross."""

import math
from collections.abc import Iterable, Mapping, Sequence
from graphlib import TopologicalSorter
from statistics import fmean

Edge = tuple[str, str]

_SWEEPS = 4
_WIDEST_ROW = 7
_MOST_PLACED_FREELY = 14


def layered(nodes: Sequence[str], edges: Sequence[Edge], roots: Sequence[str]) -> list[list[str]]:
    """Return the rows from the top, each in order from the left. `roots` are in the first."""
    above = _without_cycles([*roots, *nodes], [edge for edge in edges if edge[1] not in roots])
    depth: dict[str, int] = {}
    for node in TopologicalSorter(above).static_order():
        depth[node] = max((depth[sender] + 1 for sender in above[node]), default=0)
    rows: list[list[str]] = [[] for _ in range(max(depth.values(), default=-1) + 1)]
    below: dict[str, list[str]] = {node: [] for node in nodes}
    for node in nodes:
        rows[depth[node]].append(node)
        for sender in above[node]:
            below[sender].append(node)
    for _ in range(_SWEEPS):
        _sweep(reversed(rows), below)
        _sweep(rows, above)
    return rows


def wrapped(rows: Sequence[list[str]]) -> list[list[str]]:
    """Break long rows into lines, so that the whole is about as wide as it is high.

    A row's nodes are dealt to its lines in turn, which keeps each beneath its senders.
    """
    widest = max(_WIDEST_ROW, round(math.sqrt(sum(map(len, rows)))))
    counts = (math.ceil(len(row) / widest) for row in rows)
    return [row[n::lines] for row, lines in zip(rows, counts, strict=True) for n in range(lines)]


def spread(rows: Sequence[Sequence[str]], edges: Sequence[Edge], width: int) -> dict[str, float]:
    """Return each node's distance from the left: beneath its senders, as far as there is room.

    A large graph keeps to columns, so that edges have straight lanes between them.
    """
    senders: dict[str, list[str]] = {node: [] for row in rows for node in row}
    for source, target in edges:
        senders[target].append(source)
    step = width if len(senders) > _MOST_PLACED_FREELY else 1
    across: dict[str, float] = {}
    for row in rows:
        # Neighbours who would overlap form a block, which stands where they wish on average.
        blocks: list[list[float]] = []
        for index, node in enumerate(row):
            wish = fmean([across[each] for each in senders[node] if each in across] or [0])
            blocks.append([wish - index * width])
            while len(blocks) > 1 and fmean(blocks[-2]) > fmean(blocks[-1]):
                blocks[-2:] = [blocks[-2] + blocks[-1]]
        starts = [step * math.floor(fmean(block) / step + 0.5) for block in blocks for _ in block]
        across |= {node: starts[index] + index * width for index, node in enumerate(row)}
    left = min(across.values(), default=0)
    return {node: x - left for node, x in across.items()}


def _without_cycles(starts: Sequence[str], edges: Sequence[Edge]) -> dict[str, list[str]]:
    """Return each node's senders, apart from those that a depth-first walk reaches through it."""
    targets: dict[str, list[str]] = {node: [] for node in starts}
    for source, target in reversed(edges):
        targets[source].append(target)
    above: dict[str, list[str]] = {}
    for start in starts:
        path = {} if start in above else {start: above.setdefault(start, [])}
        while path:
            if not targets[node := next(reversed(path))]:
                del path[node]
            elif (target := targets[node].pop()) not in path:
                if target not in above:
                    path[target] = above[target] = []
                above[target].append(node)
    return above


def _sweep(rows: Iterable[list[str]], neighbours: Mapping[str, list[str]]) -> None:
    """Sort each row by the mean place of each node's neighbours in the rows before it."""
    place: dict[str, float] = {}
    for row in rows:
        now = _places(row)
        row.sort(
            key={n: fmean([place[m] for m in neighbours[n]] or [now[n]]) for n in row}.__getitem__
        )
        place |= _places(row)


def _places(row: Sequence[str]) -> dict[str, float]:
    return {node: index - (len(row) - 1) / 2 for index, node in enumerate(row)}
