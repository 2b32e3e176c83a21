"""An agency's `shared_files_folder`: one store, for the members that can read it."""

import logging
from collections.abc import Iterable
from functools import cached_property
from typing import Any

from agents import Agent, RunContextWrapper, Tool

from agency_swarm.models.endpoint import is_chat

from .folder import FilesFolder, account_of, client_of, is_dry_run

logger = logging.getLogger(__name__)


class SharedFiles:
    def __init__(self, folder: FilesFolder, members: Iterable[Agent[Any]]) -> None:
        self._folder = folder
        self._members = members

    async def extend(
        self, tools: list[Tool], ctx: RunContextWrapper[Any], agent: Agent[Any]
    ) -> list[Tool]:
        if not self._folder.in_use or is_dry_run() or agent.name not in self._readers:
            return tools
        return await self._folder.extend(tools, ctx, agent)

    @cached_property
    def _readers(self) -> set[str]:
        """The files go to the default account if any member uses it, else to the first one's."""
        able = [agent for agent in self._members if not is_chat(agent.model)]
        able.sort(key=lambda agent: not isinstance(agent.model, str))
        accounts = {agent.name: account_of(client_of(agent)) for agent in able}
        readers = {name for name in accounts if accounts[name] == accounts[able[0].name]}
        if others := [agent.name for agent in self._members if agent.name not in readers]:
            logger.warning(
                "The shared files cannot be read on the provider or account of: %s.",
                ", ".join(others),
            )
        return readers
