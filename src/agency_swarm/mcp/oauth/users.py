"""Whose tokens a run uses."""

from collections.abc import Generator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any, NamedTuple

from agents import RunContextWrapper

from agency_swarm.context import MasterContext, user_named_in
from agency_swarm.tools.scope import current_scope

_user_id: ContextVar[str | None] = ContextVar("oauth_user_id", default=None)


class User(NamedTuple):
    id: str | None
    token_path: Path | None = None


def set_oauth_user_id(user_id: str | None) -> None:
    """Name the user of this task's later runs, where neither thread nor context does."""
    _user_id.set(user_id)


def get_oauth_user_id() -> str | None:
    """Inside a token storage's methods, this is the user whose tokens are meant."""
    return _user_id.get()


@contextmanager
def acting_for(user: User) -> Generator[None]:
    token = _user_id.set(user.id)
    try:
        yield
    finally:
        _user_id.reset(token)


def user_of(ctx: RunContextWrapper[Any] | None) -> User:
    context = ctx.context if ctx else None
    if isinstance(context, MasterContext):
        owner, path = context.user, context.oauth_token_path
    else:
        # A `Runner` inside a tool has a context of its own, but the same user.
        owner, path = scope.user if (scope := current_scope.get()) else None, None
    # The thread's user goes first: an agency's context is copied to every thread.
    ids = (
        str(each)
        for each in (owner, user_named_in(context), _user_id.get())
        if each not in (None, "")
    )
    return User(next(ids, None), path)
