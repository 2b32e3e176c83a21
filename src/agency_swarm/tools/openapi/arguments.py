"""What a model may send to an operation, and the check that it did."""

from collections.abc import Collection, Iterable, Iterator
from functools import cached_property
from itertools import islice
from typing import Any, cast

from jsonschema import Draft202012Validator, ValidationError, validators
from jsonschema.exceptions import best_match  # pyright: ignore[reportUnknownVariableType]
from pydantic_core import from_json

from .document import Json, mapping
from .operations import Operation

_PROPERTIES: Any = Draft202012Validator.VALIDATORS["properties"]
_MOST_PROBLEMS = 5


def _strict_properties(validator: Any, properties: Json, value: Any, schema: Json) -> Iterator[Any]:
    """In strict mode null is how a model leaves a field out, and must not erase that field."""
    for name, entry in mapping(value).items():
        if entry is None and name in properties and name not in schema.get("required", ()):
            yield ValidationError("is left out", path=[name], instance=None)
    yield from _PROPERTIES(validator, properties, value, schema)


_StrictValidator = cast(Any, validators).extend(
    Draft202012Validator, {"properties": _strict_properties}
)


class Arguments:
    def __init__(self, operation: Operation, hidden: Collection[str]) -> None:
        """The model is not shown the `hidden` parameters, and is ignored if it sends them."""
        shown = {k: v for k, v in operation.parameter_schemas.items() if k not in hidden}
        required = [key for key in shown if operation.parameters[key].required]
        properties = {"parameters": _object(shown, required)}
        needed = ["parameters"] if required else []
        if operation.media_type:
            properties["requestBody"] = operation.body_schema
            needed += ["requestBody"] if operation.body_required else []
        self.schema = _object(properties, needed)
        if operation.definitions:
            self.schema["$defs"] = operation.definitions
        self.strict = False
        self._ignored = set(hidden) - shown.keys()

    @cached_property
    def _validator(self) -> Any:
        return (_StrictValidator if self.strict else Draft202012Validator)(self.schema)

    def checked(self, text: str) -> Json:
        """Return the arguments without the nulls that mean "not given", or raise ValueError."""
        arguments = from_json(text or "{}", allow_inf_nan=False)
        parameters = mapping(mapping(arguments).get("parameters"))
        for name in [k for k, v in parameters.items() if v is None or k in self._ignored]:
            del parameters[name]
        try:
            errors = list(self._validator.iter_errors(arguments))
            if errors and _drop_refused_nulls(arguments, errors):
                errors = list(self._validator.iter_errors(arguments))
        except RecursionError:
            raise ValueError("they are nested too deeply") from None
        if errors:
            raise ValueError("; ".join(islice(map(_explained, errors), _MOST_PROBLEMS)))
        return arguments


def _object(properties: Json, required: list[str]) -> Json:
    closed = {"required": required, "additionalProperties": False}
    return {"type": "object", "properties": properties, **closed}


def _drop_refused_nulls(arguments: Any, errors: Iterable[ValidationError]) -> bool:
    dropped = False
    for error in errors:
        path = list(error.absolute_path)
        if error.instance is None and path and isinstance(path[-1], str):
            owner = arguments
            for step in path[:-1]:
                owner = owner[step]
            owner.pop(path[-1], None)
            dropped = True
        else:
            dropped |= _drop_refused_nulls(arguments, error.context or ())
    return dropped


def _explained(error: ValidationError) -> str:
    cause = cast(ValidationError, best_match([error]))
    where, message = ".".join(map(str, cause.absolute_path)), cause.message
    # A message starts with the whole value, and ends with what is wrong with it.
    message = message if len(message) <= 400 else f"{message[:100]} ... {message[-300:]}"
    return f"{where}: {message}" if where else message
