"""Responses API JSON to the `openai` package's objects, forgiving what servers leave out."""

from typing import Any, cast, get_args

from agents import ModelResponse, Usage
from agents.items import TResponseOutputItem, TResponseStreamEvent
from openai import BaseModel
from openai.types.responses import (
    ResponseOutputItem,
    ResponseStreamEvent,
    ResponseTextDeltaEvent,
)
from openai.types.responses.response_usage import InputTokensDetails, OutputTokensDetails
from pydantic import ValidationError

from agency_swarm.exceptions import AgentLLMError
from agency_swarm.history.items import Item
from agency_swarm.history.shapes import check_shapes


def _by_type(union: Any) -> dict[str, type[BaseModel]]:
    members: tuple[type[BaseModel], ...] = get_args(get_args(union)[0])
    return {tag: cls for cls in members for tag in get_args(cls.model_fields["type"].annotation)}


_ITEMS = _by_type(ResponseOutputItem)
_EVENTS = _by_type(ResponseStreamEvent)
_LARGEST_EVENTS = (
    "created",
    "in_progress",
    "output_item.added",
    "content_part.added",
    "output_item.done",
    "completed",
)


class UnfinishedReplyError(AgentLLMError):
    """A reply that failed or stopped early. The tokens it used are billed all the same."""

    def __init__(self, message: str, usage: Usage | None = None) -> None:
        super().__init__(message)
        self.usage = usage


class OutOfTokensError(UnfinishedReplyError):
    def __init__(self, message: str, usage: Usage, output: list[TResponseOutputItem]) -> None:
        super().__init__(message, usage)
        self.output = output


def _parse(cls: type[BaseModel], data: Item) -> Any:
    try:
        return cls.model_validate(data)
    except ValidationError:
        # Ten times slower, and accepts anything.
        check_shapes([data], "The provider's reply", AgentLLMError)
        made: Any = cls.model_construct(**data)
        # Left to `openai`, an item of a type that it does not know would pass for a message.
        if "item" in data:
            made.item = output_item(data["item"])
        if output := data.get("response", {}).get("output"):
            made.response.output = [output_item(item) for item in output]
        return made


class reading_reply:
    """Explains what a reply of the wrong form raises. A class, as it is entered for each chunk."""

    def __enter__(self) -> None: ...

    def __exit__(self, _kind: object, error: BaseException | None, _trace: object) -> None:
        if isinstance(error, AttributeError | LookupError | TypeError):
            raise AgentLLMError(
                "The provider's reply does not have the form that its API defines. "
                "Check that the base URL is that of an OpenAI-compatible API."
            ) from error


def output_item(data: Item) -> TResponseOutputItem:
    if data["type"] not in _ITEMS:
        check_shapes([data], "The provider's reply", AgentLLMError)
    return _parse(_ITEMS.get(data["type"], BaseModel), data)


def stream_event(data: Item) -> TResponseStreamEvent:
    cls = _EVENTS.get(data.get("type", ""))
    if cls is None:
        return cast(TResponseStreamEvent, BaseModel.model_construct(**data))
    if cls is ResponseTextDeltaEvent and "logprobs" not in data:
        data["logprobs"] = []
    return _parse(cls, data)


def prepare_stream_events() -> None:
    """Build the validators of the largest events, which `openai` leaves until their first use."""
    for name in _LARGEST_EVENTS:
        _EVENTS[f"response.{name}"].model_rebuild()


def usage_of(reported: Item | None) -> Usage:
    reported = reported or {}
    inputs: Item = reported.get("input_tokens_details") or {}
    outputs: Item = reported.get("output_tokens_details") or {}
    return Usage(
        requests=1,
        input_tokens=reported.get("input_tokens") or 0,
        input_tokens_details=InputTokensDetails(
            cached_tokens=inputs.get("cached_tokens") or 0,
            cache_write_tokens=inputs.get("cache_write_tokens") or 0,
        ),
        output_tokens=reported.get("output_tokens") or 0,
        output_tokens_details=OutputTokensDetails(
            reasoning_tokens=outputs.get("reasoning_tokens") or 0
        ),
        total_tokens=reported.get("total_tokens") or 0,
    )


def model_response(
    reply: Item, output: list[TResponseOutputItem], request_id: str | None = None
) -> ModelResponse:
    """Return a finished reply as the SDK's object, and raise for any other."""
    usage = usage_of(reply.get("usage"))
    problem = reply.get("error") or reply.get("incomplete_details")
    if problem or reply.get("status") not in (None, "completed"):
        text = f"The model's reply is {reply.get('status') or 'failed'}: {problem}."
        if "max_output_tokens" in str(problem):
            raise OutOfTokensError(f"{text} Raise ModelSettings.max_tokens.", usage, output)
        raise UnfinishedReplyError(text, usage)
    for item in output:
        if item.type == "function_call" and not isinstance(vars(item).get("arguments"), str | None):
            raise TypeError("A call's arguments are not text.")
    response = ModelResponse([], usage, reply.get("id"), request_id)
    # Set afterwards, or each item is validated again against every type it could be.
    response.output = output
    return response
