"""Signing in from the machine that the program runs on."""

import asyncio
import sys
import threading
import webbrowser
from collections.abc import AsyncGenerator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from urllib.parse import parse_qsl, urlsplit

from mcp.client.auth import OAuthFlowError
from mcp.shared.auth import AuthorizationCodeResult

from .config import DEFAULT_REDIRECT_URI, CallbackHandler

_PATIENCE = 300


async def default_redirect_handler(auth_url: str) -> None:
    """Print the address at which to sign in, and open it in a browser."""
    if urlsplit(auth_url).scheme not in ("http", "https") or not auth_url.isprintable():
        raise OAuthFlowError("The server's sign-in page is not a web address.")
    print(f"Sign in at {auth_url}", file=sys.stderr)
    # Some browsers return only when they are closed.
    threading.Thread(target=webbrowser.open, args=(auth_url,), daemon=True).start()


async def default_callback_handler(
    redirect_uri: str | None = None, timeout: float = _PATIENCE
) -> AuthorizationCodeResult:
    """Wait for the browser at a loopback `redirect_uri`, or for its address to be pasted."""
    async with listening(redirect_uri or DEFAULT_REDIRECT_URI, None, timeout) as arrival:
        return await arrival()


@asynccontextmanager
async def listening(
    redirect_uri: str, auth_url: str | None, timeout: float = _PATIENCE
) -> AsyncGenerator[CallbackHandler]:
    """Give a callback handler that is ready before the browser is sent to `auth_url`."""
    state = auth_url and _query(auth_url).get("state")
    arrived: asyncio.Future[dict[str, str]] = asyncio.get_running_loop().create_future()

    def offer(url: str) -> bool:
        query = _query(url)
        ours = ("code" in query or "error" in query) and state in (None, query.get("state"))
        if ours and not arrived.done():
            arrived.set_result(query)
        return ours

    async def arrival() -> AuthorizationCodeResult:
        try:
            query = await asyncio.wait_for(arrived, timeout)
        except TimeoutError:
            raise OAuthFlowError(f"Nobody signed in within {timeout:g} seconds.") from None
        if "error" in query:
            raise OAuthFlowError(
                f"It was refused: {query.get('error_description', query['error'])}"
            )
        return AuthorizationCodeResult.model_validate(query)

    async with AsyncExitStack() as stack:
        served = await _serve(redirect_uri, offer, stack)
        if not (_read_pastes(offer, stack) or served):
            raise OAuthFlowError(
                f"Cannot listen at {redirect_uri}. Set redirect_uri to a free loopback port, "
                "or pass a callback_handler."
            )
        yield arrival


def _query(url: str) -> dict[str, str]:
    return dict(parse_qsl(url.strip().rpartition("?")[2].partition("#")[0]))


async def _serve(redirect_uri: str, offer: Callable[[str], bool], stack: AsyncExitStack) -> bool:
    from aiohttp import web

    async def respond(request: web.BaseRequest) -> web.Response:
        if offer(request.raw_path):
            return web.Response(text="You can close this tab and go back to the chat.")
        return web.Response(status=404)

    uri = urlsplit(redirect_uri)
    if uri.scheme != "http" or uri.hostname not in ("localhost", "127.0.0.1", "::1"):
        return False
    runner = web.ServerRunner(web.Server(respond, access_log=None), shutdown_timeout=1)
    await runner.setup()
    stack.push_async_callback(runner.cleanup)
    try:
        await web.TCPSite(runner, uri.hostname, uri.port or 80).start()
    except OSError:
        return False
    return True


def _read_pastes(offer: Callable[[str], bool], stack: AsyncExitStack) -> bool:
    if sys.platform == "win32" or not (sys.stdin and sys.stdin.isatty()):
        return False
    loop = asyncio.get_running_loop()
    loop.add_reader(sys.stdin, lambda: offer(sys.stdin.readline()))
    stack.callback(loop.remove_reader, sys.stdin)
    print("If the browser ends on an error page, paste its address here.", file=sys.stderr)
    return True
