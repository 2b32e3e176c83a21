"""An IPython kernel in a child process. It blocks, so that it belongs to no event loop."""

import os
import re
import secrets
import shutil
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from queue import Empty
from subprocess import DEVNULL
from typing import Any

from jupyter_client.blocking.client import BlockingKernelClient

from .child import Child
from .excerpt import Excerpt

_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_POLL_SECONDS = 0.05
_START_SECONDS = 60


class KernelEnded(Exception):
    pass


@dataclass
class Cell:
    """What some code has produced so far."""

    output: Excerpt = field(default_factory=Excerpt)
    result: str = ""
    error: str = ""


class Kernel:
    def __init__(self, env: Mapping[str, str] | None = None) -> None:
        self._folder = Path(tempfile.mkdtemp(prefix="kernel-"))
        self._in_use = threading.Lock()
        self._owner = os.getpid()
        self._ready = False
        self.closed = False
        file = str(self._folder / "connection.json")
        self._client: Any = BlockingKernelClient(connection_file=file)
        self._client.session.key = secrets.token_hex(32).encode()
        if sys.platform != "win32":
            # Any local user could listen on a port. These sockets are in a private folder.
            self._client.transport, self._client.ip = "ipc", str(self._folder / "s")
        self._client.write_connection_file()
        self._child = Child(
            [sys.executable, "-m", "ipykernel_launcher", "-f", file],
            # IPython's own folder holds a history of all code, which any kernel can read.
            env={**(env or {}), "IPYTHONDIR": str(self._folder)},
            stdout=DEVNULL,
            stderr=DEVNULL,
        )

    def execute(self, code: str, cell: Cell, seconds: float, silent: bool = False) -> None:
        """Fill in `cell`, or raise TimeoutError or KernelEnded. Starting up is not timed."""
        with self._in_use:
            if self.closed:
                raise KernelEnded
            if not self._ready:
                self._connect()
            request = self._client.execute(
                code, silent=silent, allow_stdin=False, stop_on_error=False
            )
            for message in self._messages(seconds):
                if message and message["parent_header"].get("msg_id") == request:
                    if message["content"].get("execution_state") == "idle":
                        break
                    _note(cell, message["msg_type"], message["content"])
            while self._client.shell_channel.msg_ready():
                self._client.shell_channel.get_msg()

    def close(self) -> None:
        if self._owner != os.getpid():
            return
        self.closed = True
        self._child.kill()
        with self._in_use:
            self._client.cleanup_connection_file()
            self._client.context.destroy(linger=0)
            shutil.rmtree(self._folder, ignore_errors=True)

    def _connect(self) -> None:
        """Ask until an answer is broadcast: what a kernel prints before then is lost."""
        with suppress(TimeoutError):
            for message in self._messages(_START_SECONDS):
                if message:
                    self._ready = True
                    return
                self._client.kernel_info()
        raise KernelEnded

    def _messages(self, seconds: float) -> Iterator[dict[str, Any] | None]:
        """Yield each broadcast, and None whenever there has been none for a moment."""
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            if self.closed or self._child.process.poll() is not None:
                raise KernelEnded
            try:
                yield self._client.iopub_channel.get_msg(timeout=_POLL_SECONDS)
            except Empty:
                yield None
        raise TimeoutError


def _note(cell: Cell, kind: str, content: dict[str, Any]) -> None:
    if kind == "stream":
        cell.output.add(_COLOUR.sub("", content["text"]))
    elif kind == "display_data":
        cell.output.add(content["data"].get("text/plain", "") + "\n")
    elif kind == "execute_result":
        cell.result = str(Excerpt(content["data"].get("text/plain", "")))
    elif kind == "error":
        trace = "\n".join(content["traceback"]) or f"{content['ename']}: {content['evalue']}"
        cell.error = str(Excerpt(_COLOUR.sub("", trace)))
