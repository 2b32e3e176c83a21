"""The MCP SDK's OAuth client, with a server's options and a way to reach the person."""

import dataclasses
from collections.abc import Awaitable, Callable, Generator
from contextlib import AsyncExitStack, contextmanager
from contextvars import ContextVar
from functools import partial

from agents.mcp import MCPServerStreamableHttp
from mcp.client.auth import OAuthClientProvider, TokenStorage
from mcp.shared.auth import AuthorizationCodeResult

from .browser import default_redirect_handler, listening
from .config import CallbackHandler, MCPServerOAuth, RedirectHandler
from .storage import UserTokens
from .users import user_of

Ask = Callable[[str], Awaitable[AuthorizationCodeResult]]
"""Takes the person to an authorization URL, and returns what their browser brings back."""

_Substitute = Callable[[str, str], Awaitable[AuthorizationCodeResult]]
_substitute: ContextVar[_Substitute | None] = ContextVar("oauth_substitute", default=None)


@contextmanager
def signing_in_with(ask: _Substitute) -> Generator[None]:
    """In runs started here, `await ask(server_name, auth_url)` replaces both handlers."""
    token = _substitute.set(ask)
    try:
        yield
    finally:
        _substitute.reset(token)


async def ask_person(config: MCPServerOAuth, auth_url: str) -> AuthorizationCodeResult:
    if substitute := _substitute.get():
        return _checked(await substitute(config.name, auth_url))
    async with AsyncExitStack() as stack:
        callback = config.callback_handler or await stack.enter_async_context(
            listening(config.get_redirect_uri(), auth_url)
        )
        await (config.redirect_handler or default_redirect_handler)(auth_url)
        return _checked(await callback())


def _checked(result: object) -> AuthorizationCodeResult:
    if not isinstance(result, AuthorizationCodeResult):
        raise TypeError(
            f"callback_handler returned a {type(result).__name__}. Have it `return "
            "AuthorizationCodeResult(code=code, state=state, iss=iss)`, with the redirect's "
            "query parameters, after `from agency_swarm.mcp import AuthorizationCodeResult`."
        )
    return result


def provider_for(config: MCPServerOAuth, storage: TokenStorage, ask: Ask) -> OAuthClientProvider:
    metadata = config.build_client_metadata()
    wanted = (metadata.scope or "").split() if config.scopes is None else list(config.scopes)
    urls: list[str] = []

    async def redirect(url: str) -> None:
        urls.append(url)

    async def select_scopes(discovered: list[str]) -> list[str]:
        return wanted or ([] if config.scopes is not None else discovered)

    provider = OAuthClientProvider(
        config.url,
        metadata,
        storage,
        redirect,
        lambda: ask(urls.pop()),
        select_scopes=select_scopes,
    )
    # Used if the server does not say where to sign in.
    provider.context.auth_server_url = config.auth_server_url
    return provider


def _for_current_user(config: MCPServerOAuth) -> OAuthClientProvider:
    return provider_for(config, UserTokens(config, user_of(None)), partial(ask_person, config))


async def create_oauth_provider(
    server: MCPServerOAuth,
    redirect_handler: RedirectHandler | None = None,
    callback_handler: CallbackHandler | None = None,
) -> OAuthClientProvider:
    """Return an `httpx2.Auth` with the current user's tokens. It signs in when it has to."""
    config = dataclasses.replace(
        server,
        redirect_handler=redirect_handler or server.redirect_handler,
        callback_handler=callback_handler or server.callback_handler,
    )
    return _for_current_user(config)


class MCPServerOAuthClient(MCPServerStreamableHttp):
    """An SDK server for use without an agent, which signs the current user in as it connects."""

    def __init__(self, oauth_config: MCPServerOAuth) -> None:
        super().__init__(
            {"url": oauth_config.url, "auth": _for_current_user(oauth_config)},
            name=oauth_config.name,
            client_session_timeout_seconds=120,
        )
        self.oauth_config = oauth_config
