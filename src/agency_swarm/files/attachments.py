"""Attach uploaded files to a message, each in the way that its kind is read."""

import asyncio
from collections.abc import Sequence

from openai import AsyncOpenAI, NotFoundError, OpenAIError

from agency_swarm.exceptions import FileSyncError
from agency_swarm.history.items import EPHEMERAL, Item, encode, with_more_parts

from .kinds import IMAGES, IN_MESSAGE, extension_of


async def attach(items: list[Item], file_ids: Sequence[str], client: AsyncOpenAI) -> list[str]:
    """Add the files to the last user message, and return those that need the code interpreter."""
    message = next((item for item in reversed(items) if item.get("role") == "user"), None)
    if message is None:
        raise ValueError("file_ids are attached to a user message, and this input has none.")
    ids = list(dict.fromkeys(file_ids))
    names = await asyncio.gather(*(_name_of(id, client) for id in ids), return_exceptions=True)
    parts: list[Item] = []
    for_code: dict[str, str] = {}
    for file_id, name in zip(ids, names, strict=True):
        if isinstance(name, BaseException):
            raise name
        extension = extension_of(name, IN_MESSAGE)
        if extension == "pdf":
            parts.append({"type": "input_file", "file_id": file_id})
        elif extension in IMAGES:
            parts.append({"type": "input_image", "file_id": file_id, "detail": "auto"})
        else:
            for_code[file_id] = name
    if for_code:
        text = (
            f"For this message, the code interpreter has these files: {encode(for_code).decode()}"
        )
        parts.append({"type": "input_text", "text": text, EPHEMERAL: True})
    message |= with_more_parts(message, parts)
    return list(for_code)


async def _name_of(file_id: str, client: AsyncOpenAI) -> str:
    try:
        return (await client.files.retrieve(file_id)).filename
    except NotFoundError as error:
        raise ValueError(f"The provider has no file {file_id!r} for this API key.") from error
    except OpenAIError as error:
        raise FileSyncError(f"The file {file_id!r} could not be looked up: {error}") from error
