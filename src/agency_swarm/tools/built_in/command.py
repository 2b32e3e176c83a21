"""Run one shell command, with bounded time and output."""

import asyncio
import codecs
import os
import shutil
import sys
import threading
from collections.abc import Mapping
from dataclasses import dataclass
from subprocess import PIPE
from typing import IO, cast

from agency_swarm.tools.threads import in_own_thread

from .child import Child
from .excerpt import Excerpt


def shell_command(command: str, then_directory: bool = False) -> list[str]:
    if sys.platform == "win32":
        script = f"{command}\nif ($?) {{ $PWD.Path }} else {{ exit 1 }}"
        return ["powershell", "-NoProfile", "-Command", script if then_directory else command]
    script = f"{{ {command}\n}} >/dev/null && pwd"
    return [shutil.which("bash") or "/bin/sh", "-c", script if then_directory else command]


@dataclass
class Outcome:
    output: str
    errors: str
    code: int | None
    """None after a timeout."""


async def execute(
    command: list[str], folder: str, seconds: float, env: Mapping[str, str] | None = None
) -> Outcome:
    child = Child(command, env={**(env or {}), "PWD": folder}, cwd=folder, stdout=PIPE, stderr=PIPE)
    output, errors = Excerpt(), Excerpt()
    readers = [
        threading.Thread(target=_read, args=(pipe, excerpt), daemon=True)
        for pipe, excerpt in ((child.process.stdout, output), (child.process.stderr, errors))
    ]
    code = None
    try:
        for reader in readers:
            reader.start()
        code = await asyncio.wait_for(in_own_thread(child.process.wait), seconds)
    except TimeoutError:
        pass
    finally:
        if code is None:
            child.kill()
    # A job left in the background holds the pipes open, so their end may never come.
    await in_own_thread(lambda: [reader.join(0.25) for reader in readers])
    return Outcome(str(output), str(errors), code)


def _read(pipe: IO[bytes] | None, excerpt: Excerpt) -> None:
    with cast(IO[bytes], pipe) as source:
        chunks = iter(lambda: os.read(source.fileno(), 2**16), b"")
        for text in codecs.iterdecode(chunks, "utf-8", "replace"):
            excerpt.add(text)
