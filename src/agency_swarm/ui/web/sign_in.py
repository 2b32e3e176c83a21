"""The web app's users and operators, where the application gives no dependency for them."""

from collections.abc import Collection, Mapping
from typing import Annotated

from fastapi import Depends, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from agency_swarm.integrations.auth import Access, Claims, get_caller_name, named, unauthorized
from agency_swarm.integrations.errors import Refused
from agency_swarm.integrations.fastapi.users import allow_decisions

_OWNER = "local"
_Bearer = Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]


class SignIn:
    """With `auth`, each caller is a user. Without it, everyone who is admitted is the owner."""

    def __init__(self, access: Access, operators: Collection[str], is_owner_operator: bool) -> None:
        if isinstance(operators, str):
            raise TypeError(f"operators is a list, such as [{operators!r}].")
        if operators and not access.auth:
            raise ValueError("operators lists the `sub` values that auth returns. Set auth too.")
        self._access = access
        self._operators = set(map(str, operators))
        if is_owner_operator and not access.auth:
            self._operators.add(_OWNER)

    async def get_user(self, request: Request, bearer: _Bearer) -> str:
        credential = bearer.credentials if bearer else None
        claims = await self._access.admit(credential, request.headers)
        if claims is None:
            raise unauthorized()
        user = get_caller_name(claims, credential) if self._access.auth else _OWNER
        named(user)
        if user in self._operators:
            allow_decisions(request)
        return user

    async def get_operator(self, request: Request, bearer: _Bearer) -> str:
        user = await self.get_user(request, bearer)
        if user not in self._operators:
            raise Refused(403, "This route is for operators.")
        return user

    async def admit_operator(
        self, credential: str | None, headers: Mapping[str, str]
    ) -> Claims | None:
        """An `auth` function that admits only the operators."""
        claims = await self._access.admit(credential, headers)
        if claims is None or (user := get_caller_name(claims, credential)) not in self._operators:
            return None
        return claims | {"sub": user}
