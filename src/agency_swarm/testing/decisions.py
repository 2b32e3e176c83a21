"""A decision model whose probabilities you set."""

from collections.abc import Mapping
from typing import Any

from agency_swarm.decisions import DecisionModel
from agency_swarm.decisions.questions import Json
from agency_swarm.history.encoded import estimated_tokens
from agency_swarm.history.items import encode


class ScriptedDecisionModel(DecisionModel):
    """`probabilities` are by option, by level (`"0"`, `"1"`), or `"true"` for a yes.

    The outcomes of a question that it does not name share what is left.
    """

    def __init__(self, probabilities: Mapping[str, float] | None = None) -> None:
        super().__init__(api_key="scripted")
        self.probabilities = dict(probabilities or {})
        self.requests: list[Json] = []

    async def send(self, payload: Json) -> Json:
        self.requests.append(payload)
        answers = {id: self._answer_to(each) for id, each in payload["questions"].items()}
        usage = {"input_tokens": estimated_tokens(encode(payload)), "output_tokens": len(answers)}
        return {"model": self.model_name, "answers": answers, "usage": usage}

    def _answer_to(self, question: Json) -> Json:
        kind, criteria = question["type"], question.get("criteria", ())
        if kind == "noul":
            return {"type": kind, kind: self._shares(["true", "false"])["true"]}
        legend: dict[str, Any] = {str(level): text for level, text in enumerate(criteria)}
        shares = self._shares(list(criteria if kind == "choice" else legend))
        answer = {"type": kind, "probabilities": shares, "confidence": max(shares.values())}
        if kind == "choice":
            return answer | {kind: max(shares, key=shares.__getitem__)}
        return answer | {kind: sum(int(k) * p for k, p in shares.items()), "legend": legend}

    def _shares(self, outcomes: list[str]) -> dict[str, float]:
        given = [self.probabilities[name] for name in outcomes if name in self.probabilities]
        rest = max(1 - sum(given), 0) / max(len(outcomes) - len(given), 1)
        return {name: self.probabilities.get(name, rest) for name in outcomes}
