"""Calls that wait for a person, and what was decided."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, cast

from agents import Agent, AgentsException, RunContextWrapper, ToolApprovalItem

from agency_swarm.history.items import Item, call_id_of, without_metadata
from agency_swarm.models.wire import output_item


class Paused(AgentsException):
    """Unwinds an invocation that cannot go on until someone decides."""


class PassContext(RunContextWrapper[Any]):
    """Answers at once that nothing is decided, until something is.

    The Runner asks twice for every call, and looking it up is a seventh of the call's cost.
    """

    _decided = False

    @cached_property
    def approval_checks(self) -> list[str]:
        """The id of each call whose approval the Runner has looked up, in order."""
        return []

    def approve_tool(self, *args: Any, **kwargs: Any) -> None:
        self._decided = True
        super().approve_tool(*args, **kwargs)

    def reject_tool(self, *args: Any, **kwargs: Any) -> None:
        self._decided = True
        super().reject_tool(*args, **kwargs)

    def get_approval_status(self, tool_name: str, call_id: str, **known: Any) -> bool | None:
        self.approval_checks.append(call_id)
        if call_id and not (self._decided or known.get("existing_pending")):
            return None
        return super().get_approval_status(tool_name, call_id, **known)


@dataclass(eq=False)
class Interruption(ToolApprovalItem):
    """The SDK's approval item, with the place in the run that it comes from."""

    key: str = ""


@dataclass
class Pending:
    """A waiting call, in a form that survives JSON."""

    path: str
    agent: str
    call: Item
    tool_name: str | None
    namespace: str | None
    lookup_key: list[str] | None
    mcp_server: str | None = None

    @classmethod
    def of(cls, path: str, call: Item, asked: ToolApprovalItem) -> Pending:
        lookup_key = list(asked.tool_lookup_key) if asked.tool_lookup_key else None
        mcp_server = asked.tool_origin.mcp_server_name if asked.tool_origin else None
        names = asked.tool_name, asked.tool_namespace
        return cls(path, asked.agent.name, call, *names, lookup_key, mcp_server)

    @property
    def key(self) -> str:
        return f"{self.path}/{call_id_of(self.call)}"

    @property
    def tool(self) -> str:
        """Identifies the tool, for a decision that holds for all its calls."""
        return repr((self.agent, self.call.get("server_label"), self.namespace, self.tool_name))

    def interruption(self, agent: Agent[Any]) -> Interruption:
        return Interruption(
            agent,
            cast(Any, output_item(without_metadata(self.call))),
            self.tool_name,
            tool_namespace=self.namespace,
            tool_lookup_key=cast(Any, tuple(self.lookup_key) if self.lookup_key else None),
            key=self.key,
        )


@dataclass
class Verdict:
    approved: bool
    message: str | None = None
    by: str | None = None
    is_verbatim: bool = False
    """Whether `message` is the call's whole result, and not the reason within it."""

    def format_rejection(self) -> str | None:
        """Return the call's result, or None for the SDK's own text."""
        if not self.message or self.is_verbatim:
            return self.message or None
        return f"This call was rejected and did not run. Reason: {self.message}"


@dataclass
class Decisions:
    calls: dict[str, tuple[Pending, Verdict]] = field(default_factory=dict[str, Any])
    tools: dict[str, Verdict] = field(default_factory=dict[str, Verdict])
    """Standing decisions, for the rest of the run."""

    def decide(self, pending: Pending, verdict: Verdict, always: bool) -> None:
        self.calls[pending.key] = (pending, verdict)
        if always:
            self.tools[pending.tool] = verdict

    def settle(self, pending: Pending) -> bool:
        """Apply a standing decision to a call that has none, and return whether there was one."""
        if pending.key in self.calls or pending.tool not in self.tools:
            return False
        self.decide(pending, self.tools[pending.tool], always=False)
        return True

    def get_verdict(self, key: str) -> Verdict | None:
        return self.calls[key][1] if key in self.calls else None

    def tell(self, ctx: RunContextWrapper[Any], key: str, agent: Agent[Any]) -> None:
        """Give the SDK the decision on a call before it sees the call.

        Told afterwards, a policy that has changed its mind would let a rejected call run.
        """
        if decided := self.calls.get(key):
            pending, verdict = decided
            if verdict.approved:
                ctx.approve_tool(pending.interruption(agent))
            else:
                ctx.reject_tool(
                    pending.interruption(agent), rejection_message=verdict.format_rejection()
                )
