"""A tool that a client calls itself, with no agent and so nobody to approve it."""

import asyncio
import contextlib
import uuid
from collections.abc import Iterable
from typing import Any

from agents import (
    Agent,
    FunctionTool,
    ModelBehaviorError,
    RunConfig,
    ToolErrorFormatterArgs,
    ToolGuardrailFunctionOutput,
    ToolInputGuardrailData,
    ToolOutputGuardrailData,
)
from agents.tool_context import ToolContext
from jsonschema import Draft202012Validator
from pydantic import ValidationError

from agency_swarm.blocking import settled
from agency_swarm.context import MasterContext
from agency_swarm.history.items import Item, encode
from agency_swarm.store import ThreadManager
from agency_swarm.tools import BaseTool
from agency_swarm.tools.declared import DeclaredTool, as_tool

from .errors import Refused

_CLIENT = Agent[Any]("client")
"""Policies and guardrails are told which agent calls."""


class OutputBlockedError(Refused):
    """The tool ran, and an output guardrail withheld its result."""


class DirectTool:
    def __init__(self, declared: DeclaredTool) -> None:
        if not isinstance(tool := as_tool(declared), FunctionTool):
            raise TypeError(f"{tool.name} is no function tool, so only an agent can use it.")
        self.tool = tool
        self._model = (
            declared if isinstance(declared, type) and issubclass(declared, BaseTool) else None
        )
        alone = getattr(tool, "one_call_at_a_time", False)
        self._turn = asyncio.Lock() if alone else contextlib.nullcontext()

    def problems(self, arguments: Any) -> list[Any]:
        """Return what is wrong with the arguments, each as `{type, loc, msg}`."""
        if self._model:
            try:
                self._model.model_validate_json(encode(arguments))
            except ValidationError as error:
                return error.errors()
            return []
        # A strict schema also requires what has a default, so that is left to the tool.
        return [
            {"type": each.validator, "loc": tuple(each.absolute_path), "msg": each.message}
            for each in self._mismatches(arguments)
            if each.validator != "required" or not self.tool.strict_json_schema
        ]

    async def invoke(self, arguments: Item) -> object:
        """Return the result. Raises `Refused`, or what the tool raised."""
        tool, text = self.tool, encode(arguments).decode()
        failures: list[Exception] = []

        def note(failure: ToolErrorFormatterArgs[Any]) -> None:
            failures.extend(filter(None, [failure.error]))

        # A tool turns its own exceptions into text for a model. Only the formatter sees them.
        ctx = ToolContext(
            MasterContext(ThreadManager(), {}),
            tool_name=tool.name,
            tool_call_id=f"call_{uuid.uuid4().hex}",
            tool_arguments=text,
            run_config=RunConfig(tool_error_formatter=note),
        )
        await self._admit(ctx, arguments)
        async with self._turn, asyncio.timeout(tool.timeout_seconds):
            result = await tool.on_invoke_tool(ctx, text)
        if failures and isinstance(failures[0], ModelBehaviorError):
            left_out = ", ".join(self._left_out(arguments))
            raise Refused(
                422, f"{failures[0]}. Left out: {left_out}." if left_out else str(failures[0])
            )
        if failures:
            raise failures[0]
        for guardrail in tool.tool_output_guardrails or ():
            _heed(
                await guardrail.run(ToolOutputGuardrailData(ctx, _CLIENT, result)),
                OutputBlockedError,
            )
        return result

    def _mismatches(self, arguments: Any) -> Iterable[Any]:
        validator: Any = Draft202012Validator(self.tool.params_json_schema)
        return validator.iter_errors(arguments)

    def _left_out(self, arguments: Item) -> Iterable[str]:
        """The SDK's error names no argument, so that it cannot quote one."""
        return dict.fromkeys(
            ".".join(map(str, [*each.absolute_path, name]))
            for each in self._mismatches(arguments)
            if each.validator == "required"
            for name, schema in each.schema.get("properties", {}).items()
            if name not in each.instance and "default" not in schema
        )

    async def _admit(self, ctx: ToolContext[Any], arguments: Item) -> None:
        tool = self.tool
        if not await _holds(tool.is_enabled, ctx, _CLIENT):
            raise Refused(403, f"{tool.name} is not enabled.")
        if await _holds(tool.needs_approval, ctx, arguments, ctx.tool_call_id):
            raise Refused(
                403,
                f"This call of {tool.name} needs approval, which its caller cannot give. "
                "It was not run.",
            )
        for guardrail in tool.tool_input_guardrails or ():
            _heed(await guardrail.run(ToolInputGuardrailData(ctx, _CLIENT)))


async def _holds(setting: Any, *arguments: object) -> bool:
    return bool(await settled(setting(*arguments) if callable(setting) else setting))


def _heed(verdict: ToolGuardrailFunctionOutput, error_type: type[Refused] = Refused) -> None:
    if verdict.behavior["type"] != "allow":
        raise error_type(403, verdict.behavior.get("message", "A guardrail stopped the call."))
