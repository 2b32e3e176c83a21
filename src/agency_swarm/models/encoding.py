"""The parts of building a request that both of OpenAI's APIs share."""

import copy
from collections import OrderedDict
from collections.abc import Callable, Mapping
from threading import Lock
from typing import Any, cast

from agents import FunctionTool
from openai import NotGiven, Omit
from pydantic import BaseModel

from agency_swarm.history.encoded import Pieces
from agency_swarm.history.items import Item, encode

from .call import ModelCall
from .transport import Request

_CACHED_TOOL_LISTS = 256
# An entry keeps its tools alive, and a factory's agents may bring new ones for every request.
_CACHED_TOOLS = 3000


def request_of(path: str, call: ModelCall, body: Item, encoded: Mapping[str, Pieces]) -> Request:
    """Join `body`, the call's extra settings, and the large members that are already JSON."""
    settings = call.settings
    body = with_extra_args({**body, **encoded}, call)
    timeout = body.pop("timeout", None)
    if overrides := cast(Mapping[str, Any] | None, settings.extra_body):
        body = {key: value for key, value in body.items() if key not in overrides}
        body |= plain(overrides)
    pieces: list[bytes] = []
    for name, value in encoded.items():
        if body.get(name) is value:
            pieces += (b',"%b":' % name.encode(), *body.pop(name))
    content = b"".join([encode(body)[:-1], *pieces, b"}"])
    headers = settings.extra_headers or {}
    return Request(
        path, content, headers, settings.extra_query, timeout, call.retries, call.watchdog
    )


def with_extra_args(body: Item, call: ModelCall) -> Item:
    extra: Item = plain(call.settings.extra_args) if call.settings.extra_args else {}
    if repeated := sorted(extra.keys() & body.keys()):
        raise TypeError(
            f"{', '.join(repeated)} is set both in ModelSettings.extra_args and by another "
            "setting. Remove it from extra_args."
        )
    return body | extra


def plain(value: Any) -> Any:
    """Return `value` as the `openai` client would send it: without what was left unset."""
    if isinstance(value, BaseModel):
        return value.model_dump(mode="json", exclude_unset=True, by_alias=True)
    if isinstance(value, Mapping):
        members = cast(Mapping[str, Any], value).items()
        return {k: plain(v) for k, v in members if not isinstance(v, Omit | NotGiven)}
    if isinstance(value, list | tuple):
        return [plain(member) for member in cast(list[Any], value)]
    return value


_tool_cache: OrderedDict[object, tuple[list[Any], list[dict[str, Any]], Any]] = OrderedDict()
_tool_cache_lock = Lock()


def converted_tools[T](convert: Callable[[str, ModelCall], T], model: str, call: ModelCall) -> T:
    """Convert the tools once, and again only when one of them has been edited."""
    offered = [*call.tools, *call.handoffs]
    key = (convert, model, repr(call.settings.tool_choice), call.prompt is None, *map(id, offered))
    cached = _tool_cache.get(key)
    if cached and cached[1] == list(map(vars, offered)):
        return cached[2]
    tools = convert(model, call)
    if all(isinstance(tool, FunctionTool) for tool in call.tools):
        with _tool_cache_lock:
            # Holding `offered` keeps its ids from being reused.
            _tool_cache[key] = (offered, [_snapshot(tool) for tool in offered], tools)
            _tool_cache.move_to_end(key)
            others = sum(len(entry[0]) for entry in _tool_cache.values()) - len(offered)
            while len(_tool_cache) > _CACHED_TOOL_LISTS or others > _CACHED_TOOLS:
                others -= len(_tool_cache.popitem(last=False)[1][0])
    return tools


def _snapshot(tool: object) -> dict[str, Any]:
    return {
        name: copy.deepcopy(value) if name.endswith("_schema") else value
        for name, value in vars(tool).items()
    }
