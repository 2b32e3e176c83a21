"""Time out a model call that receives nothing, and report calls that are slow or retried."""

import asyncio
import time
from collections.abc import Callable
from contextvars import Context
from types import TracebackType
from typing import Any, Self

from openai import DEFAULT_TIMEOUT, AsyncOpenAI

from agency_swarm.exceptions import AgentLLMError

OnStatus = Callable[[str, dict[str, Any]], None]

# A model can reason for minutes with no output, streamed or not, so nothing shorter is safe. It
# must not exceed the openai client's read timeout, which would expire first and be retried.
IDLE_TIMEOUT_SECONDS = 600.0
SLOW_CALL_SECONDS = 30.0


def get_idle_timeout(client: AsyncOpenAI | None) -> float | None:
    """Return None for a client whose `timeout` the user has set, since that applies instead."""
    return IDLE_TIMEOUT_SECONDS if client is None or client.timeout == DEFAULT_TIMEOUT else None


class Watchdog:
    """Raises AgentLLMError from its block after `idle_timeout` seconds with no activity.

    Keepalive bytes are not activity. It has one timer, which stream events do not reschedule.
    """

    def __init__(self, idle_timeout: float | None, on_status: OnStatus | None = None) -> None:
        self._idle_timeout = idle_timeout
        self._on_status = on_status
        self._started_at = self._active_at = self._reported_at = time.monotonic()
        self._timeout = asyncio.timeout(None)
        self._timer: asyncio.TimerHandle | None = None

    async def __aenter__(self) -> Self:
        await self._timeout.__aenter__()
        self._check_activity()
        return self

    async def __aexit__(
        self,
        error_type: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        if self._timer:
            self._timer.cancel()
        try:
            await self._timeout.__aexit__(error_type, error, traceback)
        except TimeoutError as timeout_error:
            raise AgentLLMError(
                f"The model's provider sent nothing for {self._idle_timeout:g} seconds. "
                "If a call needs longer, set ModelSettings(timeout=...)."
            ) from timeout_error
        finally:
            del self._timeout  # It refers to the task, whose context refers to this.

    def record_activity(self) -> None:
        self._active_at = time.monotonic()

    def record_retry(
        self, attempt: int, max_attempts: int, delay_seconds: float, status_code: int | None
    ) -> None:
        """Attempt number `attempt`, counted from 1, begins after `delay_seconds`."""
        self._active_at = time.monotonic() + delay_seconds
        if self._on_status:
            data = {
                "attempt": attempt,
                "max_attempts": max_attempts,
                "delay_seconds": round(delay_seconds, 3),
                "status_code": status_code,
            }
            self._on_status("model_call_retry", data)

    def _check_activity(self) -> None:
        now, loop = time.monotonic(), asyncio.get_running_loop()
        delays: list[float] = []
        if self._idle_timeout is not None:
            delays.append(self._active_at + self._idle_timeout - now)
            if delays[0] <= 0:
                self._timeout.reschedule(loop.time())
                return
        report_delay = max(self._active_at, self._reported_at) + SLOW_CALL_SECONDS - now
        if self._on_status:
            delays.append(report_delay if report_delay > 0 else SLOW_CALL_SECONDS)
        if delays:
            # A cancelled timer keeps its context, and so the whole run, until it is due.
            self._timer = loop.call_later(min(delays), self._check_activity, context=Context())
        if self._on_status and report_delay <= 0:
            self._reported_at = now
            data = {
                "elapsed_seconds": round(now - self._started_at, 3),
                "idle_seconds": round(now - self._active_at, 3),
            }
            self._on_status("model_call_slow", data)
