"""Recognize refused messages in a history that a client sends back without our metadata."""

import secrets
from collections.abc import Iterable

from agency_swarm.history.items import Item, texts_of
from agency_swarm.integrations.idempotency import compute_digest, open_reply_store
from agency_swarm.store import Store, ThreadManager
from agency_swarm.store.replies import ReplyRecord, ReplyUpdate

_FEEDBACK_ORIGIN = "input_guardrail_message"
_RETENTION_SECONDS = 365 * 24 * 3600


class RefusalLog:
    """Keeps a hash of each feedback text that an input guardrail gave, and none of the message."""

    def __init__(self, store: Store, agency_name: str) -> None:
        self._replies = open_reply_store(store)
        self._agency_name = agency_name

    async def add_feedback(self, new_items: Iterable[Item]) -> None:
        for item in new_items:
            is_feedback = item.get("message_origin") == _FEEDBACK_ORIGIN
            if is_feedback and not item.get("keeps_refused_input"):
                record = ReplyRecord(
                    secrets.token_hex(16), self._get_key(item), "", _RETENTION_SECONDS
                )
                owner = await self._replies.insert(record)
                await self._replies.save([ReplyUpdate(owner, "complete", 0, b"")])

    async def mark_feedback(self, thread: ThreadManager) -> None:
        """Restore the metadata by which the history hides a refused message from models."""
        items = thread.record.items
        keys = {
            index: self._get_key(item)
            for index, item in enumerate(items)
            if item.get("role") == "assistant" and "agent_run_id" not in item
        }
        if keys and (known_keys := await self._replies.filter_used_keys(set(keys.values()))):
            thread.replace_messages(
                item | {"message_origin": _FEEDBACK_ORIGIN}
                if keys.get(index) in known_keys
                else item
                for index, item in enumerate(items)
            )

    def _get_key(self, item: Item) -> str:
        return compute_digest("feedback", self._agency_name, "".join(texts_of(item)).strip())
