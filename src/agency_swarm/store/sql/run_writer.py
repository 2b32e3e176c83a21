"""Turn the unsaved part of a turn's run records into rows."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import sqlalchemy as sa

from agency_swarm.exceptions import PersistenceError
from agency_swarm.records import FINAL_STATUSES, RunRecord, Step

from . import rows
from .cursor import Cursor, Row
from .database import Database
from .schema import decisions, runs, steps, usage

# A final status is written once. The same turn may repeat that write after a lost reply.
_IS_UNFINISHED = sa.and_(*(runs.c.status != sa.literal_column(f"'{s}'") for s in FINAL_STATUSES))
_UPDATE_RUN = runs.update().where(
    runs.c.run_id == sa.bindparam("id"), _IS_UNFINISHED | (runs.c.lease == sa.bindparam("token"))
)


class LeaseLostError(PersistenceError):
    def __init__(self) -> None:
        super().__init__(
            "This turn lost its thread to another, after a stall or an outage of the store. "
            "What it had saved is kept."
        )


@dataclass(slots=True)
class _TrackedRun:
    run: RunRecord
    saved_row: dict[str, Any] | None = None
    saved_step_count: int = 0


@dataclass(slots=True)
class RunChanges:
    inserts: dict[sa.Table, list[Row]] = field(default_factory=dict[sa.Table, list[Row]])
    updates: list[Row] = field(default_factory=list[Row])
    step_counts: dict[str, int] = field(default_factory=dict[str, int])

    def __bool__(self) -> bool:
        return bool(self.inserts or self.updates)

    def execute(self, cursor: Cursor, database: Database) -> None:
        for row in self.updates:
            if cursor.execute(_UPDATE_RUN, row).rowcount != 1:
                raise LeaseLostError
        for table in (runs, steps, usage, decisions):
            cursor.execute_many(database.adding[table], self.inserts.get(table, ()))


class RunWriter:
    """Tracks the runs of one turn, and how much of each is saved."""

    def __init__(self, agency: str) -> None:
        self._agency = agency
        self._tracked: dict[str, _TrackedRun] = {}

    def __contains__(self, run_id: str) -> bool:
        return run_id in self._tracked

    def track(self, run: RunRecord) -> None:
        self._tracked.setdefault(run.run_id, _TrackedRun(run))

    def track_saved(self, run: RunRecord) -> RunRecord:
        """Track a record that was just read, and return the turn's one copy of it."""
        tracked = _TrackedRun(run, rows.run_row(run), len(run.steps))
        return self._tracked.setdefault(run.run_id, tracked).run

    def get_statuses(self) -> dict[str, str]:
        return {run_id: tracked.run.status for run_id, tracked in self._tracked.items()}

    def collect_changes(
        self, thread_key: int | None, lease_token: str, positions: Mapping[int, int]
    ) -> RunChanges:
        changes = RunChanges()
        for run_id, tracked in self._tracked.items():
            run, row, saved_row = tracked.run, rows.run_row(tracked.run), tracked.saved_row
            if run.status == "running":
                row["lease"] = lease_token
            if saved_row is None:
                new_row = row | {"thread": thread_key, "lease": lease_token}
                changes.inserts.setdefault(runs, []).append(new_row)
            elif changed := {k: v for k, v in row.items() if saved_row.get(k, ...) != v}:
                if run.status == "waiting":
                    # Whoever resumes it may die, and it is then due again.
                    changed |= {"dispatched": False, "retry_at": None}
                keys = {"id": run_id, "token": lease_token, "lease": lease_token}
                changes.updates.append(changed | keys)
            tracked.saved_row = row
            for number in range(tracked.saved_step_count, len(run.steps)):
                step = run.steps[number]
                step_row = rows.step_row(run_id, number, step, positions)
                changes.inserts.setdefault(steps, []).append(step_row)
                if step.usage or step.kind == "decision":
                    account_row = rows.build_account_row(self._agency, run, number, step)
                    table = usage if step.usage else decisions
                    changes.inserts.setdefault(table, []).append(account_row)
            changes.step_counts[run_id] = len(run.steps)
        return changes

    def mark_saved(self, changes: RunChanges) -> None:
        for run_id, step_count in changes.step_counts.items():
            self._tracked[run_id].saved_step_count = step_count

    def iter_unsaved_outcomes(self) -> Iterator[tuple[RunRecord, list[Step]]]:
        """Yield what has happened although it was not saved: tool results and charges."""
        for tracked in self._tracked.values():
            saved = tracked.run.steps[: tracked.saved_step_count]
            call_keys = {
                f"{step.path}/{item.get('call_id')}" for step in saved for item in step.items
            }
            outcomes: list[Step] = []
            for step in tracked.run.steps[tracked.saved_step_count :]:
                if step.kind == "tool" and step.data.get("ran") and step.key in call_keys:
                    outcomes.append(step)
                elif step.usage:
                    charge = {"model": step.data["model"], "usage": step.usage}
                    outcomes.append(Step("", "", "charge", step.agent, [], charge, step.at))
            if outcomes:
                yield tracked.run, outcomes
