"""Reduce a run's events to what chat protocols have in common: text, calls and results."""

from collections import Counter
from typing import Any, cast

from agents import Agent, HandoffOutputItem, MessageOutputItem, ToolCallOutputItem
from pydantic import BaseModel
from pydantic_core import to_json

from agency_swarm.history.items import (
    CALL_ID_FIELDS,
    HOSTED_CALLS,
    Item,
    get_public_item,
    parts_of,
    texts_of,
)
from agency_swarm.records import StepStatus
from agency_swarm.run.events import AgentEvent, Event, ItemEvent, Origin, RawEvent, UpdateEvent
from agency_swarm.run.result import AgencyResult

_TEXT_DELTAS = frozenset({"response.output_text.delta", "response.refusal.delta"})


class Narrator:
    """A run's listener. Each agent at work has at most one message open at a time.

    The text of an agent with output guardrails is held back: only its checked answer is told.
    """

    def __init__(self) -> None:
        self._open: dict[str, Origin] = {}
        self._streamed = Counter[str]()
        """For each agent, how many messages of its reply have been told and not yet recorded."""
        self._unfinished = Counter[str]()
        """The same, for as long as the reply may yet break off."""
        self._guarded: set[str] = set()
        self._top: Origin | None = None
        self.text_status: StepStatus = "succeeded"
        """During `text_ended`, the status of that message."""

    def agent_began(self, at: Origin, agent: Agent[Any]) -> None: ...

    def text_began(self, at: Origin) -> None: ...

    def text(self, at: Origin, delta: str) -> None: ...

    def text_ended(self, at: Origin) -> None: ...

    def withdrawn(self, at: Origin, count: int) -> None:
        """The agent's last `count` messages were of a reply that broke off. Another follows."""

    def said(self, at: Origin, message: Item) -> None:
        """A message as it is stored, after its text."""

    def called(self, at: Origin, call: Item) -> None: ...

    def answered(self, at: Origin, output: Item) -> None: ...

    def updated(self, event: UpdateEvent) -> None: ...

    def other(self, event: RawEvent) -> None: ...

    def __call__(self, event: Event) -> None:
        run = event.agent_run_id
        if isinstance(event, RawEvent):
            if run not in self._guarded:
                self._raw(event, run)
        elif isinstance(event, AgentEvent):
            (self._guarded.add if event.new_agent.output_guardrails else self._guarded.discard)(run)
            self._top = event if event.callerAgent is None else self._top
            self.agent_began(event, event.new_agent)
        elif isinstance(event, UpdateEvent):
            self.updated(event)
        else:
            is_message = isinstance(event.item, MessageOutputItem)
            self.close_text(run, get_step_status(event.stored_item) if is_message else "succeeded")
            del self._unfinished[run]
            self._item(event, run)

    def finish(self, result: AgencyResult | None) -> None:
        """Close what is open, and tell an answer that was held back."""
        for run in list(self._open):
            self.close_text(run, "incomplete")
        top = self._top
        if top and top.agent_run_id in self._guarded and result and result.answer is not None:
            self._tell(top, answer_text(result.answer))

    def _raw(self, event: RawEvent, run: str) -> None:
        data: Any = event.data
        if data.type in _TEXT_DELTAS:
            if not data.delta:
                return
            if run not in self._open:
                self._open[run] = event
                self._streamed[run] += 1
                self._unfinished[run] += 1
                self.text_began(event)
            self.text(event, data.delta)
            return
        if data.type in ("response.created", "response.output_item.done"):
            self.close_text(run)
        if data.type == "response.created":
            del self._streamed[run]
            if count := self._unfinished.pop(run, 0):
                self.withdrawn(event, count)
        elif data.type == "response.completed":
            del self._unfinished[run]
        self.other(event)

    def _item(self, event: ItemEvent, run: str) -> None:
        item = as_item(event.item.raw_item)
        if isinstance(event.item, MessageOutputItem):
            if run not in self._guarded:
                if self._streamed[run]:
                    self._streamed[run] -= bool(text_of(item))
                else:
                    self._tell(event, text_of(item))
                self.said(event, item)
        elif isinstance(event.item, ToolCallOutputItem | HandoffOutputItem):
            self.answered(event, get_public_item(event.stored_item))
        elif is_call(item):
            self.called(event, item)

    def _tell(self, at: Origin, text: str) -> None:
        if text:
            self.text_began(at)
            self.text(at, text)
            self.text_ended(at)

    def close_text(self, run: str, status: StepStatus = "succeeded") -> None:
        if at := self._open.pop(run, None):
            self.text_status = status
            self.text_ended(at)
            self.text_status = "succeeded"


def as_item(raw: object) -> Item:
    if isinstance(raw, BaseModel):
        return raw.model_dump(exclude_unset=True, by_alias=True, warnings=False)
    return cast(Item, raw)


def get_step_status(stored_item: Item) -> StepStatus:
    return stored_item.get("step_status", "succeeded")


def get_hosted_call_status(call: Item) -> StepStatus:
    """The provider runs a hosted call, and reports its outcome in the call itself."""
    if call.get("error") or call.get("status") == "failed":
        return "failed"
    return "incomplete" if call.get("status") == "incomplete" else "succeeded"


def is_call(item: Item) -> bool:
    return item.get("type") in CALL_ID_FIELDS or item.get("type") in HOSTED_CALLS


def text_of(message: Item) -> str:
    return "".join(texts_of(message) or [part.get("refusal", "") for part in parts_of(message)])


def answer_text(output: object) -> str:
    return output if isinstance(output, str) else to_json(output, fallback=str).decode()


def tool_of(call: Item) -> str:
    return call.get("name") or call["type"].removesuffix("_call")


def arguments_of(call: Item) -> str:
    """Return them as JSON, whichever field the kind of call has them in."""
    if isinstance(arguments := call.get("arguments"), str):
        return arguments or "{}"
    fields = ("arguments", "action", "actions", "code", "input", "operation", "queries")
    return answer_text({field: call[field] for field in fields if field in call})
