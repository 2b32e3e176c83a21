"""What a client is told of a session's events. Only what is named here leaves the server."""

import base64
import dataclasses
import re
from typing import Any

from agents.realtime import RealtimeItem, RealtimeModelEvent, RealtimeSessionEvent
from pydantic import ValidationError

from agency_swarm.history.items import Item
from agency_swarm.integrations.errors import public_text

_WHOLE = frozenset(
    {
        "connection_status",
        "input_audio_transcription_completed",
        "output_text_delta",
        "transcript_delta",
        "turn_ended",
        "turn_started",
    }
)
# Of any other, only the type is told: sessions and responses come with their instructions.
_WHOLE_FROM_PROVIDER = re.compile(
    r"input_audio_buffer\.\w+|response\.output_(text|audio_transcript)\.(delta|done)"
    r"|conversation\.item\.input_audio_transcription\.(delta|completed)"
)


def public_event(event: RealtimeSessionEvent) -> Item | None:
    """Return the event's fields besides its type, or None to leave it out."""
    match event.type:
        case "audio":
            return {
                "audio": base64.b64encode(event.audio.data).decode(),
                "item_id": event.item_id,
                "content_index": event.content_index,
                "response_id": event.audio.response_id,
            }
        case "audio_end" | "audio_interrupted":
            return {"item_id": event.item_id, "content_index": event.content_index}
        case "agent_start" | "agent_end":
            return {"agent": event.agent.name}
        case "handoff":
            return {"from": event.from_agent.name, "to": event.to_agent.name}
        case "tool_start":
            return {"agent": event.agent.name, "tool": event.tool.name}
        case "tool_end":
            return {"agent": event.agent.name, "tool": event.tool.name, "output": str(event.output)}
        case "tool_approval_required":
            call = {"call_id": event.call_id, "arguments": event.arguments}
            return {"agent": event.agent.name, "tool": event.tool.name, **call}
        case "history_updated":
            return {"history": [*filter(None, map(_public_item, event.history))]}
        case "history_added":
            return {"item": item} if (item := _public_item(event.item)) else None
        case "guardrail_tripped":
            names = [result.guardrail.get_name() for result in event.guardrail_results]
            return {"guardrails": names, "message": event.message}
        case "error":
            return _public_error(event.error)
        case "raw_model_event":
            data = _public_data(event.data)
            return None if data is None else {"raw_type": event.data.type, "data": data}
        case "input_audio_timeout_triggered":
            return {}


def _public_item(item: RealtimeItem) -> Item | None:
    if getattr(item, "role", None) == "system":
        return None
    return item.model_dump(mode="json", exclude={"content": {"__all__": {"audio"}}})


def is_fault(error: object) -> bool:
    """The SDK also reports each event that it does not know, such as xAI's ping."""
    return not isinstance(error, ValidationError)


def _public_error(error: Any) -> Item | None:
    if not is_fault(error):
        return None
    return {"error": public_text(RuntimeError(error)), "code": getattr(error, "code", None)}


def _public_data(event: RealtimeModelEvent) -> Item | None:
    if event.type != "raw_server_event":
        return dataclasses.asdict(event) if event.type in _WHOLE else None
    kind = str(event.data.get("type"))
    if kind == "response.output_audio.delta":
        return None
    return event.data if _WHOLE_FROM_PROVIDER.fullmatch(kind) else {"type": kind}
