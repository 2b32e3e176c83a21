"""A2A's parts as text."""

import json
from collections.abc import Iterable

from a2a.types import Part
from google.protobuf.json_format import MessageToDict


def text_in(parts: Iterable[Part], separator: str = "\n\n") -> str:
    return separator.join(map(_text, parts))


def _text(part: Part) -> str:
    if part.HasField("data"):
        return json.dumps(MessageToDict(part.data), ensure_ascii=False)
    if part.HasField("raw"):
        return f"[A file of {len(part.raw):,} bytes was left out: {part.filename or 'unnamed'}]"
    return part.text or part.url
