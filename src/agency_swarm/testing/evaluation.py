"""Replay a folder of exported runs, and report what differs."""

import asyncio
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypedDict, Unpack

from agents import RunConfig

from agency_swarm.agency import Agency
from agency_swarm.blocking import run_sync, settled
from agency_swarm.keywords import at_least
from agency_swarm.paths import Location
from agency_swarm.terminal_text import inert

from .checks import Check, faults, same_route, same_tool_calls
from .exports import Recording
from .replaying import Replay, replay

_Costs = tuple[float | None, ...]


@dataclass
class Case:
    name: str
    """The file's, without `.json`."""
    recording: Recording
    replay: Replay | None
    """None if it could not start."""
    differences: list[str]

    @property
    def costs(self) -> _Costs:
        """In dollars: the recorded run, the replay and its judges."""
        new = (self.replay.record.usage, self.replay.judging.totals()) if self.replay else ()
        spent = [usage["total_cost"] for usage in new] or [0.0, 0.0]
        return self.recording.record.usage["total_cost"], *spent


@dataclass
class Evaluation:
    """Printing it gives the table."""

    cases: list[Case]

    @property
    def passed(self) -> bool:
        return not any(case.differences for case in self.cases)

    def __str__(self) -> str:
        width = max(len("Total"), *(len(case.name) for case in self.cases))

        def row(name: str, result: str, cells: Iterable[str]) -> str:
            return f"{name:{width}}  {result:7}" + "".join(f"{cell:>11}" for cell in cells)

        lines = [row("Run", "Result", ("Recorded", "Replay", "Judges"))]
        for case in self.cases:
            result = "differs" if case.differences else "same"
            lines.append(row(case.name, result, map(dollars, case.costs)))
            left_out = case.replay.left_out if case.replay else ()
            notes = [*case.differences, *(f"note: left out {tool}" for tool in left_out)]
            lines += [f"    {' '.join(note.split())}" for note in notes]
        columns = zip(*(case.costs for case in self.cases), strict=True)
        totals = (None if None in column else sum(filter(None, column)) for column in columns)
        lines.append(row("Total", "", map(dollars, totals)))
        differing = sum(bool(case.differences) for case in self.cases)
        return inert("\n".join([*lines, f"{differing} of {len(self.cases)} runs differ."]))


def dollars(cost: float | None) -> str:
    return "unpriced" if cost is None else f"${cost:.5f}"


async def evaluate(
    agency: Agency,
    runs: Location,
    *,
    checks: Sequence[Check] = (same_route, same_tool_calls),
    context: dict[str, Any] | None = None,
    run_config: RunConfig | None = None,
    concurrency: int = 1,
) -> Evaluation:
    """`runs` is a folder of exported runs, or one of them. All are read before any is replayed."""
    at_least(1, "concurrency", concurrency)
    recordings = _load(Path(runs))
    slots = asyncio.Semaphore(concurrency)

    async def run(name: str, recording: Recording) -> Case:
        async with slots:
            try:
                again = await replay(agency, recording, context=context, run_config=run_config)
            except ValueError as error:
                return Case(name, recording, None, [f"could not start: {error}"])
            found = [await _difference(check, again) for check in checks]
            return Case(name, recording, again, [*faults(again), *filter(None, found)])

    return Evaluation(await asyncio.gather(*map(run, recordings, recordings.values(), strict=True)))


class _Arguments(TypedDict, total=False):
    checks: Sequence[Check]
    context: dict[str, Any] | None
    run_config: RunConfig | None
    concurrency: int


def assert_replays(agency: Agency, runs: Location, **arguments: Unpack[_Arguments]) -> Evaluation:
    """As `evaluate`, but it blocks, and raises `AssertionError` with the table if a run differs."""
    __tracebackhide__ = True
    evaluation = run_sync(evaluate(agency, runs, **arguments))
    if not evaluation.passed:
        raise AssertionError(f"The agents no longer do what was recorded.\n{evaluation}")
    return evaluation


def _load(path: Path) -> dict[str, Recording]:
    files = [path] if path.is_file() else sorted(path.glob("*.json"))
    if not files:
        raise FileNotFoundError(
            f"There are no exported runs in {path}. Write some with `agency-swarm runs export`."
        )
    return {file.stem: Recording.load(file) for file in files}


async def _difference(check: Check, again: Replay) -> str | None:
    try:
        outcome = await settled(check(again))
    except Exception as error:
        outcome = f"raised {error!r}"
    if outcome and not isinstance(outcome, str):
        return None
    return f"{getattr(check, '__name__', 'check')}: {outcome or f'returned {outcome!r}'}"
