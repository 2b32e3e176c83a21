"""What a customer is shown of a run: as it happens, once it has ended, and in the history."""

import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from agents import Agent

from agency_swarm.coded import CodedAgent
from agency_swarm.definition import options_of
from agency_swarm.history.items import (
    HOSTED_CALLS,
    RETAINED,
    Item,
    answered_id_of,
    call_id_of,
    get_public_item,
)
from agency_swarm.integrations.narrator import (
    Narrator,
    arguments_of,
    get_hosted_call_status,
    get_step_status,
    is_call,
    tool_of,
)
from agency_swarm.records import UNDER_WAY, RunRecord
from agency_swarm.run.events import Origin, UpdateEvent
from agency_swarm.tools.handoff import description_of

from .attachments import shown

# A record's own error can quote a provider or a tool, so only its type is used.
_FAILURES = {
    "InputGuardrailTripwireTriggered": "The message was refused.",
    "LimitExceeded": "The run reached one of its limits.",
}
_PUBLIC_UPDATES = ("model_call_slow", "model_call_retry")


@dataclass(frozen=True)
class View:
    steps: bool
    """Whether to show the arguments and results of calls, and what delegates say."""

    def call(self, item: Item, who: Item) -> Item:
        named = {"call_id": item.get("call_id") or item.get("id"), "tool": tool_of(item)}
        return {"type": "call", **who, **named, **self._detail(arguments=arguments_of(item))}

    def result(self, item: Item) -> Item:
        output = self._detail(output=get_public_item(item).get("output"))
        status = get_step_status(item)
        return {"type": "result", "call_id": answered_id_of(item), "status": status, **output}

    def summary(self, run: RunRecord) -> Item:
        failure = _FAILURES.get(run.error_type or "", "The run failed.")
        return {
            "run_id": run.run_id,
            "status": run.status,
            "created_at": run.created_at,
            "answer": run.answer,
            "error": failure if run.status == "failed" else None,
            "usage": run.usage,
            "approvals": [
                {"call_id": each.call_id, "agent": each.agent, "tool": each.tool}
                | self._detail(arguments=each.arguments)
                for each in run.approvals()
            ],
        }

    def history(
        self, items: Sequence[Item], runs: Sequence[RunRecord], guarded: Callable[[str], bool]
    ) -> list[Item]:
        """Of a run that is under way there is only the user's message: its stream has the rest."""
        entries: list[Item] = []
        latest: dict[object, Item] = {}
        for item, run in _attribute_items(items, runs):
            role, speaker = item.get("role"), item.get("agent_run_id")
            is_user_s = _is_user_message(item)
            if item.get("message_origin") == "output_guardrail_error":
                latest.pop(speaker, Item()).clear()
            hidden = run and not is_user_s and run.status in UNDER_WAY
            unchecked = run and role == "assistant" and run.status in ("cancelled", "failed")
            if hidden or (unchecked and guarded(item.get("agent", ""))):
                continue
            if entry := self._entry(item):
                entry["run_id"] = run and run.run_id
                entries.append(entry)
                if role == "assistant":
                    latest[speaker] = entry
        return [entry for entry in entries if entry]

    def _entry(self, item: Item) -> Item | None:
        who = _who(item.get("agent"), item.get("callerAgent"), item.get("parent_run_id"))
        if item.get("message_origin") == RETAINED:
            return None
        if is_call(item):
            return self.call(item, who)
        if answered_id_of(item):
            return self.result(item)
        if item.get("role") in ("user", "assistant") and (self.steps or "caller" not in who):
            status = {"status": get_step_status(item)} if item["role"] == "assistant" else {}
            return {"type": "message", **who, "role": item["role"], **shown(item), **status}
        return None

    def _detail(self, **fields: object) -> Item:
        return fields if self.steps else {}


def _is_user_message(item: Item) -> bool:
    return item.get("role") == "user" and item.get("callerAgent") is None


def _attribute_items(
    items: Sequence[Item], runs: Sequence[RunRecord]
) -> Iterator[tuple[Item, RunRecord | None]]:
    """Pair each item with its run. A run that waited continues after the items of later runs."""
    runs_by_timestamp = {
        item.get("timestamp"): run
        for run in runs
        for step in run.steps
        if step.in_thread
        for item in step.items
    }
    runs_by_call_id: dict[str | None, RunRecord | None] = {}
    run = None
    for item in items:
        if (timestamp := item.get("timestamp")) and timestamp in runs_by_timestamp:
            run = runs_by_timestamp[timestamp]
        elif _is_user_message(item):
            run = None  # imported, or its run was pruned
        elif call_id := answered_id_of(item):
            run = runs_by_call_id.get(call_id, run)
        if is_call(item):
            runs_by_call_id[call_id_of(item)] = run
        yield item, run


class Telling(Narrator):
    """`publish` returns the event's number, which a message's text then refers to."""

    def __init__(self, view: View, publish: Callable[[Item], int]) -> None:
        super().__init__()
        self._view, self._publish = view, publish
        self._messages: dict[str, int] = {}
        self._ended = defaultdict[str, list[int]](list)

    def agent_began(self, at: Origin, agent: Agent[Any]) -> None:
        self._publish({"type": "agent", **_who_at(at)})

    def text_began(self, at: Origin) -> None:
        if self._view.steps or at.callerAgent is None:
            opening = {"type": "message", **_who_at(at), "role": "assistant"}
            self._messages[at.agent_run_id] = self._publish(opening)

    def text(self, at: Origin, delta: str) -> None:
        if message := self._messages.get(at.agent_run_id):
            self._publish({"type": "text", "of": message, "text": delta})

    def text_ended(self, at: Origin) -> None:
        if message := self._messages.pop(at.agent_run_id, None):
            self._publish({"type": "said", "of": message, "status": self.text_status})
            self._ended[at.agent_run_id].append(message)

    def withdrawn(self, at: Origin, count: int) -> None:
        for message in self._ended.pop(at.agent_run_id, [])[-count:]:
            self._publish({"type": "withdrawn", "of": message})

    def called(self, at: Origin, call: Item) -> None:
        self._publish(event := self._view.call(call, _who_at(at)))
        if call["type"] in HOSTED_CALLS:
            status = get_hosted_call_status(call)
            self._publish({"type": "result", "call_id": event["call_id"], "status": status})

    def answered(self, at: Origin, output: Item) -> None:
        self._publish(self._view.result(output))

    def updated(self, event: UpdateEvent) -> None:
        if self._view.steps or event.type in _PUBLIC_UPDATES:
            self._publish({"type": event.type, **_who_at(event), "data": event.data})


def ending_of(run: RunRecord) -> str:
    """Return what tells one way for a run to stand still from another."""
    waiting = " ".join(each.call_id for each in run.approvals())
    return f"waiting{zlib.crc32(waiting.encode())}" if waiting else run.status


def introduction(agent: Agent[Any]) -> Item:
    options = options_of(agent)
    return {
        "name": agent.name,
        "description": description_of(agent),
        "conversation_starters": options.conversation_starters or [],
        "quick_replies": options.quick_replies or [],
        "has_members": isinstance(agent, CodedAgent),
    }


def _who_at(at: Origin) -> Item:
    return _who(at.agent, at.callerAgent, at.parent_run_id)


def _who(agent: str | None, caller: str | None, parent: str | None) -> Item:
    return {"agent": agent, **({} if caller is None else {"caller": caller, "parent": parent})}
