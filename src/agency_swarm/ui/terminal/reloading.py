"""Start the program again when its files are edited, in the same chat."""

import json
import os
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple, NoReturn

_VARIABLE = "AGENCY_SWARM_RELOADED"
_SUFFIXES = (".py", ".md", ".yaml", ".yml")
# A script may lie in a home folder, with a million files beneath it.
_MOST_FOLDERS = 500


class Place(NamedTuple):
    """Where the user was."""

    chat: str
    recipient: str | None
    draft: str
    show_reasoning: bool


class Restart(BaseException):
    def __init__(self, draft: str) -> None:
        self.draft = draft


def restart(place: Place) -> NoReturn:
    environment = os.environ | {_VARIABLE: json.dumps(place)}
    command = [sys.executable, *sys.orig_argv[1:]]
    script: str | None = getattr(sys.modules["__main__"], "__file__", None)
    if script and sys.argv[0] in command[1:]:
        # The program may have changed its working directory.
        command[command.index(sys.argv[0], 1)] = script
    sys.stdout.flush()
    if sys.platform == "win32":
        sys.exit(subprocess.call(command, env=environment))
    os.execve(sys.executable, command, environment)


def carried_over() -> Place | None:
    given = os.environ.pop(_VARIABLE, None)
    return Place(*json.loads(given)) if given else None


class Watch:
    def __init__(self, root: Path) -> None:
        self.idle_since = time.time()
        """When the last reply ended."""
        self._root = root
        self._known = set[Path]()
        self._edited: list[Path] = []
        self._changed = deque[Path | OSError]()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._watch, daemon=True)

    @property
    def has_news(self) -> bool:
        return bool(self._changed)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        self._thread.join()

    def edited(self) -> str | None:
        """Return a file that calls for a restart. Raises if the program could not start again."""
        if not self._changed:
            return None
        found = self._edited
        while self._changed:
            if isinstance(change := self._changed.popleft(), OSError):
                raise change
            # A file that appeared during a reply is an agent's work, and no part of the program.
            new = change.is_file() and change.stat().st_mtime > self.idle_since
            if new or change in self._known:
                found.append(change)
        for file in found:
            if file.suffix == ".py" and file.is_file():
                compile(file.read_bytes(), file, "exec", dont_inherit=True)
        return str(found[-1].relative_to(self._root)) if found else None

    def _watch(self) -> None:
        import watchfiles

        try:
            folders = list(islice(_folders(self._root), _MOST_FOLDERS))
            self._known = {file for folder in folders for file in folder.iterdir()}
            for changes in watchfiles.watch(  # pyright: ignore[reportUnknownMemberType]
                *folders,
                watch_filter=lambda _, name: _is_source(Path(name)),
                stop_event=self._stopping,
                recursive=False,
                ignore_permission_denied=True,
            ):
                self._changed.extend([Path(name) for _, name in changes])
        except OSError as error:
            self._changed.append(error)


def _is_source(file: Path) -> bool:
    return file.suffix.lower() in _SUFFIXES and not file.name.startswith(".")


def _folders(root: Path) -> Iterator[Path]:
    """The nearest come first. Hidden folders, caches and environments are left out."""
    waiting = deque([root])
    while waiting:
        folder = waiting.popleft()
        if not os.access(folder, os.R_OK | os.X_OK):
            continue
        if folder == root or not (folder / "pyvenv.cfg").exists():
            yield folder
            waiting += [
                Path(entry)
                for entry in os.scandir(folder)
                if entry.is_dir(follow_symlinks=False)
                and not entry.name.startswith((".", "__pycache__", "node_modules"))
            ]
