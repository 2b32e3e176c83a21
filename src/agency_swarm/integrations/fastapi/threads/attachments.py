"""Files that come with a customer's message. Each is kept in it, after a line with its name."""

import base64
import json
import re
from collections.abc import Sequence
from typing import Any

from agency_swarm.files.images import image_parts
from agency_swarm.history.items import Item, encode, parts_of
from agency_swarm.integrations.errors import Refused
from agency_swarm.integrations.fastapi.uploads import MOST_FILES
from agency_swarm.integrations.narrator import text_of

_HEADING = re.compile(r'Attached file ("(?:[^"\\]|\\.)*"):(?:\n|\Z)')
_LONGEST_NAME = 200


async def message_with_files(content: str | Sequence[Any]) -> Item:
    """`content` is that of an AG-UI message. Only files that it holds whole are taken."""
    if isinstance(content, str):
        text, files = content, []
    else:
        text = "\n".join(part.text for part in content if part.type == "text")
        files = [part for part in content if part.type != "text"]
    if not (text.strip() or files):
        raise Refused(422, "The message is empty.")
    if len(files) > MOST_FILES:
        raise Refused(422, f"A message can have {MOST_FILES} files, not {len(files)}.")
    if not files:
        return {"role": "user", "content": text}
    parts = [_text(text)] if text.strip() else []
    for file in files:
        parts += await _parts(file)
    return {"role": "user", "content": parts}


def shown(message: Item) -> Item:
    """Return a message's `text`, and the names of its `attachments` if it has any."""
    names: list[str] = []
    own: list[Item] = []
    for part in parts_of(message):
        heading = part.get("type") == "input_text" and _HEADING.match(part["text"])
        if heading and (name := _name_in(heading[1])):
            names.append(name)
        else:
            own.append(part)
    if not names:
        return {"text": text_of(message)}
    return {"text": text_of(message | {"content": own}), "attachments": names}


def _name_in(quoted: str) -> str | None:
    try:
        return json.loads(quoted)
    except ValueError:
        return None


async def _parts(file: Any) -> list[Item]:
    match file.metadata:
        case {"filename": str(given)} if given:
            name = given[-_LONGEST_NAME:]
        case _:
            name = file.type
    if file.source.type != "data":
        raise Refused(422, f"Send {name} itself, as a data source, and not its address or id.")
    heading, encoded = f"Attached file {encode(name).decode()}:", file.source.value
    try:
        if file.type == "image":
            return [_text(heading), *await image_parts([f"data:;base64,{encoded}"], files=False)]
        content = base64.b64decode(encoded, validate=True)
        if content.startswith(b"%PDF-"):
            data = f"data:application/pdf;base64,{encoded}"
            return [_text(heading), {"type": "input_file", "filename": name, "file_data": data}]
        if "\0" not in (text := content.decode(json.detect_encoding(content))):
            return [_text(f"{heading}\n{text}")]
    except ValueError:
        pass
    raise Refused(
        422,
        f"{name} cannot be read. Attach a PNG, JPEG, GIF or WebP of up to 20 MB, a PDF, "
        "or text saved as UTF-8.",
    )


def _text(text: str) -> Item:
    return {"type": "input_text", "text": text}
