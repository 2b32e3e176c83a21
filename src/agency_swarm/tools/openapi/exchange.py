"""Send an operation's request, and put the reply in a form for the model."""

import asyncio
import contextlib
import logging
from typing import Any, cast

import aiohttp
from pydantic_core import from_json
from yarl import URL

from agency_swarm.connections import route_to, session
from agency_swarm.files.fetch import MOST_REDIRECTS, REDIRECTS, read_past
from agency_swarm.tools.failures import ToolFailure, UnknownOutcome

from .document import mapping
from .request import Request

logger = logging.getLogger(__name__)

_LARGEST_REPLY = 2**20
_NO_TIMEOUT = aiohttp.ClientTimeout()
_UNSURE = "The request may still have taken effect, so check before repeating it."


class _Parsed:
    """JSON that code can index, and that the model reads as the server wrote it."""

    text: str

    def __str__(self) -> str:
        return self.text


class _Object(_Parsed, dict[str, Any]):
    pass


class _Array(_Parsed, list[Any]):
    pass


async def exchange(request: Request, seconds: float | None) -> tuple[int, object]:
    """Return the HTTP status, and the tool's result."""
    # The text of aiohttp's errors can hold the URL, and with it a fixed key.
    host = request.url.host
    try:
        async with asyncio.timeout(seconds):
            return await _follow(request)
    except aiohttp.ClientConnectorError as error:
        logger.warning("Could not connect to %s: %r", host, error.os_error)
        raise ToolFailure(f"could not connect to {host}. The request was not sent.") from None
    except TimeoutError:
        raise UnknownOutcome(f"{host} did not answer within {seconds} seconds. {_UNSURE}") from None
    except aiohttp.ClientError as error:
        kind = type(error).__name__
        raise UnknownOutcome(f"the exchange with {host} failed ({kind}). {_UNSURE}") from None


async def _follow(request: Request) -> tuple[int, object]:
    """Follow redirects within the server only, so that nothing sent to it reaches another."""
    method, url, body = request.method, request.url, request.body
    origin, client, hops = _origin(url), await session(), 0
    while True:
        async with client.request(
            method,
            url,
            headers=request.headers,
            data=body,
            allow_redirects=False,
            timeout=_NO_TIMEOUT,
            **route_to(url),
        ) as response:
            status = response.status
            if status not in REDIRECTS or "Location" not in response.headers:
                return status, _reply(response, await read_past(response, _LARGEST_REPLY))
        url = url.join(URL(response.headers["Location"]))
        if any(name in url.query for name, _ in request.fixed_query):
            url = url.without_query_params(*(name for name, _ in request.fixed_query))
        # After a 301 or 302, nothing says whether a write was done, or is to be sent again.
        unclear = status in (301, 302) and method not in ("GET", "HEAD")
        if _origin(url) != origin or unclear or (hops := hops + 1) > MOST_REDIRECTS:
            return status, f"{_status(response)}\nThe redirect to {url} was not followed."
        url = url.extend_query(request.fixed_query)
        if status == 303:
            method, body = "GET", None


def _origin(url: URL) -> tuple[str, str | None, int | None]:
    return url.scheme, url.host, url.port


def _status(response: aiohttp.ClientResponse) -> str:
    return f"HTTP {response.status} {response.reason or ''}".strip()


def _reply(response: aiohttp.ClientResponse, body: bytes) -> object:
    """Return the body, after a line with the status unless it is a plain 200."""
    if not body:
        return _status(response)
    start = "" if response.status == 200 else f"{_status(response)}\n"
    if b"\0" in body and not response.charset:
        return f"{_status(response)}\nThe reply is binary ({response.content_type}), not text."
    text = start + _decoded(body[:_LARGEST_REPLY], response.charset)
    if len(body) > _LARGEST_REPLY:
        return f"{text}\n[Cut at {_LARGEST_REPLY:,} bytes. Ask for less, such as a smaller page.]"
    with contextlib.suppress(ValueError):
        value = from_json(body)
        if isinstance(value, dict | list) and not _like_tool_output(value):
            parsed = (_Object if isinstance(value, dict) else _Array)(cast(Any, value))
            parsed.text = text
            return parsed
    return text


def _decoded(body: bytes, charset: str | None) -> str:
    try:
        return body.decode(charset or "utf-8-sig", "replace")
    except LookupError:
        return body.decode(errors="replace")


def _like_tool_output(value: Any) -> bool:
    """The SDK would take this for text, an image or a file, and drop its other fields."""
    first = cast(object, value[0] if isinstance(value, list) and value else value)
    return mapping(first).get("type") in ("text", "image", "file")
