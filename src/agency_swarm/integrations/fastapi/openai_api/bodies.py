"""The requests of Chat Completions and Responses, as history items."""

from typing import Any, Literal, NotRequired, TypedDict

from pydantic import BaseModel

from agency_swarm.history.items import Item
from agency_swarm.integrations.errors import Refused
from agency_swarm.integrations.fastapi.exchange import HistoryItem

_OWN_FORMAT = "The agency decides the form of its answer. Leave the format out."


class _Body(BaseModel):
    """Sampling options and the client's tools are ignored: the agents have their own."""

    model: str
    stream: bool | None = None
    instructions: str | None = None
    tool_choice: Any = None
    prompt_cache_key: str | None = None

    def check(self) -> None:
        """Refuse what the answer would otherwise silently fail to be."""
        if self.tool_choice not in (None, "auto", "none"):
            raise Refused(400, "An agency calls only its own tools. Leave tool_choice out.")


class _Message(TypedDict):
    role: Literal["system", "developer", "user", "assistant", "tool", "function"]
    content: NotRequired[str | list[dict[str, Any]] | None]


class CompletionBody(_Body):
    messages: list[_Message]
    stream_options: dict[str, Any] | None = None
    n: int | None = None
    response_format: dict[str, Any] | None = None

    def check(self) -> None:
        super().check()
        if self.n not in (None, 1):
            raise Refused(400, "An agency gives one answer. Leave n out.")
        if (self.response_format or {}).get("type", "text") != "text":
            raise Refused(400, _OWN_FORMAT)

    def items(self) -> list[Item]:
        """The calls and results of another model, earlier in the chat, are left out."""
        return [
            {
                "role": role,
                "content": said if isinstance(said, str) else [_part(role, p) for p in said],
            }
            for message in self.messages
            if (said := message.get("content"))
            and (role := message["role"]) not in ("tool", "function")
        ]


def _part(role: str, part: Any) -> Item:
    match part:
        case {"type": "text", "text": str(text)} | {"type": "refusal", "refusal": str(text)}:
            if role == "assistant":
                return {"type": "output_text", "text": text, "annotations": []}
            return {"type": "input_text", "text": text}
        case {"type": "image_url", "image_url": {"url": str(url)}}:
            detail = part["image_url"].get("detail") or "auto"
            return {"type": "input_image", "image_url": url, "detail": detail}
        case {"type": "file", "file": dict()}:
            return {**part["file"], "type": "input_file"}
        case _:
            raise Refused(400, "A message's parts can be text, image_url or file.")


class ResponseBody(_Body):
    input: str | list[HistoryItem]
    previous_response_id: str | None = None
    conversation: Any = None
    background: bool | None = None
    text: dict[str, Any] | None = None

    def check(self) -> None:
        super().check()
        if self.previous_response_id or self.conversation or self.background:
            raise Refused(400, "Responses are not stored here. Send the whole chat as input.")
        if (self.text or {}).get("format") not in (None, {"type": "text"}):
            raise Refused(400, _OWN_FORMAT)

    def items(self) -> list[Item]:
        if isinstance(self.input, str):
            return [{"role": "user", "content": self.input}]
        # The ids of our earlier answers mean nothing to the agents' provider.
        return [
            {key: value for key, value in item.items() if key != "id" or "role" not in item}
            for item in self.input
        ]
