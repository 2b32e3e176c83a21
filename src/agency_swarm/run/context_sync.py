"""Hand a run's changes to its context over to the thread."""

from typing import Any

from agency_swarm.context import unshared

from .request import Home, Options

_MISSING = object()


class RunContext:
    """Only changes are handed over, so a run that waited does not undo what later turns set."""

    def __init__(self, home: Home, options: Options) -> None:
        self._thread = home.thread
        self._thread_values = home.user_context
        self._overridden = set(options.context_override or ())
        self._saved = {k: v for k, v in home.user_context.items() if k not in self._overridden}
        self.values: dict[str, Any] = {
            **unshared(home.first_context or {}),
            **home.user_context,
            **(options.context_override or {}),
        }

    def save(self) -> None:
        """Apply the changes since the last call, so that the thread's next save includes them."""
        if not (self.values or self._saved):
            return
        values = self.values.copy()
        for key in self._saved.keys() - values.keys():
            self._thread_values.pop(key, None)
        for key, value in values.items():
            if key not in self._overridden and self._saved.get(key, _MISSING) is not value:
                self._thread_values[key] = value
        self._saved = {key: value for key, value in values.items() if key not in self._overridden}
        # A value may also have been modified in place.
        self._thread.mark_context_changed()
