"""System reminders: text put before one model call, and never stored."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, cast

from agents import RunContextWrapper

ReminderText = str | Callable[[RunContextWrapper[Any], Any], str]


class SystemReminder:
    """The type of `AfterEveryUserMessage` and `EveryNToolCalls`. It is not for subclassing."""

    message: ReminderText

    def render(self, ctx: RunContextWrapper[Any], agent: object) -> str:
        text: object = self.message if isinstance(self.message, str) else self.message(ctx, agent)
        if not isinstance(text, str):  # pyright: ignore[reportUnnecessaryIsInstance]
            raise TypeError(f"A reminder function must return text, not {type(text).__name__}.")
        return text


@dataclass(frozen=True)
class AfterEveryUserMessage(SystemReminder):
    """Due on the first model call after the user writes to this agent."""

    message: ReminderText

    def __post_init__(self) -> None:
        _check(self.message)


@dataclass(frozen=True)
class EveryNToolCalls(SystemReminder):
    """Due on the model call after each `n` finished tool calls of this agent in one run."""

    n: int
    message: ReminderText

    def __post_init__(self) -> None:
        if type(self.n) is not int:
            raise TypeError(f"n must be an int, not {type(self.n).__name__}.")
        if self.n < 1:
            raise ValueError(f"n must be at least 1, not {self.n}.")
        _check(self.message)


Reminders = ReminderText | SystemReminder | Sequence[ReminderText | SystemReminder]


def as_reminders(value: object) -> list[SystemReminder]:
    if value is None:
        return []
    reminders: list[SystemReminder] = []
    for entry in cast(Sequence[Any], value) if isinstance(value, list | tuple) else [value]:
        if not isinstance(entry, SystemReminder):
            entry = AfterEveryUserMessage(cast(Any, entry))
        if type(entry) not in (AfterEveryUserMessage, EveryNToolCalls):
            raise TypeError(
                f"{type(entry).__name__} is not a supported reminder. "
                "Use AfterEveryUserMessage or EveryNToolCalls, with a function for the text."
            )
        reminders.append(entry)
    return reminders


def _check(message: object) -> None:
    if isinstance(message, str):
        if not message.strip():
            raise ValueError("A reminder's text is blank. Write some, or remove the reminder.")
    elif not callable(message) or inspect.iscoroutinefunction(message):
        raise TypeError(f"A reminder is text or a sync function (ctx, agent), not {message!r}.")
