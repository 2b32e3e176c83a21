"""What every store does."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from datetime import datetime

from agency_swarm.records import Address, DecisionRecord, RunFilter, RunRecord, Spending, ThreadInfo

from .thread_manager import ThreadManager

_LONGEST_NAME = 255


def check_name(name: object) -> None:
    """Refuse what cannot be a thread's id or user."""
    if not isinstance(name, str):
        raise TypeError("A thread's id and user are text. Convert them with str(...).")
    if not (0 < len(name) <= _LONGEST_NAME and name.isprintable()):
        raise ValueError(
            f"A thread's id and user cannot be empty, and are at most {_LONGEST_NAME} "
            f"printable characters. {name[:50]!r} is not."
        )


class Store(ABC):
    """One agency's threads and runs, and the usage and decision records that outlive them."""

    @abstractmethod
    def thread(self, address: Address) -> ThreadManager:
        """Return this process's copy of a thread. Nothing is read or made until it is used."""

    @abstractmethod
    async def threads(self, user: str | None, limit: int, offset: int) -> list[ThreadInfo]:
        """Return a user's chats, the most recently written first."""

    @abstractmethod
    async def find_thread(self, address: Address) -> ThreadInfo | None:
        """Return None for a chat that has neither an item nor a title."""

    @abstractmethod
    async def set_title(self, address: Address, title: str | None) -> None: ...

    @abstractmethod
    async def delete(self, address: Address) -> None:
        """Remove a thread and its runs, once no turn is running on it."""

    @abstractmethod
    async def runs(self, wanted: RunFilter) -> list[RunRecord]:
        """Return the matching records, the newest first."""

    @abstractmethod
    async def get_run(self, run_id: str, skip: int = 0) -> RunRecord | None:
        """The record is without its first `skip` steps."""

    @abstractmethod
    async def find_run_by_key(self, address: Address, key_digest: str) -> RunRecord | None: ...

    @abstractmethod
    async def events(self, run_id: str, after: int) -> list[bytes]:
        """Return what is saved of a run's feed, leaving out its first `after` events."""

    @abstractmethod
    async def spending(
        self, since: datetime | None, until: datetime | None
    ) -> Iterable[Spending]: ...

    @abstractmethod
    async def list_decisions(self, run_filter: RunFilter) -> list[DecisionRecord]:
        """Return the matching decisions, the newest first. `run_filter.status` is not used."""

    @abstractmethod
    async def prune(self, before: datetime) -> int:
        """Remove the records of finished runs that began earlier, and return how many."""
