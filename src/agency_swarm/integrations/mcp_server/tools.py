"""Tools, each offered with its own parameters."""

from pathlib import Path

from agents import Tool
from fastmcp.tools import ToolResult

from agency_swarm.agency import Agency
from agency_swarm.history.items import Item
from agency_swarm.integrations.direct_calls import DirectTool
from agency_swarm.integrations.errors import Refused
from agency_swarm.tools.declared import DeclaredTool
from agency_swarm.tools.folders import tools_in_folder

from .calls import Tell
from .results import result_of

_MOST_PROBLEMS = 20


class ServedTool:
    agency: Agency | None = None

    def __init__(self, declared: DeclaredTool) -> None:
        self._direct = DirectTool(declared)
        tool = self._direct.tool
        self.name, self.description = tool.name, tool.description
        self.parameters: Item = tool.params_json_schema

    async def call(self, arguments: Item, tell: Tell) -> ToolResult:
        if problems := self._direct.problems(arguments)[:_MOST_PROBLEMS]:
            lines = (f"{'.'.join(map(str, p['loc'])) or self.name}: {p['msg']}" for p in problems)
            raise Refused(422, "\n".join(lines))
        return result_of(await self._direct.invoke(arguments))


def tools_under(folder: Path) -> list[Tool]:
    """Return the tools in a folder and its subfolders, bar those that begin with `_` or `.`."""
    if not folder.is_dir():
        raise ValueError(f"There is no folder {folder}. Give a folder of tools, or a list.")
    inner = sorted(p for p in folder.iterdir() if p.is_dir() and p.name[0] not in "._")
    tools = [*tools_in_folder(folder), *(tool for each in inner for tool in tools_under(each))]
    # A file may import another's tool.
    return list({id(tool): tool for tool in tools}.values())
