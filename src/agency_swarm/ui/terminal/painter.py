"""Turn entries into lines for the terminal. All of a chat's text passes through here."""

import sys
from collections.abc import Iterable, Iterator

from rich.console import Console
from rich.segment import Segment, Segments
from rich.style import Style

from agency_swarm.terminal_text import inert

from .entries import THEME, Call, Entry, Speech

_WIDEST = 110
_NARROWEST = 12
# What goes to a file or another program is not wrapped.
_UNWRAPPED = 2**30
_RAIL = Segment("│ ", Style(dim=True))


class Painter:
    def __init__(self) -> None:
        self.console = Console(file=sys.stdout, theme=THEME, highlight=False, markup=False)
        self._previous: Entry | None = None

    def final(self, entries: Iterable[Entry]) -> str:
        """Return the text of entries that follow those printed so far."""
        text, self._previous = self._painted(entries)
        return text

    def draft(self, entries: Iterable[Entry]) -> str:
        return self._painted(entries)[0]

    def _painted(self, entries: Iterable[Entry]) -> tuple[str, Entry | None]:
        previous, segments = self._previous, list[Segment]()
        for entry in entries:
            if lines := list(self._lines(entry)):
                segments += [*_gap(previous, entry), *lines]
                previous = entry
        with self.console.capture() as capture:
            self.console.print(Segments(segments), end="", crop=False)
        return capture.get(), previous

    def _lines(self, entry: Entry) -> Iterator[Segment]:
        console = self.console
        formatted = console.is_terminal
        room = min(console.width, _WIDEST) - 2 * entry.depth - 3 if formatted else _UNWRAPPED
        options = console.options.update_width(max(room, _NARROWEST))
        for mark, body in entry.rows(formatted):
            margin = [Segment(f"{mark.plain} ", console.get_style(mark.style or "none"))]
            lines = [_cleaned(line) for line in console.render_lines(body, options, pad=False)]
            # Rich puts a blank line above a list or table, even at the very start.
            written = [index for index, line in enumerate(lines) if line]
            for line in lines[written[0] : written[-1] + 1] if written else ():
                yield from (*[_RAIL] * entry.depth, *(margin if line else ()), *line)
                yield Segment.line()
                margin = [Segment("  ")]


def _gap(previous: Entry | None, entry: Entry) -> list[Segment]:
    continues = isinstance(entry, Speech) and entry.continues
    in_a_row = isinstance(previous, Call) and isinstance(entry, Call) and not previous.depth
    if previous is None or (not continues and (in_a_row or entry.depth)):
        return []
    return [*[_RAIL] * entry.depth, Segment.line()]


def _cleaned(line: list[Segment]) -> list[Segment]:
    """It is done last, because Markdown's `&#13;` and the like decode to control characters."""
    while line and not line[-1].text.strip(" "):
        line.pop()
    if line:
        line[-1] = Segment(line[-1].text.rstrip(" "), line[-1].style)
    return [Segment(inert(segment.text), segment.style) for segment in line]
