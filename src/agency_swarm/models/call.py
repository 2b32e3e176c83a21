"""One call to any model, streamed when someone is listening."""

from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from agents import (
    AgentOutputSchemaBase,
    Handoff,
    HostedMCPTool,
    Model,
    ModelResponse,
    ModelSettings,
    ModelTracing,
    Tool,
)
from agents.items import TResponseOutputItem, TResponseStreamEvent
from openai.types.responses.response_prompt_param import ResponsePromptParam
from pydantic import BaseModel

from agency_swarm.history.encoded import EncodedInput

from .retry import retried
from .watchdog import OnStatus, Watchdog
from .wire import UnfinishedReplyError, model_response

OnEvent = Callable[[TResponseStreamEvent], None]

_LAST_EVENTS = frozenset({"response.completed", "response.failed", "response.incomplete"})
_OUTCOME = ("id", "status", "error", "incomplete_details", "usage")


@dataclass(slots=True)
class ModelCall:
    instructions: str | None
    input: EncodedInput
    settings: ModelSettings
    tools: list[Tool]
    handoffs: list[Handoff[Any, Any]]
    output_schema: AgentOutputSchemaBase | None = None
    tracing: ModelTracing = ModelTracing.DISABLED
    previous_response_id: str | None = None
    conversation_id: str | None = None
    prompt: ResponsePromptParam | None = None
    attempts: int | None = None
    on_status: OnStatus | None = None
    """Receives "model_call_slow" or "model_call_retry", and JSON data with no provider text."""
    watchdog: Watchdog | None = None
    """Set by the endpoint, for the duration of the call."""

    @property
    def has_side_effects(self) -> bool:
        """The provider runs hosted MCP calls itself, so a failed request may have made some."""
        return any(isinstance(tool, HostedMCPTool) for tool in self.tools)

    @property
    def retries(self) -> int | None:
        """How often to repeat a request that failed in passing. None leaves it to the client."""
        policy = self.settings.retry
        if self.has_side_effects or (policy and policy.max_retries == 0):
            return 0
        return None if self.attempts is None else self.attempts - 1


async def call_sdk_model(model: Model, call: ModelCall, on_event: OnEvent | None) -> ModelResponse:
    arguments: dict[str, Any] = {
        "system_instructions": call.instructions,
        "input": call.input.decode(),
        "model_settings": call.settings,
        "tools": call.tools,
        "output_schema": call.output_schema,
        "handoffs": call.handoffs,
        "tracing": call.tracing,
        "previous_response_id": call.previous_response_id,
        "conversation_id": call.conversation_id,
        "prompt": call.prompt,
    }

    def attempt() -> Awaitable[ModelResponse]:
        if on_event is None:
            return model.get_response(**arguments)
        return _read(model.stream_response(**arguments), StreamReader(on_event, call.watchdog))

    return await retried(attempt, call.retries or 0, call.watchdog)


async def _read(events: AsyncIterator[TResponseStreamEvent], reader: StreamReader) -> ModelResponse:
    try:
        async for event in events:
            reader.read(event)
    finally:
        if isinstance(events, AsyncGenerator):
            await events.aclose()
    return reader.response()


class StreamReader:
    """Passes a reply's events on, and assembles the reply."""

    def __init__(self, on_event: OnEvent, watchdog: Watchdog | None = None) -> None:
        self._on_event = on_event
        self._watchdog = watchdog
        self._items: list[TResponseOutputItem] = []
        self._response: ModelResponse | None = None

    def read(self, event: Any) -> None:
        if self._watchdog:
            self._watchdog.record_activity()
        self._on_event(event)
        kind: str = event.type
        if kind == "response.output_item.done":
            self._items.append(event.item)
        elif kind in _LAST_EVENTS:
            # Field by field: the serializer of a whole `Response` takes 50 ms to build.
            reply = {name: _dumped(getattr(event.response, name, None)) for name in _OUTCOME}
            if kind != "response.completed":
                reply["status"] = kind.removeprefix("response.")
            # Some servers send the items one by one only, and end with an empty list.
            self._response = model_response(reply, event.response.output or self._items)
        elif kind in ("error", "response.error"):
            problem = getattr(event, "message", None) or getattr(event, "error", None)
            raise UnfinishedReplyError(f"The provider ended the reply with an error: {problem}")

    def response(self) -> ModelResponse:
        if self._response is None:
            raise UnfinishedReplyError(
                "The provider closed the stream before the reply was complete. Try again."
            )
        return self._response


def _dumped(value: object) -> Any:
    return value.model_dump(warnings=False) if isinstance(value, BaseModel) else value
