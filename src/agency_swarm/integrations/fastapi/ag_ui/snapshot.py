"""AG-UI's only way to retract a message: a `MESSAGES_SNAPSHOT` that leaves it out."""

from collections.abc import Sequence

from ag_ui.core import Message

from agency_swarm.history.items import Item


class SnapshotBuilder:
    """Tracks the messages that a client builds from the events that it is sent."""

    def __init__(self, input_messages: Sequence[Message]) -> None:
        self._input_messages = input_messages
        self._events: list[Item] = []
        self._withdrawn_ids: set[str] = set()

    def add_event(self, event: Item) -> None:
        self._events.append(event)

    def build_without(self, message_id: str) -> list[object]:
        self._withdrawn_ids.add(message_id)
        messages: dict[str, Item] = {}
        functions: dict[str, Item] = {}
        for event in self._events:
            id = event.get("messageId") or event.get("parentMessageId") or ""
            message: Item = {"id": id, "role": event.get("role", "assistant")}
            message |= {key: event[key] for key in ("subagentRunId", "name") if key in event}
            match event["type"]:
                case "TEXT_MESSAGE_START":
                    messages[id] = message | {"content": ""}
                case "TEXT_MESSAGE_CONTENT":
                    messages[id]["content"] += event["delta"]
                case "TOOL_CALL_START":
                    function = functions[event["toolCallId"]] = {"name": event["toolCallName"]}
                    call = {"id": event["toolCallId"], "type": "function", "function": function}
                    messages[id] = message | {"toolCalls": [call]}
                case "TOOL_CALL_ARGS":
                    functions[event["toolCallId"]]["arguments"] = event["delta"]
                case "TOOL_CALL_RESULT":
                    messages[id] = message | {key: event[key] for key in ("toolCallId", "content")}
                case _:
                    pass
        return [
            *(each.model_dump(mode="json", by_alias=True) for each in self._input_messages),
            *(message for id, message in messages.items() if id not in self._withdrawn_ids),
        ]
