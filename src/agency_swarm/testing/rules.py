"""The requests that real providers refuse."""

import json
import re
from collections.abc import Callable, Sequence
from typing import Any, cast

from agency_swarm.history.items import METADATA_KEYS, Item, answered_id_of, call_id_of, parts_of

_TOOL_NAME = re.compile(r"[a-zA-Z0-9_-]{1,64}")
_UNKNOWN_KEYS = METADATA_KEYS | {"provider_data"}
_ID_PREFIXES = {"message": "msg", "function_call": "fc", "reasoning": "rs"}
_LOWEST_THRESHOLD = 1000

REASONED = "-after-"
"""An item's id names the reasoning behind it, so the rules need no memory of earlier replies."""


class Refusal(Exception):
    def __init__(self, message: str, status: int = 400, code: str | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.code = code


def check_responses(body: Item, items: Sequence[Item], seal: Callable[[str], str]) -> None:
    _check_tools(body.get("tools") or ())
    for entry in body.get("context_management") or ():
        if entry.get("compact_threshold", _LOWEST_THRESHOLD) < _LOWEST_THRESHOLD:
            raise Refusal("integer below minimum value. Expected a value >= 1000")
    ids: set[str] = set()
    for index, item in enumerate(items):
        _check_item(f"input[{index}]", item, ids)
        if item.get("type") in ("reasoning", "compaction"):
            _check_sealed(item, body.get("store") is not False, seal)
        if item.get("type") == "reasoning":
            rest = (items[later] for later in range(index + 1, len(items)))
            following = next((each for each in rest if each.get("type") != "reasoning"), Item())
            if following.get("role", "assistant") != "assistant" or _is_output(following):
                raise Refusal(
                    f"Item '{item['id']}' of type 'reasoning' was provided without its "
                    "required following item."
                )
    _check_pairs(
        items, on_server=bool(body.get("previous_response_id") or body.get("conversation"))
    )


def _is_output(item: Item) -> bool:
    return not item or answered_id_of(item) is not None


def _check_item(where: str, item: Item, ids: set[str]) -> None:
    kind = item.get("type", "message")
    if unknown := item.keys() & _UNKNOWN_KEYS:
        raise Refusal(f"Unknown parameter: '{where}.{min(unknown)}'.")
    if kind == "reasoning" and "status" in item:
        raise Refusal(f"Unknown parameter: '{where}.status'.")
    for field in ("id", "call_id"):
        if len(item.get(field) or "") > 64:
            raise Refusal(f"Invalid '{where}.{field}': string too long. Expected at most 64.")
    if kind == "function_call" and not _TOOL_NAME.fullmatch(item.get("name", "")):
        raise Refusal(f"Invalid '{where}.name': string does not match pattern.")
    if item.get("role") == "assistant":
        for part in parts_of(item):
            if part.get("type") not in ("output_text", "refusal"):
                raise Refusal(
                    f"Invalid value: '{part.get('type')}'. "
                    "Supported values are: 'output_text' and 'refusal'."
                )
    if item_id := item.get("id"):
        if not item_id.startswith(prefix := _ID_PREFIXES.get(kind, "")):
            raise Refusal(
                f"Invalid '{where}.id': '{item_id}'. Expected an ID that begins with '{prefix}'."
            )
        if item_id in ids:
            raise Refusal(f"Duplicate item found with id {item_id}.")
        ids.add(item_id)
        if (reasoning := item_id.partition(REASONED)[2]) and reasoning not in ids:
            raise Refusal(
                f"Item '{item_id}' of type '{kind}' was provided without its required "
                f"'reasoning' item: '{reasoning}'."
            )


def _check_sealed(item: Item, stored: bool, seal: Callable[[str], str]) -> None:
    content = item.get("encrypted_content")
    if content is None and not stored:
        raise Refusal(
            f"Item with id '{item.get('id')}' not found. "
            "Items are not persisted when `store` is set to false.",
            404,
        )
    if content is not None and content != seal(item.get("id", "")):
        raise Refusal(
            f"The encrypted content for item {item.get('id')} could not be verified.",
            code="invalid_encrypted_content",
        )


def _check_pairs(items: Sequence[Item], on_server: bool) -> None:
    unanswered: set[str] = set()
    for item in items:
        if call_id := call_id_of(item):
            unanswered.add(call_id)
        elif call_id := answered_id_of(item):
            if call_id not in unanswered and not on_server:
                raise Refusal(
                    f"No tool call found for function call output with call_id {call_id}."
                )
            unanswered.discard(call_id)
    if unanswered:
        raise Refusal(f"No tool output found for function call {min(unanswered)}.")


def check_chat(body: Item) -> None:
    _check_tools([tool["function"] for tool in body.get("tools") or ()])
    unanswered: set[str] = set()
    for message in [*body["messages"], {"role": "end"}]:
        if message["role"] == "tool":
            if message.get("tool_call_id") not in unanswered:
                raise Refusal(
                    "Invalid parameter: messages with role 'tool' must be a response to a "
                    "preceding message with 'tool_calls'."
                )
            unanswered.discard(message["tool_call_id"])
            continue
        if unanswered:
            raise Refusal(
                "An assistant message with 'tool_calls' must be followed by tool messages "
                "responding to each 'tool_call_id'."
            )
        for call in cast(Sequence[Item], message.get("tool_calls") or ()):
            if len(call["id"]) > 40:
                raise Refusal("Invalid 'tool_calls.id': string too long. Expected at most 40.")
            try:
                json.loads(call["function"]["arguments"])
            except ValueError:
                raise Refusal("The arguments of a tool call are not JSON.") from None
            unanswered.add(call["id"])


def _check_tools(tools: Sequence[Item]) -> None:
    names: set[str] = set()
    for index, tool in enumerate(tools):
        if tool.get("type", "function") != "function":
            continue
        name = tool["name"]
        if not _TOOL_NAME.fullmatch(name):
            raise Refusal(f"Invalid 'tools[{index}].name': string does not match pattern.")
        if name in names:
            raise Refusal(f"Invalid 'tools[{index}].name': {name} is used twice.")
        names.add(name)
        schema: Item = tool.get("parameters") or {"type": "object", "properties": {}}
        if schema.get("type") == "object" and "properties" not in schema:
            problem = "object schema missing properties."
        elif tool.get("strict"):
            rooted = schema.get("type") == "object" and "anyOf" not in schema
            problem = _strict_problem(schema, 0) if rooted else "the root must be an object."
        else:
            problem = None
        if problem:
            raise Refusal(f"Invalid schema for function '{name}': {problem}")


def _strict_problem(schema: Item, depth: int) -> str | None:
    properties: Item = schema.get("properties") or {}
    if schema.get("type") == "object":
        depth += 1
        if schema.get("additionalProperties") is not False:
            return "'additionalProperties' is required to be supplied and to be false."
        if set(schema.get("required") or ()) != set(properties):
            return "'required' must be an array including every key in properties."
    if depth > 10 or len(properties) > 5000 or len(schema.get("enum") or ()) > 1000:
        return "it has more than 10 levels, 5,000 properties or 1,000 enum values."
    definitions: Item = schema.get("$defs") or {}
    nested: list[Any] = [*properties.values(), *definitions.values(), *schema.get("anyOf", ())]
    nested += filter(None, [schema.get("items")])
    return next(filter(None, (_strict_problem(each, depth) for each in nested)), None)
