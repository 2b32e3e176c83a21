"""Encode a model call as the Responses API request that the SDK's own model would send."""

from typing import Any, NamedTuple

from agents.models.openai_responses import Converter

from agency_swarm.history.items import encode

from .call import ModelCall
from .encoding import converted_tools, plain, request_of
from .transport import Request

_SETTINGS = {
    "temperature": "temperature",
    "top_p": "top_p",
    "truncation": "truncation",
    "max_tokens": "max_output_tokens",
    "store": "store",
    "prompt_cache_retention": "prompt_cache_retention",
    "prompt_cache_options": "prompt_cache_options",
    "metadata": "metadata",
    "context_management": "context_management",
    "top_logprobs": "top_logprobs",
}


class _Tools(NamedTuple):
    json: bytes
    includes: list[str]
    choice: Any


def responses_request(model: str, call: ModelCall, stream: bool) -> Request:
    tools = converted_tools(_encoded_tools, model, call)
    body = _parameters(model, call, tools)
    if stream:
        body["stream"] = True
    offered = {"tools": [tools.json]} if call.prompt is None or tools.json != b"[]" else {}
    return request_of("/responses", call, body, {**offered, "input": call.input.pieces()})


def _parameters(model: str, call: ModelCall, tools: _Tools) -> dict[str, Any]:
    settings = call.settings
    given = vars(settings)
    body = {name: given[field] for field, name in _SETTINGS.items()}

    includes = [*tools.includes, *(settings.response_include or ())]
    if settings.top_logprobs is not None:
        includes.append("message.output_text.logprobs")
    text: dict[str, Any] = {**(Converter.get_response_format(call.output_schema) or {})}
    if settings.verbosity:
        text["verbosity"] = settings.verbosity
    has_tools = tools.json != b"[]"
    # A stored prompt brings its own tools.
    if has_tools or call.prompt is not None:
        body["parallel_tool_calls"] = settings.parallel_tool_calls
    if has_tools or call.prompt is None or isinstance(tools.choice, str):
        body["tool_choice"] = tools.choice or None
    body |= {
        "model": model,
        "instructions": call.instructions,
        "include": list(dict.fromkeys(includes)),
        "text": text or None,
        "reasoning": plain(settings.reasoning),
        "prompt": plain(call.prompt),
        "previous_response_id": call.previous_response_id,
        "conversation": call.conversation_id,
    }
    return {name: value for name, value in body.items() if value is not None}


def _encoded_tools(model: str, call: ModelCall) -> _Tools:
    converted = Converter.convert_tools(
        call.tools,
        call.handoffs,
        allow_opaque_tool_search_surface=call.prompt is not None,
        model=model,
        tool_choice=call.settings.tool_choice,
    )
    schemas = [
        # A schema's own nulls matter; only hosted tools' settings can hold unset fields.
        schema if schema.get("type") == "function" else plain(schema)
        for schema in converted.tools
    ]
    return _Tools(encode(schemas), list(converted.includes), converted.tool_choice)
