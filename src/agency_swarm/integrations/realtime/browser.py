"""The protocol of `/realtime`: what a client may send."""

import base64
from collections.abc import Iterable
from typing import Any, cast

from agents.realtime import RealtimeSession, RealtimeSessionEvent

from agency_swarm.history.items import Item
from agency_swarm.integrations.errors import Refused

from .call import Call
from .events import public_event
from .options import send_raw

# The other fields would let a client replace the instructions, the tools or the model.
_SETTABLE = {
    "session.update": ("session", {"type", "audio", "output_modalities"}),
    "response.create": ("response", {"audio", "output_modalities", "metadata"}),
}


class BrowserCall(Call):
    async def heard(self, message: Item | bytes, session: RealtimeSession) -> None:
        if isinstance(message, bytes):
            await session.send_audio(message)
            return
        try:
            await _act_on(message, session)
        except Refused as refusal:
            self.send({"type": "error", "error": str(refusal)})

    def messages_for(self, event: RealtimeSessionEvent) -> Iterable[Item]:
        fields = public_event(event)
        return [] if fields is None else [{"type": event.type, **fields}]


async def _act_on(message: Item, session: RealtimeSession) -> None:
    match message.pop("type", None):
        case "input_audio_buffer":
            audio = decoded(message.get("audio"))
            await session.send_audio(audio, commit=bool(message.get("commit")))
        case "interrupt":
            await session.interrupt()
        case "commit_audio":
            await send_raw(session, "input_audio_buffer.commit", {})
        case str(kind):
            _check(kind, message)
            await send_raw(session, kind, message)
        case _:
            raise Refused(422, "A message needs a type.")


def decoded(audio: Any) -> bytes:
    try:
        return base64.b64decode(audio, validate=True)
    except TypeError, ValueError:
        raise Refused(422, "The audio must be base64 text.") from None


def _check(kind: str, message: Item) -> None:
    if kind in _SETTABLE:
        name, allowed = _SETTABLE[kind]
        if _object_at(message, name).keys() - allowed:
            raise Refused(403, f"{kind} may set only {', '.join(sorted(allowed))}.")
    elif kind == "conversation.item.create":
        item = _object_at(message, "item")
        if (item.get("type"), item.get("role")) != ("message", "user"):
            raise Refused(403, f"{kind} may add only a message with the role user.")


def _object_at(message: Item, name: str) -> Item:
    if not isinstance(value := message.get(name, Item()), dict):
        raise Refused(422, f"{name} must be an object.")
    return cast(Item, value)
