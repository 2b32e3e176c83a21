"""One agency under its name, and the chat that a request with its own history runs on."""

import dataclasses
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, cast

from agents import Agent

from agency_swarm.agency import Agency
from agency_swarm.definition import options_of
from agency_swarm.history.items import Item
from agency_swarm.keywords import get_parameters
from agency_swarm.records import Address
from agency_swarm.run.request import Home
from agency_swarm.store import LoadCallback, ThreadManager
from agency_swarm.thread import Chat

from .refusals import RefusalLog

Servable = Agency | Agent[Any] | Callable[..., Agency | Agent[Any]]
Servables = Mapping[str, Servable] | Sequence[Servable] | Servable

_UNFIT_FOR_A_PATH = re.compile(r"[/{}?#%]|^\.+$")


class Served:
    def __init__(self, name: str | None, target: Servable) -> None:
        self._factory: Callable[..., object] | None = None
        if callable(target) and _takes_history(target):
            self._factory = target
            made = target(load_threads_callback=list)
        else:
            made = target() if callable(target) else target
        self.agency = _as_agency(made)
        """Made once. It has the metadata, and the threads that the server keeps."""
        self._home = self.agency.home_at(Address())
        own = made.name if name is None else name
        self.name = (own or "agency").replace(" ", "_")
        if _UNFIT_FOR_A_PATH.search(self.name):
            raise ValueError(f"{own!r} cannot be part of a URL. Serve it as {{'name': agency}}.")
        is_guarded = any(agent.input_guardrails for agent in self.agency.agents.values())
        self.refusals = RefusalLog(self.agency.store, self.name) if is_guarded else None

    @property
    def signs_users_in(self) -> bool:
        team = self._home.team
        own = (
            source for agent in team.agents.values() for source in options_of(agent).tool_sources
        )
        return any(getattr(s, "signs_users_in", False) for s in (*own, *team.shared_sources))

    def make(self, load_threads_callback: LoadCallback = list) -> Agency:
        if self._factory is None:
            return self.agency
        return _as_agency(self._factory(load_threads_callback=load_threads_callback))

    def chat_with(self, history: list[Item]) -> tuple[Chat, Home]:
        """Return a chat that begins with `history`, and that no other request can reach."""
        agency = self.make(lambda: history)
        home = agency.home_at(Address())
        # A factory may return one agency every time, or leave the callback unused.
        if agency is not self.agency and home.thread.load_threads_callback:
            return agency, home
        thread = ThreadManager(lambda: history)
        if agency is not self.agency:
            thread.save_threads_callback = home.thread.save_threads_callback
        home = dataclasses.replace(
            agency.home_at(None), thread=thread, user_context={}, address=None, store=None
        )
        return _PassingChat(home), home


class _PassingChat(Chat):
    def __init__(self, home: Home) -> None:
        self._only = home

    def _home(self, message: object) -> Home:
        return self._only


def served_by_name(given: Servables | None) -> dict[str, Served]:
    if isinstance(given, Mapping):
        every = [Served(*pair) for pair in cast(Mapping[str, Servable], given).items()]
    elif isinstance(given, list | tuple):
        every = [Served(None, target) for target in cast(Sequence[Servable], given)]
    else:
        every = [] if given is None else [Served(None, cast(Servable, given))]
    found: dict[str, Served] = {}
    for each in every:
        if found.setdefault(each.name, each) is not each:
            raise ValueError(f"Two agencies would be served as /{each.name}. Rename one.")
    return found


def _takes_history(factory: Callable[..., object]) -> bool:
    parameters = get_parameters(factory).values()
    return any(p.name == "load_threads_callback" or p.kind is p.VAR_KEYWORD for p in parameters)


def _as_agency(made: object) -> Agency:
    if isinstance(made, Agent):
        return Agency(cast(Agent[Any], made))
    if not isinstance(made, Agency):
        raise TypeError(
            f"A {type(made).__name__} cannot be served. Give an Agency, an agent, a structure, "
            "or a plain function that returns one."
        )
    return made
