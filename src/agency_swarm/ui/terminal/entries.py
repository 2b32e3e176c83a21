"""The things that a chat shows, and how each looks."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, cast

from agents import ToolApprovalItem
from rich.console import RenderableType
from rich.text import Text
from rich.theme import Theme

from agency_swarm.integrations.narrator import arguments_of, as_item, tool_of
from agency_swarm.records import StepStatus
from agency_swarm.terminal_text import inert, one_line

from .markdown import Prose

# The terminal's own sixteen colours, which suit its background whether that is light or dark.
THEME = Theme(
    {
        "agent": "bold cyan",
        "markdown.code": "magenta",
        "markdown.h1": "bold underline",
        **dict.fromkeys(("markdown.h2", "markdown.h3", "markdown.h4"), "bold"),
        **dict.fromkeys(("markdown.item.bullet", "markdown.item.number"), "dim"),
        "markdown.block_quote": "italic",
        "markdown.list": "none",
        "markdown.link": "none",
        "markdown.link_url": "underline blue",
        "markdown.table.border": "dim",
        "markdown.table.header": "bold",
    }
)
_RESULT_LINES = 3
_LONGEST_LINE = 200
NO_RESULT = "No result was recorded."
REJECTED = "The user said no."

Row = tuple[Text, RenderableType]
"""A mark in the margin, and what stands beside it."""
_NO_MARK = Text(" ")


@dataclass(eq=False, kw_only=True)
class Entry:
    depth: int = 0
    """How many delegations it is within."""
    done: bool = True

    def rows(self, formatted: bool) -> Iterator[Row]:
        yield from ()


@dataclass(eq=False)
class Note(Entry):
    body: RenderableType
    mark: Text = field(default_factory=_NO_MARK.copy)

    def rows(self, formatted: bool) -> Iterator[Row]:
        yield self.mark, self.body


@dataclass(eq=False)
class Speech(Entry):
    agent: str
    text: str = ""
    is_reasoning: bool = False
    continues: bool = False
    """Its first paragraphs are on the screen already."""

    def rows(self, formatted: bool) -> Iterator[Row]:
        if not self.continues and self.is_reasoning:
            yield Text("○", "dim"), Text(f"{one_line(self.agent)} thinks", "dim")
        elif not self.continues:
            yield Text("●", "cyan"), _name(self.agent)
        body = Prose(self.text) if formatted else Text(self.text.strip("\r\n"))
        body.style = "dim italic" if self.is_reasoning else "none"
        yield _NO_MARK, body


@dataclass(eq=False)
class Call(Entry):
    agent: str
    tool: str
    arguments: str
    result: str | None = None
    status: StepStatus = "succeeded"
    handed_to: str | None = None

    def rows(self, formatted: bool) -> Iterator[Row]:
        if self.handed_to:
            parts = _name(self.agent), " hands over to ", _name(self.handed_to)
            yield Text("↳", "cyan"), Text.assemble(*parts)
            return
        failed = self.status != "succeeded"
        mark = Text("✗", "red") if failed else Text("✓", "green")
        given = ", ".join(key + _json(value) for key, value in _arguments(self.arguments, "="))
        call = (one_line(self.tool), "bold"), f"({one_line(given, _LONGEST_LINE)})"
        by = (f"  {one_line(self.agent)}", "dim")
        yield mark if self.done else Text("◌", "yellow"), Text.assemble(*call, by)
        if self.result:
            yield _NO_MARK, Text(_excerpt(self.result), "red" if failed else "dim")


@dataclass(eq=False)
class Reply(Entry):
    """Where a delegate's work ends. It shows the answer only if the delegate did not say it."""

    agent: str
    spoke: bool = False
    result: str | None = None
    status: StepStatus = "succeeded"

    def rows(self, formatted: bool) -> Iterator[Row]:
        if self.result and self.status != "succeeded" and not self.spoke:
            yield Text("✗", "red"), Text(_excerpt(self.result), "red")
        elif self.result and not self.spoke:
            yield from Speech(self.agent, self.result).rows(formatted)


def delegation(sender: str, recipient: str, message: str) -> Note:
    parties = Text.assemble(_name(sender), (" → ", "dim"), _name(recipient))
    said = Text(f"  {one_line(message, 2 * _LONGEST_LINE)}")
    return Note(parties + said, Text("◆", "cyan"))


def user_message(text: str) -> Note:
    return Note(Text(text, "bold"), Text("❯", "bold green"))


def remark(text: str) -> Note:
    return Note(Text(text, "dim"))


def failure(text: str) -> Note:
    return Note(Text(text, "red"), Text("✗", "red"))


def approval(call: ToolApprovalItem) -> Note:
    """Nothing is shortened: what is approved is what was read."""
    item = as_item(call.raw_item)
    tool = one_line(call.name or tool_of(item))
    body = Text.assemble(_name(call.agent.name), " needs approval for ", (tool, "bold"))
    for key, value in _arguments(arguments_of(item), ": "):
        body.append(f"\n  {key}", "dim")
        if isinstance(value, str) and "\n" in value:
            for line in value.split("\n"):
                body.append("\n  │ ", "dim").append(inert(line))
        else:
            body.append(inert(_json(value)))
    return Note(body, Text("?", "bold yellow"))


def plan(agent: str, steps: list[dict[str, Any]]) -> Note:
    marks = {"completed": ("✓", "green"), "failed": ("✗", "red"), "running": ("◌", "yellow")}
    body = Text.assemble(_name(agent), " plans")
    for step in steps:
        body.append("\n").append(*marks.get(step["status"], ("·", "dim")))
        body.append(f" {one_line(step['description'], _LONGEST_LINE)}")
    return Note(body, Text("≡", "cyan"))


def _name(agent: str) -> Text:
    return Text.assemble((one_line(agent), "agent"))


def _arguments(text: str, sign: str) -> list[tuple[str, Any]]:
    try:
        given = cast(dict[str, Any], json.loads(text)).items()
    except ValueError, AttributeError, RecursionError:
        return [("", text)]
    return [(one_line(key) + sign, value) for key, value in given]


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def _excerpt(text: str) -> str:
    lines = [line for line in text.splitlines() if line.strip()]
    shown = [one_line(line, _LONGEST_LINE) for line in lines[:_RESULT_LINES]]
    more = len(lines) - len(shown)
    return "\n".join([*shown, f"… {len(lines):,} lines in all"] if more else shown)
