"""Errors of a run that has started. Mistakes in a call are ValueError and TypeError."""

from collections.abc import Sequence

from agents import AgentsException


class RunError(AgentsException):
    """A hook, guardrail or other code of yours raised during a run; see `__cause__`."""


class AgentLLMError(AgentsException):
    """A model call failed, or its reply was cut short. `__cause__` is the provider's error."""


class MemberTimeout(AgentsException, TimeoutError):
    """A structure's member had not answered by its deadline, and was stopped."""


class PersistenceError(AgentsException):
    """A thread could not be loaded or saved. What was stored before is untouched."""


class FileSyncError(AgentsException):
    """A file could not be uploaded, indexed or looked up at the provider."""


class StaleStateError(AgentsException):
    """A paused run was already resumed, or a newer message on its thread declined it."""


class DefinitionChangedError(AgentsException, ValueError):
    """An unfinished run needs an agent, flow, tool or member that the current code lacks.

    The message names the change. The run keeps its state, and code that has the definition can
    finish it.
    """


class IdempotencyConflictError(ValueError):
    """An `idempotency_key` was used before on this thread, for a different request."""


class IncompatibleChatHistoryError(AgentsException, RuntimeError):
    """The history holds Chat Completions tool messages, which cannot be replayed."""


class LimitExceeded(AgentsException):
    """A run went over one of its `Limits`. What it had finished is in the thread."""

    def __init__(self, limit: str, value: float, chain: Sequence[str]) -> None:
        super().__init__(limit, value, tuple(chain))
        self.limit = limit
        self.value = value
        self.chain = tuple(chain)

    def __str__(self) -> str:
        return (
            f"The run reached its limit of {self.limit}={self.value} in {' > '.join(self.chain)}. "
            f"If it needs more, pass limits=Limits({self.limit}=...)."
        )
