"""Model input as JSON fragments, so that history is encoded once and not on every call."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic_core import from_json

from .items import Item, encode

_BYTES_PER_TOKEN = 4
_TOKENS_PER_ATTACHMENT = 1000
_ATTACHMENT = re.compile(rb';base64,[^"]*')
_SEALED = re.compile(rb'"(?:encrypted_content|signature|thought_signature)":"[^"]*')

_Fragment = tuple[bytes, dict[object, Any]]

Pieces = Sequence[bytes]
"""JSON that is yet to be joined. A request can be megabytes, so it is joined only once."""


@dataclass(frozen=True, slots=True)
class EncodedInput:
    fragments: tuple[_Fragment, ...] = ()
    """Each holds some items' JSON without its brackets, and what has been worked out from it."""

    @classmethod
    def of(cls, items: Sequence[object]) -> EncodedInput:
        return cls(((encode(items)[1:-1], {}),) if items else ())

    def __add__(self, other: EncodedInput) -> EncodedInput:
        return EncodedInput(self.fragments + other.fragments)

    def pieces(self) -> Pieces:
        return array_of(json for json, _ in self.fragments)

    def json(self) -> bytes:
        return b"".join(self.pieces())

    def decode(self) -> list[Item]:
        """Return the items. The list and everything in it are yours to modify."""
        return from_json(self.json())

    def each[T](self, derive: Callable[[bytes], T]) -> list[T]:
        """Return `derive` of each fragment, which is worked out once for as long as it lives."""
        for json, derived in self.fragments:
            if derive not in derived:
                derived[derive] = derive(json)
        return [derived[derive] for _, derived in self.fragments]


def array_of(elements: Iterable[bytes]) -> Pieces:
    separated = [piece for json in elements if json for piece in (b",", json)]
    return [b"[", *separated[1:], b"]"]


def estimated_tokens(json: bytes) -> int:
    """A rough count that needs no tokenizer. An image or file counts the same at any size."""
    text, attachments = _ATTACHMENT.subn(b"", _SEALED.sub(b"", json))
    return len(text) // _BYTES_PER_TOKEN + attachments * _TOKENS_PER_ATTACHMENT
