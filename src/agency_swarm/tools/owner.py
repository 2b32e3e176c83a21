"""Whose data a tool call handles, so that files and sessions are not shared between users."""

import uuid
from typing import NamedTuple
from weakref import WeakKeyDictionary

from agency_swarm.context import MasterContext, compartment, served, user_named_in

from .scope import current_scope

_guest_ids: WeakKeyDictionary[object, str] = WeakKeyDictionary()


class Owner(NamedTuple):
    user: str | None
    compartment: str | None
    agency: str | None = None


def get_owner(context: object) -> Owner | None:
    """Return the owner of the current run, or None if it has no user and is not served.

    `context` is the run's context. A served run with no user gets a random id for its thread.
    """
    scope = current_scope.get()
    master_context = context if isinstance(context, MasterContext) else None
    user = (
        (master_context.user if master_context else None)
        or (scope.user if scope else None)
        or user_named_in(context)
    )
    if user is None and served.get():
        user = f"guest-{uuid.uuid4().hex}"
        # `Runner` has no thread, so its id lasts for the invocation.
        key = master_context.thread_manager if master_context else scope
        if key is not None:
            user = _guest_ids.setdefault(key, user)
    if user is None and compartment.get() is None:
        return None
    return Owner(user, compartment.get(), scope.agency_name if scope else None)
