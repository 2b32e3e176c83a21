"""Our own compaction item: a summary in plain text, with the latest items kept whole."""

import uuid
from collections.abc import Sequence
from typing import NamedTuple

from .encoded import estimated_tokens
from .items import Item, answered_id_of, encode, message, parts_of, texts_of
from .mend import SYSTEM_NOTE

_HEADING = "[A summary of our conversation so far"


class Split(NamedTuple):
    old: list[Item]
    question: list[Item]
    """The user's latest message, if the work that it began is among the old items."""
    retained: list[Item]


def summary_item(text: str, parts: Split) -> Item:
    kept = {"question": parts.question, "retained": parts.retained}
    return {"type": "compaction", "id": f"cmp_{uuid.uuid4().hex}", "summary": text, **kept}


def expanded(summary: Item) -> list[Item]:
    question: list[Item] = summary.get("question") or []
    # A request that came after the work done for it would read as a new one.
    done = ", and of what you have already done for the message above" if question else ""
    # As the user's: it quotes tools and web pages, and must not gain a system message's authority.
    text = f"{_HEADING}{done}]\n{summary['summary']}"
    return [*question, message("user", text), *summary.get("retained", ())]


def split(items: Sequence[Item], room: int) -> Split:
    """Divide the mended `items` into those to summarise, and those to keep within `room` tokens.

    The user's latest message is always kept. So is the last reply with its results, unless it
    takes most of the room; earlier ones only while they leave three quarters of it free.
    """
    start, used, share = len(items), 0, 0.6
    for index in range(len(items) - 1, -1, -1):
        used += estimated_tokens(encode(items[index]))
        if used > room * share:
            break
        if _begins_exchange(items, index):
            start, share = index, 0.25
    asked = max((i for i, item in enumerate(items) if _is_question(item)), default=start)
    if asked >= start - 1:
        start = min(asked, start)
        return Split([*items[:start]], [], [*items[start:]])
    return Split([*items[:asked], *items[asked + 1 : start]], [items[asked]], [*items[start:]])


def _is_question(item: Item) -> bool:
    """Summaries and system notes can have the user's role too."""
    ours = "".join(texts_of(item)).startswith((_HEADING, SYSTEM_NOTE))
    return item.get("role") == "user" and not ours


def _begins_exchange(items: Sequence[Item], index: int) -> bool:
    def is_input(item: Item) -> bool:
        return item.get("role", "assistant") != "assistant" or answered_id_of(item) is not None

    item = items[index]
    if answered_id_of(item):
        return False
    return item.get("role") == "user" or (not is_input(item) and is_input(items[index - 1]))


def transcript(items: Sequence[Item]) -> str:
    lines: list[str] = []
    for item in items:
        if role := item.get("role"):
            lines.append(f"{role}: {_text_of(item)}")
        elif "arguments" in item:
            lines.append(f"assistant called {item.get('name')} with {item['arguments']}")
        elif "output" in item:
            lines.append(f"result: {_text_of({'content': item['output']})}")
    return "\n".join(lines)


def _text_of(item: Item) -> str:
    attachments = [f"[{part.get('type')}]" for part in parts_of(item) if "text" not in part]
    return " ".join([*texts_of(item), *attachments])
