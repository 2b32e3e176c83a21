"""Make tool calls of one run take turns, without ever waiting in a circle."""

import asyncio
from collections.abc import Hashable
from dataclasses import dataclass, field
from itertools import chain

from .journal import is_within


class EndlessWait(Exception):
    """The call would wait for one that is waiting for it."""


@dataclass(eq=False)
class Ticket:
    path: str
    exclusive: bool
    ahead: dict[Ticket, None]
    """An ordered set."""
    queue: list[Ticket]
    done: asyncio.Event = field(default_factory=asyncio.Event)

    def release(self) -> None:
        if not self.done.is_set():
            self.done.set()
            self.queue.remove(self)


class Gates:
    """Calls are named by journal path. One ends only after those whose path extends its own."""

    def __init__(self) -> None:
        self._queues: dict[Hashable, list[Ticket]] = {}

    async def enter(self, gate: Hashable, path: str, *, exclusive: bool, refuse: bool) -> Ticket:
        """Wait for the earlier calls at `gate` that cannot run beside this one.

        One that is itself waiting for this call raises `EndlessWait` if `refuse`, and is
        otherwise passed: it is idle until this call ends.
        """
        queue = self._queues.setdefault(gate, [])
        rivals = [ticket for ticket in queue if exclusive or ticket.exclusive]
        waiting = self._waiting_for(path) if rivals else set[Ticket]()
        ahead = {ticket: None for ticket in rivals if ticket not in waiting}
        if refuse and len(ahead) < len(rivals):
            raise EndlessWait
        ticket = Ticket(path, exclusive, ahead, queue)
        queue.append(ticket)
        try:
            # From the last, or every call that ends would wake all those behind it.
            for earlier in reversed(ahead):
                await earlier.done.wait()
        except asyncio.CancelledError:
            ticket.release()
            raise
        return ticket

    def _waiting_for(self, path: str) -> set[Ticket]:
        """Return the tickets that cannot be released before the call at `path` ends."""
        waiting: set[Ticket] = set()
        paths = {path}
        while paths:
            inner = paths.pop()
            for ticket in chain.from_iterable(self._queues.values()):
                if is_within(inner, ticket.path) and ticket not in waiting:
                    waiting.add(ticket)
                    paths |= {
                        t.path for t in ticket.queue if ticket in t.ahead and t not in waiting
                    }
        return waiting
