"""The operations of a document, each with all that a call to it needs."""

import re
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from agency_swarm.tools.names import legal_tool_name

from .document import Json, followed, mapping, operations_in, sequence
from .schemas import Converted, Schemas

PLACEHOLDER = re.compile(r"\{([^{}]+)\}")
FORM = "application/x-www-form-urlencoded"
MULTIPART = "multipart/form-data"

_STYLES = {"path": "simple", "query": "form", "header": "simple", "cookie": "form"}
_RESERVED_HEADERS = {
    *("accept", "authorization", "content-type"),  # OpenAPI says to ignore these as parameters
    *("content-length", "cookie", "host", "transfer-encoding"),
}
_LONGEST_DESCRIPTION = 1024


@dataclass(frozen=True)
class Parameter:
    name: str
    place: str
    style: str
    """One of OpenAPI's styles, or "json"."""
    explode: bool
    required: bool = False


@dataclass(frozen=True)
class Operation:
    name: str
    description: str
    method: str
    server: str
    path: str
    parameters: dict[str, Parameter]
    """By the name that the model uses."""
    parameter_schemas: Json
    media_type: str | None
    body_schema: Json
    body_required: bool
    definitions: Json


def operations_of(document: Json, server_url: str | None = None) -> list[Operation]:
    schemas = Schemas(document)
    found: dict[str, Operation] = {}
    for path, method, shared, raw in operations_in(document):
        raw = raw | {"servers": [{"url": server_url}]} if server_url else raw
        wanted = re.sub(r"[^\w-]+", "_", str(raw.get("operationId") or "")) or _name(method, path)
        if (name := legal_tool_name(wanted)) in found:
            name = legal_tool_name(f"{wanted} {method} {path}", distinct_from=found)
        try:
            found[name] = _operation(document, schemas, name, method.upper(), path, shared, raw)
        except ValueError as error:
            raise ValueError(f"{method.upper()} {path}: {error}") from error
    return list(found.values())


def is_json(media_type: str) -> bool:
    return media_type.partition(";")[0].strip().endswith(("/json", "+json"))


def _name(method: str, path: str) -> str:
    return "_".join([method, *re.findall(r"[^\W_]+", path)])


def _operation(
    document: Json, schemas: Schemas, name: str, method: str, path: str, shared: Json, raw: Json
) -> Operation:
    # Some documents tell apart two operations on one path by a fragment.
    path = "/" + path.partition("#")[0].removeprefix("/")
    parameters: dict[str, Parameter] = {}
    shown, parts = Json(), list[Converted]()
    for (place, wire_name), entry in _declared(document, path, shared, raw).items():
        key = f"{wire_name}_{place}" if wire_name in parameters else wire_name
        content = next(iter(mapping(entry.get("content")).values()), None)
        style = "json" if content else entry.get("style", _STYLES[place])
        explode = bool(entry.get("explode", style == "form"))
        required = place == "path" or entry.get("required") is True
        parameters[key] = Parameter(wire_name, place, style, explode, required)
        parts.append(schemas.whole(mapping(content or entry).get("schema", {"type": "string"})))
        shown[key] = _described(parts[-1].schema, entry)

    body = followed(document, raw.get("requestBody"))
    media_type, schema = _content(body)
    if media_type:
        parts.append(schemas.whole(schema))
    texts = [str(raw[key]).strip() for key in ("summary", "description") if raw.get(key)]
    return Operation(
        name,
        "\n\n".join(dict.fromkeys(texts))[:_LONGEST_DESCRIPTION] or f"{method} {path}",
        method,
        _server(raw.get("servers") or shared.get("servers") or document.get("servers")),
        path,
        parameters,
        shown,
        media_type,
        _described(parts[-1].schema, body) if media_type else {},
        bool(media_type) and body.get("required") is True,
        schemas.definitions(parts),
    )


def _declared(document: Json, path: str, shared: Json, raw: Json) -> dict[tuple[str, str], Json]:
    """Return the parameters by place and name. An operation's own replace those of its path."""
    declared = {("path", name): Json() for name in PLACEHOLDER.findall(path)}
    for each in (*sequence(shared.get("parameters")), *sequence(raw.get("parameters"))):
        entry = followed(document, each)
        place, name = str(entry.get("in", "query")).lower(), str(entry.get("name", ""))
        if place not in _STYLES:
            raise ValueError(f"{name!r} is 'in' {place!r}. Use one of: {', '.join(_STYLES)}.")
        reserved = place == "header" and name.lower() in _RESERVED_HEADERS
        if name and not reserved and (place != "path" or (place, name) in declared):
            declared[place, name] = entry
    return declared


def _described(schema: Json, owner: Json) -> Json:
    description = owner.get("description")
    return schema | {"description": description} if isinstance(description, str) else schema


def _content(body: Json) -> tuple[str | None, Any]:
    """Choose the media type that suits a model's JSON best, and return it with its schema."""
    content = mapping(body.get("content"))
    if not content:
        return None, None
    chosen = min(
        content, key=lambda t: (not is_json(t), "*" in t, FORM not in t, MULTIPART not in t)
    )
    schema = mapping(content[chosen]).get("schema")
    if chosen in ("*/*", "application/*") or ("*" in chosen and is_json(chosen)):
        return "application/json", schema
    if is_json(chosen):
        return chosen, schema
    if form := next((kind for kind in (FORM, MULTIPART) if kind in chosen), None):
        return form, schema or {"type": "object"}
    return chosen, {"type": "string", "description": f"The body, as {chosen}."}


def _server(servers: object) -> str:
    server = mapping(next(iter(sequence(servers)), None))
    variables = mapping(server.get("variables"))
    url = PLACEHOLDER.sub(
        lambda match: str(mapping(variables.get(match[1])).get("default", match[0])),
        str(server.get("url", "")),
    )
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or "{" in url:
        raise ValueError(
            f"The server's URL is {url!r}. Give the document a whole one, as in "
            '"servers": [{"url": "https://api.example.com"}], or pass server_url.'
        )
    return url.rstrip("/")
