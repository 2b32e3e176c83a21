"""Run the unfinished rows, a few at a time, under a progress bar."""

import asyncio
import signal
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal, Protocol

from pydantic_core import to_jsonable_python
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

from agency_swarm.loading.table import Row
from agency_swarm.resuming import run_state_to_json
from agency_swarm.run.request import Options
from agency_swarm.run.result import AgencyResult
from agency_swarm.run.runnable import Runnable, start_single_run
from agency_swarm.usage import UsageTotals

from .row_journal import RowJournal


@dataclass(frozen=True, slots=True)
class Outcome:
    answer: Any = None
    status: Literal["pending", "completed", "waiting", "failed"] = "pending"
    error: str | None = None
    run_id: str | None = None
    cost_usd: float | None = None


@dataclass(slots=True)
class Job:
    row: Row
    message: str
    outcome: Outcome = Outcome()
    journal: RowJournal = field(default_factory=RowJournal)

    @property
    def finished(self) -> bool:
        return self.outcome.status in ("completed", "waiting")


class JobLog(Protocol):
    def record(self, job: Job, state: dict[str, Any] | None) -> None:
        """Save a finished job, with its state if it is paused."""

    def append_entry(self, job: Job, entry: dict[str, Any]) -> None: ...


class _Bar:
    def __init__(self, jobs: list[Job]) -> None:
        self.display = Progress(
            BarColumn(),
            MofNCompleteColumn(),
            TimeRemainingColumn(),
            "{task.description}",
            console=Console(stderr=True),
        )
        done = sum(job.finished for job in jobs)
        self._task = self.display.add_task("$0.0000 spent", total=len(jobs), completed=done)
        self._cost, self._failed, self._unpriced = 0.0, 0, 0

    def count(self, outcome: Outcome) -> None:
        self._cost += outcome.cost_usd or 0
        self._failed += outcome.status == "failed"
        self._unpriced += bool(outcome.run_id) and outcome.cost_usd is None
        text = f"${self._cost:,.4f} spent"
        text += f", {self._unpriced:,} with no known price" if self._unpriced else ""
        text += f", {self._failed:,} failed" if self._failed else ""
        self.display.update(self._task, advance=1, description=text)


async def run_all(runnable: Runnable, jobs: list[Job], concurrency: int, log: JobLog) -> None:
    """Give each unfinished job its outcome. After Ctrl-C, those not started stay pending."""
    queue = [job for job in reversed(jobs) if not job.finished]
    bar, loop = _Bar(jobs), asyncio.get_running_loop()

    async def work() -> None:
        while queue:
            await _run(runnable, job := queue.pop(), log)
            bar.count(job.outcome)

    def wind_down(*_: object) -> None:
        # The outcome of a tool call that is cut short would be unknown.
        signal.signal(signal.SIGINT, cancel)
        loop.call_soon_threadsafe(stop_starting)

    def stop_starting() -> None:
        queue.clear()
        bar.display.console.print("Finishing the rows in progress. Ctrl-C again abandons them.")

    cancel = signal.signal(signal.SIGINT, wind_down)
    try:
        with bar.display:
            await asyncio.gather(*(work() for _ in range(min(concurrency, len(queue)))))
    finally:
        signal.signal(signal.SIGINT, cancel)


async def _run(runnable: Runnable, job: Job, log: JobLog) -> None:
    if not job.message:
        job.outcome = Outcome(status="failed", error="The row has no text to send. Fill it in.")
        return
    save_step = partial(job.journal.save, partial(log.append_entry, job))
    options = Options(on_step=save_step, retry_from=job.journal.earlier_progress)
    stream = start_single_run(runnable, job.message, options)
    try:
        await stream.wait_final_result()
    except Exception as error:
        job.outcome = Outcome(
            status="failed",
            error=f"{type(error).__name__}: {error}",
            run_id=getattr(error, "run_id", None),
            cost_usd=_cost(getattr(error, "usage", None)),
        )
    finally:
        # Here, so that a run which ends just as the batch is cancelled is kept.
        if result := stream.final_result:
            job.outcome = _outcome_of(result)
            log.record(job, run_state_to_json(result.to_state()) if result.interruptions else None)


def _outcome_of(result: AgencyResult) -> Outcome:
    run = result.run_id, _cost(result.usage)
    if names := ", ".join(str(item.name) for item in result.interruptions):
        return Outcome(None, "waiting", f"Needs approval for {names}.", *run)
    answer = to_jsonable_python(result.final_output, bytes_mode="base64", fallback=str)
    return Outcome(answer, "completed", None, *run)


def _cost(usage: UsageTotals | None) -> float | None:
    cost = usage["total_cost"] if usage else None
    return cost and round(cost, 10)
