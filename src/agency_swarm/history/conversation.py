"""What two parties have said to each other, kept ready to send."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from agency_swarm.exceptions import IncompatibleChatHistoryError

from .encoded import EncodedInput
from .items import (
    RETAINED,
    Item,
    call_id_of,
    is_chat_completions_shape,
    origin_of,
    without_attachments,
)
from .mend import Dialect, Mender
from .summary import expanded

REFUSED_INPUT = "[A message that did not pass an input guardrail.]"


@dataclass(slots=True)
class _View:
    mender: Mender
    input: EncodedInput = field(default=EncodedInput())
    covered: int = 0


class Conversation:
    """An append-only list of items, replayed from its latest compaction."""

    def __init__(self, items: Iterable[Item] = ()) -> None:
        self.items = list(items)
        self._views: dict[Dialect, _View] = {}
        self._earlier: list[Item] = []
        self._checked = 0
        self._trusted_from = 0
        self.excluded_attachments = frozenset[int]()
        """The `id()` of each item whose images and files the provider refused."""

    def check(self, incoming: Sequence[Item]) -> None:
        """Raise if this conversation, followed by `incoming`, cannot be replayed."""
        for item in (*self.items[self._checked :], *incoming):
            if is_chat_completions_shape(item):
                raise IncompatibleChatHistoryError(
                    "This history holds Chat Completions tool messages (role 'tool', "
                    "'tool_call_id' or 'tool_calls'). Convert them to function_call and "
                    "function_call_output items, or start a new chat."
                )
        self._checked = len(self.items)

    def input(self, dialect: Dialect) -> EncodedInput:
        """Return what to send a model. The work done is that of the items added since last time."""
        view = self._views.get(dialect)
        if view is None or not self._extend(view):
            view = self._views[dialect] = _View(Mender(dialect), covered=len(self.items))
            view.input = EncodedInput.of(view.mender.mend(self._replayed(dialect)))
        return view.input

    def needs_originals(self, dialect: Dialect) -> bool:
        """Return whether the model can read none of the compactions."""
        return dialect not in self._views and self._replay_point(self.items, dialect) is None

    def put_before(self, originals: list[Item]) -> None:
        """Supply what a store left unread, for a model that cannot read the compaction."""
        self._earlier = originals
        self._views.clear()

    def distrust_opaque_items(self) -> None:
        """Send the originals in place of the reasoning and compaction items held so far."""
        self._trusted_from = len(self.items)
        self._views.clear()

    def exclude_attachments(self, items: Iterable[Item]) -> None:
        """Send a note in place of the images and files of `items`."""
        self.excluded_attachments |= set(map(id, items))
        self._views.clear()

    def restore_attachments(self, excluded: frozenset[int]) -> None:
        """Go back to an earlier value of `excluded_attachments`."""
        self.excluded_attachments = excluded
        self._views.clear()

    def find_input(self, agent_run_id: str | None) -> list[int]:
        """Return the index of each user message that the invocation `agent_run_id` received."""
        indexes: list[int] = []
        for index in range(len(self.items) - 1, -1, -1):
            item = self.items[index]
            is_own = item.get("agent_run_id") == agent_run_id
            if is_own and item.get("role") == "user":
                indexes.append(index)
            elif agent_run_id is None or (indexes and not is_own):
                break
        return indexes

    def redact(self, indexes: Iterable[int]) -> dict[int, Item]:
        """Put a placeholder in the messages at `indexes`, and return the originals by index."""
        originals = {index: self.items[index] for index in indexes}
        self.replace({i: item | {"content": REFUSED_INPUT} for i, item in originals.items()})
        return originals

    def replace(self, items_by_index: Mapping[int, Item]) -> None:
        for index, item in items_by_index.items():
            self.items[index] = item
            self._views.clear()

    def _extend(self, view: _View) -> bool:
        """Add the new items to `view`, unless they change what it already holds."""
        new = self.items[view.covered :]
        if any(item.get("type") == "compaction" for item in new):
            return False
        orphans = view.mender.orphans
        mended = view.mender.mend(new)
        if view.mender.orphans > orphans:
            return False
        view.input += EncodedInput.of(mended)
        view.covered += len(new)
        return True

    def _replayed(self, dialect: Dialect) -> list[Item]:
        items = self._earlier + self.items if self._earlier else self.items
        at, unreadable = self._replay_point(items, dialect), self.excluded_attachments
        if at is None:
            # One with no originals before it is all that is left of them, readable or not.
            first = next((i for i, item in enumerate(items) if not _is_retained(item)), 0)
            at = first if items and items[first].get("type") == "compaction" else None
        start, trusted_from = 0 if at is None else at + 1, self._trust_point()
        return ([] if at is None else _compacted(items, at)) + [
            without_attachments(item) if unreadable and id(item) in unreadable else item
            for index, item in enumerate(items[start:], start)
            if (kind := item.get("type")) != "compaction"
            and (kind != "reasoning" or index >= trusted_from)
            and item.get("message_origin") != RETAINED
        ]

    def _replay_point(self, items: list[Item], dialect: Dialect) -> int | None:
        """Return the position of the latest compaction item that the model can read."""
        for index in range(len(items) - 1, -1, -1):
            if (item := items[index]).get("type") == "compaction":
                readable = not dialect.chat and origin_of(item) == dialect.origin
                if "summary" in item or (readable and index >= self._trust_point()):
                    return index
        return None

    def _trust_point(self) -> int:
        return self._trusted_from and self._trusted_from + len(self._earlier)


def replay_start(items: Sequence[Item], at: int) -> int:
    """Return where the items begin that the compaction item `at` needs beside it."""
    start = _first_open_call(items, at)
    while start and _is_retained(items[start - 1]):
        start -= 1
    return start


def _first_open_call(items: Sequence[Item], at: int) -> int:
    # A compaction can fall between a call and its output, which still needs that call.
    while at and call_id_of(items[at - 1]) and not _is_retained(items[at - 1]):
        at -= 1
    return at


def _compacted(items: list[Item], at: int) -> list[Item]:
    """Return what stands for everything up to the compaction item `at`."""
    if "summary" in items[at]:
        return expanded(items[at])
    calls = _first_open_call(items, at)
    return [*items[replay_start(items, at) : calls], items[at], *items[calls:at]]


def _is_retained(item: Item) -> bool:
    return item.get("message_origin") == RETAINED
