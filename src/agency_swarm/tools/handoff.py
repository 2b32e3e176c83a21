"""The tool with which one agent passes the conversation to another."""

from collections.abc import Iterable
from typing import Any, ClassVar

from agents import Agent, Handoff as SDKHandoff, RunContextWrapper

from .names import legal_tool_name


def description_of(agent: Agent[Any]) -> str | None:
    return getattr(agent, "description", None) or agent.handoff_description


def roster_of(agents: Iterable[Agent[Any]]) -> str:
    return "".join(f"\n- {a.name}: {description_of(a) or 'No description.'}" for a in agents)


class Handoff:
    """As a flow's class: the recipient takes over the conversation and finishes the run."""

    add_reminder: ClassVar[bool] = True
    """Tell the recipient, in a stored system message, that it has taken over."""
    sticky: ClassVar[bool] = False
    """Also send the user's later messages to the recipient."""

    def __init_subclass__(cls) -> None:
        if hasattr(cls, "reminder_override"):
            raise TypeError(
                f"{cls.__name__}.reminder_override is not supported. "
                "Set handoff_reminder on the receiving Agent."
            )

    def create_handoff(self, recipient_agent: Agent[Any]) -> SDKHandoff[Any, Any]:
        """Return the SDK's handoff. Override this to add an `input_filter` or `is_enabled`."""
        name = recipient_agent.name

        async def on_invoke_handoff(_ctx: RunContextWrapper[Any], _arguments: str) -> Agent[Any]:
            return recipient_agent

        return SDKHandoff(
            tool_name=legal_tool_name(f"transfer_to_{name}"),
            tool_description=description_of(recipient_agent) or f"Hand the conversation to {name}.",
            input_json_schema={
                "type": "object",
                "properties": {"recipient_agent": {"type": "string", "enum": [name]}},
                "required": ["recipient_agent"],
                "additionalProperties": False,
            },
            on_invoke_handoff=on_invoke_handoff,
            agent_name=name,
        )
