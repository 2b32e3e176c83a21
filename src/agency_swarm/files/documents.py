"""Read text files in the encodings that people save them in."""

import json
from collections.abc import Generator
from contextlib import contextmanager
from io import TextIOWrapper
from pathlib import Path


def read_text(path: Path, encoding: str | None = None, example: str | None = None) -> str:
    with open_text(path, encoding, example) as text:
        text.reconfigure(newline="")
        return text.read().removeprefix("\ufeff")


@contextmanager
def open_text(
    path: Path, encoding: str | None = None, example: str | None = None
) -> Generator[TextIOWrapper]:
    """`example` shows how the caller's user would name an encoding, if they can."""
    with path.open("rb") as content:
        # Tells the Unicode encodings apart. Code pages cannot be told apart, so none is guessed.
        try:
            text = TextIOWrapper(content, encoding or json.detect_encoding(content.peek(4)))
        except LookupError as error:
            raise ValueError(f"{encoding!r} is not an encoding. Try one such as cp1252.") from error
        try:
            with text:
                yield text
        except UnicodeError as error:
            other = f", or name its encoding, as in {example} for Western European Windows"
            raise ValueError(
                f"{path} is not {text.encoding} text. Save it as UTF-8{other if example else ''}."
            ) from error
