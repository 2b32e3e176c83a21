"""An agent's `files_folder`, as the tools that read it."""

import contextlib
import hashlib
import logging
import os
import shutil
import tempfile
from pathlib import Path
from typing import Any

from agents import Agent, RunContextWrapper, Tool
from filelock import AsyncFileLock
from openai import AsyncOpenAI

from agency_swarm.models import substitutes
from agency_swarm.models.clients import default_client, on_this_loop
from agency_swarm.paths import Location, located

from .hosted import with_code_files, with_store
from .kinds import IN_FOLDER, extension_of
from .names import LocalFile, files_in, find_folder, store_of, take_in_new_versions, unmarked
from .sync import sync

logger = logging.getLogger(__name__)

# What each folder held when it was last synced, so that an agent built per request costs nothing.
_synced: dict[object, list[LocalFile]] = {}


class FilesFolder:
    """It is synced when a run first needs it."""

    def __init__(self, path: Location, base: Path) -> None:
        self.path = located(path, base, find_folder) or base
        self._key: object = None
        folder = find_folder(self.path)
        # Listing it also refuses a file of an unknown kind now.
        self.in_use = bool(folder and (files_in(folder) or store_of(folder)))
        """An empty folder that was never synced needs no provider, and gives no tools."""
        if folder is None:
            logger.warning("The files folder %s does not exist.", self.path)

    async def extend(
        self, tools: list[Tool], ctx: RunContextWrapper[Any], agent: Agent[Any]
    ) -> list[Tool]:
        if not self.in_use or is_dry_run():
            return tools
        files = _synced[self._key] if self._key else await self._sync(agent)
        if store_id := next(
            (store_of(file.path.parent) for file in files if file.searchable), None
        ):
            tools = with_store(tools, store_id, getattr(agent, "include_search_results", False))
        return with_code_files(
            tools, [file.id for file in files if file.id and not file.searchable]
        )

    async def add(self, source: Path, agent: Agent[Any]) -> str:
        """Copy a file into the folder, in place of any of its name, and return its id."""
        extension_of(source.name, IN_FOLDER)
        folder = find_folder(self.path) or self.path
        folder.mkdir(parents=True, exist_ok=True)
        with contextlib.suppress(shutil.SameFileError):
            shutil.copyfile(source, folder / source.name)
        self.in_use = True
        files = await self._sync(agent)
        return next(f.id for f in files if f.id and source.name in (f.name, f.path.name))

    async def _sync(self, agent: Agent[Any]) -> list[LocalFile]:
        plain, client = unmarked(self.path).resolve(), client_of(agent)
        key = plain, account_of(client)
        digest = hashlib.sha256(bytes(plain)).hexdigest()[:32]
        # Workers that start together would each make a store and upload everything.
        async with AsyncFileLock(Path(tempfile.gettempdir(), f"agency-swarm-{digest}.lock")):
            if folder := find_folder(self.path):
                take_in_new_versions(folder)
                if _synced.get(key) != files_in(folder):
                    async with on_this_loop(client) as usable:
                        await sync(folder, usable)
            _synced[key] = files_in(folder) if (folder := find_folder(self.path)) else []
        self._key = key
        return _synced[key]


def client_of(agent: Agent[Any]) -> AsyncOpenAI:
    return getattr(agent, "client", None) or default_client()


def account_of(client: AsyncOpenAI) -> tuple[str, str]:
    return str(client.base_url), client.api_key


def is_dry_run() -> bool:
    asked = os.environ.get("DRY_RUN", "").strip().lower() in ("1", "true", "yes", "on")
    return asked or substitutes.current() is not None
