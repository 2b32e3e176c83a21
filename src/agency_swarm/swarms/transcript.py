"""What a structure's members have said in one run, and how each of them sees it."""

import json
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypedDict

from agency_swarm.history.items import (
    CALL_REPORT,
    PENDING_NOTICE,
    Item,
    message,
    parts_of,
    texts_of,
    without_metadata,
)
from agency_swarm.history.summary import expanded
from agency_swarm.run.invocation import as_text


class Row(TypedDict):
    role: str
    content: str


class Opening:
    """The task, and what goes before it in every request: earlier turns and attachments."""

    def __init__(self, earlier: Sequence[Item], given: Sequence[Item]) -> None:
        text = "\n\n".join(text for item in given for text in texts_of(item))
        self.row = Row(role="User", content=text)
        self.items = [said for item in earlier for said in _spoken(item)]
        if attached := [p for item in given for p in parts_of(item) if "text" not in p]:
            self.items.append({"type": "message", "role": "user", "content": attached})

    def view(self, name: str, rows: Sequence[Row], prompt: str | None) -> list[Item]:
        """Return a member's conversation: its own rows as its turns, and the rest as the user's."""
        turns = [
            message("user", row["content"])
            if row is self.row
            else message("assistant", row["content"])
            if row["role"] == name
            else message("user", named(row["role"], row["content"]))
            for row in rows
            if row["content"] or row is not self.row
        ]
        if prompt or not turns or turns[-1]["role"] != "user":
            turns.append(message("user", prompt or "Go on with the task."))
        return [*self.items, *turns]


def _spoken(item: Item) -> list[Item]:
    if item.get("type") == "compaction" and "summary" in item:
        return [said for each in expanded(item) for said in _spoken(each)]
    if item.get("role") == "assistant":
        # As text, since a provider refuses a reply of its own without the reasoning behind it.
        return [message("assistant", text)] if (text := "".join(texts_of(item))) else []
    is_shown = item.get("message_origin") in (None, CALL_REPORT, PENDING_NOTICE)
    return [without_metadata(item)] if "role" in item and is_shown else []


def named(name: str, text: str) -> str:
    return f"{name}: {text}"


def labelled(answers: Iterable[tuple[str, object]]) -> str:
    return "\n\n".join(named(name, as_text(answer)) for name, answer in answers)


def rows_text(rows: Iterable[Row]) -> str:
    return labelled((row["role"], row["content"]) for row in rows)


def _yaml(rows: list[Row]) -> str:
    import yaml

    return yaml.safe_dump(rows, allow_unicode=True, sort_keys=False)


def _last(answer: object) -> object:
    return next(reversed(answer.values()), "") if isinstance(answer, Answers) else answer


class Answers(dict[str, str]):
    """Several members' answers by name. As text, each is labelled."""

    def __str__(self) -> str:
        return labelled(self.items())


FORMATS: dict[str, Callable[[list[Row], Any], Any]] = {
    **dict.fromkeys(("dict", "list"), lambda rows, _: rows),
    **dict.fromkeys(("str", "all"), lambda rows, _: rows_text(rows)),
    **dict.fromkeys(("final", "last"), lambda _, answer: _last(answer)),
    "json": lambda rows, _: json.dumps(rows, ensure_ascii=False, indent=2),
    "yaml": lambda rows, _: _yaml(rows),
    "dict-all-except-first": lambda rows, _: rows[1:],
    "str-all-except-first": lambda rows, _: rows_text(rows[1:]),
}
