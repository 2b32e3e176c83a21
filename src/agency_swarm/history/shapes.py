"""The types of the fields that the runtime reads in an item. All other fields are free."""

from collections.abc import Callable
from functools import cache
from typing import Any, TypedDict

from pydantic import TypeAdapter, ValidationError


class _Part(TypedDict, total=False):
    type: str
    text: str
    annotations: list[dict[str, Any]] | None


class _Shape(TypedDict, total=False):
    type: str | None
    role: str | None
    id: str | None
    call_id: str | None
    name: str | None
    status: str | None
    arguments: str | dict[str, Any] | None
    content: str | list[_Part] | None
    output: str | list[_Part] | dict[str, Any] | None
    provider_data: dict[str, Any] | None
    agent: str | None
    callerAgent: str | None
    agent_run_id: str | None


def check_shapes(items: object, what: str, error: Callable[[str], Exception] = ValueError) -> None:
    """Raise unless `items` is a list of items. Once stored, a bad one would fail every turn."""
    try:
        _adapter().validate_python(items, strict=True)
    except ValidationError as invalid:
        # Each alternative of a field has an error, and the deepest comes nearest to the cause.
        first = invalid.errors()[0]["loc"][:2]
        own = (each for each in invalid.errors() if each["loc"][:2] == first)
        found = type(max(own, key=lambda each: len(each["loc"]))["input"]).__name__
        place = what + "".join(f"[{step!r}]" for step in first)
        raise error(
            f"{place} holds a value of type {found}, which no Responses item has there. "
            "Items are dicts such as {'role': 'user', 'content': 'Hello'}."
        ) from None


@cache
def _adapter() -> TypeAdapter[list[_Shape]]:
    return TypeAdapter(list[_Shape])
