"""The bottom of the terminal: the work under way, the line being written, its menu and status."""

import time
from collections import deque
from collections.abc import Callable

from prompt_toolkit.application import get_app
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.filters import Condition
from prompt_toolkit.formatted_text import ANSI, AnyFormattedText, StyleAndTextTuples
from prompt_toolkit.layout import (
    BufferControl,
    Container,
    Dimension,
    FormattedTextControl,
    HSplit,
    Layout,
    VSplit,
    Window,
)
from prompt_toolkit.layout.processors import AfterInput, ConditionalProcessor
from prompt_toolkit.styles import Style
from rich.cells import cell_len, set_cell_size

from agency_swarm.terminal_text import one_line

from .screen import ANSWERS, Screen

STYLE = Style.from_dict(
    {
        "faint": "dim",
        "mark": "bold ansigreen",
        "agent": "bold ansicyan",
        "waiting": "ansiyellow",
    }
)
_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
_MENU_ROWS = 8
_INPUT_ROWS = 8


class Prompt:
    def __init__(self, screen: Screen, buffer: Buffer) -> None:
        self.buffer = buffer
        self.queued = deque[str]()
        """Lines sent while a reply was under way."""
        self.busy_since: float | None = None
        self.stopping = False
        self.deciding = False
        self._screen = screen

    def layout(self) -> Layout:
        hint = AfterInput(self._hint, "class:faint")
        hint = ConditionalProcessor(hint, Condition(lambda: not self.buffer.text))
        line = Window(
            BufferControl(self.buffer, [hint]),
            height=Dimension(min=1, max=_INPUT_ROWS),
            wrap_lines=True,
            dont_extend_height=True,
        )
        mark = Window(FormattedTextControl([("class:mark", "❯")]), width=2, dont_extend_height=True)
        rows = [_text(self._under_way), self._rule(), VSplit([mark, line]), self._rule()]
        return Layout(HSplit([*rows, _text(self._footer), Window()]), line)

    def _rule(self) -> Container:
        return Window(
            char="─", height=1, style=lambda: "class:waiting" if self.deciding else "class:faint"
        )

    def _hint(self) -> str:
        if self.deciding:
            return "Approve it? y / a / n"
        starters = " · Tab for suggestions" if self._screen.starters else ""
        return f"Message {one_line(self._screen.status[0])}{starters}"

    def _under_way(self) -> AnyFormattedText:
        screen = self._screen
        below: StyleAndTextTuples = []
        if self.busy_since is not None:
            seconds = time.monotonic() - self.busy_since
            who = one_line(screen.transcript.working or screen.status[0])
            doing = "Stopping" if self.stopping else f"{who} is working"
            below += [
                ("class:agent", f"\n{_SPINNER[int(seconds * 10) % len(_SPINNER)]} "),
                ("", doing),
                ("class:faint", f" · {seconds:.0f}s" + " · Esc to stop" * (not self.stopping)),
            ]
        below += [("class:faint", f"\n  Next: {one_line(line)}") for line in self.queued]
        taken = (
            len(self.queued) + self.buffer.document.line_count + len(screen.menu.shown[:_MENU_ROWS])
        )
        room = max(get_app().output.get_size().rows - taken - 6, 1)
        lines = screen.painter.draft(screen.transcript.under_way(room)).split("\n")
        return [*ANSI("\n".join(lines[-room - 1 :])).__pt_formatted_text__(), *below]

    def _footer(self) -> AnyFormattedText:
        if self._screen.menu.shown:
            return self._menu()
        if self.deciding:
            return [("class:waiting", f"  {ANSWERS}")]
        agent, model, used = map(one_line, self._screen.status)
        about = f" · {model}" if model else ""
        right = f"{used} · /help" if used else "/ commands · @ agents"
        space = _columns() - cell_len(agent + about + right) - 4
        return [
            ("class:agent", f"  {agent}"),
            ("class:faint", about + (" " * space + right if space > 1 else "")),
        ]

    def _menu(self) -> StyleAndTextTuples:
        menu, rows = self._screen.menu, StyleAndTextTuples()
        start = max(menu.index - _MENU_ROWS + 1, 0)
        labels = [one_line(choice.label) for choice in menu.shown]
        width = min(max(map(cell_len, labels)), _columns() * 3 // 5)
        for index in range(start, min(start + _MENU_ROWS, len(labels))):
            chosen, about = index == menu.index, one_line(menu.shown[index].about)
            label = set_cell_size(labels[index], width) if about else labels[index]
            rows += [("class:agent" if chosen else "", f"{'›' if chosen else ' '} {label}")]
            rows += [("class:faint", f"   {about}"), ("", "\n")]
        return rows[:-1]


def _text(content: Callable[[], AnyFormattedText]) -> Container:
    return Window(FormattedTextControl(content), dont_extend_height=True)


def _columns() -> int:
    return get_app().output.get_size().columns
