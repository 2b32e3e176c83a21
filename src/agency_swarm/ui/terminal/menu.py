"""What can be chosen for the text typed so far."""

from dataclasses import dataclass, field
from typing import NamedTuple


class Choice(NamedTuple):
    text: str
    """What choosing it types. With a space at its end it begins a line, and is not sent."""
    label: str
    about: str = ""


@dataclass
class Menu:
    choices: dict[str, list[Choice]] = field(default_factory=dict[str, list[Choice]])
    """By the start of the line that opens them, such as `@`."""
    shown: list[Choice] = field(default_factory=list[Choice])
    index: int = 0

    def follow(self, typed: str) -> None:
        opener = max((o for o in self.choices if typed.startswith(o)), key=len, default="")
        wanted = typed.removeprefix(opener).casefold()
        found = [c for c in self.choices.get(opener, ()) if wanted in c.label.casefold()]
        # What begins with the typed text comes first, so that Enter takes what was meant.
        found.sort(key=lambda c: not c.text.casefold().startswith(typed.casefold()))
        exact = [c for c in found if c.text.rstrip().casefold() == typed.casefold()]
        self.show([*exact, *(c for c in found if c not in exact)])

    def show(self, choices: list[Choice]) -> None:
        self.shown, self.index = choices, 0

    def move(self, by: int) -> None:
        self.index = (self.index + by) % len(self.shown)
