"""An input guardrail that asks a decision model."""

from collections.abc import Iterator, Mapping
from typing import Any

from agents import GuardrailFunctionOutput, InputGuardrail

from agency_swarm.history.items import texts_of
from agency_swarm.keywords import checked_fraction

from .model import DecisionModel
from .questions import checked_questions

# Cloudflare silently drops what does not fit. A token is at least a byte, and its smallest window
# is 24,576 tokens.
_PIECE_BYTES = 20_000
_OVERLAP_BYTES = 1000


def decision_guardrail(
    model: DecisionModel,
    instructions: str,
    criteria: Mapping[str, Any] | None = None,
    *,
    threshold: float = 0.5,
    feedback: str = "Sorry, I cannot help with that.",
) -> InputGuardrail[Any]:
    """Trip when the probability of yes reaches `threshold`. If the model fails, so does the run."""
    checked_fraction("threshold", threshold)
    checked_questions(
        {"noul": {"type": "noul", "instructions": instructions, "criteria": criteria}}
    )

    async def check(
        _ctx: object, _agent: object, input: str | list[Any]
    ) -> GuardrailFunctionOutput:
        for piece in _pieces(_text_of(input)):
            if await model.anoul(piece, instructions, criteria) >= threshold:
                return GuardrailFunctionOutput(feedback, tripwire_triggered=True)
        return GuardrailFunctionOutput(None, tripwire_triggered=False)

    return InputGuardrail(check, "decision_guardrail", run_in_parallel=False)


def _text_of(input: str | list[Any]) -> str:
    if isinstance(input, str):
        return input
    each = ([entry] if isinstance(entry, str) else texts_of(entry) for entry in input)
    return "\n\n".join(text for texts in each for text in texts)


def _pieces(text: str) -> Iterator[str]:
    content = text.encode(errors="replace")
    for start in range(0, len(content), _PIECE_BYTES):
        yield content[max(start - _OVERLAP_BYTES, 0) : start + _PIECE_BYTES].decode(errors="ignore")
