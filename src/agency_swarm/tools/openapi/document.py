"""Read an OpenAPI document, and follow its references."""

import json
from collections.abc import Iterator, Mapping
from typing import Any, cast
from urllib.parse import unquote

import yaml

from agency_swarm.files.yaml_documents import load_yaml

Json = dict[str, Any]
Source = str | bytes | Mapping[str, Any]

_METHODS = ("get", "put", "post", "delete", "options", "head", "patch", "trace")
_MOST_HOPS = 50


def parse(source: Source) -> Json:
    document: Any = _decoded(source) if isinstance(source, str | bytes) else source
    if not isinstance(document, Mapping) or not mapping(cast(Json, document).get("paths")):
        raise ValueError(
            "This is not an OpenAPI document: it has no 'paths'. Pass the document's content."
        )
    if "swagger" in document:
        raise ValueError("This is a Swagger 2 document. Convert it to OpenAPI 3 first.")
    return dict(cast(Json, document))


def _decoded(text: str | bytes) -> Any:
    try:
        return json.loads(text.removeprefix("\ufeff") if isinstance(text, str) else text)
    except RecursionError:
        raise ValueError("The OpenAPI document is nested too deeply. Use $ref.") from None
    except ValueError as not_json:
        try:
            return load_yaml(text)
        except yaml.YAMLError as not_yaml:
            raise ValueError(
                "An OpenAPI document is JSON or YAML, saved as UTF-8. "
                f"As JSON: {not_json}. As YAML: {not_yaml}"
            ) from not_yaml


def validate_openapi_spec(spec: Source) -> Json:
    """Return the parsed document if each operation has an `operationId` and a `description`.

    Tools can be made without them, but a model chooses better with them.
    """
    document = parse(spec)
    for path, method, _, operation in operations_in(document):
        for field in ("operationId", "description"):
            if not operation.get(field):
                raise ValueError(f"{method.upper()} {path} has no {field!r}. Give it one.")
    return document


def operations_in(document: Json) -> Iterator[tuple[str, str, Json, Json]]:
    """Yield each path and method, with what the path's operations share, and the operation."""
    for path, entry in document["paths"].items():
        if not str(path).startswith("x-"):
            shared = followed(document, entry)
            for method, operation in shared.items():
                if str(method).lower() in _METHODS:
                    yield str(path), method.lower(), shared, followed(document, operation)


def mapping(value: object) -> Json:
    """Return `value` if it is an object. Published documents have nulls and worse in its place."""
    return cast(Json, value) if isinstance(value, dict) else {}


def sequence(value: object) -> list[Any]:
    return cast(list[Any], value) if isinstance(value, list) else []


def followed(document: Json, value: object) -> Json:
    """Return the object that `value` is, or refers to."""
    node = mapping(value)
    for _ in range(_MOST_HOPS):
        if not isinstance(reference := node.get("$ref"), str):
            return node
        node = mapping(_target(document, reference))
    raise ValueError(f"The $ref {node.get('$ref')!r} leads only back to itself. Correct it.")


def _target(document: Json, reference: str) -> Any:
    if not reference.startswith("#"):
        raise ValueError(
            f"The $ref {reference!r} is outside the document. Bundle it into one file first."
        )
    node: Any = document
    try:
        for step in unquote(reference).split("/")[1:]:
            key = step.replace("~1", "/").replace("~0", "~")
            node = node[key] if key in mapping(node) else node[int(key)]
    except LookupError, TypeError, ValueError:
        raise ValueError(f"The $ref {reference!r} points at nothing. Correct it.") from None
    return node
