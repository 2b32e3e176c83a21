"""One user's connection to a server that needs a sign-in."""

import asyncio
from collections.abc import Hashable
from typing import Any, NoReturn

from agents import RunContextWrapper
from mcp.shared.auth import AuthorizationCodeResult

from . import background
from .clients import connected
from .declared import Server
from .errors import MCPConnectionError, SignInRequired
from .expiring import ExpiringConnection
from .oauth.config import MCPServerOAuth
from .oauth.provider import Ask, ask_person, provider_for
from .oauth.storage import UserTokens, storage_identity
from .oauth.users import User
from .transports import Watch

SIGN_IN_TOOL = "authenticate_mcp_server"


def user_identity(config: MCPServerOAuth, user: User) -> Hashable:
    return user.id, config.client_identity(), storage_identity(config, user)


class UserConnection(ExpiringConnection):
    """It uses and refreshes stored tokens by itself. Only `sign_in` turns to the person."""

    def __init__(self, server: Server, config: MCPServerOAuth, user: User) -> None:
        super().__init__(server)
        self._config = config
        self._user = user
        self._stored = UserTokens(config, user)
        self._refused: str | None = None
        self._signed_in = False

    async def sign_in(self, config: MCPServerOAuth) -> None:
        """Call this from the run's loop, where `config`'s handlers then run.

        Stored tokens will do the first time. After that the person is asked again.
        """
        loop = asyncio.get_running_loop()

        async def ask_there(url: str) -> AuthorizationCodeResult:
            asking = asyncio.run_coroutine_threadsafe(ask_person(config, url), loop)
            return await asyncio.wrap_future(asking)

        await background.run(self._sign_in(ask_there))

    async def access_token(self, ctx: RunContextWrapper[Any]) -> str | None:
        """Return a token that the server has just accepted, which refreshes one that is due."""
        try:
            with self._in_use():
                await self.ask_for_tools(ctx, None)
        except SignInRequired:
            return None
        return self._stored.latest

    async def _sign_in(self, ask: Ask) -> None:
        tokens = UserTokens(self._config, self._user, afresh=self._signed_in)
        params = self._params | {"auth": provider_for(self._config, tokens, ask)}
        server = self.server
        opening = connected(server.definition, params, server.name, Watch(), server.connect_seconds)
        with self._in_use():
            async with opening as client:
                await client.list_tools()
        await self.close()
        self._refused = None
        await self.open()
        self._signed_in = True

    async def _connect_params(self) -> dict[str, Any]:
        tokens = await self._stored.get_tokens()
        if tokens is None or tokens.access_token == self._refused:
            self.tools = None
            raise SignInRequired
        self._refused = None
        return self._params | {"auth": provider_for(self._config, self._stored, self._refuse)}

    async def _refuse(self, url: str) -> NoReturn:
        self.tools, self._refused = None, self._stored.latest
        raise SignInRequired(f"The sign-in to {self.server.name!r} has expired.")

    def _explained(self, error: Exception, watch: Watch) -> MCPConnectionError:
        if isinstance(error, SignInRequired) or self._refused:
            return SignInRequired(self._advice())
        return super()._explained(error, watch)

    def _lost(self) -> str:
        return self._advice() if self._refused else super()._lost()

    def _advice(self) -> str:
        return f"The user is not signed in to {self.server.name!r}. Call {SIGN_IN_TOOL} first."
