"""A run's events as JSON, without anything that only the server should know."""

from typing import Any, cast

from agents import Agent, HandoffOutputItem, ToolCallOutputItem

from agency_swarm.history.items import Item, get_public_item, without_metadata
from agency_swarm.integrations.narrator import as_item, get_step_status
from agency_swarm.run.events import Event, ItemEvent, RawEvent, UpdateEvent
from agency_swarm.tools.handoff import description_of

# The rest of a response repeats the request: instructions, tools and their headers.
_RESPONSE_FIELDS = {"id", "object", "created_at", "model", "status", "output", "usage"}
_ERRORS = ("error", "response.error")


class OpenReplies:
    """The agents at work whose reply has begun and not been recorded."""

    def __init__(self) -> None:
        self._runs: set[str] = set()

    def withdrawn_by(self, event: Event) -> Item | None:
        """Return a `withdrawn` event if `event` begins a reply in place of one that broke off."""
        run = event.agent_run_id
        kind = event.data.type if isinstance(event, RawEvent) else None
        if kind == "response.created":
            if run in self._runs:
                who = {"agent": event.agent, "callerAgent": event.callerAgent, "agent_run_id": run}
                return {"type": "withdrawn", **who}
            self._runs.add(run)
        elif kind == "response.completed" or isinstance(event, ItemEvent):
            self._runs.discard(run)
        return None


def event_json(event: Event) -> Item:
    shown: Item = {"type": event.type, "agent": event.agent, "callerAgent": event.callerAgent}
    shown["agent_run_id"] = event.agent_run_id
    if event.parent_run_id:
        shown["parent_run_id"] = event.parent_run_id
    if event.call_id:
        shown["call_id"] = event.call_id
    if event.item_id:
        shown["item_id"] = event.item_id
    if isinstance(event, RawEvent):
        shown["data"] = raw_json(event.data)
    elif isinstance(event, ItemEvent):
        shown |= {"name": event.name, "item": _item_json(event)}
    elif isinstance(event, UpdateEvent):
        shown["data"] = event.data
    else:
        shown["new_agent"] = _agent_json(event.new_agent)
    return shown


def raw_json(data: Any) -> Item:
    fields = cast(Item, vars(data))
    if "delta" in fields:
        return fields
    if (kind := data.type) in _ERRORS:
        return {"type": kind, "message": "The provider ended the reply with an error."}
    if (response := getattr(data, "response", None)) is None:
        return as_item(data)
    shown = {k: v for k, v in as_item(response).items() if k in _RESPONSE_FIELDS}
    return {"type": kind, "sequence_number": fields.get("sequence_number"), "response": shown}


def _item_json(event: ItemEvent) -> Item:
    item = event.item
    stored_item = event.stored_item
    is_output = isinstance(item, ToolCallOutputItem | HandoffOutputItem)
    raw = without_metadata(get_public_item(stored_item)) if is_output else as_item(item.raw_item)
    shown: Item = {"type": item.type, "raw_item": raw, "agent": _agent_json(item.agent)}
    shown["status"] = get_step_status(stored_item)
    if isinstance(item, ToolCallOutputItem):
        # As the model saw it. The tool's own return value can hold more.
        shown["output"] = raw.get("output")
    elif isinstance(item, HandoffOutputItem):
        shown["source_agent"] = _agent_json(item.source_agent)
        shown["target_agent"] = _agent_json(item.target_agent)
    return shown


def _agent_json(agent: Agent[Any]) -> Item:
    return {"name": agent.name, "description": description_of(agent)}
