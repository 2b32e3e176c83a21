"""The format of `MEMORY.md`, which people may edit. Removing entries keeps all other bytes."""

import os
import re
import textwrap
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from filelock import FileLock

from agency_swarm.paths import append_privately, write_whole

FILE_NAME = "MEMORY.md"

_ENTRY_START = re.compile(r"(?:^|(?<=\A\ufeff))(?=## )", re.MULTILINE)
_ID = re.compile(r" <!-- (\w+) -->")
_SOURCES = re.compile(r" <!-- at (\d+\.\d+) from ([\w ]*) -->")
_MINUTE = re.compile(r"\d{4}-\d\d-\d\d \d\d:\d\d(?= UTC)")
_EXCHANGE = re.compile(r"^Asked:\r?\n((?:>.*\n)*)\s*?^Answered:\r?\n((?:.*\S.*\n?)*)", re.MULTILINE)
_QUOTE_MARK = re.compile(r"^> ?", re.MULTILINE)


@dataclass(frozen=True, slots=True)
class Entry:
    """A `## ` heading with the text up to the next one, or the text before the first."""

    raw_text: str

    @property
    def id(self) -> str | None:
        """The `agent_run_id` of the exchange."""
        match = _ID.search(self._heading)
        return match[1] if match else None

    @property
    def source_ids(self) -> set[str]:
        """Its `id` and its `Scene.source_ids`, which version 1 did not write."""
        match = _SOURCES.search(self._heading)
        return {*(match[2].split() if match else ()), *filter(None, [self.id])}

    @property
    def latest_write_time(self) -> float | None:
        """In seconds since the epoch. Version 1 gives only the minute, so this is its end."""
        if match := _SOURCES.search(self._heading):
            return float(match[1])
        if match := _MINUTE.search(self._heading):
            with suppress(ValueError):
                return datetime.fromisoformat(f"{match[0]}Z").timestamp() + 60
        return None

    @property
    def exchange(self) -> tuple[str, str] | None:
        """The message and the answer."""
        if (match := _EXCHANGE.search(self.raw_text)) is None:
            return None
        message, answer = (_QUOTE_MARK.sub("", text) for text in match.groups())
        return message, answer

    @property
    def text(self) -> str:
        """What the model is shown."""
        heading, newline, body = self.raw_text.partition("\n")
        return f"{_SOURCES.sub('', _ID.sub('', heading, count=1))}{newline}{body}".strip()

    @property
    def _heading(self) -> str:
        return self.raw_text.partition("\n")[0]


def format_entry(id: str, source_ids: Iterable[str], message: str, answer: str) -> str:
    now = datetime.now(UTC)
    sources = f"<!-- at {now.timestamp():.6f} from {' '.join(source_ids)} -->"
    # Quoted, so that nobody's text can pass for another entry.
    asked, answered = (textwrap.indent(text, "> ", bool) for text in (message, answer))
    heading = f"## {now:%Y-%m-%d %H:%M} UTC <!-- {id} --> {sources}"
    return f"\n{heading}\nAsked:\n{asked}\n\nAnswered:\n{answered}\n"


def append_entry(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with _create_lock(path):
        append_privately(path, text)


def read_entries(path: Path, max_bytes: int | None) -> tuple[list[Entry], bool]:
    """Return the entries in the file's last `max_bytes`, and whether those are all."""
    try:
        with path.open("rb") as file:
            size = file.seek(0, os.SEEK_END)
            offset = file.seek(max(size - max_bytes, 0) if max_bytes else 0)
            text = file.read().decode("utf-8-sig", errors="replace")
    except FileNotFoundError, NotADirectoryError:
        return [], True
    texts = [*filter(str.strip, _ENTRY_START.split(text))]
    # A read that begins within the file begins within an entry, whose sources are unknown.
    entries = map(Entry, texts[1:] if offset else texts)
    unique = {entry.id or index: entry for index, entry in enumerate(entries)}
    return list(unique.values()), offset == 0


def remove_entries(path: Path, predicate: Callable[[Entry], bool]) -> None:
    """Remove the matching entries, but not a note that someone has written below one."""
    with _create_lock(path):
        text = path.read_bytes().decode(errors="surrogateescape")
        entries = map(Entry, _ENTRY_START.split(text))
        remaining = "".join(_get_note(e) if predicate(e) else e.raw_text for e in entries)
        if remaining != text:
            write_whole(path.resolve(), remaining.encode(errors="surrogateescape"), 0o600)


def _get_note(entry: Entry) -> str:
    match = _EXCHANGE.search(entry.raw_text)
    note = entry.raw_text[match.end() :] if match else ""
    return note if note.strip() else ""


def _create_lock(path: Path) -> FileLock:
    """Keeps an append from being lost while another process rewrites the file."""
    return FileLock(path.with_name(f".{path.name}.lock"), mode=0o600)
