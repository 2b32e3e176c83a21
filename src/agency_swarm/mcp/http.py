"""The MCP SDK's HTTP client on aiohttp, which costs a fraction of httpcore's CPU."""

from typing import Any

import aiohttp
import httpx2
from yarl import URL

from agency_swarm.connections import Body, as_httpx_errors, payload, route_to

# Below uvicorn's 5. A call sent as the server closes an idle connection could not be repeated.
_KEEP_ALIVE_SECONDS = 4


def http_client(**options: Any) -> httpx2.AsyncClient:
    return httpx2.AsyncClient(transport=_Transport(), **options)


class _Transport(httpx2.AsyncBaseTransport):
    def __init__(self) -> None:
        # Cookies, redirects and decompression stay with httpx2.
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=_KEEP_ALIVE_SECONDS),
            cookie_jar=aiohttp.DummyCookieJar(),
            auto_decompress=False,
        )

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        # httpx2 has made a header of any user and password.
        url = URL(str(request.url), encoded=True)
        url = url.with_user(None) if request.url.userinfo else url
        limits = request.extensions.get("timeout", {})
        with as_httpx_errors():
            response = await self._session.request(
                request.method,
                url,
                headers=request.headers.multi_items(),
                data=payload(await request.aread()),
                allow_redirects=False,
                timeout=aiohttp.ClientTimeout(
                    sock_connect=limits.get("connect"), sock_read=limits.get("read")
                ),
                **route_to(url),
            )
        return httpx2.Response(
            response.status, headers=list(response.raw_headers), stream=Body(response)
        )

    async def aclose(self) -> None:
        await self._session.close()
