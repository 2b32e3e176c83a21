"""Records to rows, and back."""

import json
import logging
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, cast

import sqlalchemy as sa
from pydantic_core import from_json

from agency_swarm.context import json_context
from agency_swarm.exceptions import PersistenceError
from agency_swarm.history.items import NEVER_STORED, Item, encode
from agency_swarm.history.record import Parties
from agency_swarm.records import NO_STEPS, Address, RunRecord, Step

from .schema import TOKENS, items, runs, steps, threads

logger = logging.getLogger(__name__)

_USAGE = (*TOKENS, "total_cost")
_NO_USAGE = dict.fromkeys(_USAGE)
_AT_ONCE = 500
RECORDS = sa.select(runs, threads.c.user_id, threads.c.thread_id, threads.c.listed).select_from(
    runs.join(threads)
)
_OWN = (items.c.thread == runs.c.thread) & items.c.position.between(steps.c.first, steps.c.last)
_STEPS = (
    sa.select(steps, items.c.item)
    .select_from(steps.join(runs).outerjoin(items, _OWN))
    .where(steps.c.run_id.in_(sa.bindparam("ids")), steps.c.number >= sa.bindparam("skip"))
    .order_by(steps.c.run_id, steps.c.number, items.c.position)
)


def text_of(value: object) -> str:
    return encode(value).decode()


def parse_json(text: str) -> Any:
    try:
        return from_json(text)
    except ValueError:
        # pydantic-core writes 255 levels of nesting, and reads only 200.
        return json.loads(text)


def address_columns(address: Address) -> dict[str, object]:
    return {
        "user_id": address.user or "",
        "thread_id": address.thread_id or "",
        "listed": address.listed,
    }


def is_visible_to(agency: str, table: sa.Table = threads) -> sa.ColumnElement[bool]:
    return (table.c.agency == agency) | table.c.agency.is_(None)


def at_address(agency: str, address: Address) -> sa.ColumnElement[bool]:
    columns = address_columns(address).items()
    return sa.and_(is_visible_to(agency), *(threads.c[name] == value for name, value in columns))


def address_of(row: Any) -> Address:
    return Address(row.thread_id or None, row.user_id or None, row.listed)


def conversation_name(between: Parties) -> str:
    return json.dumps(sorted(between)) if between else ""


def parties_named(name: str) -> Parties:
    return frozenset(json.loads(name)) if name else None


def run_row(run: RunRecord) -> dict[str, Any]:
    sequel = None
    if run.sequel is not None:
        # A view can hold parts that are never to be stored, so it lasts only while it is needed.
        views = {n: step.data["view"] for n, step in enumerate(run.steps) if step.kind == "view"}
        context = json_context(run.sequel["context"], quiet=run.status == "running")
        sequel = text_of(run.sequel | {"context": context, "views": views})
    return {
        "run_id": run.run_id,
        "agent": _storable(run.agent),
        "status": run.status,
        "created_at": run.created_at.timestamp(),
        "final_output": None if run.final_output is None else text_of(run.final_output),
        "error": run.error and _storable(run.error),
        "sequel": sequel,
        "durable": run.durable,
        "error_type": run.error_type,
        "key_digest": run.key_digest,
        "fingerprint": run.fingerprint,
    }


def step_row(run_id: str, number: int, step: Step, positions: Mapping[int, int]) -> dict[str, Any]:
    """`positions` has the place in the thread of each item, by identity."""
    kept = [item for item in step.items if item["type"] not in NEVER_STORED]
    at = [positions.get(id(item)) for item in kept] if step.in_thread else []
    apart = ("view", "usage", "model")
    data = {name: value for name, value in step.data.items() if name not in apart}
    return {
        "run_id": run_id,
        "number": number,
        "kind": step.kind,
        "agent": _storable(step.agent),
        "at": step.at,
        "first": at[0] if at else None,
        "last": at[-1] if at else None,
        "data": text_of([step.key, step.path, data, *(() if step.in_thread else kept)]),
        "model": step.data.get("model"),
        "status": step.status,
        **(step.usage or _NO_USAGE),
    }


def build_account_row(agency: str, run: RunRecord, number: int, step: Step) -> dict[str, Any]:
    """Return the row of `usage` or `decisions` for a step that has a charge or is a decision."""
    row = {
        "run_id": run.run_id,
        "number": number,
        "agency": agency,
        "user_id": run.user or "",
        "thread_id": run.thread_id or "",
        "agent": _storable(step.agent),
        "at": step.at,
    }
    if step.usage:
        return {**row, "model": step.data.get("model"), **step.usage}
    return row | build_decision_columns(step.data)


def build_decision_columns(data: Mapping[str, Any]) -> dict[str, Any]:
    return {
        "call_id": _storable(data["call_id"]),
        "tool": data["tool"] and _storable(data["tool"]),
        "approved": data["approved"],
        "decided_by": data["by"] and _storable(data["by"]),
    }


def read_runs(connection: sa.Connection, query: sa.Select[Any], skip: int = 0) -> list[RunRecord]:
    """`query` selects from `RECORDS`. Each record is without its first `skip` steps."""
    rows = connection.execute(query).all()
    found = {row.run_id: _record_of(row) for row in rows}
    ids = [] if skip == NO_STEPS else list(found)
    for start in range(0, len(ids), _AT_ONCE):
        _read_steps(connection, ids[start : start + _AT_ONCE], found, skip)
    for run in found.values():
        views: Item = (run.sequel or {}).pop("views", {})
        for number, view in views.items() if run.steps and not skip else ():
            run.steps[int(number)].data["view"] = view
    return list(found.values())


def _record_of(row: Any) -> RunRecord:
    run = RunRecord(
        row.run_id,
        address_of(row),
        row.agent,
        row.status,
        error=row.error,
        created_at=datetime.fromtimestamp(row.created_at, UTC),
        durable=row.durable,
        error_type=row.error_type,
        key_digest=row.key_digest,
        fingerprint=row.fingerprint,
        cancel_requested=row.cancel,
    )
    try:
        run.final_output = row.final_output and parse_json(row.final_output)
        run.sequel = row.sequel and parse_json(row.sequel)
    except ValueError as error:
        _mark_damaged(run, error)
    return run


def _read_steps(
    connection: sa.Connection, ids: Sequence[str], found: Mapping[str, RunRecord], skip: int
) -> None:
    damaged_run_id = None
    for row in connection.execute(_STEPS, {"ids": ids, "skip": skip}).mappings():
        run = found[row["run_id"]]
        if run.run_id == damaged_run_id:
            continue
        try:
            if len(run.steps) + skip == row["number"]:
                run.steps.append(_parse_step(row))
            if row["item"]:
                run.steps[-1].items.append(cast(Item, parse_json(row["item"])))
        except ValueError as error:
            damaged_run_id = run.run_id
            _mark_damaged(run, error)


def _parse_step(row: sa.RowMapping) -> Step:
    key, path, data, *own_items = parse_json(row["data"])
    if row["request_count"] is not None:
        data["usage"] = {name: row[name] for name in _USAGE}
    if "usage" in data or row["model"]:
        data["model"] = row["model"]
    return Step(key, path, row["kind"], row["agent"], own_items, data, row["at"], row["status"])


def _mark_damaged(run: RunRecord, error: ValueError) -> None:
    """Report a row that is not JSON on its own record, so that it does not fail a whole list."""
    logger.error("The stored record of %s is damaged: %s", run.run_id, error)
    run.sequel = None
    run.set_error(PersistenceError(f"The stored record is damaged: {error}"))


def _storable(text: str) -> str:
    """PostgreSQL's text takes no NUL, and neither database a lone surrogate."""
    return text.replace("\0", "\ufffd").encode(errors="replace").decode()
