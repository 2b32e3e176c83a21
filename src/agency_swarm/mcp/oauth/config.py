"""`MCPServerOAuth`: a server, and how to sign in to it."""

import os
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from mcp.client.auth import TokenStorage
from mcp.shared.auth import AuthorizationCodeResult, OAuthClientInformationFull, OAuthClientMetadata
from pydantic import AnyUrl

RedirectHandler = Callable[[str], Awaitable[None]]
CallbackHandler = Callable[[], Awaitable[AuthorizationCodeResult]]

DEFAULT_REDIRECT_URI = "http://localhost:8000/auth/callback"


def checked_url(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise ValueError(
            f"{url.partition('?')[0]!r} is not an http:// or https:// URL. For a server that is a "
            "program, use MCPConnection(command=..., args=[...])."
        )
    return url


@dataclass
class MCPServerOAuth:
    """A streamable HTTP server whose tools a user gets by signing in."""

    url: str
    name: str
    client_id: str | None = None
    client_secret: str | None = field(default=None, repr=False)
    scopes: Sequence[str] | None = None
    redirect_uri: str | None = None
    cache_dir: str | Path | None = None
    storage: TokenStorage | None = None
    storage_factory: Callable[[str, str], TokenStorage] | None = None
    client_metadata: OAuthClientMetadata | None = None
    auth_server_url: str | None = None
    use_env_credentials: bool = True
    redirect_handler: RedirectHandler | None = None
    callback_handler: CallbackHandler | None = None

    def __post_init__(self) -> None:
        checked_url(self.url)
        if isinstance(self.scopes, str):
            raise TypeError(f"scopes is a list, such as {self.scopes.split()!r}.")

    def get_client_id(self) -> str | None:
        return self.client_id or (self._variable("CLIENT_ID") if self.use_env_credentials else None)

    def get_client_secret(self) -> str | None:
        from_env = self._variable("CLIENT_SECRET") if self.use_env_credentials else None
        return self.client_secret or from_env

    def get_redirect_uri(self) -> str:
        if self.client_metadata and self.client_metadata.redirect_uris:
            return str(self.client_metadata.redirect_uris[0])
        from_env = self._variable("REDIRECT_URI") or os.environ.get("OAUTH_CALLBACK_URL")
        return self.redirect_uri or from_env or DEFAULT_REDIRECT_URI

    def build_client_metadata(self) -> OAuthClientMetadata:
        secret = self.get_client_secret()
        return self.client_metadata or OAuthClientMetadata(
            client_name=f"Agency Swarm ({self.name})",
            redirect_uris=[AnyUrl(self.get_redirect_uri())],
            scope=" ".join(self.scopes or ()) or None,
            token_endpoint_auth_method="client_secret_basic" if secret else "none",
        )

    def registered_client(self) -> OAuthClientInformationFull | None:
        """Return None if the client is to register itself."""
        if (client_id := self.get_client_id()) is None:
            return None
        fields = self.build_client_metadata().model_dump(exclude_none=True)
        if secret := self.get_client_secret():
            fields.setdefault("token_endpoint_auth_method", "client_secret_basic")
        return OAuthClientInformationFull(
            **fields, client_id=client_id, client_secret=secret, issuer=self.auth_server_url
        )

    def client_identity(self) -> str:
        """Return what a stored token or registration is only good for."""
        scopes = self.scopes or (self.build_client_metadata().scope or "").split()
        return " ".join([self.get_client_id() or "-", self.get_redirect_uri(), *sorted(scopes)])

    def _variable(self, suffix: str) -> str | None:
        return os.environ.get(f"{self.name.upper().replace('-', '_')}_{suffix}") or None
