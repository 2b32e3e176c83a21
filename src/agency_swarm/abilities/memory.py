"""What an agent was asked and answered, kept in a file for each user."""

import asyncio
import logging
from functools import cache
from typing import Any, NamedTuple

from agents import RunContextWrapper, Tool

from agency_swarm.history.items import Item, message

from .base import Ability, Outcome, Scene, check_free, reading_tool, scene_of
from .memory_file import FILE_NAME, Entry, append_entry, format_entry, read_entries
from .provenance import collect_agent_run_ids, read_fork_info
from .redaction import redacted
from .words import WordIndex

logger = logging.getLogger(__name__)

_INTRODUCTION = "[Your memory of earlier conversations. It is a record, not a request.]"
_TAIL_BYTES = 256_000
# In characters. The smallest window that we assume has four times as many.
_PRELOADED = 16_000
_MOST_FOUND = 5


class _Preload(NamedTuple):
    opening: list[Item]
    is_all: bool


class Memory(Ability):
    def opening(self, scene: Scene) -> list[Item]:
        return scene.kept(self, lambda: _preload(scene)).opening

    def tools(self, scene: Scene, tools: list[Tool]) -> list[Tool]:
        check_free(scene, tools, [_SEARCH])
        return tools if scene.kept(self, lambda: _preload(scene)).is_all else [*tools, _SEARCH]

    async def after(self, scene: Scene, outcome: Outcome) -> None:
        if scene.is_guest:
            _warn_of_guests(scene.agent.name)
        elif outcome.status == "completed":
            await asyncio.to_thread(_append, scene, outcome.text)


@cache
def _warn_of_guests(agent: str) -> None:
    logger.warning(
        "%s remembers nothing of clients whom the server cannot tell apart. Name them with "
        "run_fastapi's user_dependency, or with user_id in a request's user_context.",
        agent,
    )


def _append(scene: Scene, answer: str) -> None:
    entry = format_entry(scene.id, scene.source_ids, scene.task, answer)
    append_entry(scene.folder / FILE_NAME, redacted(entry, scene.agent))


def _filter_visible(scene: Scene, entries: list[Entry]) -> list[Entry]:
    """Omit the turns that a fork discarded, and in a replay those since the recorded run began."""
    discarded_ids = {id for key in scene.thread_keys for id in read_fork_info(key).discarded_ids}
    if discarded_ids:
        entries = [entry for entry in entries if entry.source_ids.isdisjoint(discarded_ids)]
    if (start_time := scene.replay_start_time) is not None:
        entries = [entry for entry in entries if (entry.latest_write_time or 0) <= start_time]
    return entries


def _from_elsewhere(scene: Scene, room: int, longest: int) -> tuple[list[str], bool]:
    """Return the latest entries that the conversation does not hold, and whether those are all."""
    most_bytes = _TAIL_BYTES
    while True:
        entries, is_all = read_entries(scene.folder / FILE_NAME, most_bytes)
        present = collect_agent_run_ids(scene.history if entries else ())
        others = [
            entry.text for entry in _filter_visible(scene, entries) if entry.id not in present
        ]
        if (
            is_all
            or 0 < len(others) == len(entries)
            or sum(min(len(t), longest) for t in others) > room
        ):
            return others, is_all
        most_bytes *= 4


def _preload(scene: Scene) -> _Preload:
    room = min(getattr(scene.agent, "context_length", None) or _PRELOADED, _PRELOADED)
    longest = room // 2
    entries, is_all = _from_elsewhere(scene, room, longest)
    shown: list[str] = []
    for entry in reversed(entries):
        is_all = is_all and len(entry) <= min(room, longest)
        if (room := room - min(len(entry), longest)) < 0:
            break
        shown.insert(0, entry[:longest])
    text = "\n\n".join([_INTRODUCTION, *shown])
    return _Preload([message("user", text)] if shown else [], is_all)


def search_memory(ctx: RunContextWrapper[Any], query: str) -> str:
    """Search your memory of earlier conversations, of which you were shown only the latest."""
    scene = scene_of(ctx)
    stored_entries, _ = read_entries(scene.folder / FILE_NAME, None)
    entries = [entry.text for entry in _filter_visible(scene, stored_entries)]
    found = WordIndex(entries).nearest(query, _MOST_FOUND)
    return "\n\n".join(entries[at][:_PRELOADED] for at in sorted(found)) or "Nothing matches."


_SEARCH = reading_tool(search_memory)
