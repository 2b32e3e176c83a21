"""Estimate the tokens of a model call for which the provider has reported no usage."""

from collections.abc import Sequence

from agents import Usage

from agency_swarm.history.encoded import estimated_tokens
from agency_swarm.history.items import encode

from .call import ModelCall


def estimate_input_tokens(call: ModelCall) -> int:
    fields = ("name", "description", "params_json_schema")
    tools = [[getattr(tool, field, "") for field in fields] for tool in call.tools]
    standing_tokens = estimated_tokens(encode([call.instructions, tools]))
    return standing_tokens + sum(call.input.each(estimated_tokens))


def estimate_usage(call: ModelCall, streamed_text: Sequence[str]) -> Usage:
    input_tokens = estimate_input_tokens(call)
    output_tokens = estimated_tokens(encode("".join(streamed_text)))
    return Usage(requests=1, input_tokens=input_tokens, output_tokens=output_tokens)
