"""A model's Markdown, drawn while it is still being written."""

from typing import ClassVar

from markdown_it import MarkdownIt
from rich.console import Console, ConsoleOptions, RenderResult
from rich.markdown import CodeBlock, Heading, Markdown, MarkdownElement, TableElement
from rich.padding import Padding
from rich.syntax import Syntax
from rich.table import Table
from rich.text import Text

from agency_swarm.terminal_text import one_line

# What looks like HTML or a link's definition stays text. Rich would leave it out.
_PARSER = MarkdownIt("commonmark", {"html": False, "maxNesting": 60})
_PARSER.enable(["strikethrough", "table"]).disable("reference")
_LONGEST_ADDRESS = 500
_LIVE_LINES = 80
_LIVE_CHARACTERS = 6000


class _Code(CodeBlock):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        code = Syntax(str(self.text).rstrip(), self.lexer_name, theme="ansi_dark", word_wrap=True)
        yield Padding(code, (0, 0, 0, 2))


class _Heading(Heading):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield self.text


class _Table(TableElement):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for table in super().__rich_console__(console, options):
            if isinstance(table, Table):
                table.show_edge = False
                for column in table.columns:
                    column.overflow = "fold"
            yield table


class Prose(Markdown):
    elements: ClassVar[dict[str, type[MarkdownElement]]] = Markdown.elements | {
        "fence": _Code,
        "code_block": _Code,
        "heading_open": _Heading,
        "table_open": _Table,
    }

    def __init__(self, text: str) -> None:
        # A link's address is written out, so that its text cannot hide where it leads.
        super().__init__("", hyperlinks=False)
        self.markup = text
        self.parsed = _PARSER.parse(text)
        for token in (child for block in self.parsed for child in block.children or ()):
            if token.type == "softbreak":
                token.type = "hardbreak"
            elif token.type == "image":
                source = one_line(str(token.attrs["src"]), _LONGEST_ADDRESS)
                token.type, token.children = "text", None
                token.content = f"{token.content} ({source})".lstrip()

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        # Rich draws nothing of a table or a nest of lists that leaves its text no room.
        cells = widest = 0
        for token in self.parsed:
            cells = 0 if token.type == "tr_open" else cells + (token.type == "th_open")
            widest = max(widest, 5 * cells, 2 * token.level)
        if widest < options.max_width:
            yield from super().__rich_console__(console, options)
        else:
            yield Text(self.markup, self.style)


def finished_length(text: str) -> int:
    """Return how much of the start of `text` is blocks that nothing added to it can change."""
    lines = text.split("\n")[:-1]
    blocks = _PARSER.parse("\n".join(lines).replace("\r", " "))
    last = max((block.map[0] for block in blocks if block.level == 0 and block.map), default=0)
    return sum(len(line) + 1 for line in lines[:last])


def ending(text: str) -> str:
    """Return enough of a long block to fill a screen. Its first lines say what kind it is."""
    if len(lines := text.split("\n")) > _LIVE_LINES + 2:
        text = "\n".join([*lines[:2], *lines[-_LIVE_LINES:]])
    return text if len(text) <= _LIVE_CHARACTERS else text[:200] + text[-_LIVE_CHARACTERS:]
