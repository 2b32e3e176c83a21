"""Run a repeated request once. The first records its reply, and each repeat reads the recording.

Every protocol whose client holds the history uses this. See docs/idempotency.md.
"""

import asyncio
import contextlib
import hashlib
import json
import secrets
import time
from collections.abc import AsyncGenerator, Iterable
from typing import NamedTuple, cast

from agency_swarm.blocking import detached
from agency_swarm.exceptions import PersistenceError
from agency_swarm.run.idempotency import MAX_KEY_LENGTH
from agency_swarm.store import MemoryStore, Store
from agency_swarm.store.replies import (
    MemoryReplyStore,
    ReplyRecord,
    ReplyState,
    ReplyStore,
    ReplyUpdate,
)

from .errors import Refused, logger
from .runs import Runs

KEY_RETENTION_SECONDS = 24 * 3600
MAX_REPLY_BYTES = 32 * 2**20
NO_RETRY_HEADERS = {"x-should-retry": "false"}
"""Stops OpenAI's clients from retrying a 409 or a 5xx."""
CONFLICT_MESSAGE = (
    "This idempotency key was already used for a different request. "
    "Repeat the request unchanged, or use a new key."
)

_REFUSAL_RETENTION_SECONDS = 10
_SAVE_INTERVAL_SECONDS = 0.2
_RENEWAL_INTERVAL_SECONDS = 2
_POLL_INTERVAL_SECONDS = 0.05
_REPLAY_ERRORS = {
    "interrupted": (
        "The first request with this idempotency key was interrupted before its reply was "
        "complete, as when its server process dies. Its tool calls may have taken effect, so it "
        "was not run again. Check their results, and use a new key if it is still needed."
    ),
    "discarded": (
        "This request has already run, and was not run again. Its reply exceeded the server's "
        "limits on recorded replies, so it cannot be sent again."
    ),
}


class RequestIdentity(NamedTuple):
    key: str
    fingerprint: str
    retention_seconds: float = KEY_RETENTION_SECONDS
    is_explicit: bool = True
    """Whether the client chose the key. Otherwise the server derived it from the request."""
    attempt: int | None = None
    """The client's retry count, if that is all that tells a retry from an identical request."""


def compute_digest(*values: object) -> str:
    """Return a hash of JSON values that ignores the order of their keys."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()


def validate_key(key: object, name: str = "Idempotency-Key") -> str:
    if not (isinstance(key, str) and 0 < len(key) <= MAX_KEY_LENGTH and key.isprintable()):
        raise Refused(422, f"{name} must be 1 to {MAX_KEY_LENGTH} printable characters.")
    return key


class ReplyWriter:
    """Buffers the first request's reply. Its owner must call `close` or `release`."""

    def __init__(self, record: ReplyRecord, saver: _ReplySaver) -> None:
        self.record = record
        self.state: ReplyState = "running"
        self.buffer = bytearray()
        self.saved_byte_count = 0
        self.saved_at = time.monotonic()
        self.is_saved = asyncio.Event()
        """Set once the final state is in the store, or could not be written."""
        self._saver = saver
        self._is_too_large = False

    def write(self, data: bytes) -> None:
        if self.saved_byte_count + len(self.buffer) + len(data) > MAX_REPLY_BYTES:
            self._is_too_large = True
        if self.state == "running" and not self._is_too_large:
            self.buffer += data

    def close(self, state: ReplyState = "complete") -> None:
        """Only the first call has an effect. The save happens in the background."""
        if self.state == "running":
            self.state = "discarded" if self._is_too_large else state
            # The replies to keyless requests are many, and share the next periodic save.
            if self.record.attempt is None or state == "refused":
                self._saver.wake()

    async def release(self) -> None:
        """Free the key, since no work began."""
        self.record.retention_seconds = _REFUSAL_RETENTION_SECONDS
        self.close("refused")
        await self.is_saved.wait()


class _ReplySaver:
    """Saves all of a store's open replies in one transaction, for as long as there are any."""

    def __init__(self, store: ReplyStore, runs: Runs, save_interval: float) -> None:
        self.store = store
        self._runs, self._save_interval = runs, save_interval
        self._writers: list[ReplyWriter] = []
        self._task: asyncio.Task[None] | None = None
        self._wakeup = asyncio.Event()

    def create_writer(self, record: ReplyRecord) -> ReplyWriter:
        writer = ReplyWriter(record, self)
        self._writers.append(writer)
        if self._task is None or self._task.done():
            self._wakeup = asyncio.Event()
            self._task = detached(self._save_until_idle())
            self._runs.await_at_shutdown(self._task)
        return writer

    def wake(self) -> None:
        self._wakeup.set()

    async def _save_until_idle(self) -> None:
        while self._writers:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_SAVE_INTERVAL_SECONDS):
                    await self._wakeup.wait()
            self._wakeup.clear()
            now = time.monotonic()
            if due_writers := [writer for writer in self._writers if self._is_due(writer, now)]:
                await self._save(due_writers)

    def _is_due(self, writer: ReplyWriter, now: float) -> bool:
        interval = self._save_interval if writer.buffer else _RENEWAL_INTERVAL_SECONDS
        return writer.state != "running" or now - writer.saved_at >= interval

    async def _save(self, writers: list[ReplyWriter]) -> None:
        updates = [
            ReplyUpdate(each.record, each.state, each.saved_byte_count, bytes(each.buffer))
            for each in writers
        ]
        try:
            await self.store.save(updates)
        except PersistenceError as error:
            # The keys stay used, so a repeat gets an error once the leases have expired.
            logger.warning("%d recorded replies were not saved: %s", len(writers), error)
            for writer in writers:
                writer.close("interrupted")
                writer.is_saved.set()
        for writer, update in zip(writers, updates, strict=True):
            del writer.buffer[: len(update.data)]
            writer.saved_byte_count += len(update.data)
            writer.saved_at = time.monotonic()
            if update.state != "running":
                writer.is_saved.set()
        self._writers = [writer for writer in self._writers if not writer.is_saved.is_set()]


class ReplyReader:
    """A repeat's view of the first request's reply."""

    def __init__(self, store: ReplyStore, reply_id: str) -> None:
        self._store, self._reply_id = store, reply_id
        self._state: ReplyState = "running"
        self._data = b""
        self._offset = 0

    async def wait_for_start(self) -> bool:
        """Wait for the first data. Return False if the request was refused and freed its key."""
        await self._poll()
        return self._state != "refused"

    async def read_chunks(self) -> AsyncGenerator[bytes]:
        """Yield the reply as it was written, in chunks that hold one or more whole writes."""
        while True:
            if self._state not in ("running", "complete"):
                message = _REPLAY_ERRORS.get(self._state, _REPLAY_ERRORS["interrupted"])
                raise Refused(409, message, NO_RETRY_HEADERS)
            if self._data:
                yield self._data
            if self._state == "complete":
                return
            await asyncio.sleep(_POLL_INTERVAL_SECONDS)
            await self._poll()

    async def read_all(self) -> bytes:
        return b"".join([chunk async for chunk in self.read_chunks()])

    async def _poll(self) -> None:
        while True:
            self._state, self._data = await self._store.read(self._reply_id, self._offset)
            self._offset += len(self._data)
            if self._data or self._state != "running":
                return
            await asyncio.sleep(_POLL_INTERVAL_SECONDS)


class Deduplicator:
    """Records replies in `store`'s database, or in memory if it has none."""

    def __init__(self, store: Store | None, runs: Runs) -> None:
        # In memory these are two stores, so that keyless traffic never evicts a client's key.
        self._explicit = _ReplySaver(open_reply_store(store), runs, _SAVE_INTERVAL_SECONDS)
        self._derived = _ReplySaver(open_reply_store(store), runs, _RENEWAL_INTERVAL_SECONDS)

    async def claim(self, identity: RequestIdentity) -> ReplyWriter | ReplyReader:
        """Return a writer if the request is to run, or a reader if it repeats an earlier one."""
        key, fingerprint, retention_seconds, is_explicit, attempt = identity
        saver = self._explicit if is_explicit else self._derived
        while True:
            record = ReplyRecord(
                secrets.token_hex(16), key, fingerprint, retention_seconds, attempt
            )
            owner = await saver.store.claim_retry(key, attempt) if attempt else None
            if owner is None or owner.state == "refused":
                owner = await saver.store.insert(record)
            if owner.reply_id == record.reply_id:
                return saver.create_writer(record)
            if owner.fingerprint != fingerprint:
                raise Refused(422, CONFLICT_MESSAGE)
            reader = ReplyReader(saver.store, owner.reply_id)
            if await reader.wait_for_start():
                return reader


def find_database_store(stores: Iterable[Store]) -> Store | None:
    return next((store for store in stores if not isinstance(store, MemoryStore)), None)


def open_reply_store(store: Store | None) -> ReplyStore:
    if store is None or isinstance(store, MemoryStore):
        return MemoryReplyStore()
    from agency_swarm.store.sql import SQLReplyStore, SQLStore

    return SQLReplyStore(cast(SQLStore, store).database)
