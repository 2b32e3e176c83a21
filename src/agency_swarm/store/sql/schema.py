"""The tables of the current schema version."""

from typing import Any

import sqlalchemy as sa

metadata = sa.MetaData()
# SQLite numbers rows by itself only in a column declared as INTEGER.
_Key = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
TOKENS = (
    *("request_count", "input_tokens", "cached_tokens", "cache_write_tokens"),
    *("output_tokens", "reasoning_tokens", "total_tokens"),
)

THREAD_ADDRESS = ("user_id", "thread_id", "listed", "agency")

version = sa.Table("agency_version", metadata, sa.Column("version", sa.Integer, nullable=False))
threads = sa.Table(
    "agency_threads",
    metadata,
    sa.Column("key", _Key, primary_key=True),
    # Empty for no user, and for the default thread.
    sa.Column("user_id", sa.Text, nullable=False),
    sa.Column("thread_id", sa.Text, nullable=False),
    sa.Column("listed", sa.Boolean, nullable=False),
    sa.Column("title", sa.Text),
    sa.Column("length", sa.Integer, nullable=False, server_default="0"),
    sa.Column("updated_at", sa.Double, nullable=False, server_default="0"),
    # JSON: the context, the usage, the waiting runs, and where each conversation's replay starts.
    sa.Column("state", sa.Text, nullable=False, server_default="{}"),
    sa.Column("lease", sa.Text),
    sa.Column("lease_until", sa.Double),
    # The agency's name, or empty for none. NULL in a thread from schema version 1, which had no
    # owners: every agency sees it, until one writes to it.
    sa.Column("agency", sa.Text),
    sa.UniqueConstraint(*THREAD_ADDRESS, name="agency_threads_address"),
    # Or a thread made after a deletion could take the old key, and pass for a cached copy.
    sqlite_autoincrement=True,
)
items = sa.Table(
    "agency_items",
    metadata,
    sa.Column("thread", _Key, sa.ForeignKey(threads.c.key, ondelete="CASCADE"), primary_key=True),
    sa.Column("position", sa.Integer, primary_key=True),
    sa.Column("conversation", sa.Text, nullable=False),
    sa.Column("item", sa.Text, nullable=False),
    sa.Index("agency_items_by_conversation", "thread", "conversation", "position"),
)
runs = sa.Table(
    "agency_runs",
    metadata,
    sa.Column("run_id", sa.Text, primary_key=True),
    sa.Column(
        "thread", _Key, sa.ForeignKey(threads.c.key, ondelete="CASCADE"), nullable=False, index=True
    ),
    sa.Column("agent", sa.Text, nullable=False),
    sa.Column("status", sa.Text, nullable=False),
    sa.Column("created_at", sa.Double, nullable=False, index=True),
    sa.Column("final_output", sa.Text),
    sa.Column("error", sa.Text),
    sa.Column("sequel", sa.Text),
    # That of the turn which last wrote the row. A running run is alive while its thread has it.
    sa.Column("lease", sa.Text),
    sa.Column("durable", sa.Boolean, nullable=False),
    sa.Column("dispatched", sa.Boolean, nullable=False, server_default=sa.false()),
    sa.Column("cancel", sa.Boolean, nullable=False, server_default=sa.false()),
    sa.Column("error_type", sa.Text),
    sa.Column("key_digest", sa.Text),
    sa.Column("fingerprint", sa.Text),
    # Set while a worker's code cannot continue the run: when to offer it to the workers again.
    sa.Column("retry_at", sa.Double),
    sa.Index("agency_runs_by_status", "status", "created_at"),
)
runs_by_key = sa.Index(
    "agency_runs_by_key",
    runs.c.thread,
    runs.c.key_digest,
    unique=True,
    sqlite_where=runs.c.key_digest.is_not(None),
    postgresql_where=runs.c.key_digest.is_not(None),
)
steps = sa.Table(
    "agency_steps",
    metadata,
    sa.Column(
        "run_id", sa.Text, sa.ForeignKey(runs.c.run_id, ondelete="CASCADE"), primary_key=True
    ),
    sa.Column("number", sa.Integer, primary_key=True),
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("agent", sa.Text, nullable=False),
    sa.Column("at", sa.Double, nullable=False),
    # Its items are the thread's from `first` up to `last`.
    sa.Column("first", sa.Integer),
    sa.Column("last", sa.Integer),
    sa.Column("data", sa.Text, nullable=False),
    sa.Column("model", sa.Text),
    *(sa.Column(name, sa.Integer) for name in TOKENS),
    sa.Column("total_cost", sa.Double),
    sa.Column("status", sa.Text, nullable=False, server_default="succeeded"),
    sqlite_with_rowid=False,
)
events = sa.Table(
    "agency_events",
    metadata,
    sa.Column(
        "run_id", sa.Text, sa.ForeignKey(runs.c.run_id, ondelete="CASCADE"), primary_key=True
    ),
    # The number of the last of `lines`, which are consecutive events of the run's feed.
    sa.Column("last", sa.Integer, primary_key=True),
    sa.Column("lines", sa.Text, nullable=False),
)


def _define_account_table(name: str, *columns: sa.Column[Any]) -> sa.Table:
    """Define a table with one row for a step. It has no foreign key and no message content."""
    return sa.Table(
        name,
        metadata,
        sa.Column("run_id", sa.Text, primary_key=True),
        sa.Column("number", sa.Integer, primary_key=True),
        sa.Column("agency", sa.Text),
        sa.Column("user_id", sa.Text, nullable=False),
        sa.Column("thread_id", sa.Text, nullable=False),
        sa.Column("agent", sa.Text, nullable=False),
        sa.Column("at", sa.Double, nullable=False, index=True),
        *columns,
        sqlite_with_rowid=False,
    )


usage = _define_account_table(
    "agency_usage",
    sa.Column("model", sa.Text),
    *(sa.Column(name, sa.Integer, nullable=False) for name in TOKENS),
    sa.Column("total_cost", sa.Double),
)
decisions = _define_account_table(
    "agency_decisions",
    sa.Column("call_id", sa.Text, nullable=False),
    sa.Column("tool", sa.Text),
    sa.Column("approved", sa.Boolean, nullable=False),
    sa.Column("decided_by", sa.Text),
)
