"""A run's feed as server-sent events: as it is stored, or translated to AG-UI."""

from collections.abc import Sequence

from ag_ui.core import Message
from pydantic_core import from_json

from agency_swarm.history.items import Item
from agency_swarm.integrations.fastapi.ag_ui.snapshot import SnapshotBuilder
from agency_swarm.integrations.fastapi.ag_ui.writer import Writer
from agency_swarm.integrations.fastapi.responses import as_json, frame
from agency_swarm.integrations.narrator import answer_text
from agency_swarm.run.events import Origin


class Dialect:
    """The feed's own events."""

    has_memory = False
    """Whether it must be given the earlier events, to go on from the middle."""

    def events(self, first: int, events: Sequence[bytes]) -> bytes:
        return b"".join(b"id: %d\ndata: %b\n\n" % each for each in enumerate(events, first))

    def end(self, id: str, run: Item) -> bytes:
        return b"id: %b\ndata: %b\n\n" % (id.encode(), as_json({"type": "end", **run}))

    def pause(self) -> None:
        """The reader has had an `end` for the events so far."""


class AGUI(Dialect):
    """Of the events that one in the feed becomes, the last has its id."""

    has_memory = True

    def __init__(
        self, thread_id: str, run_id: str, input_messages: Sequence[Message] | None = None
    ) -> None:
        """With the client's `input_messages`, a withdrawn message is removed by a snapshot too."""
        self._snapshot = None if input_messages is None else SnapshotBuilder(input_messages)
        self._run_id, self._begun = run_id, False
        self._unsent: list[Item] = []
        self._writer = Writer(thread_id, run_id, self._add_event, self._close_text)
        self._speaking: dict[int, Origin] = {}
        self._callers: dict[str, Origin] = {}

    def events(self, first: int, events: Sequence[bytes]) -> bytes:
        frames: list[bytes] = []
        for number, event in enumerate(events, first):
            self._begin()
            self._translate(number, from_json(event))
            frames.append(self._frames(str(number)))
        return b"".join(frames)

    def end(self, id: str, run: Item) -> bytes:
        writer = self._writer
        self._begin()
        self._close_text(None)
        writer.send("CUSTOM", None, name="run", value=run)
        if run["status"] == "failed":
            writer.fail(run["error"])
        elif run["status"] == "cancelled":
            writer.cancel()
        else:
            waiting = [(each["call_id"], each["tool"]) for each in run["approvals"]]
            writer.finish(run["answer"], waiting, run["usage"])
        return self._frames(id)

    def pause(self) -> None:
        self._close_text(None)
        self._writer.cancel()
        self._unsent.clear()
        self._begun = False

    def _add_event(self, event: Item) -> None:
        self._unsent.append(event)
        if self._snapshot:
            self._snapshot.add_event(event)

    def _begin(self) -> None:
        if not self._begun:
            self._begun = True
            self._writer.start()

    def _translate(self, number: int, event: Item) -> None:
        writer, kind, at = self._writer, event.pop("type"), _origin(event)
        match kind:
            case "start":
                pass
            case "text" if speaker := self._speaking.get(event["of"]):
                writer.text(speaker, self._message_id(event["of"]), event["text"])
            case "text" | "said":
                message_id = self._message_id(event["of"])
                writer.send_status(None, event.get("status", "succeeded"), messageId=message_id)
                self._end_message(event["of"])
            case "withdrawn":
                value = {"messageId": self._message_id(event["of"])}
                writer.send("CUSTOM", None, name=kind, value=value)
                if self._snapshot:
                    messages = self._snapshot.build_without(value["messageId"])
                    self._unsent.append({"type": "MESSAGES_SNAPSHOT", "messages": messages})
            case "result":
                output = event.get("output")
                content = "" if output is None else answer_text(output)
                caller = self._callers.get(event["call_id"])
                status = event.get("status", "succeeded")
                writer.result(caller, self._message_id(number), event["call_id"], content, status)
            case _ if at is None:
                writer.send("CUSTOM", None, name=kind, value=event)
            case _:
                writer.enter(at)
                self._act(at, kind, number, event)

    def _act(self, at: Origin, kind: str, number: int, event: Item) -> None:
        writer, id = self._writer, self._message_id(number)
        if kind == "message":
            writer.text_began(at, id)
            self._speaking[number] = at
        elif kind == "call":
            self._callers[event["call_id"]] = at
            writer.call(at, id, event["call_id"], event["tool"], event.get("arguments", "{}"))
        else:
            writer.send("CUSTOM", at, name=kind, value=event.get("data", at.agent))

    def _close_text(self, run: str | None) -> None:
        for number in [n for n, at in self._speaking.items() if run in (None, at.agent_run_id)]:
            self._end_message(number)

    def _end_message(self, number: int) -> None:
        if at := self._speaking.pop(number, None):
            self._writer.text_ended(at, self._message_id(number))

    def _message_id(self, number: int) -> str:
        return f"{self._run_id}_{number}"

    def _frames(self, id: str) -> bytes:
        frames = [frame(event) for event in self._unsent]
        self._unsent.clear()
        return b"".join([*frames[:-1], b"id: %b\n" % id.encode(), frames[-1]]) if frames else b""


def _origin(event: Item) -> Origin | None:
    """A delegate goes by the call that it answers, and a member by its place in the run."""
    if "agent" not in event:
        return None
    parent = event.get("parent")
    return Origin(
        agent=event["agent"],
        callerAgent=event.get("caller"),
        agent_run_id=parent or "",
        parent_run_id=parent,
    )
