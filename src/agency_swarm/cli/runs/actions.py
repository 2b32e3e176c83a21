"""Open the store that a target names, and read its runs."""

import argparse
import asyncio
from pathlib import Path
from typing import get_args

from agency_swarm.cli.target import load_agency
from agency_swarm.history.items import texts_of
from agency_swarm.keywords import at_least
from agency_swarm.records import RunFilter, RunRecord, Status
from agency_swarm.store.sql import SQLStore, open_store
from agency_swarm.testing import Recording
from agency_swarm.testing.evaluation import dollars

from .timeline import Timeline, one_line, started

type StoredRun = tuple[RunRecord, SQLStore]


def run(arguments: argparse.Namespace) -> None:
    target: str = arguments.target
    store = open_store(target) if "://" in target else load_agency(target).store
    if not isinstance(store, SQLStore):
        raise ValueError(
            f"{target} keeps its runs in memory, where no other process sees them. "
            "Give it a store, as in Agency(..., store='sqlite:///desk.db')."
        )
    file = Path(store.database.url.database or "")
    if store.database.is_sqlite and not file.exists():
        raise FileNotFoundError(f"There is no store at {file}. Check the path and your folder.")
    action = {"list": _list, "show": _show, "export": _export}[arguments.action]

    async def act() -> None:
        # A URL names a database, which can hold several agencies.
        await action(await store.list_agency_stores() if "://" in target else [store], arguments)

    asyncio.run(act())


async def _list(stores: list[SQLStore], arguments: argparse.Namespace) -> None:
    rows = [["Run", "Started", "Status", "Agent", "User", "Thread", "Cost", "Message or error"]]
    for run, _ in await _matching(stores, arguments):
        asked = [text for step in run.steps[:1] for i in step.items[-1:] for text in texts_of(i)]
        cells = [run.run_id, started(run), run.status, run.agent, run.user, run.thread_id]
        cells += [dollars(run.usage["total_cost"]), run.error or " ".join(asked)]
        rows.append([one_line(cell or "-", 60) for cell in cells])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(map(str.ljust, row, widths, strict=True)).rstrip())


async def _show(stores: list[SQLStore], arguments: argparse.Namespace) -> None:
    run, _ = await _named(stores, arguments.run_id)
    print(*Timeline(run, arguments.full).lines(), sep="\n")


async def _export(stores: list[SQLStore], arguments: argparse.Namespace) -> None:
    runs = [await _named(stores, run_id) for run_id in arguments.run_ids]
    runs = runs or [(run, store) for run, store in await _matching(stores, arguments) if run.steps]
    if not runs:
        raise ValueError("No run matches. `agency-swarm runs list` prints those there are.")
    for run, store in runs:
        print((await Recording.from_store(store, run)).save(arguments.out))


async def _matching(stores: list[SQLStore], arguments: argparse.Namespace) -> list[StoredRun]:
    at_least(1, "--limit", arguments.limit)
    if arguments.status not in (None, *get_args(Status)):
        raise ValueError(f"--status is one of: {', '.join(get_args(Status))}.")
    wanted = RunFilter(arguments.user, arguments.thread, arguments.status, limit=arguments.limit)
    # By id, because every agency sees the runs from schema version 1.
    found = {run.run_id: (run, store) for store in stores for run in await store.runs(wanted)}
    newest_first = sorted(found.values(), key=lambda each: each[0].created_at, reverse=True)
    return newest_first[: arguments.limit]


async def _named(stores: list[SQLStore], run_id: str) -> StoredRun:
    for store in stores:
        if record := await store.get_run(run_id):
            return record, store
    raise ValueError(f"There is no run {run_id!r}. `agency-swarm runs list` prints their ids.")
