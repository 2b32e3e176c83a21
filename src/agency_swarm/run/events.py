"""The SDK's run items and stream events, made from what a run records."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, cast

from agents import (
    Agent,
    AgentUpdatedStreamEvent,
    CompactionItem,
    HandoffCallItem,
    MCPApprovalRequestItem,
    MCPApprovalResponseItem,
    MCPListToolsItem,
    MessageOutputItem,
    ProviderItem,
    RawResponsesStreamEvent,
    ReasoningItem,
    RunItem,
    RunItemStreamEvent,
    ToolCallItem,
    ToolCallOutputItem,
    ToolSearchCallItem,
    ToolSearchOutputItem,
)

from agency_swarm.history.items import (
    CALL_ID_FIELDS,
    HOSTED_CALLS,
    OUTPUT_ID_FIELDS,
    Item,
    without_metadata,
)
from agency_swarm.models.wire import output_item


@dataclass(kw_only=True)
class Origin:
    """Whose event it is."""

    agent: str
    callerAgent: str | None
    agent_run_id: str
    parent_run_id: str | None
    """The id of the `send_message` call that the agent is answering."""
    call_id: str | None = None
    item_id: str | None = None


@dataclass
class RawEvent(RawResponsesStreamEvent, Origin):
    """An event of the model's own stream, such as a text delta."""


@dataclass
class ItemEvent(RunItemStreamEvent, Origin):
    """A finished message, tool call or result."""

    stored_item: Item = field(default_factory=Item, kw_only=True, repr=False)
    """The item as the thread holds it, with its metadata. Treat it as read-only."""


@dataclass
class AgentEvent(AgentUpdatedStreamEvent, Origin):
    """An agent starts work: on a message, or after a handoff."""


@dataclass
class UpdateEvent(Origin):
    """Something that an agent keeps has changed, such as its plan: `type` is `plan_updated`."""

    type: str
    data: Any


Event = RawEvent | ItemEvent | AgentEvent | UpdateEvent


@dataclass(slots=True)
class Watcher:
    """The line between a run and whoever streams it."""

    emit: Callable[[Event], None]
    stop_after_turn: bool = False
    wants_raw: bool = True
    """Whether the models are to stream their replies."""


_ITEM_TYPES: dict[str, Callable[[Agent[Any], Any], RunItem]] = {
    **dict.fromkeys((*CALL_ID_FIELDS, *HOSTED_CALLS, "program"), ToolCallItem),
    "message": MessageOutputItem,
    "reasoning": ReasoningItem,
    "tool_search_call": ToolSearchCallItem,
    "tool_search_output": ToolSearchOutputItem,
    "mcp_list_tools": MCPListToolsItem,
    "mcp_approval_request": MCPApprovalRequestItem,
}
EVENT_NAMES: dict[str, Any] = {
    "message_output_item": "message_output_created",
    "reasoning_item": "reasoning_item_created",
    "tool_call_item": "tool_called",
    "tool_call_output_item": "tool_output",
    "handoff_call_item": "handoff_requested",
    "handoff_output_item": "handoff_occured",
    "tool_search_call_item": "tool_search_called",
    "tool_search_output_item": "tool_search_output_created",
    "mcp_list_tools_item": "mcp_list_tools",
    "mcp_approval_request_item": "mcp_approval_requested",
    "mcp_approval_response_item": "mcp_approval_response",
    "provider_item": "provider_item_created",
}


def run_item(agent: Agent[Any], item: Item, live: Any = None, is_handoff: bool = False) -> RunItem:
    """Wrap a recorded item. `live` is the model's object or the tool's own return value."""
    kind = item["type"]
    if make := HandoffCallItem if is_handoff else _ITEM_TYPES.get(kind):
        return make(agent, cast(Any, live or output_item(without_metadata(item))))
    raw = cast(Any, without_metadata(item))
    if kind == "mcp_approval_response":
        return MCPApprovalResponseItem(agent, raw)
    if kind in OUTPUT_ID_FIELDS:
        return ToolCallOutputItem(agent, raw, item.get("output") if live is None else live)
    return CompactionItem(agent, raw) if kind == "compaction" else ProviderItem(agent, raw)
