"""One request to a JSON service, on the connections that models use."""

from collections.abc import Mapping

import aiohttp
import httpx2
from yarl import URL

from agency_swarm.blocking import detached
from agency_swarm.connections import (
    as_httpx_errors,
    as_httpx_response,
    payload,
    route_to,
    session,
)


async def exchange(
    url: str, headers: Mapping[str, str], body: bytes | None, seconds: float
) -> httpx2.Response:
    """POST `body`, or GET if there is none. A redirect is returned: it could lead a key away."""

    async def send() -> httpx2.Response:
        target = URL(url)
        with as_httpx_errors():
            async with (await session()).request(
                "GET" if body is None else "POST",
                target,
                headers=headers,
                data=payload(body or b""),
                allow_redirects=False,
                timeout=aiohttp.ClientTimeout(seconds),
                **route_to(target),
            ) as response:
                return as_httpx_response(response, await response.read())

    return await detached(send())
