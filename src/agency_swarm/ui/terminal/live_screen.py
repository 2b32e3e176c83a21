"""A chat in a real terminal. What is finished scrolls away above; what is not is drawn anew."""

import asyncio
import time
from collections import deque
from collections.abc import Coroutine
from typing import Any, TextIO

from prompt_toolkit import Application
from prompt_toolkit.buffer import Buffer

from .entries import failure, remark, user_message
from .keys import key_bindings
from .layout import STYLE, Prompt
from .menu import Choice
from .relay import relayed
from .reloading import Restart, Watch
from .screen import Screen

_IDLE_SECONDS = 0.2


class LiveScreen(Screen):
    is_live = True

    def __init__(self, watch: Watch | None) -> None:
        super().__init__()
        self._watch = watch
        self._arrived = asyncio.Event()
        self._answer: str | None = None
        self._printed = deque[str]()
        self._leaving = False
        buffer = Buffer(accept_handler=self._accept, on_text_changed=self._typed)
        self._prompt = Prompt(self, buffer)
        self._app = Application[None](
            self._prompt.layout(),
            STYLE,
            key_bindings=key_bindings(self, buffer, self._escape, self._leave),
            erase_when_done=True,
            min_redraw_interval=0.02,
            before_render=self._print_above,
        )
        # Esc is also how Alt and the arrow keys begin, so it counts only after a pause.
        self._app.ttimeoutlen = self._app.timeoutlen = 0.05

    async def run(self, conversation: Coroutine[Any, Any, None]) -> None:
        app = self._app
        with relayed(self._relay):
            talking = asyncio.create_task(conversation)
            talking.add_done_callback(lambda _: app.is_running and not app.is_done and app.exit())
            if self._watch:
                self._watch.start()
            try:
                await app.run_async(lambda: app.exit() if talking.done() else None, False)
            except EOFError:
                pass  # The terminal has gone.
            finally:
                self._leave()
                await asyncio.wait([talking])
                if self._watch:
                    self._watch.stop()
                self._printed.append("\n" * bool(self._printed))
                self._print_above(app)
        talking.result()

    def refresh(self) -> None:
        self._app.invalidate()

    async def read(self, deciding: bool) -> str | None:
        prompt = self._prompt
        prompt.deciding = deciding
        try:
            while not self._leaving:
                self.refresh()
                # A line sent before the call was shown is no decision on it.
                if (line := self._answer) is None and prompt.queued and not deciding:
                    line = prompt.queued.popleft()
                if line is not None:
                    self._answer = None
                    self.show(user_message(line))
                    return line
                if not deciding:
                    self._reload_if_edited()
                await self._wait()
            return None
        finally:
            prompt.deciding = False

    def type(self, text: str) -> None:
        self._prompt.buffer.text = text
        self._prompt.buffer.cursor_position = len(text)

    def offer(self, opener: str, choices: list[Choice]) -> None:
        self.menu.choices[opener] = choices
        if not self._prompt.buffer.text:
            self.type(opener)

    async def attend[T](self, work: Coroutine[Any, Any, T]) -> T:
        self._prompt.busy_since, self._prompt.stopping = time.monotonic(), False
        try:
            return await super().attend(work)
        finally:
            self._prompt.busy_since = None
            if self._watch:
                self._watch.idle_since = time.time()

    async def _wait(self) -> None:
        self._arrived.clear()
        while not (self._arrived.is_set() or self._edited()):
            try:
                await asyncio.wait_for(self._arrived.wait(), _IDLE_SECONDS)
            except TimeoutError:
                continue

    def _edited(self) -> bool:
        return bool(self._watch and self._watch.has_news and not self._prompt.deciding)

    def _reload_if_edited(self) -> None:
        try:
            edited = self._watch and self._watch.edited()
        except (OSError, SyntaxError, ValueError) as error:
            self.show(failure(f"Not reloading: {error}"))
            return
        if edited:
            self.show(remark(f"{edited} changed. Reloading…"))
            raise Restart(self._prompt.buffer.text)

    def _accept(self, buffer: Buffer) -> bool:
        if line := buffer.text.strip():
            if self._prompt.deciding and self._answer is None:
                self._answer = line
            else:
                self._prompt.queued.append(line)
            self._arrived.set()
        return False

    def _typed(self, buffer: Buffer) -> None:
        self.menu.follow(buffer.text)

    def _escape(self) -> None:
        prompt = self._prompt
        if self._work:
            prompt.stopping = True
            self.stop()
            self.type("\n".join(filter(None, [*prompt.queued, prompt.buffer.text])))
            prompt.queued.clear()
        elif prompt.deciding:
            self._answer = "n"
            self._arrived.set()

    def _leave(self) -> None:
        self._leaving = self._prompt.stopping = True
        self.stop()
        self._arrived.set()

    def _relay(self, text: str, _: TextIO) -> None:
        self._printed.append(text)
        self.refresh()

    def _print_above(self, app: Application[None]) -> None:
        """It is part of a redraw, so that nothing flickers."""
        printed = "".join(self._printed.popleft() for _ in range(len(self._printed)))
        lines, _, rest = printed.rpartition("\n")
        if rest:
            self._printed.appendleft(rest)
        finished = self.transcript.take_finished()
        if text := self.painter.final([*finished, remark(lines)] if lines else finished):
            if app.is_running:
                app.renderer.erase()
            app.output.write_raw(text)
            app.output.flush()
