"""A connection that serves one user, and so closes when it is idle."""

import asyncio
import time
from collections.abc import Generator
from contextlib import contextmanager, suppress
from typing import Any

from mcp.types import CallToolResult

from .connection import Connection
from .declared import Server
from .transports import Watch

_IDLE_SECONDS = 300


class ExpiringConnection(Connection):
    def __init__(self, server: Server) -> None:
        super().__init__(server)
        self._uses = 0

    @property
    def is_spare(self) -> bool:
        return not self._uses and self.used_at < time.monotonic() - _IDLE_SECONDS

    async def call(
        self, tool: str, arguments: Any, seconds: float | None, **meta: Any
    ) -> CallToolResult:
        with self._in_use():
            return await super().call(tool, arguments, seconds, **meta)

    @contextmanager
    def _in_use(self) -> Generator[None]:
        self._uses += 1
        try:
            yield
        finally:
            self.used_at = time.monotonic()
            self._uses -= 1

    async def _stay_open(self, watch: Watch) -> None:
        while not (watch.ended.is_set() or self.is_spare):
            with suppress(TimeoutError):
                await asyncio.wait_for(watch.ended.wait(), _IDLE_SECONDS / 5)
        # Before the closing begins, so that a call that comes meanwhile opens a new session.
        watch.ended.set()
