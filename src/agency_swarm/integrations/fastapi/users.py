"""Learn who sent a request, from a FastAPI dependency of the application's."""

from collections.abc import Callable
from typing import Annotated, Any, NamedTuple
from uuid import UUID

from fastapi import Depends, Request

from agency_swarm.integrations.auth import caller_of
from agency_swarm.integrations.errors import Refused
from agency_swarm.store.base import check_name

Dependency = Callable[..., Any]
"""Returns the sender's id. It refuses by raising `HTTPException`, or by returning None."""

_KEY = "agency_swarm.user"
_MAY_DECIDE = "agency_swarm.may_decide"


def identified_by(dependency: Dependency) -> Any:
    """Return what a route's `dependencies` need for `user_of` to know its sender."""

    async def identify(request: Request, id: Annotated[object, Depends(dependency)]) -> None:
        # Any other object's text, and above all True's, could be the same for everyone.
        if id and (isinstance(id, bool) or not isinstance(id, str | int | UUID)):
            raise TypeError(f"The dependency returned a {type(id).__name__}. Return the user's id.")
        if id is None or id is False or not (isinstance(id, int | UUID) or str(id or "").strip()):
            raise Refused(401, "unauthorized")
        try:
            check_name(str(id))
        except ValueError as error:
            raise Refused(422, f"The user's id cannot be used. {error}") from error
        request.scope[_KEY] = str(id)

    return Depends(identify)


def user_of(request: Request) -> str | None:
    return request.scope.get(_KEY)


def allow_decisions(request: Request) -> None:
    """Mark the request's user as one who is also an operator."""
    request.scope[_MAY_DECIDE] = True


def may_decide(request: Request) -> bool:
    return _MAY_DECIDE in request.scope


class Sender(NamedTuple):
    """Whose a stream or a paused run is."""

    user: str | None
    caller: str | None
    """Whom `auth` admitted, where no dependency names the user."""


def sender_of(request: Request) -> Sender:
    user = user_of(request)
    return Sender(user, None if user else caller_of(request.scope))
