"""Turn stored items into input that a provider accepts. The stored items never change."""

import hashlib
import re
from collections.abc import Sequence
from typing import NamedTuple, cast

from pydantic_core import from_json

from .items import (
    CALL_ID_FIELDS,
    HOSTED_CALLS,
    METADATA_KEYS,
    NEVER_STORED,
    OUTPUT_ID_FIELDS,
    PLACEHOLDER_ID,
    TOOL_NAME,
    Item,
    Origin,
    answer_with_text,
    encode,
    message,
    origin_of,
    parts_of,
    texts_of,
    without_metadata,
)

NO_RESULT = (
    "This call has no recorded result: it was declined, interrupted or is still running. "
    "Check whether it took effect before you repeat it."
)
SYSTEM_NOTE = "[System note]"
_DEFERRED_RESULT_NOTE = (
    "An earlier call that waited for approval now has its result. The call is shown again "
    "below, but it was made only once. Finish the task that it belongs to."
)
_LONGEST_ID = 64
_CHAT_CALL_ID = re.compile(r"[a-zA-Z0-9_-]{1,40}")
_STORED_STATE_KEYS = ("response_id", "previous_response_id", "conversation_id")
_ID_PREFIXES = {"message": "msg", "function_call": "fc"}
_CHAT_TYPES = frozenset({"message", "reasoning", "function_call", "function_call_output"})


class Dialect(NamedTuple):
    """What the receiving model can read."""

    responses: bool = False
    """It speaks the Responses API, which refuses other providers' data."""
    chat: bool = False
    """It speaks Chat Completions, which has no hosted calls and no compaction."""
    stateless: bool = False
    """`store=False`: the provider cannot look anything up by id."""
    origin: Origin = Origin()
    one_system_message: bool = False
    """A system message after the first is refused, or moved to the top."""


class Mender:
    """Mends one conversation for one dialect, a batch of items at a time."""

    def __init__(self, dialect: Dialect) -> None:
        self._dialect = dialect
        self._ids: set[str] = set()
        self._call_ids: set[str] = set()
        self._begun = False
        self.orphans = 0
        """How many outputs were left out because their call was not in the same batch."""

    def mend(self, items: Sequence[Item]) -> list[Item]:
        """Return `items` with every call followed by its output, and nothing a provider refuses."""
        if any("deferred_call" in item for item in items):
            items = [each for item in items for each in _expand_deferred_result(item)]
        answers = self._pair(items)
        sent: list[Item] = []
        outputs: list[Item] = []  # owed for the calls of the reply being copied
        reasoning: list[Item] = []  # held back until the item it led to is known to be sent
        reasoned = False

        for index, stored in enumerate(items):
            kind = stored.get("type") or "message"
            role = stored.get("role")
            if (role and role != "assistant") or (
                kind in OUTPUT_ID_FIELDS and stored.get(OUTPUT_ID_FIELDS[kind])
            ):
                sent += outputs
                outputs, reasoning, reasoned = [], [], False
                if role:
                    self._begun = True
                    if item := self._message(stored, keep_id=False):
                        sent.append(item)
                continue
            if kind == "reasoning":
                if item := self._reasoning(stored):
                    reasoning.append(item)
                continue

            reasoned = reasoned or bool(reasoning)
            item = self._reply_item(stored, kind, reasoned)
            if item and (field := CALL_ID_FIELDS.get(kind)) and item.get(field):
                output = self._output(item, answers.get(index))
                if output:
                    outputs.append(output)
                else:
                    item = None
            if item:
                if self._dialect.chat and not self._begun:
                    # Claude and Gemini refuse a conversation that opens with their own words.
                    sent.append(message("user", "[Earlier messages were removed.]"))
                    self._begun = True
                if kind != "compaction":
                    sent += reasoning
                sent.append(item)
            if not item or kind == "compaction":
                reasoned = reasoned and not reasoning
            reasoning = []
        return sent + outputs

    def _pair(self, items: Sequence[Item]) -> dict[int, Item]:
        """Map the position of each answered call to its output."""
        unanswered: dict[str, int] = {}
        answers: dict[int, Item] = {}
        for index, item in enumerate(items):
            if (kind := item.get("type", "message")) == "message":
                continue
            if (field := CALL_ID_FIELDS.get(kind)) and (call_id := item.get(field)):
                unanswered[call_id] = index
            elif (field := OUTPUT_ID_FIELDS.get(kind)) and (call_id := item.get(field)):
                if call_id in unanswered:
                    answers[unanswered.pop(call_id)] = item
                else:
                    self.orphans += 1
        return answers

    def _clean(self, stored: Item, *, nulls: bool = False) -> Item:
        if nulls and not self._dialect.stateless:
            item = without_metadata(stored)
        else:
            item = {k: v for k, v in stored.items() if k not in METADATA_KEYS and v is not None}
        if "provider_data" in item and (self._dialect.responses or self._is_foreign(item)):
            del item["provider_data"]
        if self._dialect.stateless:
            for key in _STORED_STATE_KEYS:
                item.pop(key, None)
        return item

    def _is_foreign(self, stored: Item) -> bool:
        dialect = self._dialect
        return (dialect.responses or dialect.chat) and origin_of(stored) != dialect.origin

    def _is_new(self, item_id: str) -> bool:
        new = item_id not in self._ids
        self._ids.add(item_id)
        return new

    def _settle_id(self, item: Item, keep: bool) -> None:
        # An id ties an item to the reasoning that led to it, and the provider then demands that
        # reasoning. Trimming may have removed it without trace, so ids stay only right behind it.
        item_id = item.get("id")
        if item_id is not None and not (
            keep
            and item_id != item.get("call_id")
            and item_id.startswith(_ID_PREFIXES[item["type"]])
            and len(item_id) <= _LONGEST_ID
            and self._is_new(item_id)
        ):
            del item["id"]

    def _message(self, stored: Item, *, keep_id: bool) -> Item | None:
        if self._dialect.one_system_message and stored.get("role") in ("system", "developer"):
            return message("user", "\n".join([SYSTEM_NOTE, *texts_of(stored)]))
        item = self._clean(stored)
        item["type"] = "message"
        if "id" in item:
            self._settle_id(item, keep_id)
        if isinstance(item.get("content"), list):
            assistant = item.get("role") == "assistant"
            item["content"] = [self._part(part, assistant) for part in parts_of(item)]
        return None if self._dialect.chat and _is_blank(item) else item

    def _part(self, part: Item, assistant: bool) -> Item:
        if self._dialect.chat and not self._chat_reads(part):
            where = f" at {part['file_url']}" if part.get("file_url") else ""
            return {"type": "input_text", "text": f"[An attachment{where} that you cannot open.]"}
        if assistant and part.get("type") == "input_text":
            return {"type": "output_text", "text": part.get("text", ""), "annotations": []}
        if self._dialect.stateless:
            return {key: value for key, value in part.items() if key != "id" and value is not None}
        return part

    def _chat_reads(self, part: Item) -> bool:
        if part.get("type") == "input_image":
            return bool(part.get("image_url"))
        on_openai = not self._dialect.one_system_message
        readable = part.get("file_data") or (on_openai and part.get("file_id"))
        return part.get("type") != "input_file" or bool(readable)

    def _reasoning(self, stored: Item) -> Item | None:
        item_id = stored.get("id") or PLACEHOLDER_ID
        if self._is_foreign(stored):
            return None
        if item_id.startswith(("msg_", PLACEHOLDER_ID)):
            return None if self._dialect.responses else self._clean(stored)
        if self._dialect.stateless and not stored.get("encrypted_content"):
            return None
        if not self._is_new(item_id):
            return None
        item = self._clean(stored)
        item.pop("status", None)
        return item

    def _reply_item(self, stored: Item, kind: str, reasoned: bool) -> Item | None:
        if kind == "message":
            return self._message(stored, keep_id=reasoned)
        if kind == "function_call":
            item = self._clean(stored)
            self._settle_id(item, reasoned)
            # The model was told of its mistake in the output; replaying it would be refused.
            if not TOOL_NAME.fullmatch(name := item.get("name", "")):
                item["name"] = re.sub(r"[^a-zA-Z0-9_-]", "_", name)[:_LONGEST_ID] or "_"
            if not _is_json(item.get("arguments", "")):
                item["arguments"] = "{}"
            return item
        if kind in NEVER_STORED or (self._dialect.chat and kind not in _CHAT_TYPES):
            return None
        if kind == "compaction":
            if origin_of(stored).server and self._is_foreign(stored):
                return None
            self._begun = True
        elif kind in HOSTED_CALLS and not (self._begun or reasoned):
            # The history was cut mid-reply, and this type cannot do without its id.
            return None
        if (item_id := stored.get("id")) and not self._is_new(item_id):
            return None
        return self._clean(stored, nulls=True)

    def _output(self, call: Item, stored: Item | None) -> Item | None:
        """Return the output to send for `call`, giving both an id that is short and unique."""
        # An unanswered call is explained, not hidden: a model that cannot see it would repeat it.
        output = self._clean(stored) if stored else answer_with_text(call, NO_RESULT)
        if output is None or (call_id := call.get("call_id")) is None:
            return output
        if call_id in self._call_ids or not self._takes_id(call_id, call):
            seed = encode([call_id, len(self._call_ids)])
            call_id = f"call_{hashlib.sha256(seed).hexdigest()[:24]}"
            call["call_id"] = output["call_id"] = call_id
        self._call_ids.add(call_id)
        if call["type"] == "function_call":
            output.pop("id", None)
            if self._dialect.chat and isinstance(parts := output.get("output"), list):
                output["output"] = [self._part(part, False) for part in cast(list[Item], parts)]
        return output

    def _takes_id(self, call_id: str, call: Item) -> bool:
        if self._dialect.chat:
            # A model gets its own ids back as they were: some read the tool's name out of them.
            return "provider_data" in call or _CHAT_CALL_ID.fullmatch(call_id) is not None
        return not self._dialect.responses or len(call_id) <= _LONGEST_ID


def _expand_deferred_result(item: Item) -> list[Item]:
    """Show a result that came after later turns at its own position, behind a copy of its call.

    Moving it back to the call would invalidate the provider's prompt cache, would end the
    request with an assistant message, and is impossible once the call has been compacted.
    """
    if "deferred_call" not in item:
        return [item]
    return [message("system", _DEFERRED_RESULT_NOTE), item["deferred_call"], item]


def _is_blank(item: Item) -> bool:
    if isinstance(content := item.get("content"), str):
        return not content.strip()
    return all("text" in part and not part["text"].strip() for part in parts_of(item))


def _is_json(text: str) -> bool:
    try:
        from_json(text)
    except TypeError, ValueError:
        return False
    return True
