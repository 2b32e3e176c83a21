"""`Conversation`: messages to begin with, which can be saved and loaded."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Self

from agency_swarm.history.items import Item, as_items, check_message, encode, texts_of
from agency_swarm.paths import Location, write_whole

from .base import Ability, Scene


class Conversation(list[Item]):
    """A list of `{role, content}` dicts, which keep any other fields that they have."""

    def __init__(self, messages: Iterable[Mapping[str, Any]] = ()) -> None:
        super().__init__(as_items(list(messages), "messages"))

    def add(self, role: str, content: Any, **fields: Any) -> None:
        self.extend(Conversation([{"role": role, "content": content, **fields}]))

    def to_input_list(self) -> list[Item]:
        """Return it as a run takes it: Chat Completions' tool fields become items."""
        items = [item for each in Conversation(self) for item in _as_items(each)]
        for index, item in enumerate(items):
            check_message(item, f"messages[{index}]")
        return items

    def save(self, path: Location) -> None:
        """Write it as JSON. A crash leaves either the old file or the new."""
        file = Path(path)
        file.parent.mkdir(parents=True, exist_ok=True)
        write_whole(file, encode(list(self)), 0o600)

    @classmethod
    def load(cls, path: Location) -> Self:
        try:
            return cls(json.loads(Path(path).read_bytes()))
        except (ValueError, TypeError) as error:
            raise ValueError(f"{path} is not a saved conversation: {error}") from error


def _as_items(message: Item) -> list[Item]:
    said = {k: v for k, v in message.items() if k not in ("tool_calls", "tool_call_id")}
    try:
        if message.get("role") == "tool":
            output = {"call_id": message["tool_call_id"], "output": "".join(texts_of(message))}
            return [{"type": "function_call_output", **output}]
        calls = [
            {"type": "function_call", "call_id": call["id"]}
            | {field: call["function"][field] for field in ("name", "arguments")}
            for call in message.get("tool_calls") or ()
        ]
    except KeyError as error:
        raise ValueError(f"A tool message lacks {error}: {message!r:.200}") from None
    return calls if calls and not said.get("content") else [{"type": "message"} | said, *calls]


class Seed(Ability):
    def __init__(self, messages: Iterable[Mapping[str, Any]]) -> None:
        self._opening = Conversation(messages).to_input_list()

    def opening(self, scene: Scene) -> list[Item]:
        return self._opening
