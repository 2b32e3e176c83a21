"""Bring a thread to where a run paused, and see that no pause is resumed twice."""

from collections import OrderedDict
from collections.abc import Sequence

from agency_swarm.exceptions import StaleStateError
from agency_swarm.history.items import Item, answered_id_of, call_id_of, texts_of
from agency_swarm.store import ThreadManager

from .state import Pause

_REMEMBERED_PAUSES = 10_000

# Of the whole process: until an approved call ends, no history shows that it has begun, and a
# server that builds an agency for each request has a new thread object each time.
_taken: OrderedDict[str, object] = OrderedDict()


def take(pause_id: str, claimant: object) -> None:
    """Claim a pause for the run that is about to start one of its calls."""
    if _taken.setdefault(pause_id, claimant) is not claimant:
        raise _stale()
    if len(_taken) > _REMEMBERED_PAUSES:
        _taken.popitem(last=False)


def rejoin(pause: Pause, thread: ThreadManager) -> None:
    """Add what `thread` lacks of the paused run, unless it has moved on or is another chat."""
    if thread.is_authority:
        record = thread.waiting_runs.get(pause.run_id)
        if not record or len(record.steps) != len(pause.steps):
            raise _stale()
        return
    if pause.id in _taken:
        raise _stale()
    record = thread.waiting_runs.get(pause.run_id)
    if record and len(record.steps) == len(pause.steps):
        return
    if (missing := _missing(pause, thread)) is None:
        raise _stale()
    thread.append(list(missing))


def _missing(pause: Pause, thread: ThreadManager) -> Sequence[Item] | None:
    said = thread.record.items
    if not said:
        # Either nobody kept the chat, or somebody has deleted it.
        kept = thread.load_threads_callback and thread.save_threads_callback
        return None if kept or thread.was_cleared else pause.items

    # A store may drop any of our metadata, so the last call, result or question marks the place.
    ours = pause.items[pause.first_item :]
    marks = (item for item in reversed(ours) if any(_pairing(item)) or item.get("role") == "user")
    last = next(marks, ours[-1])
    for item in reversed(said):
        if _same(item, last):
            return []
        if item.get("role") == "user" or answered_id_of(item) or item.get("type") == "compaction":
            break
    # A history that was never saved again may stop where the run began.
    return ours if pause.first_item and _same(said[-1], pause.items[pause.first_item - 1]) else None


def _pairing(item: Item) -> tuple[str | None, str | None]:
    return call_id_of(item), answered_id_of(item)


def _same(stored: Item, ours: Item) -> bool:
    return (
        stored.get("timestamp") in (None, ours.get("timestamp"))
        and (stored.get("role"), *_pairing(stored)) == (ours.get("role"), *_pairing(ours))
        and texts_of(stored) == texts_of(ours)
    )


def _stale() -> StaleStateError:
    return StaleStateError(
        "This state no longer fits its thread: it has been resumed already, or the thread has had "
        "a newer message, was compacted or cleared, or is another chat. Use the state of the "
        "thread's latest result, or send a new message."
    )
