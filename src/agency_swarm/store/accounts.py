"""The usage and decisions of runs whose records the memory store has dropped."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from agency_swarm.records import (
    DecisionRecord,
    RunRecord,
    Spending,
    build_decision_record,
    day_of,
)
from agency_swarm.usage import Meter

_BUCKET_SECONDS = 60

type _UsageKey = tuple[int, str | None, str | None, str, str | None, bool]
"""The bucket's start time, the user, thread, agent and model, and whether it has a price."""


class AccountArchive:
    """Usage is summed for each minute, so memory grows with time and not with the call count."""

    def __init__(self) -> None:
        self._meters = defaultdict[_UsageKey, Meter](Meter)
        self._decisions: list[DecisionRecord] = []

    def add(self, run: RunRecord) -> None:
        self._decisions += _iter_decisions([run])
        for at, (user, thread_id, agent, model, _, usage) in _iter_spending([run]):
            start = int(at) // _BUCKET_SECONDS * _BUCKET_SECONDS
            is_priced = usage["total_cost"] is not None
            self._meters[start, user, thread_id, agent, model, is_priced].add(usage)

    def iter_spending(self, live_runs: Iterable[RunRecord]) -> Iterator[tuple[float, Spending]]:
        """Yield the archived usage and that of `live_runs`, each with its time."""
        for (start, user, thread_id, agent, model, _), meter in list(self._meters.items()):
            yield start, Spending(user, thread_id, agent, model, day_of(start), meter.totals())
        yield from _iter_spending(live_runs)

    def list_decisions(self, live_runs: Iterable[RunRecord]) -> list[DecisionRecord]:
        return [*self._decisions, *_iter_decisions(live_runs)]


def _iter_spending(runs: Iterable[RunRecord]) -> Iterator[tuple[float, Spending]]:
    for run in runs:
        for step in run.steps:
            if usage := step.usage:
                model, day = step.data["model"], day_of(step.at)
                yield step.at, Spending(run.user, run.thread_id, step.agent, model, day, usage)


def _iter_decisions(runs: Iterable[RunRecord]) -> Iterator[DecisionRecord]:
    for run in runs:
        yield from (build_decision_record(run, s) for s in run.steps if s.kind == "decision")
