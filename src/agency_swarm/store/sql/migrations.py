"""Create the tables, or bring a database of an earlier schema version up to them."""

import json
from collections.abc import Callable, Iterator
from typing import Any

import sqlalchemy as sa
from sqlalchemy.schema import CreateColumn

from agency_swarm.exceptions import PersistenceError
from agency_swarm.history.version1 import OUTPUT_PREFIXES, upgrade_item

from . import rows
from .schema import (
    TOKENS,
    decisions,
    events,
    items,
    metadata,
    runs,
    runs_by_key,
    steps,
    threads,
    usage,
    version,
)

_MIGRATION_LOCK = 0x6167656E6379
_PAGE_SIZE = 500


def migrate(connection: sa.Connection) -> None:
    """Create or upgrade the tables in one transaction, while other processes wait.

    This turns SQLite's foreign keys off, so the caller must discard `connection` afterwards.
    """
    current = len(MIGRATIONS) + 1
    if connection.dialect.name == "sqlite":
        # Otherwise, dropping a table in order to rebuild it would cascade to its children.
        connection.exec_driver_sql("PRAGMA foreign_keys = OFF")
        connection.exec_driver_sql("BEGIN IMMEDIATE")
    else:
        connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
    if not sa.inspect(connection).has_table(version.name):
        metadata.create_all(connection)
        connection.execute(version.insert().values(version=current))
    found: int = connection.execute(sa.select(version.c.version)).scalar_one()
    if found > current:
        raise PersistenceError(
            f"The store has schema version {found}, and this agency-swarm knows up to {current}. "
            "Upgrade agency-swarm."
        )
    for number, migration in enumerate(MIGRATIONS[found - 1 :], found + 1):
        migration(connection)
        connection.execute(version.update().values(version=number))


def _upgrade_to_version_2(connection: sa.Connection) -> None:
    _add_agency_to_threads(connection)
    for column in (*runs.c["error_type", "key_digest", "fingerprint", "retry_at"], steps.c.status):
        _add_column(connection, column)
    runs_by_key.create(connection)
    metadata.create_all(connection)
    _list_waiting_runs(connection)
    _add_error_types(connection)
    _add_statuses(connection)
    _hide_member_errors(connection)
    _copy_usage(connection)
    _copy_decisions(connection)
    # Each agency now has a queue of its own, to which its workers dispatch these again.
    connection.execute(runs.update().where(runs.c.dispatched).values(dispatched=False))


def _add_column(connection: sa.Connection, column: sa.ColumnElement[Any]) -> None:
    assert isinstance(column, sa.Column)
    definition = CreateColumn(column).compile(connection)
    connection.exec_driver_sql(f"ALTER TABLE {column.table.name} ADD COLUMN {definition}")


def _add_agency_to_threads(connection: sa.Connection) -> None:
    if connection.dialect.name != "sqlite":
        _add_column(connection, threads.c.agency)
        connection.exec_driver_sql(
            "ALTER TABLE agency_threads "
            "DROP CONSTRAINT agency_threads_user_id_thread_id_listed_key, "
            "ADD CONSTRAINT agency_threads_address UNIQUE (user_id, thread_id, listed, agency)"
        )
        return
    # SQLite cannot alter a constraint. This is its documented procedure to rebuild a table.
    rebuilt = threads.to_metadata(sa.MetaData(), name="agency_threads_rebuilt")
    rebuilt.create(connection)
    columns = [column for column in threads.c if column.name != "agency"]
    names = [column.name for column in columns]
    connection.execute(rebuilt.insert().from_select(names, sa.select(*columns)))
    threads.drop(connection)
    connection.exec_driver_sql(f"ALTER TABLE {rebuilt.name} RENAME TO {threads.name}")


def _iter_rows(
    connection: sa.Connection, query: sa.Select[*tuple[Any, ...]], table: sa.Table
) -> Iterator[Any]:
    """Yield the rows of `query` a page at a time, in the order of `table`'s primary key."""
    key = list(table.primary_key)
    page = first_page = query.order_by(*key).limit(_PAGE_SIZE)
    while found := connection.execute(page).all():
        yield from found
        last_key = [getattr(found[-1], column.name) for column in key]
        page = first_page.where(sa.tuple_(*key) > sa.tuple_(*last_key))


def _update_row(connection: sa.Connection, table: sa.Table, row: Any, **values: object) -> None:
    key = [column == getattr(row, column.name) for column in table.primary_key]
    connection.execute(table.update().where(*key).values(values))


def _list_waiting_runs(connection: sa.Connection) -> None:
    query = sa.select(threads.c.key, threads.c.state, runs.c.run_id).join_from(runs, threads)
    for row in _iter_rows(connection, query.where(runs.c.status == "waiting"), runs):
        state = json.loads(row.state) | {"waiting": [row.run_id]}
        _update_row(connection, threads, row, state=json.dumps(state))


def _add_error_types(connection: sa.Connection) -> None:
    query = sa.select(runs.c.run_id, runs.c.error).where(runs.c.status == "failed")
    for row in _iter_rows(connection, query, runs):
        if (name := (row.error or "").partition(":")[0]).isidentifier():
            _update_row(connection, runs, row, error_type=name)


def _add_statuses(connection: sa.Connection) -> None:
    candidates = sa.or_(*(items.c.item.contains(f'"{prefix}') for prefix in OUTPUT_PREFIXES))
    for row in _iter_rows(connection, sa.select(items).where(candidates), items):
        item = upgrade_item(json.loads(row.item))
        if status := item.get("step_status"):
            _update_row(connection, items, row, item=rows.text_of(item))
            thread_runs = sa.select(runs.c.run_id).where(runs.c.thread == row.thread)
            own_step = steps.c.run_id.in_(thread_runs) & (steps.c.first == row.position)
            connection.execute(steps.update().where(own_step).values(status=status))


def _hide_member_errors(connection: sa.Connection) -> None:
    """Remove exception text from structures' answers. It stays in the member's own end step."""
    query = sa.select(steps, runs.c.thread).join_from(steps, runs)
    query = query.where(steps.c.kind == "end", steps.c.data.contains('"late":false'))
    for row in _iter_rows(connection, query, steps):
        _, _, data, *_ = json.loads(row.data)
        if not data.get("error"):
            continue
        private, public = (
            rows.text_of(f"Error: {reason}")[1:-1]
            for reason in (data["error"], f"{row.agent} failed.")
        )
        is_final_note = (steps.c.kind == "note") & steps.c.data.contains('"said":')
        for column, condition in (
            (runs.c.final_output, runs.c.run_id == row.run_id),
            (steps.c.data, (steps.c.run_id == row.run_id) & is_final_note),
            (events.c.lines, events.c.run_id == row.run_id),
            (items.c.item, items.c.thread == row.thread),
        ):
            update = column.table.update().where(
                condition, column.contains(private, autoescape=True)
            )
            connection.execute(update.values({column: sa.func.replace(column, private, public)}))


_STEPS_WITH_OWNER = (
    sa.select(steps, threads.c.user_id)
    .add_columns(sa.case((threads.c.listed, threads.c.thread_id), else_="").label("thread_id"))
    .select_from(steps.join(runs).join(threads))
)
_ACCOUNT_COLUMNS = ("run_id", "number", "user_id", "thread_id", "agent", "at")


def _copy_usage(connection: sa.Connection) -> None:
    charged = _STEPS_WITH_OWNER.where(steps.c.request_count.is_not(None)).subquery()
    names = [*_ACCOUNT_COLUMNS, "model", *TOKENS, "total_cost"]
    connection.execute(usage.insert().from_select(names, sa.select(*charged.c[*names])))


def _copy_decisions(connection: sa.Connection) -> None:
    for row in _iter_rows(connection, _STEPS_WITH_OWNER.where(steps.c.kind == "decision"), steps):
        key, _, data = json.loads(row.data)
        account = {name: getattr(row, name) for name in _ACCOUNT_COLUMNS}
        connection.execute(decisions.insert(), account | rows.build_decision_columns(data))
        if not data["approved"]:
            has_key = steps.c.data.startswith(rows.text_of([key])[:-1], autoescape=True)
            own_steps = steps.update().where(steps.c.run_id == row.run_id, steps.c.kind == "tool")
            connection.execute(own_steps.where(has_key).values(status="rejected"))


# The nth takes a database from version n to n + 1. They are never edited once released.
MIGRATIONS: list[Callable[[sa.Connection], object]] = [_upgrade_to_version_2]
