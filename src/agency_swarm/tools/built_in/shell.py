"""Run shell commands."""

import shlex
from pathlib import Path
from typing import ClassVar

from pydantic import Field

from agency_swarm.blocking import TurnLock

from .command import execute, shell_command
from .workspace import SHELL_DIRECTORIES_KEY, StatefulTool


class PersistentShellTool(StatefulTool):
    """Run a shell command and return its output.

    Each command gets a new shell with no input, so variables do not carry over. The working
    directory does: change it with a command that is only `cd <folder>`.
    """

    command: str = Field(description="The command line.")

    timeout_seconds: ClassVar[float] = 300

    async def run(self) -> str:
        async with self._own(TurnLock):
            start = str(Path.cwd())
            folder = str(self._get_working_directory())
            if not Path(folder).is_dir():
                self._move_to(start)
                problem = f"Error: {folder} no longer exists, so the command was not run."
                return f"{problem}\n\n**Working Directory:** `{start}`"
            moves = _is_lone_cd(self.command)
            outcome = await execute(
                shell_command(self.command, moves), folder, self.timeout_seconds, self._get_env()
            )
            if moves and outcome.code == 0:
                folder, outcome.output = outcome.output, ""
                self._move_to(folder)
        sections = [
            outcome.output and f"**Output:**\n```\n{outcome.output}\n```",
            outcome.errors and f"**Stderr:**\n```\n{outcome.errors}\n```",
            f"**Exit Code:** {outcome.code}" if outcome.code else "",
            f"**Working Directory:** `{folder}`",
        ]
        if outcome.code is None:
            seconds = self.timeout_seconds
            sections.insert(0, f"Error: the command timed out after {seconds:g} s and was killed.")
        return "\n\n".join(filter(None, sections))

    def _move_to(self, folder: str) -> None:
        context = self._thread_context
        # A new dict, since the old one may have come from a caller who gives it to other threads.
        directories = {**context.get(SHELL_DIRECTORIES_KEY, {}), self._agent_name: folder}
        context.set(SHELL_DIRECTORIES_KEY, directories)


def _is_lone_cd(command: str) -> bool:
    lexer = shlex.shlex(command.strip(), punctuation_chars=";&|\n")
    lexer.whitespace = " \t"
    try:
        return next(lexer, None) == "cd" and not any(word[0] in ";&|\n" for word in lexer)
    except ValueError:
        return False
