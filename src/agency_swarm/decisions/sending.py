"""Post a request, trying again where that can help."""

import asyncio
import contextlib
from collections.abc import Mapping
from typing import Any

import httpx2

from agency_swarm.models.retry import asked_wait, backoff
from agency_swarm.models.service import exchange

from .errors import DecisionModelError

_LONGEST_WAIT = 60.0
_DAILY_QUOTA_SPENT = 3036


async def post(
    url: str, headers: Mapping[str, str], body: bytes, seconds: float, retries: int, key: str
) -> Any:
    """Return the reply's JSON. No error holds `key`, even if the server quotes it."""
    attempt = 0
    while True:
        try:
            response = await exchange(url, headers, body, seconds)
        except httpx2.TransportError as error:
            if attempt == retries:
                raise DecisionModelError(f"The decision model did not answer: {error}") from error
            asked = None
        else:
            if response.is_success:
                with contextlib.suppress(ValueError):
                    return response.json()
            if attempt == retries or not _is_transient(response):
                raise _error(response, key)
            asked = asked_wait(response.headers)
        await asyncio.sleep(backoff(attempt) if asked is None else min(asked, _LONGEST_WAIT))
        attempt += 1


def _is_transient(response: httpx2.Response) -> bool:
    with contextlib.suppress(ValueError, LookupError, TypeError):
        if any(error["code"] == _DAILY_QUOTA_SPENT for error in response.json()["errors"]):
            return False
    return response.status_code in (408, 429) or response.is_server_error


def _error(response: httpx2.Response, key: str) -> DecisionModelError:
    status, body = response.status_code, response.text.replace(key, "[redacted]")
    request_id = response.headers.get("x-typesafe-request-id") or response.headers.get("cf-ray")
    problem = "a reply that is not JSON" if response.is_success else f"HTTP {status}"
    text = f"The decision model gave {problem}: {body[:1000]}"
    return DecisionModelError(text, status, body, request_id)
