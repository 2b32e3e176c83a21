"""The terminal chat."""

import os
import sys
from pathlib import Path

from agency_swarm.agency import Agency
from agency_swarm.blocking import run_sync

from .commands import converse
from .reloading import Restart, Watch, carried_over, restart
from .screen import Screen
from .session import Session


def start(
    agency: Agency,
    show_reasoning: bool | None = None,
    reload: bool = True,
    *,
    program: Path | None = None,
) -> bool:
    """Chat until the user leaves. Return False if input was piped and a line of it failed.

    With `reload`, the process restarts when a file beside `program` changes. By default that is
    the main script.
    """
    watch = None
    if sys.stdin.isatty() and sys.stdout.isatty() and os.environ.get("TERM") != "dumb":
        from .live_screen import LiveScreen

        program = program or getattr(sys.modules["__main__"], "__file__", None)
        watch = Watch(Path(program).resolve().parent) if reload and program else None
        screen = LiveScreen(watch)
    else:
        screen = Screen()
    if show_reasoning is None:
        settings = (agent.model_settings.reasoning for agent in agency.agents.values())
        show_reasoning = any(each and each.summary for each in settings)
    screen.transcript.show_reasoning = show_reasoning
    session = Session(agency, screen)
    try:
        run_sync(screen.run(converse(session, carried_over())))
    except Restart as asked:
        restart(session.place(asked.draft))
    return sys.stdin.isatty() or not session.failed
