"""Print what a model, tool or file says without letting it drive the terminal."""

import re

# Beside the control characters: those that reorder the text around them, and the halves of
# characters, which cannot be encoded.
_UNSAFE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def inert(text: str) -> str:
    return _UNSAFE.sub("\N{REPLACEMENT CHARACTER}", text.replace("\r\n", "\n"))


def one_line(text: str, limit: int | None = None) -> str:
    """Line breaks go too, or a tool's output could pass for lines of our own."""
    text = " ".join(text.split())
    return inert(text if limit is None or len(text) <= limit else f"{text[: limit - 3]}...")
