"""Make a tool from a pydantic model."""

import copy
import inspect
import warnings
from abc import ABC, abstractmethod
from typing import Any, ClassVar

from agents import FunctionTool
from agents.strict_schema import ensure_strict_json_schema
from agents.tool_context import ToolContext
from pydantic import BaseModel, PrivateAttr, ValidationError

from agency_swarm.context import MasterContext
from agency_swarm.store import ThreadManager

from .approval import on_validated_arguments
from .calling import call_tool_body
from .failures import ToolFailure, explain, failure_text, refusal_text
from .functions import as_tool_context
from .scope import mark_call_failed, track_call
from .threads import still_running

_RUNS_ALONE = "\n\nThis tool runs alone: other calls wait until it has finished."


class _OpenAISchema:
    def __get__(self, _: object, cls: type[BaseTool]) -> dict[str, Any]:
        parameters = cls.model_json_schema()
        if reference := parameters.pop("$ref", None):
            # A recursive model is a reference, and providers want an object at the root.
            parameters |= copy.deepcopy(parameters["$defs"][reference.rpartition("/")[2]])
        parameters.pop("title", None)
        parameters.pop("description", None)
        parameters["additionalProperties"] = False
        schema: dict[str, Any] = {
            "name": cls.__name__,
            "description": inspect.cleandoc(cls.__doc__ or ""),
            "parameters": parameters,
        }
        if _option(cls, "strict"):
            schema |= {"parameters": ensure_strict_json_schema(parameters), "strict": True}
        return schema


class BaseTool(BaseModel, ABC):
    """A tool whose fields are its parameters and whose docstring is its description."""

    class ToolConfig:
        """Override any of these in a nested class of the same name."""

        strict: bool = False
        one_call_at_a_time: bool = False
        needs_approval: Any = False
        timeout: float | None = None
        idempotent: bool = False

    openai_schema: ClassVar[_OpenAISchema] = _OpenAISchema()

    _call: ToolContext[Any] | None = PrivateAttr(default=None)
    _own_context: MasterContext | None = PrivateAttr(default=None)

    @abstractmethod
    def run(self) -> Any:
        """Do the work, on a new instance each call. Unless it is async, it runs in a thread."""

    @property
    def context(self) -> MasterContext:
        """The run's context, or an empty one outside a run."""
        if self._call is not None and self._call.context is not None:
            return self._call.context
        if self._own_context is None:
            self._own_context = MasterContext(ThreadManager(), {})
        return self._own_context

    @property
    def tool_call_id(self) -> str | None:
        return self._call.tool_call_id if self._call else None

    @property
    def idempotency_key(self) -> str | None:
        """The same whenever this call is made again, in any process."""
        return getattr(self._call, "idempotency_key", None)

    async def _invoke(self, call: ToolContext[Any]) -> Any:
        self._call = call
        if inspect.iscoroutinefunction(self.run):
            return await self.run()
        has_timeout = bool(_option(type(self), "timeout"))
        return await call_tool_body(self.run, call.tool_call_id, has_timeout=has_timeout)


def adapt_base_tool(base_tool: type[BaseTool]) -> FunctionTool:
    cls = base_tool
    if inspect.isabstract(cls):
        raise TypeError(f"{cls.__name__} must define run(self).")
    schema = cls.openai_schema
    if not schema["description"]:
        warnings.warn(f"{cls.__name__} has no docstring to tell the model its use.", stacklevel=2)

    async def on_invoke_tool(ctx: Any, arguments: str) -> Any:
        ctx = as_tool_context(ctx, cls.__name__, arguments)
        try:
            try:
                instance = cls.model_validate_json(arguments or "{}")
            except ValidationError as error:
                mark_call_failed(ctx.tool_call_id, ToolFailure(explain(error)))
                return refusal_text(ctx, error)
            with track_call(ctx.tool_call_id):
                return await instance._invoke(ctx)  # pyright: ignore[reportPrivateUsage]
        except Exception as error:
            return await failure_text(ctx, error)

    alone = _option(cls, "one_call_at_a_time")
    policy = _option(cls, "needs_approval")
    tool = FunctionTool(
        name=cls.__name__,
        description=schema["description"] + (_RUNS_ALONE if alone else ""),
        params_json_schema=schema["parameters"],
        on_invoke_tool=on_invoke_tool,
        strict_json_schema=schema.get("strict", False),
        needs_approval=on_validated_arguments(policy, cls) if callable(policy) else policy,
        timeout_seconds=_option(cls, "timeout"),
        timeout_error_function=None if inspect.iscoroutinefunction(cls.run) else still_running,
    )
    vars(tool).update(one_call_at_a_time=alone, idempotent=_option(cls, "idempotent"))
    return tool


def _option(cls: type[BaseTool], name: str) -> Any:
    return getattr(cls.ToolConfig, name, getattr(BaseTool.ToolConfig, name))
