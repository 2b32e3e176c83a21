"""Write a run's items to an SDK `Session`, without what a guardrail has blocked."""

import logging
from collections.abc import Sequence
from typing import Any, cast

from agents import (
    OutputGuardrailBlockedMessageArgs,
    OutputGuardrailTripwireTriggered,
    RunConfig,
    RunContextWrapper,
    Session,
)

from agency_swarm.exceptions import PersistenceError
from agency_swarm.history.items import Item, answered_id_of, without_metadata

from .request import Home

logger = logging.getLogger(__name__)

_DEFAULT_BLOCKED_MESSAGE = "Output withheld by an output guardrail."


class SessionWriter:
    """A session cannot mark an item as refused, so one is written only after its guardrails."""

    def __init__(self, session: Session, home: Home, config: RunConfig, item_count: int) -> None:
        """`item_count` is how many of the thread's items the session already has."""
        self._session = session
        self._home = home
        self._config = config
        self._earlier_item_count = item_count
        self._saved_count = 0

    async def save_checked_items(self, _: object) -> None:
        items = self._get_unsaved_items()
        await self._save(items[: _find_last_reply(items)] if self._is_guarded(items) else items)

    async def save_remaining_items(self, blocked: OutputGuardrailTripwireTriggered | None) -> None:
        items = self._get_unsaved_items()
        if blocked:
            start = _find_last_reply(items)
            items[start:] = self._redact_reply(items[start:], blocked)
        try:
            await self._save(items)
        except Exception as error:
            raise PersistenceError(f"The session could not be saved: {error!r}") from error

    def _get_unsaved_items(self) -> list[Item]:
        record = self._home.thread.record
        earlier = record.items[: self._earlier_item_count]
        start = sum(item.get("callerAgent") is None for item in earlier) + self._saved_count
        return record.conversation(None).items[start:]

    async def _save(self, items: Sequence[Item]) -> None:
        kept = [item for item in items if item.get("message_origin") != "input_guardrail_error"]
        if kept:
            await self._session.add_items(cast(Any, list(map(without_metadata, kept))))
        self._saved_count += len(items)

    def _is_guarded(self, items: Sequence[Item]) -> bool:
        agent = self._home.team.find(items[-1].get("agent", "")) if items else None
        owners = [self._config, *([agent] if agent else [])]
        return any(owner.input_guardrails or owner.output_guardrails for owner in owners)

    def _redact_reply(
        self, items: Sequence[Item], blocked: OutputGuardrailTripwireTriggered
    ) -> list[Item]:
        """Drop a blocked answer. Calls that ran stay, with a placeholder for their results."""
        if not any(map(answered_id_of, items)):
            return []
        placeholder = self._format_blocked_message(blocked)
        return [
            item | {"output": placeholder} if item["type"] == "function_call_output" else item
            for item in items
            if item["type"] not in ("message", "reasoning")
        ]

    def _format_blocked_message(self, blocked: OutputGuardrailTripwireTriggered) -> str:
        configured = self._config.output_guardrail_blocked_message
        if not callable(configured):
            return configured or _DEFAULT_BLOCKED_MESSAGE
        result = blocked.guardrail_result
        ctx = blocked.run_data.context_wrapper if blocked.run_data else RunContextWrapper(None)
        name = result.guardrail.get_name()
        arguments = OutputGuardrailBlockedMessageArgs[Any](
            _DEFAULT_BLOCKED_MESSAGE, name, result.agent, ctx
        )
        try:
            return configured(arguments) or _DEFAULT_BLOCKED_MESSAGE
        except Exception:
            logger.exception("output_guardrail_blocked_message failed.")
            return _DEFAULT_BLOCKED_MESSAGE


def _find_last_reply(items: Sequence[Item]) -> int:
    """Return the index at which the model's latest reply starts, or 0 if there is none."""

    def is_from_model(item: Item) -> bool:
        return item.get("role", "assistant") == "assistant" and not answered_id_of(item)

    index = len(items)
    while index and not is_from_model(items[index - 1]):
        index -= 1
    while index and is_from_model(items[index - 1]):
        index -= 1
    return index
