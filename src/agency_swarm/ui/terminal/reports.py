"""What the terminal says about itself."""

from collections.abc import Iterable

from rich.table import Table
from rich.text import Text

from agency_swarm.agency import Agency
from agency_swarm.models.settings import model_name
from agency_swarm.records import ThreadInfo
from agency_swarm.terminal_text import one_line
from agency_swarm.usage import UsageTotals

from .entries import Note
from .session import Session

_AGENTS_NAMED = 8
_KEYS = [
    ("@Name", "Write to that agent, from now on"),
    ("Alt+Enter", "Begin a new line"),
    ("Esc", "Stop the reply, reject the waiting call, or close the menu"),
    ("Ctrl+C", "Leave"),
]


def banner(agency: Agency) -> Note:
    names = [one_line(name) for name in agency.agents]
    more = [f"{len(names) - _AGENTS_NAMED} more"] if len(names) > _AGENTS_NAMED else []
    title = (one_line(agency.name or "Agency"), "bold")
    agents = (f"\n{' · '.join([*names[:_AGENTS_NAMED], *more])}", "dim")
    return Note(Text.assemble(title, agents), Text("◇", "bold cyan"))


def help_with(commands: Iterable[tuple[str, str]]) -> Note:
    return Note(_table([*commands, ("", ""), *_KEYS], "cyan"))


def status(session: Session) -> Note:
    agents = session.agency.agents.values()
    models = (f"{agent.name} ({model_name(agent.model) or 'own model'})" for agent in agents)
    rows = {
        "Agency": session.agency.name or "unnamed",
        "Agents": ", ".join(models),
        "Writing to": session.recipient.name,
        "Chat": session.opened.id,
        "Saved in": session.chats.place_of(session.opened),
        "Reasoning": reasoning(session),
    }
    return Note(_table(rows.items()))


def reasoning(session: Session) -> str:
    return "shown" if session.screen.transcript.show_reasoning else "hidden"


def cost(used: UsageTotals) -> Note:
    dollars = used["total_cost"]
    rows = {
        "Model calls": f"{used['request_count']:,}",
        "Tokens in": f"{used['input_tokens']:,} ({used['cached_tokens']:,} cached)",
        "Tokens out": f"{used['output_tokens']:,} ({used['reasoning_tokens']:,} reasoning)",
        "Cost": "no known price for a model" if dollars is None else f"${dollars:.5f}",
    }
    return Note(_table(rows.items()))


def about(chat: ThreadInfo) -> str:
    return f"{chat.updated_at.astimezone():%Y-%m-%d %H:%M} · {chat.length:,} items"


def _table(rows: Iterable[tuple[str, str]], style: str = "dim") -> Table:
    table = Table.grid(padding=(0, 3))
    table.add_column(style=style, no_wrap=True)
    table.add_column(overflow="fold")
    for key, value in rows:
        table.add_row(Text(key), Text(value))
    return table
