"""AG-UI's grammar: which events make a message or a call, and when a sub-agent begins and ends."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from agency_swarm.history.items import Item
from agency_swarm.records import StepStatus
from agency_swarm.run.events import Origin

_DECISION = {
    "type": "object",
    "properties": {"approved": {"type": "boolean"}, "reason": {"type": "string"}},
    "required": ["approved"],
}


@dataclass
class _Delegate:
    parent: str | None
    call_id: str | None
    """None for a structure's member, which is asked by code."""


class Writer:
    """`close_text` ends the open message of a delegate that is about to finish."""

    def __init__(
        self,
        thread_id: str,
        run_id: str,
        put: Callable[[Item], None],
        close_text: Callable[[str], None],
    ) -> None:
        self._ids = {"threadId": thread_id, "runId": run_id}
        self._put, self._close_text = put, close_text
        self._delegates: dict[str, _Delegate] = {}
        self._runs_by_agent: dict[str, str] = {}
        self.callers: dict[str, str | None] = {}
        """For each call, the delegate that made it."""

    def start(self) -> None:
        self.send("RUN_STARTED", None, **self._ids)

    def enter(self, at: Origin, description: str | None = None) -> None:
        run = at.agent_run_id
        if at.callerAgent is not None and run not in self._delegates:
            call_id = at.parent_run_id if at.parent_run_id in self.callers else None
            parent = self.callers[call_id] if call_id else self._runs_by_agent.get(at.callerAgent)
            parent = parent if parent in self._delegates else None
            self._delegates[run] = _Delegate(parent, call_id)
            within = {"parentSubagentRunId": parent, "parentToolCallId": call_id}
            self.send("SUBAGENT_STARTED", at, name=at.agent, description=description, **within)
        self._runs_by_agent[at.agent] = run

    def text_began(self, at: Origin, id: str) -> None:
        self._end_members(at)
        self.send("TEXT_MESSAGE_START", at, messageId=id, role="assistant", name=at.agent)

    def text(self, at: Origin, id: str, delta: str) -> None:
        self.send("TEXT_MESSAGE_CONTENT", at, messageId=id, delta=delta)

    def text_ended(self, at: Origin, id: str) -> None:
        self.send("TEXT_MESSAGE_END", at, messageId=id)

    def call(self, at: Origin, message_id: str, id: str, name: str, arguments: str) -> None:
        self.callers[id] = None if at.callerAgent is None else at.agent_run_id
        self.send(
            "TOOL_CALL_START", at, toolCallId=id, toolCallName=name, parentMessageId=message_id
        )
        self.send("TOOL_CALL_ARGS", at, toolCallId=id, delta=arguments)
        self.send("TOOL_CALL_END", at, toolCallId=id)

    def result(
        self, at: Origin | None, message_id: str, call_id: str, content: str, status: StepStatus
    ) -> None:
        for run in [run for run, each in self._delegates.items() if each.call_id == call_id]:
            if status != "succeeded":
                self._end_delegate(run, "SUBAGENT_ERROR", message=content or status)
            else:
                self._end_delegate(run, result=content, outcome={"type": "success"})
        self.send_status(at, status, toolCallId=call_id)
        told = {"messageId": message_id, "toolCallId": call_id, "content": content}
        self.send("TOOL_CALL_RESULT", at, **told, role="tool")

    def send_status(self, at: Origin | None, status: StepStatus, **ids: str) -> None:
        """AG-UI's events have no field for a step that did not succeed."""
        if status != "succeeded":
            self.send("CUSTOM", at, name="step_status", value={**ids, "status": status})

    def finish(
        self, result: object, waiting: Iterable[tuple[str, str | None]], usage: Mapping[str, Any]
    ) -> None:
        """`waiting` has the id and the tool of each call that needs approval."""
        interrupts = [self._interrupt(id, tool) for id, tool in waiting]
        for run in reversed(list(self._delegates)):
            own = [each["id"] for each in interrupts if each.get("subagentRunId") == run]
            waits = {"type": "suspended", **({"interruptIds": own} if own else {})}
            self._end_delegate(run, outcome=waits if interrupts else {"type": "success"})
        outcome = (
            {"type": "interrupt", "interrupts": interrupts} if interrupts else {"type": "success"}
        )
        tokens = {f"{kind}Tokens": usage[f"{kind}_tokens"] for kind in ("input", "output", "total")}
        self.send("RUN_FINISHED", None, **self._ids, result=result, outcome=outcome, usage=[tokens])

    def cancel(self) -> None:
        self._end_delegates(None, "SUBAGENT_ERROR", message="The run was cancelled.")
        self.send("RUN_FINISHED", None, **self._ids, outcome={"type": "cancelled"})

    def fail(self, message: str) -> None:
        self._end_delegates(None, "SUBAGENT_ERROR", message=message)
        self.send("RUN_ERROR", None, message=message)

    def send(self, kind: str, at: Origin | None, **fields: object) -> None:
        event = {"type": kind, **{key: value for key, value in fields.items() if value is not None}}
        if at and at.callerAgent is not None:
            event["subagentRunId"] = at.agent_run_id
        self._put(event)

    def _interrupt(self, id: str, tool: str | None) -> Item:
        asked = {"id": id, "toolCallId": id, "reason": "tool_call", "responseSchema": _DECISION}
        within = {"subagentRunId": run} if (run := self.callers.get(id)) else {}
        return {**asked, "message": f"Allow {tool}?", **within}

    def _end_members(self, at: Origin) -> None:
        """A structure speaks once its members are done, and no event says so sooner."""
        own = at.agent_run_id if at.agent_run_id in self._delegates else None
        for run in [r for r, d in self._delegates.items() if d.parent == own and not d.call_id]:
            self._end_delegate(run, outcome={"type": "success"})

    def _end_delegates(self, parent: str | None, kind: str, **fields: object) -> None:
        for run in [run for run, delegate in self._delegates.items() if delegate.parent == parent]:
            self._end_delegate(run, kind, **fields)

    def _end_delegate(self, run: str, kind: str = "SUBAGENT_FINISHED", **fields: object) -> None:
        self._close_text(run)
        self._end_delegates(run, kind, **fields | {"result": None})
        del self._delegates[run]
        self.send(kind, None, subagentRunId=run, **fields)
