"""What a run did, read from its record: whom it involved, and which tools it called."""

import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from agency_swarm.history.items import Item, answered_id_of, call_id_of
from agency_swarm.records import MEMBER, RunRecord, Step

_ARGUMENT_FIELDS = ("arguments", "input", "action", "actions", "operation")


@dataclass(frozen=True)
class ToolCall:
    """Two are equal if one agent called one tool with the same arguments."""

    agent: str
    tool: str
    arguments: str
    """With sorted keys and even spacing, if they are JSON."""
    call_id: str = field(default="", compare=False)
    output: Any = field(default=None, compare=False)
    """None if the call never finished."""
    approved: bool | None = field(default=None, compare=False)
    """None if nobody decided."""

    def __str__(self) -> str:
        return f"{self.agent}: {self.tool} {self.arguments}"


def name_of(call: Item) -> str:
    return ".".join(filter(None, (call.get("namespace"), call.get("name") or call["type"])))


def arguments_of(call: Item) -> str:
    given = next((call[name] for name in _ARGUMENT_FIELDS if call.get(name)), "{}")
    try:
        parsed = json.loads(given) if isinstance(given, str) else given
    except ValueError:
        return given
    return json.dumps(parsed, sort_keys=True, ensure_ascii=False)


def _list_replayed_steps(record: RunRecord) -> list[Step]:
    """Omit the steps within `as_tool` calls, which a replay answers as it does other tools'."""
    return [step for step in record.steps if f"{MEMBER}/" not in f"{step.path}/"]


def delegations(record: RunRecord) -> dict[str | None, list[Step]]:
    """Return the step with which each delegate began, by the id of the call that asked it."""
    begun = defaultdict[str | None, list[Step]](list)
    for step in _list_replayed_steps(record):
        if step.kind == "input" and step.path:
            begun[step.items[0]["parent_run_id"]].append(step)
    return dict(begun)


def members(record: RunRecord) -> dict[str, list[Step]]:
    """Return the step with which each member began, by the path of its structure."""
    begun = defaultdict[str, list[Step]](list)
    for step in record.steps:
        if step.kind == "input" and step.items[0].get("parent_run_id") == step.path:
            begun[step.path.rpartition(MEMBER)[0]].append(step)
    return dict(begun)


def function_call(function: str, output: str | None = None) -> ToolCall:
    """A function that is a member counts as a tool. Its input is prose, and is not compared."""
    return ToolCall(function, function, "", output=output)


def tool_calls(record: RunRecord) -> list[ToolCall]:
    """Delegations and handoffs are the route's, and hosted searches and code are the model's."""
    steps, sent = _list_replayed_steps(record), delegations(record)
    outputs = {answered_id_of(i): i.get("output") for step in steps for i in step.items}
    approved = {s.data["call_id"]: s.data["approved"] for s in steps if s.kind == "decision"}
    answers = {s.path: s.data.get("answer") for s in steps if s.kind == "end"}
    return [function_call(s.agent, answers.get(s.path)) for s in steps if "calling" in s.data] + [
        ToolCall(s.agent, name_of(item), arguments_of(item), id, outputs.get(id), approved.get(id))
        for s in steps
        if s.kind == "model"
        for item in s.items
        if (id := item["id"] if item["type"] == "mcp_call" else call_id_of(item))
        and id not in sent
        and id not in s.data.get("handoffs", ())
    ]


def route(record: RunRecord) -> list[str]:
    """The order does not depend on which of several delegates was quicker."""
    sent, asked_by = delegations(record), members(record)
    by_path = defaultdict[str, list[Step]](list)
    for step in record.steps:
        by_path[step.path].append(step)

    def hops(path: str) -> Iterator[str]:
        for step in by_path[path]:
            if step.kind == "handoff":
                yield f"{step.agent} hands off to {step.data['to']}"
            asked = [each for item in step.items for each in sent.get(call_id_of(item), ())]
            for begun in sorted(asked, key=lambda each: each.agent):
                yield f"{step.agent} asks {begun.agent}"
                yield from hops(begun.path)
        for begun in sorted(asked_by.get(path, ()), key=lambda each: each.path):
            yield f"{begun.items[0]['callerAgent']} asks {begun.agent}"
            yield from hops(begun.path)

    return list(hops(""))
