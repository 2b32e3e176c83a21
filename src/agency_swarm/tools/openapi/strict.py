"""A tool's schema in the form that providers' strict mode needs."""

from .document import Json, sequence
from .schemas import nullable

_KEPT = (
    *("type", "description", "enum", "pattern", "$ref", "minItems", "maxItems"),
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"),
)
_MOST_LEVELS = 10
_MOST_PROPERTIES = 5_000
_MOST_ENUM_VALUES = 1_000
_MOST_CHARACTERS = 120_000


class NotStrict(Exception):
    """Strict mode would keep the model from sending something that the API accepts."""


def strict_form(schema: Json) -> Json:
    """Return a copy in which every property is required, and the optional ones may be null."""
    properties: list[str] = []
    values: list[object] = []

    def convert(node: Json, level: int) -> Json:
        if not node.keys() & {"type", "anyOf", "$ref"}:
            raise NotStrict("it has a value of any type")
        result = {key: node[key] for key in _KEPT if key in node}
        values.extend(sequence(node.get("enum")))
        if "properties" in node:
            others = node.get("additionalProperties", not node["properties"])
            if others is not False or "anyOf" in node:
                raise NotStrict("it has an object whose keys are not fixed")
            if level >= _MOST_LEVELS:
                raise NotStrict(f"it has more than {_MOST_LEVELS} levels")
            properties.extend(node["properties"])
            parts = {name: convert(part, level + 1) for name, part in node["properties"].items()}
            required = node.get("required", ())
            result["properties"] = {
                k: v if k in required else nullable(v) for k, v in parts.items()
            }
            result |= {"required": list(parts), "additionalProperties": False}
        if "items" in node:
            result["items"] = convert(node["items"], level)
        if "anyOf" in node:
            result["anyOf"] = [convert(option, level) for option in node["anyOf"]]
        if "$defs" in node:
            result["$defs"] = {name: convert(part, 1) for name, part in node["$defs"].items()}
        return result

    strict = convert(schema, 0)
    characters = sum(len(str(text)) for text in (*properties, *values))
    if (
        len(properties) > _MOST_PROPERTIES
        or len(values) > _MOST_ENUM_VALUES
        or characters > _MOST_CHARACTERS
    ):
        raise NotStrict("it is too large")
    return strict
