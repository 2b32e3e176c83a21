"""The default store, which lasts as long as its agency."""

import dataclasses
import weakref
from collections import OrderedDict
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from typing import Any

from agency_swarm.history.items import Item
from agency_swarm.records import Address, DecisionRecord, RunFilter, RunRecord, Spending, ThreadInfo

from .accounts import AccountArchive
from .base import Store
from .feed import Feed
from .thread_manager import LoadCallback, SaveCallback, ThreadManager

_FINISHED_RUNS_KEPT = 1000


class _Records:
    def __init__(self) -> None:
        self.unfinished: dict[str, tuple[RunRecord, ThreadManager]] = {}
        self.finished: OrderedDict[str, RunRecord] = OrderedDict()
        self.keyed: dict[str, RunRecord] = {}
        """Finished runs with an idempotency key. Evicting one would let its request run again."""
        self.run_ids_by_key: dict[tuple[Address, str | None], str] = {}
        self.feeds: dict[str, Feed] = {}
        self.archive = AccountArchive()
        self.chats: dict[Address, _Thread] = {}
        """The threads that have content. Any other lives only while it is referenced."""
        self.deleted_after_pause: set[Address] = set()
        """Deleted threads that a `RunState` may still refer to, and must not restore."""

    def all(self) -> list[RunRecord]:
        unfinished = [run for run, _ in list(self.unfinished.values())]
        return [*list(self.finished.values()), *list(self.keyed.values()), *unfinished]

    def remove(self, runs: Iterable[RunRecord]) -> None:
        for run in runs:
            for records in (self.finished, self.keyed, self.unfinished, self.feeds):
                records.pop(run.run_id, None)
            self.run_ids_by_key.pop((run.address, run.key_digest), None)
            self.archive.add(run)


class _Thread(ThreadManager):
    def __init__(
        self,
        records: _Records,
        address: Address,
        load: LoadCallback | None = None,
        save: SaveCallback | None = None,
    ) -> None:
        super().__init__(load, save)
        self._records = records
        self._address = address
        self.title: str | None = None
        self.made_at = datetime.now(UTC)
        self.has_paused = False
        self.was_cleared = address in records.deleted_after_pause

    def retain(self) -> None:
        if self._address.listed:
            self._records.chats[self._address] = self

    def append(self, items: list[Item]) -> None:
        super().append(items)
        self.retain()

    def replace_messages(self, messages: Iterable[Mapping[str, Any]]) -> None:
        super().replace_messages(messages)
        self.retain()

    async def open_feed(self, run_id: str) -> Feed:
        return self._records.feeds.setdefault(run_id, Feed())

    def info(self, address: Address) -> ThreadInfo | None:
        if not address.thread_id or not ((items := self.record.items) or self.title is not None):
            return None
        written = _time_of(items[-1]) if items else self.made_at
        return ThreadInfo(address.thread_id, address.user, self.title, len(items), written)

    def keep(self, run: RunRecord) -> None:
        super().keep(run)
        records = self._records
        if run.key_digest:
            records.run_ids_by_key[run.address, run.key_digest] = run.run_id
        records.finished.pop(run.run_id, None)
        records.unfinished.pop(run.run_id, None)
        if run.status in ("running", "waiting"):
            records.unfinished[run.run_id] = run, self
            self.has_paused |= run.status == "waiting"
        elif run.key_digest:
            records.keyed[run.run_id] = run
        else:
            records.finished[run.run_id] = run
            if len(records.finished) > _FINISHED_RUNS_KEPT:
                records.remove([next(iter(records.finished.values()))])


class MemoryStore(Store):
    def __init__(self, load: LoadCallback | None, save: SaveCallback | None) -> None:
        """The callbacks are those of the default thread."""
        self._records = _Records()
        self._chats = self._records.chats
        self._default = _Thread(self._records, Address(), load, save)
        self._in_use = weakref.WeakValueDictionary({Address(): self._default})

    def thread(self, address: Address) -> _Thread:
        threads = self._in_use
        return threads.get(address) or threads.setdefault(address, _Thread(self._records, address))

    async def threads(self, user: str | None, limit: int, offset: int) -> list[ThreadInfo]:
        found = [
            info
            for address, thread in list(self._chats.items())
            if address.user == user and (info := thread.info(address))
        ]
        return sorted(found, key=lambda info: info.updated_at, reverse=True)[
            offset : offset + limit
        ]

    async def find_thread(self, address: Address) -> ThreadInfo | None:
        return thread.info(address) if (thread := self._chats.get(address)) else None

    async def set_title(self, address: Address, title: str | None) -> None:
        thread = self.thread(address)
        thread.title = title
        thread.retain()

    async def delete(self, address: Address) -> None:
        async with (thread := self.thread(address)).turn():
            thread.reset()
            thread.title = None
            self._chats.pop(address, None)
            if thread.has_paused:
                self._records.deleted_after_pause.add(address)
            self._records.remove([run for run in self._records.all() if run.address == address])

    async def runs(self, wanted: RunFilter) -> list[RunRecord]:
        found = [
            run
            for run in self._records.all()
            if wanted.user in (None, run.user)
            and wanted.thread_id in (None, run.thread_id)
            and wanted.status in (None, run.status)
            and _within(run.created_at.timestamp(), wanted.since, wanted.until)
        ]
        found.sort(key=lambda run: run.created_at, reverse=True)
        return [_snapshot(run) for run in found[wanted.offset :][: wanted.limit]]

    async def get_run(self, run_id: str, skip: int = 0) -> RunRecord | None:
        records = self._records
        finished = records.finished.get(run_id) or records.keyed.get(run_id)
        run = finished or records.unfinished.get(run_id, (None,))[0]
        return run and _snapshot(run, skip)

    async def find_run_by_key(self, address: Address, key_digest: str) -> RunRecord | None:
        run_id = self._records.run_ids_by_key.get((address, key_digest))
        return await self.get_run(run_id) if run_id else None

    async def events(self, run_id: str, after: int) -> list[bytes]:
        return self._records.feeds.get(run_id, Feed()).events[after:]

    async def spending(self, since: datetime | None, until: datetime | None) -> Iterable[Spending]:
        spending = self._records.archive.iter_spending(self._records.all())
        return [each for at, each in spending if _within(at, since, until)]

    async def list_decisions(self, run_filter: RunFilter) -> list[DecisionRecord]:
        found = [
            decision
            for decision in self._records.archive.list_decisions(self._records.all())
            if run_filter.user in (None, decision.user)
            and run_filter.thread_id in (None, decision.thread_id)
            and _within(decision.decided_at.timestamp(), run_filter.since, run_filter.until)
        ]
        found.sort(key=lambda decision: decision.decided_at, reverse=True)
        return found[run_filter.offset :][: run_filter.limit]

    async def prune(self, before: datetime) -> int:
        finished = [*self._records.finished.values(), *self._records.keyed.values()]
        old = [run for run in finished if run.created_at < before]
        self._records.remove(old)
        return len(old)


def _snapshot(run: RunRecord, skip: int = 0) -> RunRecord:
    return dataclasses.replace(run, steps=run.steps[skip:])


def _within(seconds: float, since: datetime | None, until: datetime | None) -> bool:
    return (not since or since.timestamp() <= seconds) and (
        not until or seconds < until.timestamp()
    )


def _time_of(item: dict[str, object]) -> datetime:
    stamp = item.get("timestamp")
    return datetime.fromtimestamp(stamp / 1e6 if isinstance(stamp, int) else 0, UTC)
