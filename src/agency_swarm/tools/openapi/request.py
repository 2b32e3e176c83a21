"""Put a model's arguments where an operation wants them, as text that stays text."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, cast
from urllib.parse import quote, urlencode

import aiohttp
from pydantic_core import to_json
from yarl import URL

from .document import Json, mapping, sequence
from .operations import FORM, MULTIPART, PLACEHOLDER, Operation, Parameter, is_json

_SEPARATORS = {"spaceDelimited": " ", "pipeDelimited": "|"}
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")


@dataclass(slots=True)
class Request:
    method: str
    url: URL
    headers: dict[str, str]
    body: bytes | aiohttp.MultipartWriter | None
    fixed_query: list[tuple[str, str]]


class Template:
    """An operation with the headers and parameters that the user fixed."""

    def __init__(
        self, operation: Operation, headers: Mapping[str, Any], params: Mapping[str, Any]
    ) -> None:
        self._operation = operation
        self._headers = headers = {name: str(value) for name, value in headers.items()}
        self._header_names = {name.lower() for name in headers}
        self._cookie = next((v for k, v in headers.items() if k.lower() == "cookie"), "")
        cookies = {pair.partition("=")[0].strip() for pair in self._cookie.split(";")}
        self._fixed: list[tuple[Parameter, Any]] = []
        self._query: list[tuple[str, str]] = []
        self.hidden = set(params)
        """The parameters that are not the model's to choose."""

        placed: set[str] = set()
        for key, parameter in operation.parameters.items():
            name, place = parameter.name, parameter.place
            if (place == "header" and name.lower() in self._header_names) or (
                place == "cookie" and name in cookies
            ):
                self.hidden.add(key)
            elif name in params:
                self.hidden.add(key)
                placed.add(name)
                if place == "query":
                    self._query += _pairs(parameter, params[name])
                else:
                    self._fixed.append((parameter, params[name]))
        for name in (name for name in params if name not in placed):
            self._query += _pairs(Parameter(name, "query", "form", True), params[name])
        self._taken = {*params, *(name for name, _ in self._query)}

    @cached_property
    def _address(self) -> tuple[str, str, str]:
        path, _, query = self._operation.path.partition("?")
        pieces = PLACEHOLDER.split(path)
        pieces[::2] = [quote(piece, safe="/%:@!$&'()*+,;=") for piece in pieces[::2]]
        pieces[1::2] = [f"{{{name}}}" for name in pieces[1::2]]
        return str(URL(self._operation.server)).rstrip("/"), "".join(pieces), query

    def request(self, arguments: Json) -> Request:
        """Raises ValueError for a value that cannot be sent safely."""
        operation = self._operation
        chosen = arguments.get("parameters", {}).items()
        given = [(operation.parameters[k], v) for k, v in chosen if k not in self.hidden]
        in_path: dict[str, str] = {}
        query: list[tuple[str, str]] = []
        headers: dict[str, str] = {}
        cookies: list[str] = []
        for parameter, value in (*given, *self._fixed):
            if parameter.place == "path":
                in_path[parameter.name] = _segment(parameter, value)
            elif parameter.place == "query":
                # The keys of an object become parameters, and may be anything.
                pairs = _pairs(parameter, value)
                query += [(k, v) for k, v in pairs if k.partition("[")[0] not in self._taken]
            elif parameter.place == "cookie":
                cookies.append(f"{parameter.name}={quote(_joined(parameter, value), safe='')}")
            elif _CONTROL.search(text := _joined(parameter, value)):
                raise ValueError(f"parameters.{parameter.name}: a header is one line of text")
            else:
                headers[parameter.name] = text

        body = None
        if operation.media_type and "requestBody" in arguments:
            body = _body(operation.media_type, arguments["requestBody"])
            if isinstance(body, bytes) and "content-type" not in self._header_names:
                headers["Content-Type"] = operation.media_type
        headers |= self._headers
        if cookies:
            headers = {name: text for name, text in headers.items() if name.lower() != "cookie"}
            headers["Cookie"] = "; ".join(filter(None, [self._cookie, *cookies]))

        server, *templates = self._address
        path, own_query = (PLACEHOLDER.sub(lambda m: in_path[m[1]], text) for text in templates)
        encoded = "&".join(
            filter(None, [own_query, urlencode(query + self._query, quote_via=quote)])
        )
        url = URL(f"{server}{path}?{encoded}" if encoded else server + path, encoded=True)
        return Request(operation.method, url, headers, body, self._query)


def _text(value: object) -> str:
    if isinstance(value, float) and value.is_integer():
        return str(int(value))  # JSON Schema counts 7.0 as an integer, and servers do not
    if isinstance(value, bool | dict | list | None):
        return to_json(value).decode()
    return str(cast(object, value))


def _items(parameter: Parameter, value: Any) -> list[str]:
    if parameter.style == "json":
        return [to_json(value).decode()]
    if isinstance(value, dict):
        between = "=" if parameter.explode else ","
        return [f"{key}{between}{_text(entry)}" for key, entry in cast(Json, value).items()]
    return [_text(v) for v in (cast(Any, value) if isinstance(value, list | tuple) else [value])]


def _joined(parameter: Parameter, value: object) -> str:
    return _SEPARATORS.get(parameter.style, ",").join(_items(parameter, value))


def _segment(parameter: Parameter, value: Any) -> str:
    start = {"label": ".", "matrix": f";{parameter.name}="}.get(parameter.style, "")
    between = start if start and parameter.explode else ","
    text = start + between.join(quote(item, safe="") for item in _items(parameter, value))
    if text in ("", ".", ".."):
        # Escaping is no help: servers and proxies read %2E%2E as .. too.
        raise ValueError(f"parameters.{parameter.name}: {text!r} would name another path")
    return text


def _pairs(parameter: Parameter, value: Any) -> list[tuple[str, str]]:
    if parameter.style == "deepObject":
        return list(_bracketed(parameter.name, value))
    if parameter.style == "json" or not parameter.explode:
        return [(parameter.name, _joined(parameter, value))]
    if isinstance(value, dict):
        return _fields(cast(Json, value))
    return [(parameter.name, item) for item in _items(parameter, value)]


def _fields(values: Json) -> list[tuple[str, str]]:
    return [pair for name, value in values.items() for pair in _bracketed(name, value)]


def _bracketed(name: str, value: Any) -> Iterator[tuple[str, str]]:
    for key, entry in mapping(value).items():
        yield from _bracketed(f"{name}[{key}]", entry)
    for index, entry in enumerate(sequence(value)):
        indexed = "[" in name or isinstance(entry, dict | list)
        yield from _bracketed(f"{name}[{index}]" if indexed else name, entry)
    if not isinstance(value, dict | list | None):
        yield name, _text(value)


def _body(media_type: str, value: Any) -> bytes | aiohttp.MultipartWriter:
    if is_json(media_type):
        return to_json(value)
    if media_type not in (FORM, MULTIPART) or not isinstance(value, dict):
        return _text(cast(object, value)).encode()
    if media_type == FORM:
        return urlencode(_fields(cast(Json, value))).encode()
    form = aiohttp.MultipartWriter("form-data")
    for name, entry in cast(Json, value).items():
        for item in cast(list[Any], entry if isinstance(entry, list) else [entry]):
            if item is not None:
                form.append(_text(item)).set_content_disposition("form-data", name=name)
    return form
