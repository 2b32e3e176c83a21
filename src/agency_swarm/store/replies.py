"""Recorded replies, which a server sends again when a client repeats a request."""

import time
from collections import OrderedDict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Protocol

type ReplyState = Literal["running", "complete", "refused", "interrupted", "discarded"]
"""`refused`: no work began. `interrupted`: work began, and its reply was never completed.
`discarded`: the work finished, but a size limit kept its reply from being stored."""

MAX_MEMORY_RECORDS = 100_000
MAX_MEMORY_BYTES = 64 * 2**20


@dataclass(slots=True)
class ReplyRecord:
    reply_id: str
    key: str
    """A digest of the caller, the route and what identifies the request."""
    fingerprint: str
    retention_seconds: float
    """Counted from the last write."""
    attempt: int | None = None
    """The client's retry count if several records may share `key`. None if `key` is unique."""
    state: ReplyState = "running"


class ReplyUpdate(NamedTuple):
    record: ReplyRecord
    state: ReplyState
    offset: int
    data: bytes


class ReplyStore(Protocol):
    async def insert(self, record: ReplyRecord) -> ReplyRecord:
        """Return the record that owns the unique key: `record`, or an earlier one."""
        ...

    async def claim_retry(self, key: str, attempt: int) -> ReplyRecord | None:
        """Return the record of an earlier attempt, and raise its `attempt` so it is claimed once.

        Identical requests share `key`. The order is: refused, running, and then the newest.
        """
        ...

    async def save(self, updates: Sequence[ReplyUpdate]) -> None:
        """Append data, set states, and renew the records' leases. It can be repeated."""
        ...

    async def read(self, reply_id: str, offset: int) -> tuple[ReplyState, bytes]:
        """Return the state, and the data from `offset`, which an earlier read ended at."""
        ...

    async def filter_used_keys(self, keys: Collection[str]) -> set[str]:
        """Return those of `keys` that have a record."""
        ...


@dataclass(slots=True)
class _Entry:
    record: ReplyRecord
    expires_at: float
    data: bytearray = field(default_factory=bytearray)

    def is_expired(self) -> bool:
        return self.record.state != "running" and self.expires_at < time.monotonic()

    def renew(self) -> None:
        self.expires_at = time.monotonic() + self.record.retention_seconds


class MemoryReplyStore:
    """Past `MAX_MEMORY_BYTES` the oldest replies are discarded, and their keys stay used."""

    def __init__(self) -> None:
        self._entries: dict[str, _Entry] = {}
        self._entries_by_key: dict[str, dict[str, _Entry]] = {}
        self._finished = OrderedDict[str, _Entry]()
        self._finished_with_data = OrderedDict[str, _Entry]()
        self._byte_count = 0

    async def insert(self, record: ReplyRecord) -> ReplyRecord:
        if record.attempt is None:
            for entry in list(self._get_entries(record.key)):
                if not (entry.is_expired() or entry.record.state == "refused"):
                    return entry.record
                self._remove(entry)
        entry = self._entries[record.reply_id] = _Entry(record, 0)
        self._entries_by_key.setdefault(record.key, {})[record.reply_id] = entry
        return record

    async def claim_retry(self, key: str, attempt: int) -> ReplyRecord | None:
        candidates = [
            entry
            for entry in self._get_entries(key)
            if (entry.record.attempt or 0) < attempt and not entry.is_expired()
        ]
        if not candidates:
            return None
        priorities = {"refused": 0, "running": 1}
        entry = min(reversed(candidates), key=lambda each: priorities.get(each.record.state, 2))
        if entry.record.state == "refused":
            self._remove(entry)
        entry.record.attempt = attempt
        entry.renew()
        return entry.record

    async def save(self, updates: Sequence[ReplyUpdate]) -> None:
        for record, state, _, data in updates:
            entry = self._entries[record.reply_id]
            entry.record.state = state
            entry.data += data
            entry.renew()
            if state != "running":
                self._finished[record.reply_id] = self._finished_with_data[record.reply_id] = entry
                self._byte_count += len(entry.data)
        self._evict()

    async def read(self, reply_id: str, offset: int) -> tuple[ReplyState, bytes]:
        if (entry := self._entries.get(reply_id)) is None:
            return "refused", b""
        return entry.record.state, bytes(entry.data[offset:])

    async def filter_used_keys(self, keys: Collection[str]) -> set[str]:
        return {key for key in keys if key in self._entries_by_key}

    def _get_entries(self, key: str) -> Iterable[_Entry]:
        return self._entries_by_key.get(key, {}).values()

    def _evict(self) -> None:
        while self._finished:
            oldest = next(iter(self._finished.values()))
            if len(self._finished) <= MAX_MEMORY_RECORDS and not oldest.is_expired():
                break
            self._remove(oldest)
        while self._byte_count > MAX_MEMORY_BYTES:
            _, oldest = self._finished_with_data.popitem(last=False)
            self._byte_count -= len(oldest.data)
            oldest.data.clear()
            if oldest.record.state == "complete":
                oldest.record.state = "discarded"

    def _remove(self, entry: _Entry) -> None:
        reply_id, key = entry.record.reply_id, entry.record.key
        del self._entries[reply_id], self._finished[reply_id], self._entries_by_key[key][reply_id]
        if not self._entries_by_key[key]:
            del self._entries_by_key[key]
        self._finished_with_data.pop(reply_id, None)
        self._byte_count -= len(entry.data)
