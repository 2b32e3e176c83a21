"""The things a scripted model can do."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from pydantic import BaseModel

from agency_swarm.history.items import Item
from agency_swarm.tools.names import legal_tool_name

Part = str | BaseModel | Item
"""Text, an object to answer with as JSON, or a Responses output item such as `call(...)`."""


@dataclass(frozen=True)
class Reply:
    """One model reply. In a script, a part or a list of parts stands for a plain one."""

    parts: Part | Sequence[Part] = ()
    delay: float = 0
    """Seconds before the reply begins."""
    usage: Mapping[str, Any] | None = None
    """A Responses `usage` object. By default, one token is counted for four bytes."""
    fault: Literal["cut", "dropped", "failed", "incomplete"] | None = None
    status: int = 200
    headers: Mapping[str, str] = field(default_factory=dict[str, str])


def call(tool: str, /, **arguments: Any) -> Item:
    return {"type": "function_call", "name": tool, "arguments": json.dumps(arguments)}


def delegate(recipient: str, message: str, additional_instructions: str = "") -> Item:
    return call(
        "send_message",
        recipient_agent=recipient,
        message=message,
        additional_instructions=additional_instructions,
    )


def transfer(recipient: str) -> Item:
    return call(legal_tool_name(f"transfer_to_{recipient}"), recipient_agent=recipient)


def reasoning(summary: str = "") -> Item:
    parts = [{"type": "summary_text", "text": summary}] if summary else []
    return {"type": "reasoning", "summary": parts}


def http_error(
    status: int, message: str = "Scripted error.", retry_after: float | None = 0.001
) -> Reply:
    """Answer with an HTTP error. The short `retry_after` keeps tests of retries quick."""
    headers = {} if retry_after is None else {"retry-after": str(retry_after)}
    return Reply(message, status=status, headers=headers)


def cut(parts: Part | Sequence[Part], *, cleanly: bool = True) -> Reply:
    """Stop short of the reply's end: as if that were all, or by dropping the connection."""
    return Reply(parts, fault="cut" if cleanly else "dropped")


def failed() -> Reply:
    return Reply(fault="failed")


def incomplete(parts: Part | Sequence[Part]) -> Reply:
    """A reply that ran out of output tokens."""
    return Reply(parts, fault="incomplete")
