"""A run as AG-UI events, for a client that holds the history."""

import uuid
from collections import defaultdict
from collections.abc import Callable
from typing import Any

from ag_ui.core import RunAgentInput
from agents import Agent

from agency_swarm.history.encoded import array_of
from agency_swarm.history.items import HOSTED_CALLS, Item, answered_id_of, parts_of
from agency_swarm.integrations.fastapi.events import raw_json
from agency_swarm.integrations.fastapi.exchange import Exchange
from agency_swarm.integrations.fastapi.responses import as_json, frame
from agency_swarm.integrations.narrator import (
    Narrator,
    answer_text,
    arguments_of,
    get_hosted_call_status,
    get_step_status,
    text_of,
    tool_of,
)
from agency_swarm.records import StepStatus
from agency_swarm.run.events import Origin, RawEvent, UpdateEvent
from agency_swarm.tools.handoff import description_of

from .writer import Writer

_HOSTED_NAMES = {"file_search": "FileSearchTool", "code_interpreter": "CodeInterpreterTool"}
# Each snapshot repeats the whole chat, so one for every step would grow with the square of a run.
_SNAPSHOT_BYTES = 2**20


class Narration(Narrator):
    def __init__(self, input: RunAgentInput, put: Callable[[bytes], None]) -> None:
        super().__init__()
        self._put = put
        self.writer = Writer(input.thread_id, input.run_id, self._send, self.close_text)
        self.writer.callers |= {
            call.id: each.subagent_run_id
            for each in input.messages
            for call in getattr(each, "tool_calls", None) or ()
        }
        self._earlier = [m.model_dump_json(by_alias=True).encode() for m in input.messages]
        self._messages: list[Item] = []
        self._size = sum(map(len, self._earlier))
        """About as many bytes as a snapshot has, or more."""
        self._allowance = _SNAPSHOT_BYTES
        self._speaking: dict[str, tuple[Item, list[str]]] = {}
        self._spoken = defaultdict[str, list[Item]](list)

    def custom(self, name: str, value: Item) -> None:
        self.writer.send("CUSTOM", None, name=name, value=value)

    def agent_began(self, at: Origin, agent: Agent[Any]) -> None:
        self.writer.enter(at, description_of(agent))

    def text_began(self, at: Origin) -> None:
        message = self._add(at, "assistant", name=at.agent)
        self.writer.text_began(at, message["id"])
        self._speaking[at.agent_run_id] = message, []
        self._spoken[at.agent_run_id].append(message)

    def text(self, at: Origin, delta: str) -> None:
        message, pieces = self._speaking[at.agent_run_id]
        pieces.append(delta)
        self.writer.text(at, message["id"], delta)

    def text_ended(self, at: Origin) -> None:
        message, pieces = self._speaking.pop(at.agent_run_id)
        message["content"] = "".join(pieces)
        self.writer.send_status(at, self.text_status, messageId=message["id"])
        self.writer.text_ended(at, message["id"])
        self._changed()

    def withdrawn(self, at: Origin, count: int) -> None:
        for message in self._spoken.pop(at.agent_run_id)[-count:]:
            self._messages.remove(message)
        self._snapshot()

    def said(self, at: Origin, message: Item) -> None:
        if notes := [note for part in parts_of(message) for note in part.get("annotations") or ()]:
            spoken = self._spoken[at.agent_run_id]
            value = {"id": spoken[-1]["id"] if spoken else None, "role": "assistant"}
            value |= {"content": text_of(message), "annotations": notes}
            self.writer.send("CUSTOM", at, name="annotated_output", value=value)

    def called(self, at: Origin, call: Item) -> None:
        id, arguments = call.get("call_id") or call["id"], arguments_of(call)
        name = call.get("name") or _HOSTED_NAMES.get(tool := tool_of(call), tool)
        made = {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}
        message = self._add(at, "assistant", toolCalls=[made])
        self.writer.call(at, message["id"], id, name, arguments)
        if call["type"] in HOSTED_CALLS:
            output = call.get("results") or call.get("outputs") or call.get("output")
            self._result(at, id, output, get_hosted_call_status(call))
        self._changed()

    def answered(self, at: Origin, output: Item) -> None:
        self._result(
            at, answered_id_of(output) or "", output.get("output"), get_step_status(output)
        )
        self._changed()

    def updated(self, event: UpdateEvent) -> None:
        self.writer.send("CUSTOM", event, name=event.type, value=event.data)

    def other(self, event: RawEvent) -> None:
        self.writer.send("RAW", event, event=raw_json(event.data))

    def end(self, exchange: Exchange) -> None:
        self.finish(result := exchange.result)
        if self._allowance < 0:
            self._snapshot()
        if result is None:
            self.writer.fail(str(exchange.failure or "The server stopped the run."))
        else:
            waiting = [(str(call.call_id), call.name) for call in result.interruptions]
            self.writer.finish(result.answer, waiting, exchange.usage)

    def _result(self, at: Origin, call_id: str, result: object, status: StepStatus) -> None:
        content = "" if result is None else answer_text(result)
        message = self._add(at, "tool", toolCallId=call_id, content=content)
        self.writer.result(at, message["id"], call_id, content, status)

    def _add(self, at: Origin, role: str, **fields: object) -> Item:
        message: Item = {"id": f"msg_{uuid.uuid4().hex}", "role": role, **fields}
        if at.callerAgent is not None:
            message["subagentRunId"] = at.agent_run_id
        self._messages.append(message)
        return message

    def _send(self, event: Item) -> None:
        self._put(data := frame(event))
        self._size += len(data)

    def _changed(self) -> None:
        self._allowance -= self._size
        if self._allowance >= 0:
            self._snapshot()

    def _snapshot(self) -> None:
        """A client replaces its messages with these, so they include those that it sent."""
        for message, pieces in self._speaking.values():
            message["content"] = "".join(pieces)
        messages = array_of([*self._earlier, *map(as_json, self._messages)])
        self._put(b"".join([b'data: {"type":"MESSAGES_SNAPSHOT","messages":', *messages, b"}\n\n"]))
