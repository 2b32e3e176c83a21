"""What a scripted model was sent."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from agency_swarm.history.items import Item, answered_id_of, texts_of
from agency_swarm.history.mend import SYSTEM_NOTE


@dataclass(frozen=True)
class Request:
    """What a model was sent. `items` are Responses items whichever API carried them."""

    agent: str
    path: str
    body: Item
    headers: Mapping[str, str]
    instructions: str | None
    items: list[Item]

    @property
    def message(self) -> str:
        """The text of the latest user message."""
        return "".join(texts_of(next(filter(_is_message, reversed(self.items)), Item())))

    @property
    def results(self) -> list[Any]:
        """The output of each tool call since that message."""
        outputs: list[Any] = []
        for item in reversed(self.items):
            if _is_message(item):
                break
            if answered_id_of(item):
                outputs.append(item.get("output"))
        return outputs[::-1]

    @property
    def tools(self) -> list[str]:
        offered = (tool.get("function", tool) for tool in self.body.get("tools") or ())
        return [tool.get("name") or tool["type"] for tool in offered]


def _is_message(item: Item) -> bool:
    """Over Chat Completions, system messages can come as the user's too."""
    return item.get("role") == "user" and not "".join(texts_of(item)).startswith(SYSTEM_NOTE)
