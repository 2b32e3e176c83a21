"""Encode a model call as the Chat Completions request that the SDK's own model would send."""

from agents import UserError
from agents.models.chatcmpl_converter import Converter

from agency_swarm.history.encoded import Pieces, array_of
from agency_swarm.history.items import Item, encode
from agency_swarm.models.call import ModelCall
from agency_swarm.models.encoding import converted_tools
from agency_swarm.models.settings import DEFAULT_EFFORT

from .messages import encoded_messages

_SETTINGS = (
    *("temperature", "top_p", "frequency_penalty", "presence_penalty", "max_tokens", "store"),
    *("verbosity", "top_logprobs", "prompt_cache_retention", "prompt_cache_options", "metadata"),
)
_NO_REASONING_WITH_TOOLS = ("gpt-6-luna", "gpt-6-sol")


def parameters(model: str, call: ModelCall, *, stream: bool, openai: bool) -> Item:
    """Return the request's small members. `openai` says that it goes to OpenAI itself."""
    if call.previous_response_id or call.conversation_id or call.prompt:
        raise UserError(
            f"{model} is reached through Chat Completions, which keeps no history or prompts. "
            "Remove previous_response_id, conversation_id and prompt, or use the Responses API."
        )
    settings, extra = call.settings, call.settings.extra_args or {}
    has_tools = bool(call.tools or call.handoffs)
    effort = settings.reasoning.effort if settings.reasoning else None
    if has_tools and model in _NO_REASONING_WITH_TOOLS and effort in (None, DEFAULT_EFFORT):
        effort = "none"
    given = vars(settings)
    body: Item = {name: given[name] for name in _SETTINGS} | {
        "model": model,
        "reasoning_effort": None if "reasoning_effort" in extra else effort,
        "tool_choice": Converter.convert_tool_choice(settings.tool_choice) or None,
        "parallel_tool_calls": settings.parallel_tool_calls if has_tools else None,
        "response_format": Converter.convert_response_format(call.output_schema) or None,
    }
    if settings.top_logprobs is not None and "logprobs" not in extra:
        body["logprobs"] = True
    if stream:
        body["stream"] = True
        if settings.include_usage is not False and "stream_options" not in extra:
            body["stream_options"] = {"include_usage": True}
    if openai:
        body["max_completion_tokens"] = body.pop("max_tokens")
        if settings.store is None and "store" not in extra:
            body["store"] = True
    return {name: value for name, value in body.items() if value is not None}


def encoded_members(model: str, call: ModelCall) -> dict[str, Pieces]:
    system = {"role": "system", "content": call.instructions}
    messages = [encode(system) if call.instructions else b"", *call.input.each(encoded_messages)]
    members = {"messages": array_of(messages)}
    if call.tools or call.handoffs:
        members["tools"] = [converted_tools(_encoded_tools, model, call)]
    return members


def _encoded_tools(_model: str, call: ModelCall) -> bytes:
    tools = map(Converter.tool_to_openai, call.tools)
    return encode([*tools, *map(Converter.convert_handoff_tool, call.handoffs)])
