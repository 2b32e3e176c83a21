"""Say in one line why a command failed."""

import sysconfig
import traceback
from pathlib import Path

from agency_swarm.terminal_text import one_line


def explained(error: Exception) -> str:
    """If the user's own code led to it, the line begins with the place."""
    from agents import AgentsException

    places = [(each.filename, each.lineno) for each in traceback.extract_tb(error.__traceback__)]
    text, kind = str(error), type(error).__name__
    if isinstance(error, SyntaxError):
        places.append((error.filename or "", error.lineno))
        text = error.msg
    if own := [f"{file}, line {line}" for file, line in places if _is_users(file)]:
        return one_line(f"{own[-1]}: {kind}: {text}")
    if isinstance(error, AgentsException | ImportError | OSError | ValueError) and text:
        return one_line(text)
    return one_line(f"{kind}: {text} (AGENCY_SWARM_TRACEBACK=1 shows where.)")


def _is_users(file: str) -> bool:
    path, ours = Path(file), Path(__file__).parent.parent
    installed = path.is_relative_to(sysconfig.get_path("stdlib")) or "site-packages" in path.parts
    return path.is_file() and not installed and not path.is_relative_to(ours)
