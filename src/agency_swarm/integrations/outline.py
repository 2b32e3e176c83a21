"""A run's steps in reading order, each delegate's beneath the call that asked for them."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from agency_swarm.history.items import Item, call_id_of
from agency_swarm.records import ASIDES, MEMBER, RunRecord, Step

from .narrator import is_call


class Line(NamedTuple):
    depth: int
    """How many delegations and structures it is within."""
    step: Step
    call: Item | None = None
    """After its own line, a model's step has one for each call that it makes."""


def outline(record: RunRecord) -> Iterator[Line]:
    by_path, beneath = _by_path(record), defaultdict[str, list[str]](list)
    for path in by_path:
        beneath[path.rpartition("/")[0]].append(path)

    def lines_at(path: str, depth: int) -> Iterator[Line]:
        for step in by_path.pop(path, ()):
            yield Line(depth, step)
            for call in calls_in(step):
                yield Line(depth, step, call)
                # A call that sends several messages has the later ones' paths beneath its own.
                first = f"{path}/{call_id_of(call)}"
                for asked in (first, *beneath[first]):
                    yield from lines_at(asked, depth + 1)
            for inner in beneath[path] if step.kind == "input" else ():
                if inner.startswith(path + MEMBER):
                    yield from lines_at(inner, depth + 1)

    return lines_at("", 0)


def calls_in(step: Step) -> list[Item]:
    return list(filter(is_call, step.items)) if step.kind == "model" else []


def _by_path(record: RunRecord) -> dict[str, list[Step]]:
    by_path = defaultdict[str, list[Step]](list)
    # An aside has no path of its own, so it goes where its agent last was.
    last_seen: dict[str, str] = {}
    for step in record.steps:
        if step.kind == "decision":
            path = step.key.rpartition("/")[0]
        elif step.kind in ASIDES:
            path = last_seen.get(step.agent, "")
        else:
            path = last_seen[step.data.get("to", step.agent)] = step.path
        by_path[path].append(step)
    return by_path
