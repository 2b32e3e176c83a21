"""A run's events as entries, each delegate's work beneath the message that asked for it."""

import dataclasses
import json
from typing import Any

from agents import Agent

from agency_swarm.history.items import (
    Item,
    answered_id_of,
    call_id_of,
    handoff_target_of,
    parts_of,
)
from agency_swarm.history.version1 import upgrade_item
from agency_swarm.integrations.narrator import Narrator, arguments_of, tool_of
from agency_swarm.records import StepStatus
from agency_swarm.run.events import ItemEvent, Origin, RawEvent, UpdateEvent
from agency_swarm.run.result import AgencyResult

from .entries import NO_RESULT, Call, Entry, Reply, Speech, delegation, plan, remark
from .markdown import ending, finished_length

_THOUGHTS = ("response.reasoning_summary_text.delta", "response.reasoning_text.delta")


class Transcript(Narrator):
    """Entries leave from the front once they are done, so agents that work at once do not mix."""

    def __init__(self) -> None:
        super().__init__()
        self.show_reasoning = False
        self.working: str | None = None
        """The agent that did something last."""
        self._entries: list[Entry] = []
        self._parked: list[Entry] = []
        self._speaking: dict[str, Speech] = {}
        self._unanswered: dict[str | None, Call | Reply] = {}
        self._last_seen: dict[str | None, Reply | None] = {}

    def add(self, entry: Entry) -> None:
        self._entries.append(entry)

    def take_finished(self) -> list[Entry]:
        """Remove and return what will not change again."""
        entries = self._entries
        count = next((i for i, entry in enumerate(entries) if not entry.done), len(entries))
        finished, self._entries = entries[:count], entries[count:]
        first = next(iter(self._entries), None)
        if isinstance(first, Speech) and (length := finished_length(first.text)):
            finished.append(dataclasses.replace(first, text=first.text[:length], done=True))
            first.text, first.continues = first.text[length:], True
        return finished

    def under_way(self, most: int) -> list[Entry]:
        return [
            dataclasses.replace(each, text=ending(each.text)) if isinstance(each, Speech) else each
            for each in self._entries[-most:]
        ]

    def finish(self, result: AgencyResult | None) -> None:
        super().finish(result)
        self._top = self.working = None
        self.settle(waiting=bool(result and result.interruptions))

    def settle(self, waiting: bool) -> None:
        """End what is open. Calls that are `waiting` for approval are kept for `resume`."""
        for key in list(self._speaking):
            self._end(key)
        self._last_seen.clear()
        self._parked = [entry for entry in self._entries if waiting and not entry.done]
        self._entries = [entry for entry in self._entries if entry not in self._parked]
        if not waiting:
            for call_id, entry in list(self._unanswered.items()):
                self._answer(call_id, NO_RESULT if isinstance(entry, Call) else None, "unknown")

    def resume(self) -> None:
        self._entries += self._parked
        self._parked = []

    def agent_began(self, at: Origin, agent: Agent[Any]) -> None:
        self._place(at, Entry())

    def text_began(self, at: Origin) -> None:
        self._begin(at, at.agent_run_id, is_reasoning=False)

    def text(self, at: Origin, delta: str) -> None:
        self._speaking[at.agent_run_id].text += delta

    def text_ended(self, at: Origin) -> None:
        self._end(at.agent_run_id)

    def withdrawn(self, at: Origin, count: int) -> None:
        # What has scrolled away cannot be taken back.
        self._place(at, remark(f"{at.agent}'s reply broke off, and begins again."))

    def called(self, at: Origin, call: Item) -> None:
        call_id, arguments = call_id_of(call), arguments_of(call)
        if call_id and (sent := _message_in(arguments)):
            self._place(at, delegation(at.agent, *sent))
            waiting = Reply(sent[0], done=False)
            self._place(at, waiting)
            waiting.depth += 1
        else:
            # A call with no id is one that the provider has run itself.
            waiting = Call(at.agent, tool_of(call), arguments, done=call_id is None)
            self._place(at, waiting)
        if call_id:
            self._unanswered[call_id] = waiting

    def answered(self, at: Origin, output: Item) -> None:
        # A server's clients are not told why a delegate failed. This is the program's own user.
        output = at.stored_item if isinstance(at, ItemEvent) else upgrade_item(output)
        if isinstance(call := self._unanswered.get(answered_id_of(output)), Call):
            call.handed_to = handoff_target_of(output)
        self._answer(
            answered_id_of(output), _result_in(output), output.get("step_status", "succeeded")
        )
        self.working = at.agent

    def updated(self, event: UpdateEvent) -> None:
        if event.type == "plan_updated":
            self._place(event, plan(event.agent, event.data))

    def other(self, event: RawEvent) -> None:
        if not self.show_reasoning:
            return
        data: Any = event.data
        key = f"{event.agent_run_id} thinks"
        thought = self._speaking.get(key)
        if data.type in _THOUGHTS and data.delta:
            (thought or self._begin(event, key, is_reasoning=True)).text += data.delta
        elif data.type == "response.reasoning_summary_part.done" and thought:
            thought.text += "\n\n"
        elif data.type == "response.output_item.done" and data.item.type == "reasoning":
            whole = "\n\n".join(part.text for part in data.item.summary or ())
            if whole and not thought:
                self._begin(event, key, is_reasoning=True).text = whole
            self._end(key)
        elif data.type == "response.created":
            self._end(key)

    def _begin(self, at: Origin, key: str, is_reasoning: bool) -> Speech:
        speech = self._speaking[key] = Speech(at.agent, is_reasoning=is_reasoning, done=False)
        self._place(at, speech)
        return speech

    def _end(self, key: str) -> None:
        if speech := self._speaking.pop(key, None):
            speech.done = True

    def _answer(self, call_id: str | None, result: str | None, status: StepStatus) -> None:
        if waiting := self._unanswered.pop(call_id, None):
            waiting.result, waiting.status, waiting.done = result, status, True

    def _place(self, at: Origin, entry: Entry) -> None:
        """Put an entry last in the delegation that it belongs to."""
        within = self._unanswered.get(at.parent_run_id)
        if isinstance(within, Reply):
            within.spoke = isinstance(entry, Speech) and not entry.is_reasoning
            entry.depth = within.depth
        else:
            # A structure's member: no call has asked it, so it goes where the structure is.
            within = self._last_seen.get(at.callerAgent) if at.parent_run_id else None
            entry.depth = within.depth if within else 0
        self._last_seen[at.agent], self.working = within, at.agent
        place = self._entries.index(within) if within in self._entries else len(self._entries)
        self._entries.insert(place, entry)


def _message_in(arguments: str) -> tuple[str, str] | None:
    try:
        sent = json.loads(arguments)
        return str(sent["recipient_agent"]), str(sent["message"])
    except ValueError, LookupError, TypeError, RecursionError:
        return None


def _result_in(output: Item) -> str:
    if output.get("approve") is False:
        return "Not done: it was rejected."
    if isinstance(result := output.get("output"), str):
        return result
    parts = parts_of({"content": result if isinstance(result, list) else [result]})
    return "\n".join(
        part.get("text") or part.get("stdout") or f"[{part.get('type', 'no text')}]"
        for part in parts
    )
