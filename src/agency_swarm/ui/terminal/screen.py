"""A chat as plain lines in and out, for pipes and for terminals that cannot move the cursor."""

import asyncio
import contextlib
import io
import signal
import sys
import threading
from collections.abc import Coroutine
from typing import Any

from rich.text import Text

from agency_swarm.run.result import AgencyResult
from agency_swarm.run.stream import StreamingRunResponse

from .entries import Entry, Note, remark, user_message
from .menu import Choice, Menu
from .painter import Painter
from .relay import relayed
from .transcript import Transcript

_FRAME_SECONDS = 0.05
ANSWERS = "y approves · a approves this tool for the whole reply · n rejects"


class Stopped(Exception):
    """The user stopped the work, and what it had finished is saved."""


class Screen:
    is_live = False

    def __init__(self) -> None:
        for stream in (sys.stdin, sys.stdout):
            if isinstance(stream, io.TextIOWrapper):
                # Refused once something has been read from it.
                with contextlib.suppress(io.UnsupportedOperation):
                    stream.reconfigure(errors="replace")
        self.transcript = Transcript()
        self.painter = Painter()
        self.menu = Menu()
        self.starters: list[Choice] = []
        self.status: tuple[str, str, str] = ("", "", "")
        """The recipient, its model, and what the chat has used."""
        self._work: asyncio.Task[Any] | None = None

    async def run(self, conversation: Coroutine[Any, Any, None]) -> None:
        with relayed(lambda text, stream: stream.write(text)):
            await conversation

    def show(self, *entries: Entry) -> None:
        for entry in entries:
            self.transcript.add(entry)
        self.refresh()

    def refresh(self) -> None:
        if finished := self.transcript.take_finished():
            self.painter.console.file.write(self.painter.final(finished))
            self.painter.console.file.flush()

    async def read(self, deciding: bool) -> str | None:
        """Return the next line, or None at the end. `deciding` says that a call waits."""
        if deciding:
            self.show(remark(ANSWERS))
        line = _next_line()
        if text := line.lstrip("\ufeff").strip():
            self.show(user_message(text))
        return text if line else None

    def type(self, text: str) -> None:
        """Put `text` in the line being written, where there is one."""

    def offer(self, opener: str, choices: list[Choice]) -> None:
        rows = (f"{opener}{n}  {c.label}  ({c.about})" for n, c in enumerate(choices, 1))
        self.show(Note(Text("\n".join(rows))))

    async def follow(self, stream: StreamingRunResponse) -> AgencyResult:
        """Show a run until it ends or pauses."""
        self.transcript.resume()
        try:
            return await self.attend(stream.forward(self.transcript))
        finally:
            self.transcript.finish(stream.final_result)
            self.refresh()

    async def attend[T](self, work: Coroutine[Any, Any, T]) -> T:
        """Keep the screen up to date until `work` is done, or raise `Stopped`."""
        self._work = task = asyncio.create_task(work)
        try:
            while not task.done():
                self.refresh()
                await asyncio.wait([task], timeout=_FRAME_SECONDS)
        finally:
            if not task.done():
                self.stop()
                await asyncio.wait([task])
            self._work = None
        if task.cancelled():
            raise Stopped
        return task.result()

    def stop(self) -> None:
        # A second cancel would cut short the saving that the first began.
        if self._work and not self._work.cancelling():
            self._work.cancel()


def _next_line() -> str:
    if threading.current_thread() is not threading.main_thread():
        return sys.stdin.readline()
    # With asyncio's own handler, Ctrl+C would wait for the line.
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        if (task := asyncio.current_task()) and task.cancelling():
            raise asyncio.CancelledError  # That handler has had one already.
        return sys.stdin.readline()
    finally:
        signal.signal(signal.SIGINT, earlier)
