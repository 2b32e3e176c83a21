"""Where each user's tokens are kept."""

import asyncio
import hashlib
import logging
import os
import re
from collections.abc import Hashable
from functools import lru_cache
from pathlib import Path

from mcp.client.auth import TokenStorage
from mcp.shared.auth import OAuthClientInformationFull, OAuthToken
from pydantic import BaseModel, ValidationError

from agency_swarm.paths import write_whole

from .config import MCPServerOAuth
from .users import User, acting_for, get_oauth_user_id

logger = logging.getLogger("agency_swarm.mcp")


def get_default_cache_dir() -> Path:
    folder = os.environ.get("AGENCY_SWARM_MCP_CACHE_DIR") or "~/.agency-swarm/mcp-tokens"
    return Path(folder).expanduser()


class FileTokenStorage:
    """Keeps `<cache_dir>/<user>/<server>/tokens.json` and `client.json`, for the current user."""

    def __init__(
        self,
        cache_dir: str | Path,
        server_name: str,
        server_url: str | None = None,
        client_identity: str | None = None,
    ) -> None:
        self.cache_dir = Path(cache_dir).expanduser().absolute()
        parts = filter(None, (server_name, server_url, client_identity))
        self._server = _folder_name("::".join(parts), shown=server_name)

    async def get_tokens(self) -> OAuthToken | None:
        return _read(self._path("tokens.json"), OAuthToken)

    async def set_tokens(self, tokens: OAuthToken) -> None:
        await asyncio.to_thread(_write, self._path("tokens.json"), tokens)

    async def get_client_info(self) -> OAuthClientInformationFull | None:
        return _read(self._path("client.json"), OAuthClientInformationFull)

    async def set_client_info(self, client_info: OAuthClientInformationFull) -> None:
        await asyncio.to_thread(_write, self._path("client.json"), client_info)

    def _path(self, name: str) -> Path:
        user = get_oauth_user_id()
        folder = _folder_name(user, shown=user) if user else "default"
        return self.cache_dir / folder / self._server / name


class UserTokens:
    """A server's storage as one user sees it. With `afresh`, it hides the tokens it has."""

    def __init__(self, config: MCPServerOAuth, user: User, afresh: bool = False) -> None:
        self.latest: str | None = None
        """The access token last read or written."""
        self._config = config
        self._user = user
        self._hidden = afresh
        with acting_for(user):
            self._storage = _storage(config, user)

    async def get_tokens(self) -> OAuthToken | None:
        with acting_for(self._user):
            tokens = None if self._hidden else await self._storage.get_tokens()
        if tokens and not self._claim(tokens):
            logger.warning(
                "The token storage of %r returned another user's tokens, which are not used. "
                "Have it keep them by get_oauth_user_id().",
                self._config.name,
            )
            return None
        return tokens

    async def set_tokens(self, tokens: OAuthToken) -> None:
        self._claim(tokens)
        with acting_for(self._user):
            await self._storage.set_tokens(tokens)
        self._hidden = False

    async def get_client_info(self) -> OAuthClientInformationFull | None:
        with acting_for(self._user):
            return self._config.registered_client() or await self._storage.get_client_info()

    async def set_client_info(self, client_info: OAuthClientInformationFull) -> None:
        with acting_for(self._user):
            await self._storage.set_client_info(client_info)

    def _claim(self, tokens: OAuthToken) -> bool:
        self.latest = tokens.access_token
        if isinstance(self._storage, FileTokenStorage):
            return True
        digest = hashlib.sha256(tokens.access_token.encode()).digest()
        return _known_of(digest).setdefault("owner", self._user.id) == self._user.id


# A storage that mixes users up gives one token to them all, which keeps it among the latest.
@lru_cache(maxsize=10_000)
def _known_of(digest: bytes) -> dict[str, str | None]:
    """Return where to note whom a token in a storage of the user's own was first seen with."""
    return {}


def storage_identity(config: MCPServerOAuth, user: User) -> Hashable:
    own = config.storage_factory or config.storage
    return _cache_dir(config, user) if own is None else id(own)


def _storage(config: MCPServerOAuth, user: User) -> TokenStorage:
    if config.storage_factory:
        return config.storage_factory(config.name, config.url)
    if config.storage is not None:
        return config.storage
    folder = _cache_dir(config, user)
    return FileTokenStorage(folder, config.name, config.url, config.client_identity())


def _cache_dir(config: MCPServerOAuth, user: User) -> Path:
    folder = config.cache_dir or user.token_path or get_default_cache_dir()
    return Path(folder).expanduser().absolute()


def _folder_name(identity: str, shown: str) -> str:
    readable = re.sub(r"[^A-Za-z0-9._-]", "_", shown).strip("._")[:120]
    return f"{readable}-{hashlib.sha256(identity.encode()).hexdigest()[:16]}"


def _read[M: BaseModel](path: Path, kind: type[M]) -> M | None:
    try:
        return kind.model_validate_json(path.read_bytes())
    except FileNotFoundError:
        return None
    except ValidationError:
        logger.warning("%s is damaged. The next sign-in replaces it.", path)
        return None


def _write(path: Path, value: BaseModel) -> None:
    for folder in reversed(path.parents[:3]):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    write_whole(path, value.model_dump_json(exclude_none=True).encode(), 0o600)
