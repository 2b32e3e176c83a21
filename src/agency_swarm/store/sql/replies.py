"""Recorded replies in a database, so that a repeated request can reach any process."""

import itertools
import time
from collections.abc import Collection, Sequence
from typing import Any

import sqlalchemy as sa

from agency_swarm.store.replies import ReplyRecord, ReplyState, ReplyUpdate

from . import leases
from .cursor import Cursor
from .database import Database
from .schema import metadata

_PRUNE_INTERVAL_SECONDS = 60
_KEYS_PER_QUERY = 500

replies = sa.Table(
    "agency_replies",
    metadata,
    sa.Column("reply_id", sa.Text, primary_key=True),
    sa.Column("key", sa.Text, nullable=False),
    # Empty if the key is unique, and otherwise `reply_id`.
    sa.Column("discriminator", sa.Text, nullable=False),
    sa.Column("fingerprint", sa.Text, nullable=False),
    sa.Column("retention_seconds", sa.Double, nullable=False),
    sa.Column("attempt", sa.Integer),
    sa.Column("state", sa.Text, nullable=False),
    sa.Column("lease_until", sa.Double, nullable=False),
    sa.Column("expires_at", sa.Double, nullable=False, index=True),
    sa.UniqueConstraint("key", "discriminator"),
)
reply_chunks = sa.Table(
    "agency_reply_chunks",
    metadata,
    sa.Column(
        "reply_id", sa.Text, sa.ForeignKey(replies.c.reply_id, ondelete="CASCADE"), primary_key=True
    ),
    sa.Column("start_offset", sa.Integer, primary_key=True),
    sa.Column("data", sa.LargeBinary, nullable=False),
)
_RECORD_COLUMNS = replies.c[
    "reply_id", "key", "fingerprint", "retention_seconds", "attempt", "state"
]
_IS_REFUSED = replies.c.state == sa.literal_column("'refused'")


class SQLReplyStore:
    """A running reply whose lease has expired is reported as interrupted. Its key stays used."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._next_prune_at = 0.0
        now, columns = database.now, replies.c
        deadlines: dict[str, Any] = {
            "lease_until": now + sa.bindparam("lease_seconds", type_=sa.Double),
            "expires_at": now + sa.bindparam("seconds_to_live", type_=sa.Double),
        }
        has_unique_key = (columns.key == sa.bindparam("unique_key")) & columns.attempt.is_(None)
        is_expired = columns.expires_at < now
        self._insert = database.insert(replies).values(deadlines).on_conflict_do_nothing()
        self._select_owner = sa.select(*_RECORD_COLUMNS).where(has_unique_key)
        self._free_key = replies.delete().where(has_unique_key, is_expired | _IS_REFUSED)
        self._update = replies.update().where(columns.reply_id == sa.bindparam("id"))
        self._update = self._update.values(deadlines)
        self._prune = replies.delete().where(is_expired)
        self._insert_chunk = database.insert(reply_chunks).on_conflict_do_nothing()

    async def insert(self, record: ReplyRecord) -> ReplyRecord:
        row = {column.name: getattr(record, column.name) for column in _RECORD_COLUMNS}
        row["discriminator"] = "" if record.attempt is None else record.reply_id
        row |= _build_durations(record)

        def insert_row(cursor: Cursor) -> ReplyRecord:
            if record.attempt is not None:
                cursor.execute(self._insert, row)
                return record
            key = {"unique_key": record.key}
            while True:  # another process may free the key between two of these statements
                cursor.execute(self._free_key, key)
                cursor.execute(self._insert, row)
                if owners := cursor.execute(self._select_owner, key).fetchall():
                    return ReplyRecord(*owners[0])

        return await self._database.write_directly(insert_row)

    async def claim_retry(self, key: str, attempt: int) -> ReplyRecord | None:
        columns, now = replies.c, self._database.now
        is_candidate = (
            (columns.key == key) & (columns.attempt < attempt) & (columns.expires_at > now)
        )
        priority = sa.case((_IS_REFUSED, 0), (columns.state == "running", 1), else_=2)
        select_best = (
            sa.select(*_RECORD_COLUMNS)
            .where(is_candidate)
            .order_by(priority, columns.expires_at.desc())
            .limit(1)
        )
        claim = replies.update().values(attempt=attempt, expires_at=now + columns.retention_seconds)

        def claim_row(connection: sa.Connection) -> ReplyRecord | None:
            while row := connection.execute(select_best).first():
                record = ReplyRecord(*row)
                statement = replies.delete() if record.state == "refused" else claim
                is_unclaimed = (columns.reply_id == record.reply_id) & is_candidate
                if connection.execute(statement.where(is_unclaimed)).rowcount:
                    return record
            return None

        return await self._database.write(claim_row)

    async def save(self, updates: Sequence[ReplyUpdate]) -> None:
        rows = [
            {"id": update.record.reply_id, "state": update.state, **_build_durations(update.record)}
            for update in updates
        ]
        chunks = [
            {"reply_id": record.reply_id, "start_offset": offset, "data": data}
            for record, _, offset, data in updates
            if data
        ]
        should_prune = time.monotonic() >= self._next_prune_at

        def save_rows(cursor: Cursor) -> None:
            if should_prune:
                cursor.execute(self._prune, {})
            # The row of a process that was suspended for its whole retention has been pruned.
            saved_ids = {row["id"] for row in rows if cursor.execute(self._update, row).rowcount}
            saved_chunks = [chunk for chunk in chunks if chunk["reply_id"] in saved_ids]
            cursor.execute_many(self._insert_chunk, saved_chunks)

        if should_prune:
            self._next_prune_at = time.monotonic() + _PRUNE_INTERVAL_SECONDS
        await self._database.write_directly(save_rows)

    async def read(self, reply_id: str, offset: int) -> tuple[ReplyState, bytes]:
        columns, chunks = replies.c, reply_chunks.c
        is_dead = (columns.state == "running") & (columns.lease_until < self._database.now)
        select_state = sa.select(sa.case((is_dead, "interrupted"), else_=columns.state))
        select_data = sa.select(chunks.data).order_by(chunks.start_offset)
        is_unread = (chunks.reply_id == reply_id) & (chunks.start_offset >= offset)

        def read_rows(connection: sa.Connection) -> tuple[ReplyState, bytes]:
            # The state comes first: if it is final, the data that is read after it is complete.
            state = connection.scalar(select_state.where(columns.reply_id == reply_id))
            return state or "refused", b"".join(connection.scalars(select_data.where(is_unread)))

        return await self._database.read(read_rows)

    async def filter_used_keys(self, keys: Collection[str]) -> set[str]:
        def read_keys(connection: sa.Connection) -> set[str]:
            batches = itertools.batched(keys, _KEYS_PER_QUERY, strict=False)
            queries = (sa.select(replies.c.key).where(replies.c.key.in_(b)) for b in batches)
            return {key for query in queries for key in connection.scalars(query)}

        return await self._database.read(read_keys)


def _build_durations(record: ReplyRecord) -> dict[str, float]:
    return {"lease_seconds": leases.LEASE_SECONDS, "seconds_to_live": record.retention_seconds}
