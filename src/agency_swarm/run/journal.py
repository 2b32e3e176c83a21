"""What one run did, step by step. Resuming is reading it again."""

import re
from collections.abc import Sequence

from agency_swarm.history.items import answered_id_of, call_id_of
from agency_swarm.records import ASIDES, MEMBER, Step

_MEMBER_PLACE = re.compile(f"{MEMBER}[^/]*")


class Journal:
    def __init__(self, steps: list[Step]) -> None:
        """`steps` is the list in the run's record, which grows with the journal."""
        self.steps = steps
        self.call_ids: set[str | None] = set()
        self._by_path: dict[str, list[Step]] = {}
        self._by_member: dict[str, list[Step]] = {}
        for step in steps:
            self._index(step)

    def append(self, step: Step) -> None:
        self.steps.append(step)
        self._index(step)

    def at(self, path: str) -> Sequence[Step]:
        return self._by_path.get(path, ())

    def within(self, path: str) -> Sequence[Step]:
        """Return the steps at `path`, and those of all the delegates and members beneath it."""
        if path in self._by_member:
            return self._by_member[path]
        return [s for s in self.steps if s.kind not in ASIDES and is_within(s.path, path)]

    def _index(self, step: Step) -> None:
        if step.kind not in ASIDES:
            self._by_path.setdefault(step.path, []).append(step)
        for member in () if step.in_thread else _MEMBER_PLACE.finditer(step.path):
            self._by_member.setdefault(step.path[: member.end()], []).append(step)
        if step.kind == "model":
            self.call_ids.update(map(call_id_of, step.items))


def is_within(path: str, ancestor: str) -> bool:
    return path == ancestor or path.startswith(f"{ancestor}/")


def in_flight(steps: Sequence[Step]) -> frozenset[str]:
    """Return the ids of the calls that have no result."""
    said = [item for step in steps for item in step.items]
    return frozenset(filter(None, set(map(call_id_of, said)) - set(map(answered_id_of, said))))
