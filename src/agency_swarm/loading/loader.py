"""`AgentLoader`: agents from CSV, Markdown and YAML files."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from agency_swarm.agency import Agency
from agency_swarm.agent import Agent
from agency_swarm.files.documents import read_text
from agency_swarm.files.yaml_documents import front_matter, parse_yaml
from agency_swarm.paths import Location, caller_folder, located
from agency_swarm.swarms import SwarmRouter
from agency_swarm.tools.declared import DeclaredTool, as_tool

from .agents import AgentFields, build_agent
from .fields import Fields, mistakes_in
from .table import read_table
from .teams import build_agency, build_router

_NAMING_AN_ENCODING = "AgentLoader(encoding='cp1252')"
_NAME_COLUMN = ("name", "agent_name", "agent name", "agent-name")


class _Entry(NamedTuple):
    file: Path
    place: str
    fields: object


class _Document(Fields):
    agents: list[Any]
    agency: Any = None
    swarm_architecture: Any = None


class AgentLoader:
    """Files may name the `tools` given here. A method's keywords override every agent's fields."""

    def __init__(self, tools: Sequence[DeclaredTool] = (), encoding: str | None = None) -> None:
        self._tools = {tool.name: tool for tool in map(as_tool, tools)}
        self._encoding = encoding

    def load_agents_from_csv(self, path: Location, /, **overrides: Any) -> list[Agent]:
        """Return an agent for each row."""
        file = _found(path)
        table = read_table(file, [_NAME_COLUMN], self._encoding, _NAMING_AN_ENCODING)
        rows = zip(table.line_numbers, table.rows, strict=True)
        entries = (_Entry(file, f"{file}, line {number}", row) for number, row in rows)
        return list(self._agents(entries, overrides).values())

    def load_agents_from_markdown(
        self, paths: Location | Iterable[Location], /, **overrides: Any
    ) -> list[Agent]:
        """Return an agent for each file. A folder stands for its `.md` files, but for a README."""
        given = [paths] if isinstance(paths, str | os.PathLike) else paths
        files = [file for path in given for file in _markdown_files(_found(path))]
        return list(self._agents(map(self._markdown_entry, files), overrides).values())

    def load_agents_from_yaml(
        self, path: Location, /, **overrides: Any
    ) -> list[Agent] | Agency | SwarmRouter:
        """Return the `agents:`, or the `agency:` or `swarm_architecture:` that is made of them."""
        file = _found(path)
        text = read_text(file, self._encoding, _NAMING_AN_ENCODING)
        with mistakes_in(file):
            document = _Document.of(parse_yaml(text) or {})
            if not document.agents:
                raise ValueError("Its list of agents is empty.")
            if document.agency is not None and document.swarm_architecture is not None:
                raise ValueError("It has both `agency` and `swarm_architecture`. Keep one.")
        numbered = enumerate(document.agents, 1)
        entries = (_Entry(file, f"{file}, agent {number}", each) for number, each in numbered)
        agents = self._agents(entries, overrides)
        if document.agency is not None:
            with mistakes_in(f"{file}, agency"):
                return build_agency(document.agency, agents, file.parent, self._tools)
        if document.swarm_architecture is not None:
            with mistakes_in(f"{file}, swarm_architecture"):
                return build_router(document.swarm_architecture, agents)
        return list(agents.values())

    def _markdown_entry(self, file: Path) -> _Entry:
        text = read_text(file, self._encoding, _NAMING_AN_ENCODING)
        with mistakes_in(file):
            fields, body = front_matter(text)
            given = AgentFields.given_in(fields)
            if body and "instructions" in given:
                raise ValueError("It has instructions in its front matter and below it. Keep one.")
        return _Entry(file, str(file), {"name": file.stem, "instructions": body} | given)

    def _agents(self, entries: Iterable[_Entry], overrides: dict[str, Any]) -> dict[str, Agent]:
        agents: dict[str, Agent] = {}
        for file, place, fields in entries:
            with mistakes_in(place):
                agent = build_agent(fields, file.parent, self._tools, overrides)
                if agents.setdefault(agent.name, agent) is not agent:
                    raise ValueError(f"An earlier agent is named {agent.name!r} too. Rename one.")
        return agents


def _found(path: Location) -> Path:
    found = located(path, caller_folder())
    if found is None or not found.exists():
        raise FileNotFoundError(f"There is no file {os.fspath(path)!r}.")
    return found


def _markdown_files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    files = [
        file
        for file in sorted(path.iterdir())
        if file.suffix.lower() in (".md", ".markdown")
        and file.stem.lower() != "readme"
        and not file.name.startswith(".")
    ]
    if not files:
        raise ValueError(f"{path} holds no .md file.")
    return files
