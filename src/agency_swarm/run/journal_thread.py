"""The conversations of a structure's member or an `as_tool` agent, which are in no chat."""

from collections.abc import Awaitable, Sequence

from agency_swarm.history.items import Item
from agency_swarm.history.record import Parties
from agency_swarm.records import MEMBER
from agency_swarm.store import ThreadManager

from .shared import Run


class JournalThread(ThreadManager):
    """Its items are saved only as the journal's steps, and are read back from those."""

    def __init__(self, run: Run, path: str, between: Parties, history: Sequence[Item]) -> None:
        """The conversation `between` begins with `history`, which is not recorded."""
        super().__init__()
        self._parent = run.home.thread
        self.record.conversation(between).items += history
        if run.journal.at(path):
            steps = (s for s in run.journal.within(path) if MEMBER not in s.path[len(path) :])
            self.append([item for step in steps for item in step.items])

    def flush(self) -> Awaitable[None]:  # pyright: ignore[reportIncompatibleMethodOverride]
        return self._parent.flush()
