"""Give each opted-in hosted MCP tool the token of the run's user."""

import dataclasses
import logging
from collections.abc import Iterable
from typing import Any, cast

from agents import Agent, HostedMCPTool, RunContextWrapper, Tool

from .errors import MCPConnectionError
from .manager import MCPManager
from .oauth.config import MCPServerOAuth

logger = logging.getLogger("agency_swarm.mcp")


class HostedSignIns:
    def __init__(self, opted_in: Iterable[Any]) -> None:
        self._managers = {
            id(tool): MCPManager(mcp_servers=[MCPServerOAuth(url, config["server_label"])])
            for tool in opted_in
            if (url := (config := tool.tool_config).get("server_url"))
            and not config.get("authorization")
        }
        self.signs_users_in = bool(self._managers)

    async def extend(
        self, tools: list[Tool], ctx: RunContextWrapper[Any], agent: Agent[Any]
    ) -> list[Tool]:
        for tool in [tool for tool in tools if id(tool) in self._managers]:
            manager = self._managers[id(tool)]
            tools = [each for each in tools if each is not tool]
            try:
                if token := await manager.access_token(manager.servers[0], ctx):
                    config = {**cast(HostedMCPTool, tool).tool_config, "authorization": token}
                    tools.append(dataclasses.replace(cast(Any, tool), tool_config=config))
            except MCPConnectionError as error:
                logger.warning("%s Going on without its tools.", error)
            tools = manager.with_sign_in(tools)
        return tools
