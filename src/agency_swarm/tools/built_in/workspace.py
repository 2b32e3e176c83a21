"""What a built-in tool keeps between calls, for one agent on one thread."""

import weakref
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, cast

from agency_swarm.context import MasterContext
from agency_swarm.store import ThreadManager
from agency_swarm.tools.base_tool import BaseTool

SHELL_DIRECTORIES_KEY = "shell_cwds"

# Not in the context, which must stay fit for JSON, and which callers can share between threads.
_kept: dict[int, dict[object, Any]] = {}


def _kept_with[T](owner: object, key: object, make: Callable[[], T]) -> T:
    """Return what `make` made for `key`, keeping it as long as `owner` lives."""
    if id(owner) not in _kept:
        weakref.finalize(owner, _kept.pop, id(owner), None)
    entries = _kept.setdefault(id(owner), {})
    return entries[key] if key in entries else entries.setdefault(key, make())


class StatefulTool(BaseTool):
    @property
    def _thread_context(self) -> MasterContext:
        context = cast(object, self._call.context if self._call else self.context)
        if isinstance(context, MasterContext):
            return context
        # `Runner` has no threads, and its context may be anything. One usage object spans its run.
        run = self._call.usage if self._call else self
        return _kept_with(run, MasterContext, lambda: MasterContext(ThreadManager(), {}))

    @property
    def _agent_name(self) -> str:
        agent = self._call.agent if self._call else None
        return agent.name if agent else self._thread_context.current_agent_name or "default"

    def _get_env(self) -> Mapping[str, str]:
        """Return the variables that `ToolConfig.env` adds for child processes."""
        env: object = getattr(self.ToolConfig, "env", {})
        if not isinstance(env, Mapping):
            raise TypeError(
                f"{type(self).__name__}.ToolConfig.env must map variable names to values, "
                f"but it is a {type(env).__name__}."
            )
        return cast(Mapping[str, str], env)

    def _get_working_directory(self) -> Path:
        """Return the directory of this agent's shell, or that of the process before any `cd`."""
        directories = self._thread_context.get(SHELL_DIRECTORIES_KEY, {})
        return Path(directories.get(self._agent_name) or Path.cwd())

    def _resolve_path(self, path: str) -> Path:
        return self._get_working_directory() / Path(path).expanduser()

    def _own[T](self, kind: type[T], variant: object = None) -> T:
        """Return this agent's one `kind` for each `variant`, on this thread and for this user."""
        context = self._thread_context
        key = kind, variant, context.user, self._agent_name
        return _kept_with(context.thread_manager, key, kind)
