"""The transport for a client made from a key and a URL alone.

It posts with aiohttp, at a sixth of the CPU that the `openai` client spends on a request,
and keeps that client's headers, timeouts, retry rules and error types.
"""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import aiohttp
import httpx2
import openai
from pydantic_core import from_json
from yarl import URL

from agency_swarm.blocking import detached
from agency_swarm.connections import Body, as_httpx_response, payload, proxy_for, session, tls

from .retry import retried
from .transport import Request

_ERRORS: dict[int, type[openai.APIStatusError]] = {
    400: openai.BadRequestError,
    401: openai.AuthenticationError,
    403: openai.PermissionDeniedError,
    404: openai.NotFoundError,
    409: openai.ConflictError,
    422: openai.UnprocessableEntityError,
    429: openai.RateLimitError,
}
_UNUSABLE_URL = (
    "The server's or the proxy's address is not an http(s) URL. "
    "Correct OPENAI_BASE_URL, or unset it if it is empty."
)


class DirectTransport:
    def __init__(self, client: openai.AsyncOpenAI) -> None:
        self._client = client
        self._base_url = str(client.base_url)
        self._headers = _merged(client.auth_headers, client.default_headers)
        self.proxy = proxy_for(self._base_url)

    async def post(self, request: Request) -> tuple[bytes, str | None]:
        response, body = await self._send(request, stream=False)
        return body, response.headers.get("x-request-id")

    async def open(self, request: Request) -> httpx2.Response:
        response, _ = await self._send(request, stream=True)
        return httpx2.Response(
            response.status,
            headers={"content-type": response.content_type},
            stream=Body(response),
            request=self._described(request),
        )

    async def _send(self, request: Request, stream: bool) -> tuple[aiohttp.ClientResponse, bytes]:
        async def attempt() -> tuple[aiohttp.ClientResponse, bytes]:
            try:
                response = await self._post(request)
                body = b"" if stream and response.ok else await response.read()
            except (aiohttp.ClientError, TimeoutError) as error:
                raise self._connection_error(request, error) from error
            if not response.ok:
                raise self._status_error(request, response, body)
            return response, body

        retries = self._client.max_retries if request.retries is None else request.retries
        return await detached(retried(attempt, retries, request.watchdog))

    async def _post(self, request: Request) -> aiohttp.ClientResponse:
        url = _url(self._base_url, request.path)
        if request.query:
            url = url.with_query(self._client.qs.stringify(request.query))
        limits = httpx2.Timeout(request.timeout or self._client.timeout)
        return await (await session()).post(
            url,
            data=payload(request.body),
            headers=_merged(self._headers, request.headers) if request.headers else self._headers,
            timeout=aiohttp.ClientTimeout(sock_connect=limits.connect, sock_read=limits.read),
            proxy=self.proxy,
            ssl=tls() if url.scheme == "https" else True,
        )

    def _described(self, request: Request) -> httpx2.Request:
        return httpx2.Request("POST", str(_url(self._base_url, request.path)))

    def _connection_error(self, request: Request, error: Exception) -> openai.APIConnectionError:
        if isinstance(error, TimeoutError):
            return openai.APITimeoutError(self._described(request))
        unusable = isinstance(error, aiohttp.InvalidURL | aiohttp.NonHttpUrlClientError)
        message = _UNUSABLE_URL if unusable else f"Connection error: {error}"
        return openai.APIConnectionError(message=message, request=self._described(request))

    def _status_error(
        self, request: Request, response: aiohttp.ClientResponse, content: bytes
    ) -> openai.APIStatusError:
        status = response.status
        reply = as_httpx_response(response, content)
        reply.request = self._described(request)
        try:
            body: Any = from_json(content)["error"]
            detail = body["message"]
        except ValueError, LookupError, TypeError:
            body = detail = reply.text[:1000]
        kind = openai.InternalServerError if status >= 500 else openai.APIStatusError
        message = f"Error code: {status} - {detail}"
        return _ERRORS.get(status, kind)(message, response=reply, body=body)


def _merged(*layers: Mapping[str, Any]) -> dict[str, str]:
    """Later layers win whatever the letter case, and `openai.omit` removes a header."""
    merged = {name.lower(): value for layer in layers for name, value in layer.items()}
    return {name: value for name, value in merged.items() if isinstance(value, str)}


@lru_cache(maxsize=256)
def _url(base_url: str, path: str) -> URL:
    base = URL(base_url)
    return base.with_path(base.raw_path.rstrip("/") + path, encoded=True, keep_query=True)
