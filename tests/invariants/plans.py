"""What the fake model does for a message. Each text has a marker with the message's number."""

import itertools
import re
from dataclasses import dataclass, field

MARKER = re.compile(r"mk(\d+)_\d+_")
ENTRY_ROLES = ("triage", "billing", "graph")
GRAPH_ROLES = ("first", "second")
AMOUNTS = (1, 50, 500)
CALL_COUNTS = (1, 1, 2)
APPROVAL_THRESHOLDS = (10, 100, 1000)
_CALLEES = {"triage": ("billing", "billing", "auditor", "graph"), "billing": ("auditor",)}


@dataclass
class ToolCall:
    marker: str
    tool: str
    amount: int
    raises: bool = False


@dataclass
class AgentCall:
    """A delegation, or for the auditor a call of its `as_tool` tool."""

    marker: str
    role: str


@dataclass
class HandoffCall:
    marker: str


@dataclass
class Task:
    """An agent's replies: each of `rounds` is a list of parallel calls, and `ending` is the last.

    `ending` is "answer", "retry" (HTTP 500, then the answer), "error" (HTTP 400) or "truncated".
    """

    rounds: list = field(default_factory=list)
    ending: str = "answer"


@dataclass
class Plan:
    marker: str
    role: str
    tasks: dict = field(default_factory=dict)
    """By the marker of the message that the agent receives, and the agent's role."""

    def list_calls(self, call_type):
        rounds = (calls for task in self.tasks.values() for calls in task.rounds)
        return [call for calls in rounds for call in calls if isinstance(call, call_type)]

    def count_parallel_calls(self):
        rounds = (calls for task in self.tasks.values() for calls in task.rounds)
        return sum(len(calls) for calls in rounds if len(calls) > 1)

    def has_provider_failure(self):
        return any(task.ending in ("error", "truncated") for task in self.tasks.values())


def find_message_numbers(text):
    return {int(number) for number in MARKER.findall(text)}


class PlanBuilder:
    def __init__(self, random, message_number, amounts=AMOUNTS, call_counts=CALL_COUNTS):
        self._random = random
        self._amounts = amounts
        self._call_counts = call_counts
        self._markers = (f"mk{message_number}_{index}_" for index in itertools.count())

    def build_empty_plan(self):
        return Plan(next(self._markers), "triage")

    def build_plan(self, role):
        plan = Plan(next(self._markers), role)
        self._add_tasks(plan, plan.marker, role)
        return plan

    def _add_tasks(self, plan, marker, role):
        random = self._random
        if role == "graph":
            for node_role in GRAPH_ROLES:
                self._add_tasks(plan, marker, node_role)
            return
        [ending] = random.choices(("answer", "retry", "error", "truncated"), (20, 1, 1, 1))
        task = plan.tasks[marker, role] = Task(ending=ending)
        for _ in range(random.choice((1, 1, 1, 2))):
            call_count = random.choice(self._call_counts)
            task.rounds.append([self._build_call(plan, role) for _ in range(call_count)])
        if role == "triage" and random.random() < 0.25:
            task.rounds.append([HandoffCall(next(self._markers))])
            self._add_tasks(plan, marker, "specialist")

    def _build_call(self, plan, role):
        random, marker = self._random, next(self._markers)
        if role in _CALLEES and random.random() < 0.5:
            callee = random.choice(_CALLEES[role])
            self._add_tasks(plan, marker, callee)
            return AgentCall(marker, callee)
        tool = random.choice(("pay_sync", "pay_async"))
        return ToolCall(marker, tool, random.choice(self._amounts), random.random() < 0.15)
