"""A program in a real pseudo-terminal, and the screen that a person would see."""

import codecs
import contextlib
import os
import select
import subprocess
import sys
import termios
import time

import pyte

UP, DOWN, ESC, CTRL_C = "\x1b[A", "\x1b[B", "\x1b", "\x03"
# `forkpty` and `preexec_fn` can deadlock in a process that has threads, as pytest's does. So a new
# interpreter acquires the controlling terminal, and then executes the program.
LAUNCHER = "import os, sys; os.login_tty(0); os.execv(sys.argv[1], sys.argv[1:])"


class Terminal:
    def __init__(self, *arguments, cwd, rows=40, columns=100, **env):
        self.raw = ""
        self.screen = pyte.HistoryScreen(columns, rows, history=5000)
        self.screen.write_process_input = self.press
        self._stream = pyte.Stream(self.screen)
        self._decoder = codecs.getincrementaldecoder("utf-8")()
        self._master_fd, slave_fd = os.openpty()
        termios.tcsetwinsize(slave_fd, (rows, columns))
        self._process = subprocess.Popen(
            [sys.executable, "-I", "-S", "-c", LAUNCHER, sys.executable, *map(str, arguments)],
            cwd=cwd,
            env=os.environ | {"TERM": "xterm-256color", "LINES": "", "COLUMNS": ""} | env,
            stdin=slave_fd,
        )
        os.close(slave_fd)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.kill()
        os.close(self._master_fd)
        self._process.wait()

    @property
    def text(self):
        """What has scrolled away, and what is on the screen."""
        rows = [*self.screen.history.top, *map(self.screen.buffer.get, range(self.screen.lines))]
        lines = ("".join(row[x].data for x in range(self.screen.columns)) for row in rows if row)
        return "\n".join(line.rstrip() for line in lines)

    def press(self, keys):
        os.write(self._master_fd, keys.encode())

    def send(self, line):
        self.press(f"{line}\r")

    def see(self, *texts, gone=None):
        """Wait until the texts are there, in this order."""
        deadline = time.monotonic() + 25
        while not in_order(text := self.text, *texts) or (gone and gone in text):
            assert time.monotonic() < deadline, f"Waited for {texts} in:\n{text}"
            assert self._read(), f"It ended before {texts}:\n{self.text}"

    def exit_status(self):
        while self._read():
            pass
        return self._process.wait()

    def _read(self):
        """Feed pending output to the screen. Return False at the end of the output."""
        if not select.select([self._master_fd], [], [], 0.1)[0]:
            return True
        data = b""
        with contextlib.suppress(OSError):  # Linux reports a closed terminal as EIO.
            data = os.read(self._master_fd, 2**16)
        text = self._decoder.decode(data)
        self.raw += text
        self._stream.feed(text)
        return bool(data)


def in_order(text, *parts):
    for part in parts:
        if part not in text:
            return False
        text = text.partition(part)[2]
    return True
