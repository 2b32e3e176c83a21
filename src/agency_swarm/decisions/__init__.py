"""Models that answer typed questions with probabilities, and what is built on them."""

from .errors import DecisionModelError
from .guardrail import decision_guardrail
from .listing import get_decision_models
from .model import DecisionModel
from .router import DecisionRouter

__all__ = [
    "DecisionModel",
    "DecisionModelError",
    "DecisionRouter",
    "decision_guardrail",
    "get_decision_models",
]
