"""From OpenAPI's schemas to JSON Schema that providers accept."""

import re
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from .document import Json, followed, mapping, sequence

_TYPES = ("string", "number", "integer", "boolean", "array", "object", "null")
_BOUNDS = (
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"),
    *("minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties"),
)
# Sizes are rough counts of characters.
_LARGEST_INLINE = 8_000
_LARGEST_TOOL = 60_000
_DEEPEST_INLINE = 16


@dataclass
class Converted:
    schema: Json
    size: int = 30
    needs: dict[str, None] = field(default_factory=dict[str, None])
    """The names it refers to under `$defs`, in order."""

    def including(self, part: Converted) -> Json:
        self.size += part.size
        self.needs |= part.needs
        return part.schema


class Schemas:
    """Converts each schema of one document once, so that its tools share the results.

    References are written out, except those that recur or are large: they go to `$defs`.
    """

    def __init__(self, document: Json) -> None:
        self._document = document
        # Keyed by identity, which also finds the cycles in a document that was passed as a dict.
        self._done: dict[int, tuple[Json, Converted]] = {}
        self._open: set[int] = set()
        self._names: dict[int, str] = {}
        self._named: dict[str, Json] = {}

    def whole(self, raw: object) -> Converted:
        node = followed(self._document, raw)
        if id(node) not in self._done:
            self._open.add(id(node))
            self._done[id(node)] = node, self._convert(self._flattened(node, set()))
            self._open.remove(id(node))
        return self._done[id(node)][1]

    def definitions(self, parts: Iterable[Converted]) -> Json:
        """Return the `$defs` that `parts` need, nearest first. Past a size, any value fits."""
        total = Converted({})
        for part in parts:
            total.including(part)
        waiting, found = deque(total.needs), Json()
        while waiting:
            if (name := waiting.popleft()) in found:
                continue
            part = self.whole(self._named[name]) if total.size < _LARGEST_TOOL else None
            if part is None or total.size + part.size > _LARGEST_TOOL:
                found[name] = {"description": "Too large to describe here."}
            else:
                found[name] = total.including(part)
                waiting += part.needs
        return found

    def _part(self, raw: object) -> Converted:
        node, beside = followed(self._document, raw), mapping(raw)
        if id(node) not in self._open and len(self._open) < _DEEPEST_INLINE:
            part = self.whole(node)
            if part.size <= _LARGEST_INLINE:
                if node is beside:
                    return part
                schema = _annotated(part.schema, beside)
                return Converted(schema, part.size, part.needs)
        if id(node) not in self._names:
            name = re.sub(
                r"\W", "_", str(beside.get("$ref", "Part")).rpartition("/")[2], flags=re.A
            )
            name = f"{name}_{len(self._named)}" if name in self._named else name
            self._names[id(node)], self._named[name] = name, node
        name = self._names[id(node)]
        return Converted({"$ref": f"#/$defs/{name}"}, needs={name: None})

    def _flattened(self, node: Json, seen: set[int]) -> Json:
        """Merge `allOf` into one schema, since few providers understand it."""
        if "allOf" not in node:
            return node
        seen.add(id(node))
        merged = Json()
        parts = [followed(self._document, part) for part in sequence(node["allOf"])]
        for part in [*(self._flattened(p, seen) for p in parts if id(p) not in seen), node]:
            if part is not node and "discriminator" in part and self._lists(part, node):
                # A base that lists its subtypes would make each of them contain itself.
                part = {key: part[key] for key in part if key not in ("oneOf", "anyOf")}
            properties = dict(mapping(merged.get("properties")))
            for name, later in mapping(part.get("properties")).items():
                earlier = followed(self._document, properties.get(name))
                properties[name] = earlier | mapping(later) if earlier else later
            required = [*sequence(merged.get("required")), *sequence(part.get("required"))]
            merged |= part | {"required": required}
            if properties:
                merged["properties"] = properties
        return merged

    def _lists(self, base: Json, subtype: Json) -> bool:
        options = sequence(base.get("oneOf") or base.get("anyOf"))
        return any(followed(self._document, option) is subtype for option in options)

    def _convert(self, node: Json) -> Converted:
        schema = _constraints(node)
        result = Converted(schema, 30 + len(str(schema)))
        kinds = sequence(schema.get("type")) or [schema.get("type")]
        declared = mapping(node.get("properties"))
        writable = {
            str(name): raw
            for name, raw in declared.items()
            if not (mapping(raw).get("readOnly") or followed(self._document, raw).get("readOnly"))
        }
        if declared or "object" in kinds:
            schema["properties"] = {k: result.including(self._part(v)) for k, v in writable.items()}
            result.size += sum(map(len, writable))
        required = [str(name) for name in sequence(node.get("required"))]
        if required := [name for name in required if name in writable or name not in declared]:
            schema["required"] = list(dict.fromkeys(required))
        if isinstance(others := node.get("additionalProperties"), bool):
            schema["additionalProperties"] = others or "patternProperties" in node
        elif others is not None:
            schema["additionalProperties"] = result.including(self._part(others))
        if "items" in node or "array" in kinds:
            schema["items"] = result.including(self._part(node.get("items")))
        # The options of a published `oneOf` often overlap, so that no value would pass it.
        if options := sequence(node.get("oneOf") or node.get("anyOf")):
            schema["anyOf"] = [result.including(self._part(option)) for option in options]
        result.schema = _annotated(schema, node)
        return result


def _annotated(schema: Json, node: Json) -> Json:
    """Add what may stand beside a `$ref` as well as in a schema."""
    if isinstance(description := node.get("description"), str):
        schema = schema | {"description": description}
    return nullable(schema) if node.get("nullable") is True else schema


def nullable(schema: Json) -> Json:
    if "$ref" in schema:
        return {"anyOf": [schema, {"type": "null"}]}
    schema = dict(schema)
    if "type" in schema:
        schema["type"] = _with(sequence(schema["type"]) or [schema["type"]], "null")
    if "enum" in schema:
        schema["enum"] = _with(schema["enum"], None)
    if "anyOf" in schema:
        schema["anyOf"] = _with(schema["anyOf"], {"type": "null"})
    return schema


def _with(values: list[Any], value: object) -> list[Any]:
    return values if value in values else [*values, value]


def _constraints(node: Json) -> Json:
    """Return the keywords that hold no schema, leaving out the malformed and the unknown."""
    schema = Json()
    implied = "object" if "properties" in node else "array" if "items" in node else None
    declared = sequence(node.get("type")) or [node.get("type", implied)]
    if kinds := [kind for kind in _TYPES if kind in declared]:
        schema["type"] = kinds if len(kinds) > 1 else kinds[0]
    schema |= {k: node[k] for k in ("description", "format") if isinstance(node.get(k), str)}
    schema |= {key: node[key] for key in _BOUNDS if type(node.get(key)) in (int, float)}
    for bound, exclusive in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
        if node.get(exclusive) is True and bound in schema:
            schema[exclusive] = schema.pop(bound)
    if isinstance(default := node.get("default"), str | int | float):
        schema["default"] = default
    if values := [node["const"]] if "const" in node else sequence(node.get("enum")):
        # In YAML, the text 1 is easily written as the number.
        text = kinds == ["string"]
        schema["enum"] = [str(v) if text and type(v) in (int, float) else v for v in values]
    if isinstance(pattern := node.get("pattern"), str) and _portable(pattern):
        schema["pattern"] = pattern
    return schema


def _portable(pattern: str) -> bool:
    """Return whether Python reads a pattern as its author meant it."""
    if pattern.startswith("/") or re.search(r"\[[^\]]*(\[|--|&&|~~|\|\|)", pattern):
        return False
    try:
        re.compile(pattern)
    except re.error, OverflowError:
        return False
    return True
