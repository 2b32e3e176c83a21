"""Try a request again, by the rules of the `openai` client."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz

import openai

from .watchdog import Watchdog

_RETRIED_STATUSES = (408, 409, 429)
_FIRST_BACKOFF = 0.5
_LONGEST_BACKOFF = 8.0
_LONGEST_RETRY_AFTER = 120.0


async def retried[T](
    attempt: Callable[[], Awaitable[T]], retries: int, watchdog: Watchdog | None = None
) -> T:
    for number in range(retries):
        try:
            return await attempt()
        except (openai.APIConnectionError, openai.APIStatusError) as error:
            if (delay := _delay_after(error, number)) is None:
                raise
            if watchdog:
                status_code = (
                    error.status_code if isinstance(error, openai.APIStatusError) else None
                )
                watchdog.record_retry(number + 2, retries + 1, delay, status_code)
        await asyncio.sleep(delay)
    return await attempt()


def _delay_after(error: openai.APIError, number: int) -> float | None:
    """Return how long to wait before trying again, or None if that would not help."""
    if isinstance(error, openai.APIStatusError):
        # LiteLLM's errors carry a made-up response, and keep the real headers apart.
        headers: Mapping[str, str] = (
            getattr(error, "litellm_response_headers", None) or error.response.headers
        )
        advice = headers.get("x-should-retry")
        transient = error.status_code in _RETRIED_STATUSES or error.status_code >= 500
        if advice == "false" or not (transient or advice == "true"):
            return None
        if asked := asked_wait(headers):
            return asked if asked <= _LONGEST_RETRY_AFTER else None
    return backoff(number)


def asked_wait(headers: Mapping[str, str]) -> float | None:
    """Return the seconds that a server wants to be left alone for, if it says."""
    for header, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            if (seconds := float(headers[header]) * unit) >= 0:
                return seconds
    with suppress(ValueError, OverflowError):
        if date := parsedate_tz(headers.get("retry-after")):
            return max(mktime_tz(date) - time.time(), 0)
    return None


def backoff(number: int) -> float:
    """Return the seconds to wait after a failed attempt, counted from 0."""
    return min(_FIRST_BACKOFF * 2**number, _LONGEST_BACKOFF) * (1 - random.random() / 4)
