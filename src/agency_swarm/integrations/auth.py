"""Who may use a server. One layer serves HTTP and WebSocket, for every protocol."""

import hashlib
import hmac
import os
import re
import time
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol, Self, cast
from urllib.parse import unquote

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from agency_swarm.blocking import settled

from .errors import Refused, logger

Claims = dict[str, Any]
Check = Callable[[str | None, Mapping[str, str]], Any]
"""Given the credential and the headers, sync or async. Truthy admits; a dict gives claims."""

# A browser cannot set a WebSocket's headers, so it offers the subprotocols ["bearer", token].
# A subprotocol cannot hold every character, so there is a percent-encoded form too.
_SUBPROTOCOLS: dict[str, Callable[[str], str]] = {"bearer": str, "bearer-escaped": unquote}
_CALLER = "agency_swarm.auth.caller"
_PRINCIPAL = "agency_swarm.auth.principal"

UNNAMED = ""
"""The caller whom `auth` admits with neither a `sub` nor a credential. It could be anyone."""


class TokenVerifier(Protocol):
    async def verify_token(self, token: str) -> Any:
        """Return an MCP `AccessToken`, or None."""
        ...


@dataclass(frozen=True, kw_only=True)
class Access:
    """The first layer that is set decides alone. With none, only the public paths are open."""

    public_paths: Collection[str | re.Pattern[str]] = ()
    """Exact paths, or patterns for the whole path, below where the app is mounted."""
    allow_anonymous: bool = False
    auth: Check | None = None
    token_verifier: TokenVerifier | None = None
    required_scopes: Collection[str] = ()
    api_keys: Collection[str] = field(default=(), repr=False)

    def __post_init__(self) -> None:
        for name in ("public_paths", "required_scopes", "api_keys"):
            if isinstance(getattr(self, name), str):
                raise TypeError(f"{name} is a list, even if there is only one.")
        if not all(key.strip() for key in self.api_keys):
            raise ValueError("One of api_keys is blank. Remove it.")
        if self.allow_anonymous and (self.auth or self.token_verifier or self.api_keys):
            raise ValueError(
                "allow_anonymous admits everyone, so the other authentication would never apply. "
                "Remove one of them."
            )

    @classmethod
    def by_token_in(cls, variable: str | None, **options: Any) -> Self:
        """Require the token that an environment variable holds, or with none admit anyone."""
        token = os.environ.get(variable, "").strip() if variable else ""
        if token:
            return cls(api_keys=[token], **options)
        guarded = options.get("auth") or options.get("token_verifier")
        return cls(allow_anonymous=not guarded, **options)

    def is_public(self, path: str) -> bool:
        return any(
            each == path if isinstance(each, str) else each.fullmatch(path)
            for each in self.public_paths
        )

    async def admit(self, credential: str | None, headers: Mapping[str, str]) -> Claims | None:
        """Return what is known of the caller, or None to deny them."""
        if self.allow_anonymous:
            return {}
        try:
            if self.auth:
                verdict: Any = await settled(self.auth(credential, headers))
                claims = cast(Claims, verdict) if isinstance(verdict, dict) else {}
                return claims if verdict else None
            if self.token_verifier and credential:
                return self._claims_of(await self.token_verifier.verify_token(credential))
        except Exception as error:
            # Its text may quote the credential.
            logger.warning("A request is denied: its check raised %s.", type(error).__name__)
            return None
        return {} if credential and self._is_a_key(credential) else None

    def _claims_of(self, token: Any) -> Claims | None:
        if token is None or (token.expires_at is not None and token.expires_at <= time.time()):
            return None
        if not set(self.required_scopes) <= set(token.scopes):
            return None
        own: Claims = getattr(token, "claims", None) or {}
        return {**own, "client_id": token.client_id, "scopes": list(token.scopes)}

    def _is_a_key(self, credential: str) -> bool:
        # Digests have one length, and every key is tried, so the time taken tells nothing.
        given = hashlib.sha256(credential.encode("latin-1", "replace")).digest()
        digests = (hashlib.sha256(key.encode()).digest() for key in self.api_keys)
        return sum(hmac.compare_digest(given, digest) for digest in digests) > 0


class Authentication:
    """Denies with a 401, or closes a WebSocket with 1008. The claims go in `scope["auth"]`."""

    def __init__(self, app: ASGIApp, access: Access) -> None:
        self.app = app
        self.access = access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        access = self.access
        if scope["type"] == "lifespan" or access.is_public(route_path(scope)):
            return await self.app(scope, receive, send)
        headers = Headers(scope=scope)
        scheme, _, bearer = headers.get("authorization", "").partition(" ")
        credential = headers.get("x-api-key") or (
            bearer.strip() if scheme.lower() == "bearer" else ""
        )
        offered: list[str] = scope.get("subprotocols") or []
        if len(offered) == 2 and (decode := _SUBPROTOCOLS.get(offered[0])):
            credential = credential or decode(offered[1])
            send = _agreeing(send, offered[0])
        if (claims := await access.admit(credential or None, headers)) is None:
            return await unauthorized()(scope, receive, send)
        if not access.allow_anonymous:
            scope["auth"] = claims
            scope[_PRINCIPAL] = get_caller_name(claims, credential)
        if access.auth:
            scope[_CALLER] = scope[_PRINCIPAL]
        return await self.app(scope, receive, send)


def get_caller_name(claims: Claims, credential: str | None) -> str:
    if claims.get("sub") not in (None, ""):
        return str(claims["sub"])
    return f"key:{hashlib.sha256(credential.encode()).hexdigest()[:32]}" if credential else UNNAMED


def unauthorized() -> Refused:
    return Refused(401, "unauthorized", {"WWW-Authenticate": "Bearer"})


def caller_of(scope: Scope) -> str | None:
    """Return whom `auth` admitted: its `sub`, a name for the credential, or `UNNAMED`."""
    return scope.get(_CALLER)


def get_principal(scope: Scope) -> str | None:
    """As `caller_of`, for API keys and verified tokens too. None if there is no authentication."""
    return scope.get(_PRINCIPAL)


def named(caller: str | None) -> str | None:
    """Return `caller`, for what is kept between requests, or refuse one who could be anyone."""
    if caller == UNNAMED:
        raise Refused(
            500, "The server cannot tell its callers apart. Have auth return {'sub': id}."
        )
    return caller


def route_path(scope: Scope) -> str:
    """Return the path as the app's router will see it."""
    path, root = scope["path"], scope.get("root_path", "")
    return path.removeprefix(root) if f"{path}/".startswith(f"{root}/") else path


def _agreeing(send: Send, subprotocol: str) -> Send:
    async def agree(message: Message) -> None:
        accepts = message["type"] == "websocket.accept"
        await send({**message, "subprotocol": subprotocol} if accepts else message)

    return agree
