"""Get an object of a given shape from any model, whether or not it has structured output."""

import copy
import json
import re
from functools import lru_cache
from itertools import islice
from typing import Any, cast

import openai
from agents import Agent, AgentOutputSchemaBase
from agents.strict_schema import ensure_strict_json_schema
from pydantic import BaseModel, ValidationError

from agency_swarm.definition import AgentDefinition
from agency_swarm.models.settings import replaced
from agency_swarm.run.scenes import abilities_of
from agency_swarm.tools.failures import explain

_FORMAT_REFUSED = re.compile(r"response.format|text\.format|json.?schema|structured|grammar", re.I)
_OBJECTS_TRIED = 20
_EQUIPMENT = ("tools", "mcp_servers", "handoffs", "links", "tool_sources", "output_guardrails")


class Shape(AgentOutputSchemaBase):
    """Asks the provider for a model's JSON, and leaves the reading of it to `parse`."""

    def __init__(self, model: type[BaseModel]) -> None:
        self._name = model.__name__
        schema = model.model_json_schema()
        self._schema = ensure_strict_json_schema(_inlined(schema, schema.get("$defs", {}), ()))
        if "$ref" not in json.dumps(self._schema | {"$defs": None}):
            self._schema.pop("$defs", None)
        self.request = (
            "Reply with one JSON object, and nothing else, that matches this JSON Schema:\n"
            + json.dumps(self._schema, separators=(",", ":"), ensure_ascii=False)
        )
        self.outline = _outline(self._schema)
        """For a model too small to follow a schema."""

    def is_plain_text(self) -> bool:
        return False

    def is_strict_json_schema(self) -> bool:
        return True

    def name(self) -> str:
        return self._name

    def json_schema(self) -> dict[str, Any]:
        return self._schema

    def validate_json(self, json_str: str) -> str:
        return json_str


shape_of = lru_cache(maxsize=256)(Shape)


def recast(agent: Agent[Any], shape: Shape | None, tools: bool) -> Agent[Any]:
    """Return a copy of `agent` for one call. Its usage is still the agent's."""
    changed = copy.copy(agent)
    changed.output_type = shape
    if isinstance(changed, AgentDefinition):
        changed.own_team = None  # the agent's own would keep every copy
    if abilities := abilities_of(agent):
        from agency_swarm.abilities.base import Aside

        vars(changed)["abilities"] = [Aside(each, tools) for each in abilities if each.in_asides]
    if not tools:
        vars(changed).update({name: [] for name in _EQUIPMENT if name in vars(agent)})
        changed.model_settings = replaced(agent.model_settings, {"tool_choice": None})
    return changed


def has_equipment(agent: Agent[Any]) -> bool:
    """Return whether `recast` with `tools=False` may take anything away from `agent`."""
    return bool(abilities_of(agent)) or any(vars(agent).get(name) for name in _EQUIPMENT)


def refuses_format(error: Exception) -> bool:
    cause = error.__cause__
    refused = isinstance(cause, openai.APIStatusError) and cause.status_code in (400, 422)
    return refused and _FORMAT_REFUSED.search(str(cause)) is not None


def parse[Shaped: BaseModel](text: str, model: type[Shaped]) -> Shaped:
    """Return the first JSON object in `text` that fits, whatever prose or fence surrounds it."""
    text, decoder = text.rpartition("</think>")[2], json.JSONDecoder(strict=False)
    problem, end = "it holds no JSON object", 0
    for brace in islice(re.finditer(r"\{", text), _OBJECTS_TRIED):
        if brace.start() < end:
            continue
        try:
            found, end = decoder.raw_decode(text, brace.start())
            return model.model_validate(found)
        except ValidationError as error:
            problem = explain(error)
        except ValueError, RecursionError:
            continue
    raise ValueError(problem)


def _outline(schema: dict[str, Any]) -> str:
    if "properties" in schema:
        fields = (f'"{name}": {_outline(each)}' for name, each in schema["properties"].items())
        return f"{{{', '.join(fields)}}}"
    if "items" in schema:
        return f"[{_outline(schema['items'])}]"
    if "anyOf" in schema:
        return _outline(schema["anyOf"][0])
    return {"string": '"..."', "boolean": "true", "number": "0.5", "integer": "1"}.get(
        str(schema.get("type")), "null"
    )


def _inlined(node: Any, definitions: dict[str, Any], within: tuple[str, ...]) -> Any:
    """Some servers follow no `$ref`, and strict ones take no `default`. A recursive one stays."""
    if isinstance(node, list):
        return [_inlined(each, definitions, within) for each in cast(list[Any], node)]
    if not isinstance(node, dict):
        return node
    schema = dict(cast(dict[str, Any], node))
    if (name := schema.get("$ref", "").rpartition("/")[2]) and name not in within:
        del schema["$ref"]
        return _inlined(definitions[name] | schema, definitions, (*within, name))
    return {
        key: {n: _inlined(each, definitions, within) for n, each in value.items()}
        if key in ("properties", "$defs")
        else _inlined(value, definitions, within)
        for key, value in schema.items()
        if key not in ("default", "title")
    }
