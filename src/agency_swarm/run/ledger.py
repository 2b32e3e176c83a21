"""Where one invocation stands, as the sum of its journal steps."""

import time
import uuid
from collections import Counter
from collections.abc import Sequence
from itertools import takewhile
from typing import Any, cast

from agents import Agent, HandoffOutputItem, RunItem
from agents.items import TResponseStreamEvent

from agency_swarm.context import compartment, served
from agency_swarm.history.conversation import Conversation
from agency_swarm.history.hosted import citations_of
from agency_swarm.history.items import (
    HOSTED_CALLS,
    NEVER_STORED,
    PLACEHOLDER_ID,
    Item,
    answered_id_of,
    call_id_of,
    message,
    without_metadata,
)
from agency_swarm.history.record import parties
from agency_swarm.models.wire import output_item
from agency_swarm.records import MEMBER, Step, StepKind, StepStatus

from .events import EVENT_NAMES, AgentEvent, ItemEvent, RawEvent, UpdateEvent, run_item
from .request import RunProgress
from .shared import Run
from .state import agent_named
from .tool_errors import CallOutcome


class Ledger:
    """Records an invocation's steps in the journal and the thread, and announces them.

    A step changes the ledger only through `_apply`, whether it has just happened or is read
    back from the journal. A resumed run therefore stands exactly where the paused one did.
    """

    def __init__(
        self,
        run: Run,
        agent: Agent[Any],
        caller: str | None,
        path: str = "",
        parent_call: str | None = None,
    ) -> None:
        self.run = run
        self.path = path
        self.caller = caller
        self.is_member = parent_call == path
        self.addressee = agent
        self.speaker = agent
        self.parties = parties(agent.name, caller)
        self.items: list[Item] = []
        self.new_items: list[RunItem] = []
        self.open_calls: dict[str, Item] = {}
        self.started: dict[str, float] = {}
        """When each running call began."""
        self.since_reply: list[Item] = []
        self.replies = 0
        self.rejections = 0
        self.response_id: str | None = None
        self.tool_calls: Counter[str] = Counter()
        self.tool_calls_at_last_reply: dict[str, int] = {}
        self.answer: str | None = None
        self.code_files: list[str] = []
        """The message's attachments that are read with the code interpreter."""
        self.cannot_summarise = False

        self._view: Conversation | None = None
        self._streamed_calls: dict[str | None, str] = {}
        self.streamed_text: list[str] = []
        """The text of the reply that is being streamed."""
        if cleanup := run.deferred_cleanups.pop(path, None):
            cleanup()
        earlier = run.journal.at(path)
        self.resumed = bool(earlier)
        run_id = earlier[0].data["agent_run_id"] if earlier else f"agent_run_{uuid.uuid4().hex}"
        self._origin: dict[str, Any] = {
            "agent": agent.name,
            "callerAgent": caller,
            "agent_run_id": run_id,
            "parent_run_id": parent_call,
        }
        for step in earlier:
            self._apply(step, ())
        self._deferred_calls = self._find_deferred_calls() if self.open_calls else {}

    @property
    def agent_run_id(self) -> str:
        return self._origin["agent_run_id"]

    @property
    def is_root(self) -> bool:
        """Whether the run's options address this invocation, and not one above it."""
        return self.path == self.run.root_path

    @property
    def conversation(self) -> Conversation:
        """What the model is shown: the thread's conversation, unless a filter replaced it."""
        return self._view or self.run.home.thread.record.conversation(self.parties)

    @property
    def filtered(self) -> bool:
        return self._view is not None

    @property
    def under_way(self) -> bool:
        """Whether an earlier pass got beyond the input guardrails."""
        steps = self.run.journal.at(self.path)
        return self.replies > 0 or (self.resumed and any("outline" in s.data for s in steps))

    @property
    def unread_reply(self) -> list[Item]:
        """The final answer, if the process died between saving it and ending the run."""
        last = self.run.journal.at(self.path)[-1]
        return last.items if last.kind == "model" and not self.open_calls else []

    def get_working_seconds(self) -> float:
        """Return the time since this invocation began, without the time that the run waited."""
        began = self.run.journal.at(self.path)[0].data.get("working_seconds", 0)
        return self.run.get_working_seconds() - began

    def has_child_invocation(self, call_id: str) -> bool:
        """Return whether a delegate or an `as_tool` agent has begun to answer the call."""
        path, journal = f"{self.path}/{call_id}", self.run.journal
        return bool(journal.at(path) or journal.at(path + MEMBER))

    def count_input_items(self) -> int:
        """Return the length of the conversation up to the end of this invocation's message."""
        items = self.run.home.thread.record.conversation(self.parties).items
        received = self.run.journal.at(self.path)[0].items
        end, timestamp = len(items), received[-1]["timestamp"] if received else None
        while timestamp and end and items[end - 1].get("timestamp") != timestamp:
            end -= 1
        return end

    def begin(self, items: list[Item], code_files: Sequence[str] = ()) -> None:
        run_id = self._origin["agent_run_id"]
        where: Item = {"served": True, "compartment": compartment.get()} if served.get() else {}
        if self.path:
            where["working_seconds"] = round(self.run.get_working_seconds(), 3)
        self.record("input", items, agent_run_id=run_id, code_files=[*code_files], **where)

    def record(
        self,
        kind: StepKind,
        items: list[Item],
        live: Sequence[Any] = (),
        *,
        status: StepStatus = "succeeded",
        **data: Any,
    ) -> None:
        """Take a step. `live` holds, for each item, the object that it was made from."""
        self.commit(self.build_step(kind, items, status, data), live)

    def record_output(
        self, output: Item, outcome: CallOutcome, *, live: Sequence[Any] = (), ran: bool = True
    ) -> None:
        """Record a call's result, with the changes that it made to the context."""
        self.run.context.save()
        self.commit(self.build_output_step(output, outcome, ran=ran), live)

    def build_output_step(self, output: Item, outcome: CallOutcome, *, ran: bool = True) -> Step:
        call_id = answered_id_of(output) or ""
        data = {
            "ran": ran,
            "error": outcome.error,
            "tool": self.open_calls.get(call_id, output).get("name"),
        }
        if outcome.interrupted:
            data["interrupted"] = True
        if began := self.started.pop(call_id, None):
            data["seconds"] = round(time.monotonic() - began, 4)
        if outcome.public_output is not None:
            output["public_output"] = outcome.public_output
        if call_id in self._deferred_calls:
            output["deferred_call"] = self._deferred_calls[call_id]
        return self.build_step("tool", [output], outcome.status, data)

    def build_step(
        self, kind: StepKind, items: list[Item], status: StepStatus, data: dict[str, Any]
    ) -> Step:
        run = self.run
        record = run.home.thread.record
        for item in items:
            item |= self._origin
            if item["parent_run_id"] is None:
                del item["parent_run_id"]
            item["run_trace_id"] = run.trace_id
            if status != "succeeded":
                item["step_status"] = status
            if kind == "model" and item.get("role") and (citations := citations_of(item)):
                item["citations"] = citations
            record.stamp(item)
        if kind == "handoff":
            for reminder in items[1:]:
                reminder["agent"] = data["to"]
        key = self._key(kind, items)
        return Step(key, self.path, kind, self.speaker.name, items, data, status=status)

    def commit(self, step: Step, live: Sequence[Any] = ()) -> None:
        self.run.journal.append(step)
        if stored := _stored(step.items):
            self.run.home.thread.append(stored)
        origin, start = self._origin, len(self.new_items)
        self._apply(step, live)
        if on_step := self.run.options.on_step:
            on_step(RunProgress(self.run.journal.steps, self.run.user_context))
        if self.run.watcher:
            for item, made in zip(step.items, self.new_items[start:], strict=False):
                self._emit_item(item, made, origin)

    def _emit_item(self, item: Item, made: RunItem, origin: dict[str, Any]) -> None:
        if self.run.watcher and (name := EVENT_NAMES.get(made.type)):
            call_id = call_id_of(item) or answered_id_of(item)
            ids: dict[str, Any] = {"call_id": call_id, "item_id": item.get("id")}
            self.run.watcher.emit(ItemEvent(name, made, **origin, **ids, stored_item=item))

    def emit_recorded_items(self) -> None:
        """Give the listener the events of the steps that were read from the journal."""
        self.announce_speaker()
        for item in self.items:
            if item.get("role", "assistant") == "assistant":
                self._emit_item(item, run_item(self.speaker, item), self._origin)

    def say(
        self,
        text: str,
        origin: str | None = None,
        id: str | None = None,
        *,
        status: StepStatus = "succeeded",
        **metadata: Any,
    ) -> None:
        """Record an answer that is not a model's complete reply."""
        content: list[Item] = [{"type": "output_text", "text": text, "annotations": []}]
        shown = {"id": id or self._made_id(0), "status": "completed", "content": content}
        live = output_item(message("assistant", text) | shown)
        self.record("note", [message("assistant", text, origin) | metadata], [live], status=status)

    def show_instead(self, items: Sequence[Item]) -> None:
        """Have the model see `items` in place of all that was said so far."""
        self.record("view", [], view=list(items))

    def announce_speaker(self) -> None:
        if self.run.watcher:
            self.run.watcher.emit(AgentEvent(self.speaker, **self._origin))

    def publish(self, name: str, value: Any) -> None:
        if not self.path:
            self.run.home.report[name] = value
        self.emit_update(f"{name}_updated", value)

    def emit_update(self, event_type: str, data: Any) -> None:
        if self.run.watcher:
            self.run.watcher.emit(UpdateEvent(event_type, data, **self._origin))

    def relay(self, data: TResponseStreamEvent) -> None:
        """Pass on an event of the model's stream."""
        fields = vars(data)
        if fields.get("type") == "response.output_text.delta":
            self.streamed_text.append(fields["delta"])
        item_id = fields.get("item_id")
        if item_id is None:
            if (item := fields.get("item")) is not None:
                item_id = self.settle_id(item, fields.get("output_index") or 0)
                if call_id := getattr(item, "call_id", None):
                    self._streamed_calls[item_id] = call_id
                    self._streamed_calls[f"{self.replies}#{fields.get('output_index')}"] = call_id
        elif item_id == PLACEHOLDER_ID:
            index = fields.get("output_index") or 0
            item_id = self._streamed_calls.get(f"{self.replies}#{index}") or self._made_id(index)
            fields["item_id"] = item_id
        if self.run.watcher:
            call_id = self._streamed_calls.get(item_id) if item_id else None
            self.run.watcher.emit(RawEvent(data, **self._origin, call_id=call_id, item_id=item_id))

    def settle_id(self, item: Any, index: int) -> str | None:
        """Return the id of a reply's item, first replacing Chat Completions' placeholder."""
        if getattr(item, "id", None) == PLACEHOLDER_ID:
            item.id = getattr(item, "call_id", None) or self._made_id(index)
        return getattr(item, "id", None)

    def _made_id(self, index: int) -> str:
        return f"msg_{self._origin['agent_run_id']}_{len(self.items) + index}"

    def _find_deferred_calls(self) -> dict[str, Item]:
        """Return the open calls, by id, if another run has added to the conversation since."""
        steps = self.run.journal.steps
        own_ids = {step.data["agent_run_id"] for step in steps if step.kind == "input"}
        called_at = min(call["timestamp"] for call in self.open_calls.values())
        later_items = takewhile(
            lambda item: item.get("timestamp", 0) > called_at, reversed(self.conversation.items)
        )
        if self.filtered or all(item.get("agent_run_id") in own_ids for item in later_items):
            return {}
        calls = self.open_calls.items()
        return {id: without_metadata(call) for id, call in calls if "call_id" in call}

    def _key(self, kind: StepKind, items: list[Item]) -> str:
        if kind == "model":
            return f"{self.path}#{self.replies}"
        if kind in ("tool", "handoff"):
            return f"{self.path}/{answered_id_of(items[0])}"
        return f"{self.path}@{len(self.run.journal.at(self.path))}"

    def _apply(self, step: Step, live: Sequence[Any]) -> None:
        agent = self.speaker
        self.items += step.items
        self.since_reply += step.items
        if self._view:
            self._view.items += _stored(step.items)
        match step.kind:
            case "model":
                self._apply_reply(step, live)
            case "tool":
                self.open_calls.pop(answered_id_of(step.items[0]) or "", None)
                self.tool_calls[agent.name] += step.data.get("ran", False)
                self.new_items.append(run_item(agent, step.items[0], *live))
            case "handoff":
                self.open_calls.pop(step.items[0]["call_id"], None)
                self.hand_to(live[0] if live else agent_named(self.run.home, step.data["to"]))
                raw = cast(Any, without_metadata(step.items[0]))
                self.new_items.append(HandoffOutputItem(agent, raw, agent, self.speaker))
            case "note" if live:
                self.new_items.append(run_item(agent, step.items[0], *live))
            case "feedback":
                self.rejections += 1
                # Programs show these to their users. The rejected answer stays in the thread.
                while self.new_items and self.new_items[-1].type == "message_output_item":
                    self.new_items.pop()
            case "view":
                self._view = Conversation(step.data["view"])
            case "end":
                self.answer = step.data.get("answer")
            case "input":
                self.code_files = step.data["code_files"]
            case _:
                pass

    def hand_to(self, agent: Agent[Any]) -> None:
        self.speaker = agent
        self._origin = self._origin | {"agent": agent.name}

    def _apply_reply(self, step: Step, live: Sequence[Any]) -> None:
        name = self.speaker.name
        self.replies += 1
        self.response_id = step.data.get("response_id")
        self.since_reply = []
        self.tool_calls_at_last_reply[name] = self.tool_calls[name]
        handoffs = step.data.get("handoffs", ())
        for index, item in enumerate(step.items):
            if call_id := call_id_of(item):
                self.open_calls[call_id] = item
            elif answered := answered_id_of(item):
                self.open_calls.pop(answered, None)
            elif item["type"] in HOSTED_CALLS:
                self.tool_calls[name] += 1
            made = live[index] if live else None
            self.new_items.append(run_item(self.speaker, item, made, call_id in handoffs))


def _stored(items: list[Item]) -> list[Item]:
    return [item for item in items if item["type"] not in NEVER_STORED]
