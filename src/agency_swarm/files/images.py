"""Images given with a task, as parts of a message."""

import asyncio
import base64
import os
import time
from collections import OrderedDict
from collections.abc import Sequence
from pathlib import Path

import puremagic

from agency_swarm.history.items import Item
from agency_swarm.paths import Location

_MOST_BYTES = 20 * 2**20
_CACHED = 16
_CACHE_SECONDS = 300

_fetched: OrderedDict[str, tuple[float, str]] = OrderedDict()


async def image_parts(sources: Sequence[Location], *, files: bool = True) -> list[Item]:
    """Each source is a path, URL, data URI or base64. Pass `files=False` for a client's."""
    urls = await asyncio.gather(*(_data_url(source, files) for source in sources))
    return [{"type": "input_image", "image_url": url, "detail": "auto"} for url in urls]


async def _data_url(source: object, files: bool) -> str:
    if not isinstance(source, str | os.PathLike):
        raise TypeError(
            f"An image is a path, URL, data URI or base64, not {type(source).__name__}."
        )
    text = str(source).strip()  # pyright: ignore[reportUnknownArgumentType]
    if text[:8].lower().startswith(("http://", "https://")):
        return await _downloaded(text)
    if files and os.path.isfile(path := os.path.expanduser(text)):  # noqa: PTH111, PTH113
        return _encoded(await asyncio.to_thread(_read, Path(path)), text)
    encoded = text.partition(";base64,")[2] if text.startswith("data:") else text
    try:
        content = base64.b64decode("".join(encoded.split()), validate=True)
    except ValueError:
        kinds = f"{'an existing file, ' if files else ''}an http(s) URL, a data URI or base64"
        raise ValueError(f"The image {text[:80]!r} is not {kinds}.") from None
    return _encoded(content, text)


async def _downloaded(url: str) -> str:
    from .fetch import fetch

    if (cached := _fetched.get(url)) and time.monotonic() < cached[0]:
        return cached[1]
    data_url = _encoded((await fetch(url, max_bytes=_MOST_BYTES)).body, url)
    _fetched[url] = time.monotonic() + _CACHE_SECONDS, data_url
    if len(_fetched) > _CACHED:
        _fetched.popitem(last=False)
    return data_url


def _read(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_MOST_BYTES + 1)


def _encoded(content: bytes, source: str) -> str:
    if len(content) > _MOST_BYTES:
        raise ValueError(f"The image {source[:80]!r} is over {_MOST_BYTES:,} bytes. Shrink it.")
    try:
        kind = puremagic.from_string(content, mime=True)  # pyright: ignore[reportUnknownMemberType]
    except puremagic.PureError, ValueError:
        kind = ""
    if not kind.startswith("image/"):
        raise ValueError(f"{source[:80]!r} is not an image. Give a PNG, JPEG, GIF or WebP.")
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"
