"""What is kept about threads and runs."""

import time
import uuid
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Literal, NamedTuple

from .history.items import Item
from .usage import Meter, UsageTotals

Status = Literal["queued", "running", "waiting", "completed", "failed", "cancelled"]
StepStatus = Literal["succeeded", "failed", "rejected", "unknown", "incomplete"]
"""`rejected`: it was not allowed to run. `unknown`: it started, and may have taken effect.
`incomplete`: it was stopped, either in mid-answer or before the call started."""
StepKind = Literal[
    "input", "model", "tool", "handoff", "feedback", "note", "view", "end",
    "decision", "charge", "failure",
]  # fmt: skip
ASIDES = ("decision", "charge", "failure")
"""Steps that say something about a run, and leave its conversations as they were."""
UNDER_WAY: tuple[Status, ...] = ("queued", "running")
FINAL_STATUSES: tuple[Status, ...] = ("completed", "failed", "cancelled")
NO_STEPS = 2**31 - 1
"""As `skip`, for a record's status alone."""
MEMBER = "/~"
"""In a path, it comes before the place of a structure's member."""


class Address(NamedTuple):
    """Which of an agency's threads. The default one has no id."""

    thread_id: str | None = None
    user: str | None = None
    listed: bool = True
    """False for a thread that is no chat, such as that of a single `run()`."""


@dataclass(slots=True)
class Step:
    key: str
    """Stable across resumes: `path#n` for a model's nth reply, `path/call_id` for a result."""
    path: str
    """The `send_message` call ids and the members that led here. It is empty at the top."""
    kind: StepKind
    agent: str
    items: list[Item]
    """What the step added to the thread. A member's items are here alone."""
    data: dict[str, Any] = field(default_factory=dict[str, Any])
    at: float = field(default_factory=time.time)
    """When it ended, in seconds since the epoch."""
    status: StepStatus = "succeeded"

    def __post_init__(self) -> None:
        if self.status == "succeeded" and self.data.get("error"):
            self.status = "failed"

    @property
    def in_thread(self) -> bool:
        return MEMBER not in self.path

    @property
    def seconds(self) -> float | None:
        return self.data.get("seconds")

    @property
    def usage(self) -> UsageTotals | None:
        return self.data.get("usage")

    @property
    def error(self) -> str | None:
        return self.data.get("error")


@dataclass(slots=True)
class Approval:
    """A call that waits for a decision."""

    run_id: str
    call_id: str
    agent: str
    tool: str
    arguments: str
    thread_id: str | None
    user: str | None


@dataclass(frozen=True, slots=True)
class DecisionRecord:
    """Who approved or rejected a call. It holds no arguments, and outlives its run and thread."""

    run_id: str
    call_id: str
    agent: str
    tool: str | None
    approved: bool
    by: str | None
    thread_id: str | None
    user: str | None
    decided_at: datetime


@dataclass(slots=True)
class RunRecord:
    run_id: str
    address: Address
    agent: str = ""
    status: Status = "running"
    steps: list[Step] = field(default_factory=list[Step], repr=False)
    final_output: Any = None
    """As JSON holds it: a structured output is a dict."""
    error: str | None = None
    created_at: datetime = field(default_factory=lambda: datetime.now(UTC))
    durable: bool = False
    """A worker finishes it if the process that runs it dies."""
    sequel: dict[str, Any] | None = field(default=None, repr=False)
    """What it takes to go on, besides the steps. Only an unfinished run has it."""
    error_type: str | None = None
    """The class name of the exception behind `error`."""
    key_digest: str | None = field(default=None, repr=False)
    """A hash of the request's idempotency key. It is unique within the thread."""
    fingerprint: str | None = field(default=None, repr=False)
    """A hash of the request, if it had an idempotency key."""
    cancel_requested: bool = field(default=False, repr=False)

    @property
    def thread_id(self) -> str | None:
        return self.address.thread_id if self.address.listed else None

    @property
    def user(self) -> str | None:
        return self.address.user

    @property
    def answer(self) -> Any:
        """What a chat is told: `final_output`, or for a structure its answer with no transcript."""
        said = (step.data["said"] for step in reversed(self.steps) if "said" in step.data)
        return None if self.final_output is None else next(said, self.final_output)

    @property
    def usage(self) -> UsageTotals:
        return meter_of(self.steps).totals()

    def set_error(self, error: BaseException | str | None) -> None:
        self.error_type = type(error).__name__ if isinstance(error, BaseException) else None
        self.error = f"{self.error_type}: {error}" if isinstance(error, BaseException) else error

    def has_result(self, key: str) -> bool:
        """Return whether the call whose step key is `key` has a recorded result."""
        return any(step.key == key and step.kind != "decision" for step in self.steps)

    def approvals(self) -> list[Approval]:
        is_waiting = self.status == "waiting" and self.sequel is not None
        waiting: list[Item] = (self.sequel or {})["pending"] if is_waiting else []
        return [
            Approval(
                self.run_id,
                each["call"].get("call_id") or each["call"]["id"],
                each["agent"],
                each["tool_name"],
                each["call"].get("arguments", ""),
                self.thread_id,
                self.user,
            )
            for each in waiting
        ]


@dataclass(slots=True)
class ThreadInfo:
    id: str
    user: str | None
    title: str | None
    length: int
    """How many items it holds."""
    updated_at: datetime


@dataclass(slots=True)
class RunFilter:
    user: str | None = None
    thread_id: str | None = None
    status: Status | None = None
    since: datetime | None = None
    until: datetime | None = None
    limit: int | None = None
    offset: int = 0


class Spending(NamedTuple):
    user: str | None
    thread: str | None
    agent: str
    model: str | None
    day: str
    usage: UsageTotals


def build_decision_record(run: RunRecord, step: Step) -> DecisionRecord:
    data = step.data
    return DecisionRecord(
        run_id=run.run_id,
        call_id=data["call_id"],
        agent=step.agent,
        tool=data["tool"],
        approved=data["approved"],
        by=data["by"],
        thread_id=run.thread_id,
        user=run.user,
        decided_at=datetime.fromtimestamp(step.at, UTC),
    )


def meter_of(steps: Iterable[Step]) -> Meter:
    meter = Meter()
    for charge in filter(None, (step.usage for step in steps)):
        meter.add(charge)
    return meter


def new_run_id() -> str:
    return f"run_{uuid.uuid4().hex}"


def day_of(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).date().isoformat()
