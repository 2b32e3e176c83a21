"""Chats as JSON files, in the form that Agency Swarm 1.11 writes too."""

import json
import uuid
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, cast

from pydantic import TypeAdapter, ValidationError

from agency_swarm.context import unshared
from agency_swarm.history.items import Item, encode, texts_of
from agency_swarm.paths import write_whole
from agency_swarm.records import ThreadInfo
from agency_swarm.store.thread_manager import checked_history
from agency_swarm.terminal_text import one_line
from agency_swarm.usage import Meter, UsageTotals

_LONGEST_TITLE = 80


def new_id() -> str:
    return f"{datetime.now():%Y%m%d-%H%M%S}-{uuid.uuid4().hex[:6]}"


def title_of(items: list[Item]) -> str:
    first = next((item for item in items if item.get("role") == "user"), Item())
    return one_line(" ".join(texts_of(first)), _LONGEST_TITLE)


class ChatFile:
    def __init__(self, folder: Path, id: str) -> None:
        self.id = id
        self.metadata: dict[str, Any] = {}
        self._folder = folder
        self._version: object = None

    @property
    def path(self) -> Path:
        return self._folder / f"messages_{self.id}.json"

    @property
    def usage(self) -> UsageTotals:
        nothing = Meter().totals()
        try:
            given = nothing | (self.metadata.get("usage") or {})
            return TypeAdapter(UsageTotals).validate_python(given)
        except TypeError, ValidationError:
            return nothing

    @property
    def context(self) -> dict[str, Any]:
        saved = self.metadata.get("context")
        return cast(dict[str, Any], unshared(saved) if isinstance(saved, dict) else {})

    def read(self) -> list[Item]:
        self._version = self._version_on_disk()
        try:
            saved: Any = json.loads(self.path.read_bytes())
            if isinstance(saved, dict):
                whole = cast(dict[str, Any], saved)
                saved, self.metadata = whole.get("items"), dict(whole.get("metadata") or {})
            return checked_history(saved, "Its items", ValueError)
        except (TypeError, ValueError) as error:
            raise ValueError(f"{self.path} is not a saved chat: {error}") from error

    def write(self, items: list[Item], usage: UsageTotals, context: dict[str, Any]) -> None:
        """If another terminal has gone on with this chat, ours goes on in a file of its own."""
        if self._version_on_disk() not in (None, self._version):
            self.id = new_id()
        now = datetime.now(UTC).isoformat()
        first = {"created_at": now, "branch": "", "summary": title_of(items)}
        latest = {"modified_at": now, "msgs": len(items), "usage": usage, "context": context}
        self.metadata = first | self.metadata | latest
        self._folder.mkdir(parents=True, exist_ok=True)
        write_whole(self.path, encode({"items": items, "metadata": self.metadata}), 0o600)
        self._version = self._version_on_disk()

    def _version_on_disk(self) -> object:
        stat = self.path.stat() if self.path.exists() else None
        return stat and (stat.st_mtime_ns, stat.st_size)


def listed(folder: Path) -> Iterator[ThreadInfo]:
    """A file that cannot be read is listed too, and says why when it is opened."""
    for path in folder.glob("messages_*.json"):
        file = ChatFile(folder, path.stem.removeprefix("messages_"))
        try:
            items = file.read()
            title = str(file.metadata.get("summary") or title_of(items))
        except OSError, ValueError:
            items, title = [], "(unreadable)"
        yield ThreadInfo(file.id, None, title, len(items), _written(file))


def _written(file: ChatFile) -> datetime:
    try:
        return datetime.fromisoformat(file.metadata["modified_at"]).astimezone(UTC)
    except KeyError, TypeError, ValueError:
        return datetime.fromtimestamp(file.path.lstat().st_mtime, UTC)
