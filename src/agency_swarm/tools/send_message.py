"""The tool with which one agent asks another."""

import inspect
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, ClassVar, cast

from agents import Agent, FunctionTool, RunContextWrapper
from agents.strict_schema import ensure_strict_json_schema
from agents.tool_context import ToolContext
from pydantic import BaseModel, Field, ValidationError, create_model
from pydantic.fields import FieldInfo

from .failures import ToolFailure, explain
from .handoff import Handoff, roster_of
from .scope import current_scope, mark_call_failed

__all__ = ["Handoff", "SendMessage"]


class _Arguments(BaseModel):
    recipient_agent: str = Field(description="Who to ask.")
    message: str = Field(
        description="The task or question, with every fact it needs: the recipient sees only "
        "what you have sent it, not your own conversation."
    )
    additional_instructions: str | None = Field(
        default="", description="Guidance for this one message, or an empty string."
    )


class SendMessage(FunctionTool):
    """Send a message to another agent and wait for its answer.

    The user does not see the answer, so pass on what they need. Messages to different agents
    in one turn are handled at the same time.
    """

    # The docstring is what the model reads. A subclass may replace it, set `tool_name`, add
    # arguments (annotated `Field(...)` attributes, a nested `ExtraParams` model or
    # `extra_params_model`), and override `__init__` or `on_invoke_tool`.
    tool_name: ClassVar[str | None] = None
    extra_params_model: ClassVar[type[BaseModel] | None] = None

    def __init__(
        self,
        sender_agent: Agent[Any],
        recipients: Mapping[str, Agent[Any]] | None = None,
        runtime_state: object = None,
        name: str = "send_message",
    ) -> None:
        self.sender_agent = sender_agent
        self.recipients = dict(recipients or {})
        self.runtime_state = runtime_state
        self._arguments = _arguments_model(type(self))

        agents = self.recipients.values()
        schema = self._arguments.model_json_schema()
        schema.pop("title")
        properties = schema["properties"]
        properties["additional_instructions"].pop("anyOf")
        properties["additional_instructions"]["type"] = "string"
        properties["recipient_agent"]["enum"] = [agent.name for agent in agents]
        for field in properties.values():
            field.pop("title", None)
            field.pop("default", None)
        method = self.on_invoke_tool

        # The SDK withholds the call's id from a function annotated with RunContextWrapper,
        # as an override is likely to be.
        async def invoke(ctx: Any, arguments: str) -> str:
            return await method(ctx, arguments)

        super().__init__(
            name=type(self).tool_name or name,
            description=f"{inspect.getdoc(type(self))}\n\nYou can ask:{roster_of(agents)}",
            params_json_schema=ensure_strict_json_schema(schema),
            on_invoke_tool=invoke,
        )

    async def on_invoke_tool(  # pyright: ignore[reportIncompatibleVariableOverride]
        self, wrapper: RunContextWrapper[Any], arguments_json_string: str
    ) -> str:
        try:
            arguments = self._arguments.model_validate_json(arguments_json_string)
        except ValidationError as error:
            return _refuse(wrapper, f"invalid arguments for {self.name}. {explain(error)}")
        if not arguments.message.strip():
            return _refuse(wrapper, "the message is empty.")
        recipient = self.recipient_named(arguments.recipient_agent)
        if recipient is None:
            names = ", ".join(agent.name for agent in self.recipients.values())
            reason = f"you cannot message {arguments.recipient_agent!r}. Ask one of: {names}."
            return _refuse(wrapper, reason)
        if (scope := current_scope.get()) is None or not isinstance(wrapper, ToolContext):
            raise RuntimeError(f"{self.name} must be called in a run, with the call's ToolContext.")
        call_id = wrapper.tool_call_id
        instructions = arguments.additional_instructions
        return await scope.delegate(call_id, recipient, arguments.message, instructions)

    def recipient_named(self, name: str) -> Agent[Any] | None:
        agents = self.recipients.values()
        exact = [agent for agent in agents if agent.name == name]
        loose = [agent for agent in agents if agent.name.casefold() == name.strip().casefold()]
        return next(iter(exact or loose), None)


def _refuse(ctx: RunContextWrapper[Any], reason: str) -> str:
    mark_call_failed(getattr(ctx, "tool_call_id", None), ToolFailure(reason))
    return f"Error: {reason}"


@lru_cache(maxsize=256)
def _arguments_model(cls: type[SendMessage]) -> type[_Arguments]:
    declared = {n: v for n, v in inspect.getmembers_static(cls) if isinstance(v, FieldInfo)}
    fields: dict[str, Any] = {}
    for owner in reversed(cls.__mro__):
        if declared.keys() & vars(owner).keys():
            hints = inspect.get_annotations(owner, eval_str=True)
            fields |= {name: (hints[name], declared[name]) for name in hints if name in declared}
    extra: type[BaseModel] | None = cls.extra_params_model or getattr(cls, "ExtraParams", None)
    if clash := _Arguments.model_fields.keys() & {*fields, *(extra.model_fields if extra else ())}:
        raise ValueError(f"{cls.__name__} redefines {', '.join(sorted(clash))}. Use another name.")
    bases: Any = (extra, _Arguments) if extra else _Arguments
    return cast(type[_Arguments], create_model(cls.__name__, __base__=bases, **fields))
