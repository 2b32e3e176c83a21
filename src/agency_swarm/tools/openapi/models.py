"""Pydantic models for the arguments in a function's JSON schema."""

import keyword
import re
from typing import Annotated, Any, Literal, Union, cast

from pydantic import BaseModel, ConfigDict, Field, create_model

from .document import Json, followed, mapping, sequence
from .schemas import Schemas

_SCALARS = {"string": str, "integer": int, "number": float, "boolean": bool, "null": None}
_NUMBER = {"minimum": "ge", "maximum": "le", "exclusiveMinimum": "gt", "exclusiveMaximum": "lt"}
_CONSTRAINTS = {
    "integer": _NUMBER,
    "number": _NUMBER,
    "string": {"minLength": "min_length", "maxLength": "max_length", "pattern": "pattern"},
    "array": {"minItems": "min_length", "maxItems": "max_length"},
}

Model = type[BaseModel]


def argument_models(schema: Json, function_name: str) -> tuple[Model | None, Model | None]:
    """Return a model for the parameters and one for the request body, or None for what is absent.

    `schema` is a tool's `params_json_schema`, or a function definition that has it as `parameters`.
    """
    root = schema if "properties" in schema else mapping(schema.get("parameters"))
    parts = mapping(root.get("properties"))
    if not parts.keys() <= {"parameters", "requestBody"}:
        parts = {"parameters": root}
    schemas = Schemas(root)

    def model(key: str, name: str) -> Model | None:
        part = schemas.whole(parts.get(key))
        if not part.schema.get("properties"):
            return None
        return _Models({"$defs": schemas.definitions([part])}).model(part.schema, name)

    return (
        model("parameters", f"{function_name}Parameters"),
        model("requestBody", f"{function_name}RequestBody"),
    )


class _Models:
    def __init__(self, root: Json) -> None:
        self._root = root
        self._open: set[str] = set()

    def model(self, schema: Json, name: str) -> Model:
        fields = Json()
        for key, part in schema["properties"].items():
            kind, required = self._type(part, f"{name}_{key}"), key in schema.get("required", ())
            default = ... if required else part.get("default")
            attribute = re.sub(r"\W", "_", key)
            if not attribute[:1].isalpha() or keyword.iskeyword(key) or hasattr(BaseModel, key):
                attribute = f"field_{attribute}"
            while attribute in fields:
                attribute += "_"
            field = Field(default, alias=key, description=part.get("description"))
            fields[attribute] = (kind if required else _union([kind, None]), field)
        config = ConfigDict(
            extra="forbid" if schema.get("additionalProperties") is False else "allow",
            populate_by_name=True,
            protected_namespaces=(),
            regex_engine="python-re",
        )
        return create_model(name, __config__=config, **fields)

    def _type(self, schema: Json, name: str) -> Any:
        if reference := schema.get("$ref"):
            if reference in self._open:
                return Any
            self._open.add(reference)
            kind = self._type(followed(self._root, schema), name)
            self._open.remove(reference)
            return kind
        if "enum" in schema:
            return cast(Any, Literal)[tuple(schema["enum"])]
        if "anyOf" in schema and not schema.get("properties"):
            return _union([self._type(option, name) for option in schema["anyOf"]])
        kinds = sequence(schema.get("type")) or [schema.get("type", "any")]
        return _union([self._constrained(kind, schema, name) for kind in kinds])

    def _constrained(self, kind: str, schema: Json, name: str) -> Any:
        base: Any = _SCALARS.get(kind, Any)
        if kind == "object":
            base = self.model(schema, name) if schema["properties"] else Json
        elif kind == "array":
            base = cast(Any, list)[self._type(schema["items"], name)]
        limits = {ours: schema[k] for k, ours in _CONSTRAINTS.get(kind, {}).items() if k in schema}
        return Annotated[base, Field(**limits)] if limits else base


def _union(kinds: list[Any]) -> Any:
    return cast(Any, Union)[tuple(kinds)]
