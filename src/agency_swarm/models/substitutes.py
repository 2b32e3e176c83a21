"""How a test takes the place of every agent's model provider."""

import contextlib
from collections.abc import Callable, Generator
from contextvars import ContextVar

from agents import ModelProvider

Substitute = Callable[[str], ModelProvider]
"""From an agent's name to the provider of its model."""

ANY_AGENT = "*"

_here: ContextVar[Substitute | None] = ContextVar("substitute", default=None)
# A new thread inherits no context, and must not reach a paid provider in the middle of a test.
_anywhere: list[Substitute] = []


def current() -> Substitute | None:
    return _here.get() or next(reversed(_anywhere), None)


@contextlib.contextmanager
def using(substitute: Substitute) -> Generator[None]:
    outer = _here.get()
    _here.set(substitute)
    _anywhere.append(substitute)
    try:
        yield
    finally:
        _anywhere.remove(substitute)
        # Not `reset`: a test's fixture may be entered and left in different contexts.
        _here.set(outer)
