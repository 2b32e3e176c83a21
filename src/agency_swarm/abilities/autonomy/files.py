"""Tools that work in an agent's own folder, and nowhere else."""

import os
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path, PurePath
from typing import Any, Literal

import regex
from agents import RunContextWrapper

from agency_swarm.abilities.base import reading_tool, scene_of
from agency_swarm.abilities.workspace import confined
from agency_swarm.files.documents import open_text
from agency_swarm.models.settings import model_name
from agency_swarm.paths import write_whole
from agency_swarm.prices import context_window
from agency_swarm.tools.built_in.command import execute, shell_command
from agency_swarm.tools.functions import function_tool

Context = RunContextWrapper[Any]

_UNKNOWN_WINDOW = 16_000
_MATCH_SECONDS = 2
_LONGEST_COMMAND_SECONDS = 3600


def create_file(ctx: Context, path: str, content: str) -> str:
    """Write a new file in your workspace. It never overwrites one."""
    if (file := _at(ctx, path)).exists():
        raise FileExistsError(f"{path} exists. Change it with update_file.")
    file.parent.mkdir(parents=True, exist_ok=True)
    with file.open("xb") as new:
        new.write(content.encode(errors="replace"))
    return f"Created {path}."


def update_file(
    ctx: Context, path: str, content: str, mode: Literal["replace", "append"] = "replace"
) -> str:
    """Replace the content of a file in your workspace, or add to its end."""
    file, data = _existing(ctx, path), content.encode(errors="replace")
    if mode == "replace":
        write_whole(file, data, file.stat().st_mode)
    else:
        with open_text(file) as text:
            if not text.encoding.startswith("utf-8"):
                raise ValueError(f"{path} is {text.encoding} text. Read it, and replace it whole.")
            deque(text, maxlen=0)  # raises unless all of it is UTF-8
        with file.open("ab") as end:
            end.write(data)
    return f"Updated {path}."


def read_file(ctx: Context, path: str, start_line: int = 1) -> str:
    """Read a text file in your workspace, from a line on."""
    with open_text(_existing(ctx, path)) as text:
        return _cut(ctx, islice(text, max(start_line - 1, 0), None), "The file has no such text.")


def list_directory(ctx: Context, path: str = ".") -> str:
    """List a folder of your workspace."""
    if not (folder := _at(ctx, path)).is_dir():
        raise NotADirectoryError(f"{path} is not a folder.")
    with os.scandir(folder) as entries:
        names = sorted(e.name + "/" * e.is_dir(follow_symlinks=False) for e in entries)
    return _cut(ctx, (f"{name}\n" for name in names), "The folder is empty.")


def delete_file(ctx: Context, path: str) -> str:
    """Delete one file in your workspace."""
    _existing(ctx, path)
    # By its own name, so that a link goes and what it points to stays.
    (_at(ctx, str(PurePath(path).parent)) / PurePath(path).name).unlink()
    return f"Deleted {path}."


def glob(ctx: Context, pattern: str, path: str = ".") -> str:
    """Find the files whose names match a pattern such as *.py, at any depth, the newest first."""
    found = sorted(_files(ctx, path, pattern), key=lambda each: -each[1].stat().st_mtime_ns)
    return _cut(ctx, (f"{name}\n" for name, _ in found), "No file matches.")


def grep(ctx: Context, pattern: str, path: str = ".", include: str = "*") -> str:
    """Find the lines that match a regular expression, in a file or a folder's `include` files."""
    wanted = regex.compile(pattern)

    def matches() -> Iterator[str]:
        for name, file in sorted(_files(ctx, path, include)):
            try:
                with open_text(file) as text:
                    for number, line in enumerate(text, 1):
                        if "\0" in line:
                            break
                        if wanted.search(line, timeout=_MATCH_SECONDS, concurrent=True):
                            yield f"{name}:{number}:{line.rstrip()}\n"
            except ValueError:
                with file.open("rb") as content:
                    if b"\0" not in content.peek():
                        yield f"{name}: not searched to its end, since it is not UTF-8.\n"

    return _cut(ctx, matches(), "No line matches.")


async def run_bash(ctx: Context, command: str, timeout_seconds: float = 60) -> str:
    """Run a shell command, starting in your workspace."""
    seconds = min(timeout_seconds, _LONGEST_COMMAND_SECONDS)
    outcome = await execute(shell_command(command), str(_root(ctx)), seconds)
    ending = f"killed after {seconds:g} s" if outcome.code is None else outcome.code
    streams = {"stdout": outcome.output, "stderr": outcome.errors}
    shown = (f"{name}:\n{_cut(ctx, [text], '', share=2)}" for name, text in streams.items())
    return "\n".join([f"exit code: {ending}", *shown])


def respond_to_user(message: str) -> str:
    """Tell the user how the work is going. They cannot answer until it is over."""
    return "Told."


TOOLS = {
    tool.name: tool
    for tool in (
        *map(reading_tool, (respond_to_user, read_file, list_directory, grep, glob)),
        *map(function_tool, (create_file, update_file, delete_file, run_bash)),
    )
}


def _root(ctx: Context) -> Path:
    # Beneath the agent's folder, so that its memory and saved runs are out of the model's reach.
    scene = scene_of(ctx)
    (root := scene.folder / "files").mkdir(parents=True, exist_ok=True)
    return root.resolve()


def _at(ctx: Context, path: str) -> Path:
    return confined(_root(ctx), path)


def _existing(ctx: Context, path: str) -> Path:
    if not (file := _at(ctx, path)).is_file():
        raise FileNotFoundError(f"{path} is not a file.")
    return file


def _files(ctx: Context, path: str, pattern: str) -> Iterator[tuple[str, Path]]:
    """Yield each file with its path from the workspace."""
    if PurePath(pattern).anchor or ".." in PurePath(pattern).parts:
        raise PermissionError(f"{pattern} reaches outside the folder.")
    root, start = _root(ctx), _at(ctx, path)
    for file in [start] if start.is_file() else start.rglob(pattern):
        if file.is_file() and file.resolve().is_relative_to(root):
            yield file.relative_to(root).as_posix(), file


def _cut(ctx: Context, pieces: Iterable[str], if_empty: str, share: int = 1) -> str:
    """Join as much as fills a quarter of the context window, at four characters to a token."""
    agent = scene_of(ctx).agent
    window = getattr(agent, "context_length", None) or context_window(model_name(agent.model) or "")
    room = limit = (window or _UNKNOWN_WINDOW) // share
    kept: list[str] = []
    for piece in pieces:
        kept.append(piece[:room])
        if (room := room - len(piece)) < 0:
            return f"{''.join(kept)}\n[Cut at {limit:,} characters. Ask for less at a time.]"
    return "".join(kept) or if_empty
