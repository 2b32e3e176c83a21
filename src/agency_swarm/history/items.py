"""History items: OpenAI Responses input items with metadata keys beside their own."""

import json
import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, cast

from pydantic import BaseModel
from pydantic_core import PydanticSerializationError, from_json, to_json, to_jsonable_python

from .shapes import check_shapes

Item = dict[str, Any]

METADATA_KEYS = frozenset(
    {
        "agent",
        "callerAgent",
        "timestamp",
        "agent_run_id",
        "parent_run_id",
        "run_trace_id",
        "history_protocol",
        "citations",
        "message_origin",
        "remote",
        "step_status",
        "public_output",
        "deferred_call",
        "keeps_refused_input",
    }
)
_SOURCE_KEYS = ("agent", "callerAgent", "agent_run_id", "parent_run_id", "run_trace_id")
RETAINED = "compaction_retained"
PENDING_NOTICE = "pending_approval_notice"
CALL_REPORT = "call_report"
EPHEMERAL = "_agency_swarm_ephemeral"
NEVER_STORED = frozenset({"mcp_list_tools", "openai_list_tools"})
PLACEHOLDER_ID = "__fake_id__"
TOOL_NAME = re.compile(r"[a-zA-Z0-9_-]{1,64}")
_ROLES = ("user", "assistant", "system", "developer")
_ATTACHMENTS = ("input_image", "input_file", "input_audio")

# The item types that pair up, each with the field that holds the pair's id.
CALL_ID_FIELDS = {
    "function_call": "call_id",
    "custom_tool_call": "call_id",
    "computer_call": "call_id",
    "shell_call": "call_id",
    "local_shell_call": "call_id",
    "apply_patch_call": "call_id",
    "tool_search_call": "call_id",
    "mcp_approval_request": "id",
}
OUTPUT_ID_FIELDS = {
    "function_call_output": "call_id",
    "custom_tool_call_output": "call_id",
    "computer_call_output": "call_id",
    "shell_call_output": "call_id",
    "local_shell_call_output": "call_id",
    "apply_patch_call_output": "call_id",
    "tool_search_output": "call_id",
    "mcp_approval_response": "approval_request_id",
}
# Calls that the provider runs itself; the result is inside the item.
HOSTED_CALLS = frozenset(
    {
        "web_search_call",
        "file_search_call",
        "code_interpreter_call",
        "image_generation_call",
        "mcp_call",
    }
)


def call_id_of(item: Item) -> str | None:
    """Return the id of the call that `item` makes, if it makes one."""
    field = CALL_ID_FIELDS.get(item.get("type", ""))
    return item.get(field) if field else None


def answered_id_of(item: Item) -> str | None:
    """Return the id of the call that `item` answers, if it answers one."""
    field = OUTPUT_ID_FIELDS.get(item.get("type", ""))
    return item.get(field) if field else None


def handoff_target_of(item: Item) -> str | None:
    """Return the agent that took over, if `item` is the output of a handoff."""
    output = item.get("output")
    if isinstance(output, str) and output.startswith('{"assistant": "'):
        try:
            return json.loads(output)["assistant"]
        except ValueError:
            return None
    return None


class Origin(NamedTuple):
    """Who made an item. Reasoning and signatures go back to them alone."""

    server: str | None = None
    """None for the run's default one."""
    chat_model: str | None = None


def origin_of(item: Item) -> Origin:
    data: Item = item.get("provider_data") or {}
    return Origin(data.get("server"), data.get("model"))


def mark_sealed(items: Iterable[Item], server: str | None) -> None:
    """Note on the items that only their maker can read which server that was."""
    for item in items if server else ():
        if item["type"] in ("reasoning", "compaction") or "provider_data" in item:
            item["provider_data"] = {**(item.get("provider_data") or {}), "server": server}


def answer_with_text(call: Item, text: str, *, succeeded: bool = False) -> Item | None:
    """Return an output item for `call` that holds `text`, or None if its type has none."""
    kind = call["type"]
    output: Item = {"type": f"{kind}_output", "call_id": call.get("call_id"), "output": text}
    if kind in ("function_call", "custom_tool_call", "local_shell_call"):
        return output
    if kind == "apply_patch_call":
        return output | {"status": "completed" if succeeded else "failed"}
    if kind == "shell_call":
        outcome = {"type": "exit", "exit_code": 0 if succeeded else 1}
        return output | {"output": [{"stdout": text, "stderr": "", "outcome": outcome}]}
    if kind == "mcp_approval_request":
        return {
            "type": "mcp_approval_response",
            "approval_request_id": call["id"],
            "approve": False,
        }
    return None


def message(role: str, text: str, origin: str | None = None) -> Item:
    item: Item = {"type": "message", "role": role, "content": text}
    if origin:
        item["message_origin"] = origin
    return item


def parts_of(item: Item) -> list[Item]:
    content = item.get("content")
    if not isinstance(content, list):
        return []
    return [cast(Item, part) for part in cast(list[Any], content) if isinstance(part, dict)]


def texts_of(item: Item) -> list[str]:
    if isinstance(content := item.get("content"), str):
        return [content]
    return [part["text"] for part in parts_of(item) if isinstance(part.get("text"), str)]


def trailing_user_messages(items: Sequence[Item]) -> Sequence[Item]:
    start = len(items)
    while start and items[start - 1].get("role") == "user":
        start -= 1
    return items[start:]


def latest_user_texts(items: Sequence[Item]) -> list[str]:
    """Return what the user has said since the last reply, whatever system messages lie between."""
    spoken = [item for item in items if item.get("role") not in ("system", "developer")]
    return [text for item in trailing_user_messages(spoken) for text in texts_of(item)]


def with_more_parts(item: Item, parts: Iterable[Item]) -> Item:
    own = parts_of(item) or [{"type": "input_text", "text": item["content"]}]
    return item | {"content": [*own, *parts]}


def is_chat_completions_shape(item: Item) -> bool:
    return item.get("role") == "tool" or "tool_call_id" in item or bool(item.get("tool_calls"))


def check_message(item: Item, what: str) -> None:
    """Refuse a message that no provider takes. Once stored, it would fail every later turn."""
    if item.get("type", "message") != "message" or is_chat_completions_shape(item):
        return
    if item.get("role") not in _ROLES:
        raise ValueError(
            f"{what} has the role {item.get('role')!r}. Use one of: {', '.join(_ROLES)}."
        )
    content = item.get("content")
    typed = [part for part in parts_of(item) if "type" in part]
    if not (isinstance(content, str) or (typed and typed == content)):
        raise ValueError(
            f"{what} needs 'content': text, or a list of parts such as "
            "{'type': 'input_text', 'text': 'Hello'}."
        )


def without_attachments(item: Item) -> Item:
    """Return `item` with a note in place of each image, file or sound."""
    field = "output" if "output" in item else "content"
    note = {"type": "input_text", "text": "[An attachment that can no longer be read.]"}
    parts = parts_of({"content": item.get(field)})
    kept = [note if part.get("type") in _ATTACHMENTS else part for part in parts]
    return item if kept == parts else item | {field: kept}


def get_source_metadata(item: Item) -> Item:
    """Return the metadata that puts another item in the same invocation as `item`."""
    return {key: item[key] for key in _SOURCE_KEYS if key in item}


def get_public_item(item: Item) -> Item:
    """Return `item` as a server's client may see it: without the text of an exception."""
    if "public_output" not in item:
        return item
    return item | {"output": item["public_output"]}


def without_metadata(item: Item) -> Item:
    return {key: value for key, value in item.items() if key not in METADATA_KEYS}


def encode(value: object) -> bytes:
    try:
        return to_json(value, inf_nan_mode="null")
    except PydanticSerializationError:
        # File names and scraped text can hold lone surrogates, which UTF-8 cannot.
        text = json.dumps(value, ensure_ascii=False, default=to_jsonable_python)
        return text.encode(errors="replace")


def copied(items: Iterable[Item]) -> list[Item]:
    """Return a deep copy, for handing to code that may modify it."""
    return from_json(encode(list(items)))


def as_input(items: Iterable[Item]) -> list[Any]:
    """Return a deep copy without our metadata, as the SDK's hooks, filters and results hold it."""
    return copied(map(without_metadata, items))


def as_items(value: object, what: str = "message") -> list[Item]:
    """Return a caller's text or list of items as items of our own."""
    if isinstance(value, str):
        return copied([message("user", value)])
    if not isinstance(value, list | tuple):
        raise TypeError(f"{what} must be text or a list of items, not {type(value).__name__}.")
    items: list[Item] = []
    for index, entry in enumerate(cast(Sequence[object], value)):
        if isinstance(entry, BaseModel):
            entry = entry.model_dump(exclude_unset=True, by_alias=True)
        if not isinstance(entry, dict) or not ("role" in entry or "type" in entry):
            raise TypeError(
                f"{what}[{index}] must be a dict with a 'role' or a 'type', such as "
                "{'role': 'user', 'content': 'Hello'}."
            )
        items.append(cast(Item, entry))
    check_shapes(items := copied(items), what)
    return items
