"""The key that sends a chat's requests to those of OpenAI's machines that hold its earlier ones."""

from collections.abc import Iterable
from hashlib import sha256

from agency_swarm.history.items import Item, texts_of

from .shared import Run

_TELLING_CHARACTERS = 1000


def cache_key_of(run: Run) -> str:
    run = run.trunk or run
    said = run.home.thread.record.items
    if runner := run.options.runner:
        name = run.home.known_as or runner.conversation_id or run.config.group_id
        name = name or first_words(said)
    else:
        # Its first trace id is the one id that any thread keeps over turns and reloads.
        name = run.home.known_as or (said and said[0].get("run_trace_id")) or run.trace_id
    return sha256(repr(name).encode()).hexdigest()[:32]


def first_words(items: Iterable[Item]) -> str:
    """Return what names a chat whose client keeps no id for it."""
    texts = (text for item in items if item.get("role") == "user" for text in texts_of(item))
    return next(texts, "")[:_TELLING_CHARACTERS]
