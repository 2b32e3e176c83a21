"""The terminal chat, at the path that Agency Swarm documents."""

from agency_swarm.agency import Agency
from agency_swarm.ui import terminal


class TerminalDemoLauncher:
    @staticmethod
    def start(agency: Agency, show_reasoning: bool = False, reload: bool = False) -> None:
        terminal.start(agency, show_reasoning, reload)
