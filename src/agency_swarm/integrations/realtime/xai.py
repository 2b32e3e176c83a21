"""Where xAI's events differ from OpenAI's, which are all that the SDK reads."""

from agents.realtime import (
    RealtimeModelEvent,
    RealtimeModelListener,
    RealtimeModelToolCallEvent,
    RealtimeSession,
)

from agency_swarm.history.items import Item

# The SDK's defaults are a detector and a transcriber that only OpenAI has.
DEFAULTS: Item = {"turn_detection": {"type": "server_vad"}, "input_audio_transcription": None}
AT_THE_TOP = ("voice", "turn_detection")
"""xAI reads these from the top of the session, where OpenAI has them under `audio`."""


class Mender(RealtimeModelListener):
    """The SDK shows each event to its listeners before it validates it."""

    def __init__(self, session: RealtimeSession) -> None:
        self._session = session

    async def on_event(self, event: RealtimeModelEvent) -> None:
        data: Item = event.data if event.type == "raw_server_event" else {}
        if data.get("type") in ("response.created", "response.done"):
            # Its `status_details` is text, and its `output` has parts of an older type.
            data["response"] = {"id": data["response"].get("id")}
        elif data.get("type") == "response.function_call_arguments.done":
            # If the item follows too, the session knows its call id and runs nothing twice.
            call = (data["name"], data["call_id"], data["arguments"], data.get("item_id"))
            await self._session.on_event(RealtimeModelToolCallEvent(*call))
