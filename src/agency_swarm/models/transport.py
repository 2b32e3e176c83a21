"""Send an encoded request to an OpenAI-compatible server."""

import asyncio
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing
from functools import partial
from typing import Any, NamedTuple, Protocol

import httpx2
from openai import AsyncOpenAI, RequestOptions
from pydantic_core import from_json

from agency_swarm.exceptions import AgentLLMError

from .retry import retried
from .watchdog import Watchdog

# One event can carry a whole generated image.
_LARGEST_EVENT = 256 * 1024 * 1024
# One read can bring thousands, during which no other run gets on and no listener frees them.
_EVENTS_AT_A_TIME = 64


class Request(NamedTuple):
    path: str
    body: bytes
    headers: Mapping[str, Any] = {}
    query: Mapping[str, Any] | None = None
    timeout: float | httpx2.Timeout | None = None
    retries: int | None = None
    """None leaves it to the client."""
    watchdog: Watchdog | None = None


class Transport(Protocol):
    """Retries what can be retried, and raises the `openai` package's errors for the rest."""

    async def post(self, request: Request) -> tuple[bytes, str | None]:
        """Return the reply's body and request id."""
        ...

    async def open(self, request: Request) -> httpx2.Response:
        """Return the reply unread. The caller closes it."""
        ...


class ClientTransport:
    """Goes through a client that the user configured, so all of its options apply."""

    def __init__(self, client: AsyncOpenAI) -> None:
        self._client = client

    async def post(self, request: Request) -> tuple[bytes, str | None]:
        response = await self._send(request, stream=False)
        return response.content, response.headers.get("x-request-id")

    async def open(self, request: Request) -> httpx2.Response:
        return await self._send(request, stream=True)

    async def _send(self, request: Request, stream: bool) -> httpx2.Response:
        options: RequestOptions = {"headers": request.headers, "security": {"bearer_auth": True}}
        if request.query:
            options["params"] = request.query
        if request.timeout is not None:
            options["timeout"] = request.timeout
        # The client would retry without telling the watchdog.
        options["max_retries"] = 0
        post: Any = self._client.post
        attempt = partial(
            post,
            request.path,
            content=request.body,
            cast_to=httpx2.Response,
            options=options,
            stream=stream,
        )
        retries = self._client.max_retries if request.retries is None else request.retries
        return await retried(attempt, retries, request.watchdog)


def json_object(text: bytes | str) -> dict[str, Any]:
    try:
        value = from_json(text)
    except ValueError:
        value = None
    if not isinstance(value, dict):
        raise AgentLLMError(
            f"The provider's reply is cut short or is not a JSON object: {text[:200]!r}. "
            "Check that the base URL is that of an OpenAI-compatible API."
        )
    return value  # pyright: ignore[reportUnknownVariableType]


async def json_events(transport: Transport, request: Request) -> AsyncGenerator[dict[str, Any]]:
    """Yield the JSON payload of each server-sent event."""
    count = 0
    async with aclosing(await transport.open(request)) as response:
        async for event in httpx2.EventSource(response, max_event_size=_LARGEST_EVENT):
            if event.data and event.data != "[DONE]":
                yield json_object(event.data)
            if (count := count + 1) % _EVENTS_AT_A_TIME == 0:
                await asyncio.sleep(0)
