"""Make the provider's copy of a folder match the local one.

No upload is ever deleted: another folder, or an older deployment of this one, may still use it.
"""

import asyncio
import contextlib
import hashlib
import json
import os
from pathlib import Path

from openai import AsyncOpenAI, NotFoundError, OpenAIError

from agency_swarm.exceptions import FileSyncError
from agency_swarm.paths import write_whole

from .names import LocalFile, files_in, store_of, unmarked

_AT_ONCE = 8
_INDEXING_SECONDS = 600
# Each synced file's digest, by id. Times of change would not survive a copy or a checkout.
_DIGESTS = ".synced.json"


async def sync(folder: Path, client: AsyncOpenAI) -> None:
    """Each step renames what it has uploaded, so a sync that fails goes on from there next time."""
    try:
        store_id, statuses = await _store_entries(store_of(folder), client)
        if store_id is None and any(file.searchable for file in files_in(folder)):
            _require_writable(folder.parent)
            plain = unmarked(folder)
            store_id = (await client.vector_stores.create(name=plain.name)).id
            folder = folder.rename(plain.with_name(f"{plain.name}_{store_id}"))
        await _Sync(folder, client, store_id or "", statuses).run()
    except (OpenAIError, OSError) as error:
        raise FileSyncError(f"{unmarked(folder)} could not be synced: {error}") from error


async def _store_entries(
    store_id: str | None, client: AsyncOpenAI
) -> tuple[str | None, dict[str, str]]:
    """Return the store's id if it can still be used, and the status of each file in it."""
    if store_id:
        # It may have been deleted, or belong to another account.
        with contextlib.suppress(NotFoundError):
            if (await client.vector_stores.retrieve(store_id)).status != "expired":
                entries = client.vector_stores.files.list(store_id, limit=100)
                return store_id, {entry.id: entry.status async for entry in entries}
    return None, {}


class _Sync:
    def __init__(
        self, folder: Path, client: AsyncOpenAI, store_id: str, statuses: dict[str, str]
    ) -> None:
        self._folder = folder
        self._client = client
        self._store_id = store_id
        self._statuses = statuses
        self._slots = asyncio.Semaphore(_AT_ONCE)
        self._digests: dict[str, str] = {}
        with contextlib.suppress(FileNotFoundError, ValueError, TypeError):
            self._digests = dict(json.loads((folder / _DIGESTS).read_bytes()))

    async def run(self) -> None:
        before = dict(self._digests)
        try:
            syncs = map(self._sync_file, files_in(self._folder))
            for outcome in await asyncio.gather(*syncs, return_exceptions=True):
                if outcome:
                    raise outcome
            for file_id in self._digests.keys() - {file.id for file in files_in(self._folder)}:
                await self._take_out(file_id)
        finally:
            if self._digests != before and os.access(self._folder, os.W_OK):
                text = json.dumps(self._digests, indent=1, sort_keys=True)
                write_whole(self._folder / _DIGESTS, text.encode())

    async def _sync_file(self, file: LocalFile) -> None:
        async with self._slots:
            digest = await asyncio.to_thread(_digest_of, file.path)
            file_id = file.id
            if file_id is None or not await self._is_current(file, file_id, digest):
                if file_id:
                    self._digests.setdefault(file_id, "")  # so that it is taken out at the end
                file_id = await self._upload(file)
            self._digests[file_id] = digest
            if file.searchable and self._statuses.get(file_id) != "completed":
                await self._index(file, file_id)

    async def _is_current(self, file: LocalFile, file_id: str, digest: str) -> bool:
        known = self._digests.get(file_id)
        if known is not None and (known != digest or file_id in self._statuses):
            return known == digest
        try:
            remote = await self._client.files.retrieve(file_id)
        except NotFoundError:
            return False
        return bool(known) or (
            remote.bytes == file.size and int(file.modified) <= remote.created_at
        )

    async def _upload(self, file: LocalFile) -> str:
        _require_writable(self._folder)
        # The provider goes by the extension, and knows it only in lower case.
        name = str(Path(file.name).with_suffix(file.path.suffix.lower()))
        try:
            uploaded = await self._client.files.create(file=(name, file.path), purpose="assistants")
        except OpenAIError as error:
            raise FileSyncError(f"{file.path} could not be uploaded: {error}") from error
        file.mark(uploaded.id)
        return uploaded.id

    async def _index(self, file: LocalFile, file_id: str) -> None:
        entry = await self._client.vector_stores.files.create_and_poll(
            file_id, vector_store_id=self._store_id, max_wait_seconds=_INDEXING_SECONDS
        )
        if entry.status != "completed":
            reason = entry.last_error.message if entry.last_error else entry.status
            raise FileSyncError(f"{file.name} could not be indexed: {reason} Mend or remove it.")

    async def _take_out(self, file_id: str) -> None:
        if file_id in self._statuses:
            entries = self._client.vector_stores.files
            with contextlib.suppress(NotFoundError):
                await entries.delete(file_id, vector_store_id=self._store_id)
        del self._digests[file_id]


def _digest_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _require_writable(folder: Path) -> None:
    if not os.access(folder, os.W_OK):
        raise FileSyncError(
            f"{folder} is read-only, so an upload could not be noted in its names. "
            "Run the agent once where it can write, and deploy the renamed folder."
        )
