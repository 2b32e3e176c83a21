"""What the clients did, and what the tools and the provider observed. The oracle's ground truth."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from .plans import Plan


class ThreadKey(NamedTuple):
    agency: str
    user: str
    thread_id: str


class ToolStart(NamedTuple):
    amount: int
    needed_approval: bool
    was_approved: bool


@dataclass(eq=False)
class Message:
    number: int
    thread: ThreadKey
    plan: Plan

    # The request
    entry_point: str
    is_durable: bool = False
    is_refused: bool = False
    idempotency_key: str | None = None
    model_call_limit: int | None = None
    recipient: str = ""

    # What clients did to its run
    verdicts: dict = field(default_factory=dict)
    """Whether each decided call was approved, by its marker."""
    was_dispatched: bool = False
    was_cancelled: bool = False
    is_suspended: bool = False
    """Its process stopped in mid-run, and no worker has continued it."""
    crash_count: int = 0
    unsaved_markers: set = field(default_factory=set)
    """The tool calls that may have finished, but not been saved, when its process crashed."""
    markers_before_crash: set = field(default_factory=set)
    """The tool calls that had started when its process last crashed."""
    interruption_count: int = 0
    is_deleted: bool = False
    billing_names: set = field(default_factory=set)
    """The billing agent's name in each deployment that accepted or executed it."""

    # What the tools and the provider observed
    tool_starts: defaultdict = field(default_factory=lambda: defaultdict(list))
    tool_outcomes: dict = field(default_factory=dict)
    """By marker, "succeeded" or "failed" for each call that finished."""
    request_counts: Counter = field(default_factory=Counter)
    billed_request_count: int = 0
    answers: set = field(default_factory=set)
    leaked_numbers: set = field(default_factory=set)
    """The messages that were in its model requests and must not have been."""

    # What the public API has reported
    run_id: str | None = None
    status: str | None = None
    final_state: tuple | None = None
    pending_markers: list = field(default_factory=list)
    waited_markers: set = field(default_factory=set)
    counted_request_count: int = 0

    @property
    def text(self):
        return f"{'Forbidden' if self.is_refused else 'Request'} {self.plan.marker}"


class History:
    def __init__(self):
        self.messages = []
        self.active_messages = []
        """Those whose runs are being executed."""
        self.inherited_numbers = defaultdict(set)
        """By thread, the messages that it has from a fork."""

    def list_messages(self, thread=None):
        live = (message for message in self.messages if not message.is_deleted)
        return [message for message in live if thread in (None, message.thread)]

    def list_used_threads(self):
        return list(dict.fromkeys(message.thread for message in self.messages))

    def get_visible_numbers(self, thread):
        own = {message.number for message in self.list_messages(thread)}
        return own | self.inherited_numbers[thread]

    def record_deletion(self, thread):
        self.inherited_numbers[thread].clear()
        for message in self.list_messages(thread):
            message.is_deleted = True
