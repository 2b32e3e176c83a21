"""Run Python code, keeping its variables."""

import os
import threading
import weakref
from collections.abc import Callable, Mapping
from pathlib import Path

from pydantic import Field

from agency_swarm.blocking import TurnLock
from agency_swarm.tools.threads import in_own_thread

from .kernel import Cell, Kernel, KernelEnded
from .workspace import StatefulTool

_ENTER = "get_ipython()._left = __import__('os').getcwd(); __import__('os').chdir({!r})"
_LEAVE = "__import__('os').chdir(get_ipython()._left)"
_LOST = "The kernel was restarted, and its variables are gone."


class _Seat:
    """One agent's kernel on one thread. It ends with the thread, or when long unused."""

    def __init__(self) -> None:
        self.turns = TurnLock()
        self.kernel: Kernel | None = None
        self._close: Callable[[], object] = lambda: None
        self._idle: threading.Timer | None = None

    def take(self, env: Mapping[str, str]) -> tuple[Kernel, bool]:
        """Return a kernel, and whether it replaces one that ended without the model being told."""
        if self._idle:
            self._idle.cancel()
        if self.kernel and not self.kernel.closed:
            return self.kernel, False
        replaces, self.kernel = self.kernel is not None, Kernel(env)
        self._close = weakref.finalize(self, self.kernel.close)
        return self.kernel, replaces

    def leave(self, idle_seconds: float) -> None:
        self._idle = threading.Timer(idle_seconds, self._close)
        self._idle.daemon = True
        self._idle.start()

    def end(self) -> None:
        self._close()


class IPythonInterpreter(StatefulTool):
    """Run Python code in IPython. Variables and imports last from one call to the next.

    Returns what the code prints and the value of its last expression. `await` works at the top
    level.
    """

    code: str = Field(description="The Python code.")
    working_dir: str | None = Field(default=None, description="A folder to run this call in.")
    timeout: float = Field(
        default=60, gt=0, description="Seconds after which the kernel restarts, losing variables."
    )

    async def run(self) -> str:
        folder = Path(self.working_dir).expanduser().absolute() if self.working_dir else None
        if folder and not folder.is_dir():
            return f"Error: there is no folder {folder}, so the code was not run."
        env = self._get_env()
        # Tools with different variables must not share a kernel, whose environment is fixed.
        seat = self._own(_Seat, variant=frozenset(env.items()))
        cell, seconds = Cell(), self._seconds()
        async with seat.turns:
            kernel, replaces = seat.take(env)
            try:
                await in_own_thread(lambda: self._execute(kernel, folder, cell, seconds))
            except (TimeoutError, KernelEnded) as error:
                seat.end()
                seat.kernel = None
                late = isinstance(error, TimeoutError)
                cause = f"The code timed out after {seconds:g} s." if late else "The kernel died."
                cell.error = f"{cause} {_LOST}"
            except BaseException:
                seat.end()
                raise
            else:
                seat.leave(getattr(self.ToolConfig, "kernel_idle_seconds", 3600))
        output = str(cell.output)
        sections = [
            f"Note: {_LOST}" if replaces else "",
            output and f"Output:\n{output}",
            cell.result and f"Result: {cell.result}",
            cell.error and f"Error: {cell.error}",
        ]
        return "\n\n".join(filter(None, sections)) or "The code ran, with no output."

    def _execute(self, kernel: Kernel, folder: Path | None, cell: Cell, seconds: float) -> None:
        if folder:
            kernel.execute(_ENTER.format(str(folder)), cell, seconds, silent=True)
        if not cell.error:
            kernel.execute(self.code, cell, seconds)
        if folder:
            kernel.execute(_LEAVE, Cell(), seconds, silent=True)

    def _seconds(self) -> float:
        if "timeout" in self.model_fields_set:
            return self.timeout
        configured = getattr(self.ToolConfig, "kernel_timeout_seconds", None)
        return float(configured or os.environ.get("PERSISTENT_SHELL_TIMEOUT") or self.timeout)
