"""The chats of a terminal: threads of the agency's database if it has one, or else files."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, cast

from agency_swarm.agency import Agency
from agency_swarm.context import json_context, unshared
from agency_swarm.history.items import Item
from agency_swarm.paths import chats_folder
from agency_swarm.records import Address, ThreadInfo
from agency_swarm.run.recording import decline
from agency_swarm.run.request import Home
from agency_swarm.store import MemoryStore
from agency_swarm.thread import Chat

from .chat_files import ChatFile, listed, new_id, title_of

_MOST_LISTED = 1000
_OWN = "default"
"""Stands for the agency's default thread, where its callbacks keep that."""


@dataclass
class OpenChat:
    chat: Chat
    home: Home
    file: ChatFile | None = None
    _given: dict[str, Any] = field(init=False)

    def __post_init__(self) -> None:
        self._given = _as_json({**(self.home.first_context or {}), **self.home.user_context})

    @property
    def own_context(self) -> dict[str, Any]:
        """What runs have set. The rest is the program's: it may be secret, and may be edited."""
        now, given = _as_json(self.home.user_context), self._given
        return {key: now[key] for key in now if key not in given or given[key] != now[key]}

    @property
    def id(self) -> str:
        return self.file.id if self.file else (self.home.address or Address()).thread_id or _OWN


class Chats:
    def __init__(self, agency: Agency, warn: Callable[[str], None]) -> None:
        self._agency, self._warn = agency, warn
        self._folder = chats_folder()
        self._in_database = not isinstance(agency.store, MemoryStore)
        self._opened: list[OpenChat] = []
        self._saving = True

    async def first(self, id: str | None) -> OpenChat:
        """Without a database it is the default thread, which the program may have used already."""
        agency, thread = self._agency, self._agency.thread_manager
        if self._in_database:
            return (id and await self.find(id)) or self.new()
        own = OpenChat(agency, agency.home_at(Address()))
        if not thread.save_threads_callback:
            self._keep_in_file(own, ChatFile(self._folder, new_id()))
        self._opened.append(own)
        return (id and await self.find(id)) or own

    def new(self) -> OpenChat:
        opened = self._thread(id := new_id())
        if not self._in_database:
            self._keep_in_file(opened, ChatFile(self._folder, id))
            self._opened.append(opened)
        return opened

    async def find(self, id: str) -> OpenChat | None:
        if known := next((each for each in self._opened if each.id == id), None):
            return known
        if self._in_database and await self._agency.store.find_thread(Address(id)):
            return self._thread(id)
        if not (file := ChatFile(self._folder, id)).path.is_file():
            return None
        items = file.read()
        opened = self._thread(id if self._in_database else new_id())
        await opened.chat.import_messages(items)
        async with opened.home.thread.turn():
            opened.home.thread.spent.add(file.usage)
            opened.home.thread.context.update(file.context)
        if self._in_database:
            await self.name(opened, title_of(items))
        else:
            self._keep_in_file(opened, file)
            self._opened.append(opened)
        return opened

    async def name(self, opened: OpenChat, title: str) -> None:
        """Give a chat in a database its title, for lists here and in the web app."""
        if self._in_database and title:
            await self._agency.store.set_title(Address(opened.id), title)

    async def saved(self) -> list[ThreadInfo]:
        """Return the chats that `find` can open, the latest first."""
        found = {info.id: info for info in listed(self._folder)}
        if self._in_database:
            found |= {info.id: info for info in await self._agency.threads(limit=_MOST_LISTED)}
        return sorted(found.values(), key=lambda info: info.updated_at, reverse=True)

    def place_of(self, opened: OpenChat) -> str:
        if opened.file:
            return str(opened.file.path)
        return "the agency's store" if self._in_database else "the agency's save callback"

    def save_context(self, opened: OpenChat) -> None:
        """A thread is saved when it gains items, and a run hands its context over after those."""
        if opened.file and opened.own_context != opened.file.context:
            opened.home.thread.persist()

    def close(self) -> None:
        """What the program says next is in no file of ours."""
        for thread in (each.home.thread for each in self._opened if each.file):
            # A file cannot stop two terminals from both approving a call, so none waits in it.
            if thread.paused:
                decline(thread, "the user left without approving this")
                thread.persist()
            thread.save_threads_callback = None

    def _thread(self, id: str) -> OpenChat:
        return OpenChat(self._agency.thread(id), self._agency.home_at(Address(id)))

    def _keep_in_file(self, opened: OpenChat, file: ChatFile) -> None:
        def save(items: list[Item]) -> None:
            was_saving, self._saving = self._saving, True
            try:
                file.write(items, opened.home.thread.usage(), opened.own_context)
            except OSError as error:
                self._saving = False
                if was_saving:
                    self._warn(
                        f"This chat is not being saved: {error}. "
                        "Set AGENCY_SWARM_CHATS_DIR to a folder that you can write to."
                    )

        opened.file, opened.home.thread.save_threads_callback = file, save


def _as_json(context: dict[str, Any]) -> dict[str, Any]:
    return cast(dict[str, Any], unshared(json_context(context, quiet=True)))
