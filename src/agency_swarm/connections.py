"""HTTP connections that are kept open between runs, on whichever event loop asks."""

import asyncio
import atexit
import io
import os
import ssl
import urllib.request
from collections.abc import AsyncGenerator, AsyncIterator, Generator
from contextlib import contextmanager
from functools import cache, lru_cache
from typing import Any

import aiohttp
import httpx2
from yarl import URL

_CONNECTIONS_AT_LEAST = 1000


@lru_cache(maxsize=256)
def proxy_for(base_url: str) -> str | None:
    """Return the proxy that the environment names for a server, if any."""
    url = URL(base_url)
    proxies = urllib.request.getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    if not proxy or urllib.request.proxy_bypass(url.host_port_subcomponent or ""):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


@cache
def tls() -> ssl.SSLContext:
    context = httpx2.create_ssl_context()
    context.set_alpn_protocols(["http/1.1"])
    return context


def route_to(url: URL) -> dict[str, Any]:
    """Return the proxy and TLS options of an aiohttp request."""
    proxy = proxy_for(f"{url.scheme}://{url.host_port_subcomponent}")
    return {"proxy": proxy, "ssl": tls() if url.scheme == "https" else True}


def as_httpx_response(response: aiohttp.ClientResponse, content: bytes) -> httpx2.Response:
    # aiohttp has already decompressed the content.
    headers = [(k, v) for k, v in response.raw_headers if k.lower() != b"content-encoding"]
    return httpx2.Response(response.status, headers=headers, content=content)


def payload(body: bytes) -> bytes | io.BytesIO | None:
    # aiohttp sends bytes in one write, and warns that more than this can stall the loop.
    return io.BytesIO(body) if len(body) > 2**20 else body or None


class Body(httpx2.AsyncByteStream):
    """An aiohttp response's content, for code that reads httpx2's."""

    def __init__(self, response: aiohttp.ClientResponse) -> None:
        self._response = response

    async def __aiter__(self) -> AsyncIterator[bytes]:
        with as_httpx_errors():
            async for chunk in self._response.content.iter_any():
                yield chunk

    async def aclose(self) -> None:
        self._response.release()


@contextmanager
def as_httpx_errors() -> Generator[None]:
    try:
        yield
    except aiohttp.ClientConnectorError as error:
        raise httpx2.ConnectError(str(error.os_error)) from error
    except aiohttp.ConnectionTimeoutError:
        # Its own text has the URL, which may hold a key.
        raise httpx2.ConnectError("The attempt timed out") from None
    except TimeoutError as error:
        raise httpx2.ReadTimeout("The server fell silent") from error
    except aiohttp.ClientError as error:
        raise httpx2.ReadError(f"The connection broke ({type(error).__name__})") from error


# A connection belongs to the loop that opened it, so each loop has a pool of its own.
_pools: dict[asyncio.AbstractEventLoop, tuple[aiohttp.ClientSession, AsyncGenerator[None]]] = {}


async def session() -> aiohttp.ClientSession:
    """Return the running loop's session. It keeps no cookies, since all users share it."""
    loop = asyncio.get_running_loop()
    if loop not in _pools:
        pooled = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=_most_connections()),
            cookie_jar=aiohttp.DummyCookieJar(),
        )
        lifetime = _until_loop_ends(loop, pooled)
        _pools[loop] = pooled, lifetime
        await anext(lifetime)
        for abandoned in [other for other in list(_pools) if other.is_closed()]:
            if pool := _pools.pop(abandoned, None):
                await pool[1].aclose()
    return _pools[loop][0]


def _most_connections() -> int:
    """Half of the files that the process may open: a server needs the rest for its clients."""
    files = os.sysconf("SC_OPEN_MAX") if hasattr(os, "sysconf") else 0
    return max(files // 2, _CONNECTIONS_AT_LEAST)


async def _until_loop_ends(
    loop: asyncio.AbstractEventLoop, pooled: aiohttp.ClientSession
) -> AsyncGenerator[None]:
    # A loop closes its unfinished async generators as it shuts down; it has no other such hook.
    try:
        yield
    finally:
        _pools.pop(loop, None)
        await pooled.close()


@atexit.register
def _close_pools() -> None:
    """Close the pools of loops that their owners never shut down."""
    for loop, (_, lifetime) in list(_pools.items()):
        if loop.is_closed():
            asyncio.run(lifetime.aclose())
        elif not loop.is_running():
            loop.run_until_complete(lifetime.aclose())
