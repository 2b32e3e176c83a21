"""A child process that, with all it starts, never outlives the program."""

import atexit
import contextlib
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from subprocess import DEVNULL, PIPE
from typing import Any

from .environment import build_environment

# Its input closes when the program ends, even by a signal that lets no exit handler run.
_GUARD = 'read _; kill -s KILL -- "-$0"'
_living: set[Child] = set()


class Child:
    def __init__(self, command: Sequence[str], env: Mapping[str, str], **options: Any) -> None:
        """Start `command` with the allowlisted environment variables and those in `env`."""
        self.process: subprocess.Popen[Any] = subprocess.Popen(
            command, env=build_environment(env), stdin=DEVNULL, start_new_session=True, **options
        )
        self._owner = os.getpid()
        self._ended = threading.Event()
        self._guard: subprocess.Popen[bytes] | None = None
        _living.add(self)
        try:
            if sys.platform != "win32":
                guard = ["/bin/sh", "-c", _GUARD, str(self.process.pid)]
                self._guard = subprocess.Popen(
                    guard,
                    env={},
                    stdin=PIPE,
                    stdout=DEVNULL,
                    stderr=DEVNULL,
                    start_new_session=True,
                )
            threading.Thread(target=self._watch, daemon=True).start()
        except BaseException:
            self.kill()
            raise

    def kill(self) -> None:
        """End the process and its descendants."""
        if self._ended.is_set() or self._owner != os.getpid():
            return
        if sys.platform == "win32":
            tree = ["taskkill", "/F", "/T", "/PID", str(self.process.pid)]
            subprocess.run(tree, capture_output=True, check=False)
        else:
            self._signal(signal.SIGKILL)
        self._ended.set()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(1)

    def _signal(self, number: int) -> bool:
        """Return whether any process of the group was left to receive it."""
        try:
            os.killpg(self.process.pid, number)
        except ProcessLookupError, PermissionError:
            return False
        return True

    def _watch(self) -> None:
        """Let go of the group once it is empty, since its number will be used again."""
        self.process.wait()
        if self._guard:
            while self._signal(0) and not self._ended.wait(0.5):
                pass
            with self._guard:
                self._guard.kill()
        self._ended.set()
        _living.discard(self)


@atexit.register
def _kill_all() -> None:
    for child in list(_living):
        child.kill()
