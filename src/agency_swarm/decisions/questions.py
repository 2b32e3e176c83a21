"""Check questions before they are sent, and answers against the questions."""

from collections.abc import Mapping
from typing import Any, cast

from pydantic import BaseModel

from .errors import DecisionModelError

Json = dict[str, Any]
Questions = Mapping[str, Mapping[str, Any] | BaseModel]


def checked_questions(questions: Questions) -> dict[str, Json]:
    if not (questions and isinstance(cast(object, questions), Mapping)):
        raise ValueError(
            "Ask at least one question, as in "
            "{'spam': {'type': 'noul', 'instructions': 'Is this spam?'}}."
        )
    return {id: _checked(id, question) for id, question in questions.items()}


def _checked(id: str, given: object) -> Json:
    fields: Any = given.model_dump() if isinstance(given, BaseModel) else given
    if not isinstance(fields, Mapping):
        raise ValueError(f"Question {id!r} must be a dict with a 'type' and 'instructions'.")
    question = {key: value for key, value in cast(Json, fields).items() if value is not None}
    criteria: Any = question.get("criteria")
    match question.get("type"):
        case "choice":
            fits = bool(criteria) and isinstance(criteria, Mapping)
            wanted = "its options as criteria, as in {'billing': 'About money', 'other': None}"
        case "score":
            fits = isinstance(criteria, list | tuple) and len(cast(list[Any], criteria)) >= 2
            wanted = "two or more levels as criteria, lowest first, as in ['calm', 'angry']"
        case "noul":
            outcomes: Any = {} if criteria is None else criteria
            fits = isinstance(outcomes, Mapping) and (
                "instructions" in question
                or any(text is not None for text in cast(Json, outcomes).values())
            )
            wanted = "instructions, or criteria as in {'true': 'An advert', 'false': None}"
        case kind:
            raise ValueError(f"Question {id!r} has the type {kind!r}. Use choice, score or noul.")
    if not fits:
        raise ValueError(f"Question {id!r} needs {wanted}.")
    return question


def check_answers(questions: Mapping[str, Json], answers: object) -> None:
    for id, question in questions.items():
        answer = cast(Json, answers).get(id) if isinstance(answers, dict) else None
        if not _fits(question, answer):
            raise DecisionModelError(
                f"The {question['type']} question {id!r} got no answer that fits: {answer!r:.300}"
            )


def _fits(question: Json, given: object) -> bool:
    answer, kind = cast(Json, given), question["type"]
    if not isinstance(given, dict) or answer.get("type") != kind:
        return False
    if kind == "noul":
        return _within(answer.get("noul"), 1)
    if kind == "score":
        return _within(answer.get("score"), len(question["criteria"]))
    return answer.get("choice") in list(question["criteria"]) and _within(
        answer.get("confidence"), 1
    )


def _within(value: object, most: int) -> bool:
    return isinstance(value, int | float) and 0 <= value <= most
