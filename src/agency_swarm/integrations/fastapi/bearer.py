"""Know a request's sender by the token from your own sign-in."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, HTTPException, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from agency_swarm.integrations.auth import Access, TokenVerifier

_Bearer = Annotated[HTTPAuthorizationCredentials, Depends(HTTPBearer())]


@dataclass(frozen=True)
class BearerUser:
    """A `user_dependency` or `operator_dependency` that returns a bearer token's `sub` claim.

    `token_verifier` is an MCP token verifier, such as FastMCP's `JWTVerifier`.
    """

    token_verifier: TokenVerifier
    required_scopes: Collection[str] = ()

    def __post_init__(self) -> None:
        if isinstance(self.required_scopes, str):
            raise TypeError("required_scopes is a list, even if there is only one.")
        # FastAPI hashes a dependency, and run_fastapi refuses two that admit the same people.
        object.__setattr__(self, "required_scopes", frozenset(self.required_scopes))

    async def __call__(self, request: Request, bearer: _Bearer) -> str:
        access = Access(token_verifier=self.token_verifier)
        claims = await access.admit(bearer.credentials, request.headers)
        if not (claims and claims.get("sub")):
            raise HTTPException(401, headers={"WWW-Authenticate": "Bearer"})
        if not set(self.required_scopes) <= set(claims["scopes"]):
            raise HTTPException(403)
        return claims["sub"]
