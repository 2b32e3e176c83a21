"""Keep tools' schemas out of the request until the model has searched for them."""

import textwrap
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from agents import FunctionTool, RunContextWrapper, Tool
from pydantic import BaseModel, ValidationError

from agency_swarm.history.items import Item
from agency_swarm.tools import SendMessage

from .base import Ability, Scene, check_free, reading_tool, scene_of
from .words import words_of

_NAMES_IN_A_MISS = 30


class _SearchArguments(BaseModel):
    query: str
    max_results: int = 5


@dataclass(slots=True)
class _Shelf:
    """The loaded tools are those that the conversation's searches match, by their arguments."""

    hidden: dict[str, FunctionTool] = field(default_factory=dict[str, FunctionTool])
    loaded: set[str] = field(default_factory=set[str])
    open_calls: dict[str, Item] = field(default_factory=dict[str, Item])
    covered: int | None = None
    """How many of the scene's items have been read. None until the history has been."""

    def read(self, items: Iterable[Item]) -> None:
        for item in items:
            kind = item.get("type")
            if kind == "function_call":
                self.open_calls[item["call_id"]] = item
            elif kind == "function_call_output":
                call = self.open_calls.pop(item["call_id"], None)
                if call and call["name"] == _SEARCH.name:
                    with suppress(ValidationError):
                        arguments = _SearchArguments.model_validate_json(call["arguments"])
                        self.loaded.update(_match_names(arguments, self.hidden))


def _shelf_of(scene: Scene) -> _Shelf:
    return scene.kept(ToolSearch, _Shelf)


class ToolSearch(Ability):
    def tools(self, scene: Scene, tools: list[Tool]) -> list[Tool]:
        check_free(scene, tools, [_SEARCH])
        shelf = _shelf_of(scene)
        shelf.hidden, shown = {}, list[Tool]()
        for tool in tools:
            if isinstance(tool, FunctionTool) and not isinstance(tool, SendMessage):
                shelf.hidden[tool.name] = tool
            else:
                shown.append(tool)
        if shelf.covered is None:
            shelf.read(scene.history)
            # A resumed call needs its tool, even if a deploy has changed what the search matches.
            shelf.loaded.update(call["name"] for call in shelf.open_calls.values())
        shelf.read(scene.items[shelf.covered or 0 :])
        shelf.covered = len(scene.items)
        forced = scene.agent.model_settings.tool_choice
        loaded = [t for name, t in shelf.hidden.items() if name in shelf.loaded or name == forced]
        return [*shown, _SEARCH, *loaded] if shelf.hidden else tools


async def tool_search(ctx: RunContextWrapper[Any], query: str, max_results: int = 5) -> str:
    """Find and load tools. You have more than are listed, so search before you give up.

    Args:
        query: Words for what the tool does, or `select:name1,name2` to load by name.
        max_results: The most tools to load. 5 is usual.
    """
    tools = _shelf_of(scene_of(ctx)).hidden
    matched_names = _match_names(_SearchArguments(query=query, max_results=max_results), tools)
    if not (found := [name for name in matched_names if name in tools]):
        names = sorted(tools)[:_NAMES_IN_A_MISS]
        return f"No tool matches. There are {len(tools)}, among them: {', '.join(names)}."
    lines = (
        f"{name}: {textwrap.shorten(tools[name].description, 200)}"
        if name in tools
        else f"There is no tool {name}."
        for name in matched_names
    )
    return "\n".join([f"Loaded, and callable from your next reply: {', '.join(found)}", *lines])


def _match_names(arguments: _SearchArguments, tools: Mapping[str, FunctionTool]) -> list[str]:
    """Return the best matches, or for a `select:` query the given names, known or not."""
    prefix, _, names = arguments.query.strip().partition(":")
    if prefix.lower() == "select":
        return list(dict.fromkeys(names.replace(",", " ").split()))
    return _ranked(arguments.query, tools)[: max(arguments.max_results, 1)]


def _ranked(query: str, tools: Mapping[str, FunctionTool]) -> list[str]:
    # A term such as "a" or "to" is inside most words, so it counts only as a word of its own.
    terms = {term if len(term) > 2 else f" {term} " for term in words_of(query)}

    def score(tool: FunctionTool) -> int:
        name = _spaced(tool.name)
        about = _spaced(
            " ".join([tool.description, *tool.params_json_schema.get("properties", ())])
        )
        return sum(3 * (term in name) + (term in about) for term in terms)

    ranks = sorted((-score(tool), name) for name, tool in tools.items())
    return [name for negative_score, name in ranks if negative_score]


def _spaced(text: str) -> str:
    return f" {text.casefold().replace('_', ' ').replace('-', ' ')} "


_SEARCH = reading_tool(tool_search)
