"""One chat's flat list of items, indexed by conversation."""

import re
import time
from collections.abc import Iterable, Set

from .conversation import Conversation
from .items import Item

_TRACE_ID = re.compile(r"trace_[0-9a-f]{32}")

Parties = frozenset[str] | None
"""The two agents of a conversation, or None for the user's one with the whole agency."""


def parties(agent: str, caller: str | None) -> Parties:
    return None if caller is None else frozenset((agent, caller))


def is_trace_id(value: object) -> bool:
    return isinstance(value, str) and _TRACE_ID.fullmatch(value) is not None


def _refuses_input(item: Item) -> bool:
    is_feedback = item["message_origin"] in ("input_guardrail_message", "input_guardrail_error")
    return is_feedback and not item.get("keeps_refused_input")


def find_refused_inputs(items: Iterable[Item]) -> set[str]:
    """Return the `agent_run_id` of each input that one of `items` refuses."""
    refusals = (item for item in items if "message_origin" in item and _refuses_input(item))
    return {item["agent_run_id"] for item in refusals if item.get("agent_run_id")}


class Record:
    """Everything said in a chat, in order. It only grows.

    `items` is what is stored. A conversation is what models may see, so there a message that an
    input guardrail refused is a placeholder.
    """

    def __init__(self, items: Iterable[Item] = ()) -> None:
        self.items: list[Item] = []
        self._conversations: dict[Parties, Conversation] = {None: Conversation()}
        self._delegations: dict[tuple[str, str], Parties] = {}
        self._withheld: dict[str, list[tuple[Conversation, dict[int, Item]]]] = {}
        """By `agent_run_id`, the original messages that `withhold_inputs` can restore."""
        self._clock = 0
        self.extend(items)

    def extend(self, items: Iterable[Item]) -> None:
        user = self._conversations[None].items
        start = len(self.items)
        self.items += items
        for item in self.items[start:]:
            if "message_origin" in item and _refuses_input(item):
                self._redact_refused_input(item)
            if item.get("callerAgent") is None:
                user.append(item)
            else:
                self.conversation(self.parties_of(item)).items.append(item)
        if self.items and isinstance(latest := self.items[-1].get("timestamp"), int):
            self._clock = max(self._clock, latest)

    def withhold_inputs(self, agent_run_ids: Set[str]) -> None:
        """Hide these invocations' input from models, and restore any other that was withheld."""
        for agent_run_id in self._withheld.keys() - agent_run_ids:
            for conversation, originals in self._withheld.pop(agent_run_id):
                conversation.replace(originals)
        for agent_run_id in agent_run_ids - self._withheld.keys():
            self._withheld[agent_run_id] = [
                (conversation, conversation.redact(conversation.find_input(agent_run_id)))
                for conversation in self._conversations.values()
            ]

    def _redact_refused_input(self, feedback: Item) -> None:
        conversation = self.conversation(self.parties_of(feedback))
        agent_run_id = feedback.get("agent_run_id", "")
        self._withheld.pop(agent_run_id, None)
        # In an imported history, the feedback and the message may not share an id.
        latest_id = conversation.items[-1].get("agent_run_id") if conversation.items else None
        indexes = conversation.find_input(agent_run_id) if agent_run_id else []
        conversation.redact(indexes or conversation.find_input(latest_id))

    def add(self, item: Item, between: Parties) -> None:
        """Add an item to a known conversation, which may have begun before this record."""
        if between and (run_id := item.get("agent_run_id")):
            self._delegations[run_id, item["callerAgent"]] = between
        self.extend([item])

    def conversation(self, between: Parties) -> Conversation:
        if between not in self._conversations:
            self._conversations[between] = Conversation()
        return self._conversations[between]

    def get_stored_items(self, between: Parties) -> list[Item]:
        return [item for item in self.items if self.parties_of(item) == between]

    def stamp(self, item: Item) -> Item:
        """Fill in the keys that every stored item has, and return `item`."""
        item.setdefault("type", "message")
        item["history_protocol"] = "responses"
        given = item.get("timestamp")
        if not isinstance(given, int) or given <= 0:
            # Strictly increasing, even when another machine with another clock wrote last.
            item["timestamp"] = self._clock = max(time.time_ns() // 1000, self._clock + 1)
        return item

    def newest_trace_id(self) -> str | None:
        for item in reversed(self.items):
            if (trace_id := item.get("run_trace_id")) and is_trace_id(trace_id):
                return trace_id
        return None

    def parties_of(self, item: Item) -> Parties:
        if (caller := item.get("callerAgent")) is None:
            return None
        own = parties(item.get("agent") or "", caller)
        # After a handoff the author changes, but the exchange is still the one the caller began.
        run_id = item.get("agent_run_id")
        return self._delegations.setdefault((run_id, caller), own) if run_id else own
