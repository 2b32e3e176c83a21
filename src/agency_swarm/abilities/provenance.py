"""Which thread and turn each memory entry and autosaved run came from.

Deleting a thread removes them by that, and a fork hides those of the turns that it discarded.
"""

import hashlib
import json
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from agency_swarm.history.items import Item, texts_of
from agency_swarm.paths import write_whole
from agency_swarm.records import Address

from .memory_file import FILE_NAME, Entry, remove_entries
from .workspace import list_agent_directories, workspace

# Autosave writes `source_ids` first, so that a transcript need not be read to match it.
_AUTOSAVE_SOURCES = re.compile(rb'\{\s*"source_ids":\s*(\[[^\]]*\])')
_AUTOSAVE_PREFIX_BYTES = 8192


def get_thread_key(agency_name: str | None, address: Address) -> str:
    identity = json.dumps([agency_name, address.user, address.thread_id])
    return f"thread_{hashlib.sha256(identity.encode()).hexdigest()[:32]}"


def collect_agent_run_ids(items: Iterable[Item]) -> set[str]:
    return {id for item in items if isinstance(id := item.get("agent_run_id"), str)}


@dataclass(slots=True)
class ForkInfo:
    """Both are lists of `agent_run_id`s. Both are empty for a thread that is not a fork."""

    inherited_ids: list[str] = field(default_factory=list[str])
    discarded_ids: list[str] = field(default_factory=list[str])


def read_fork_info(thread_key: str) -> ForkInfo:
    try:
        return ForkInfo(**json.loads(_get_fork_path(thread_key).read_bytes()))
    except FileNotFoundError, NotADirectoryError:
        return ForkInfo()


def write_fork_info(thread_key: str, info: ForkInfo) -> None:
    path = _get_fork_path(thread_key)
    path.parent.mkdir(parents=True, exist_ok=True)
    data = {"inherited_ids": info.inherited_ids, "discarded_ids": info.discarded_ids}
    write_whole(path, json.dumps(data).encode(), 0o600)


def delete_fork_info(thread_key: str) -> None:
    if (path := _get_fork_path(thread_key)).exists():
        path.unlink(missing_ok=True)


def _get_fork_path(thread_key: str) -> Path:
    return workspace() / "forks" / f"{thread_key}.json"


def delete_by_source(user: str | None, source_ids: Collection[str], items: Sequence[Item]) -> None:
    """Delete the memory entries and autosaved runs that came from any of `source_ids`.

    An entry whose ids were edited out is matched by its message and answer being in `items`.
    """
    texts = {_normalize_whitespace("\n".join(texts_of(item))) for item in items if "role" in item}

    def is_match(entry: Entry) -> bool:
        if entry_ids := entry.source_ids:
            return not entry_ids.isdisjoint(source_ids)
        exchange = entry.exchange
        return exchange is not None and texts.issuperset(map(_normalize_whitespace, exchange))

    for directory in list_agent_directories(user):
        if (directory / FILE_NAME).is_file():
            remove_entries(directory / FILE_NAME, is_match)
        for path in directory.glob("runs/*.json"):
            if not _read_autosave_source_ids(path).isdisjoint(source_ids):
                path.unlink(missing_ok=True)


def _read_autosave_source_ids(path: Path) -> set[str]:
    try:
        with path.open("rb") as file:
            match = _AUTOSAVE_SOURCES.match(file.read(_AUTOSAVE_PREFIX_BYTES))
    except FileNotFoundError:  # A concurrent delete has removed it.
        return set()
    return {path.stem, *(json.loads(match[1]) if match else ())}


def _normalize_whitespace(text: str) -> str:
    return " ".join(text.split())
