"""A member's failure, as a value that is safe to put in a transcript, a prompt or an answer."""

from collections.abc import Sequence


class Failure:
    """A member's error, where the structure goes on without its answer.

    It is not a dataclass, since serializing one would include the text of `error`.
    """

    __slots__ = ("called", "error", "reason")

    def __init__(self, reason: str, error: Exception, called: Sequence[str] = ()) -> None:
        self.reason = reason
        """Has none of the exception's text, and is the same when the run is resumed."""
        self.error = error
        """The exception, which in a resumed run is a `RunError` with the recorded text."""
        self.called = called
        """The tools that the member had called, which another attempt should not repeat."""

    def __str__(self) -> str:
        return f"Error: {self.reason}"

    def __repr__(self) -> str:
        return f"Failure({self.reason!r})"


def unless_all_failed[T](outcomes: list[T | Failure]) -> list[T | Failure]:
    failures = [outcome for outcome in outcomes if isinstance(outcome, Failure)]
    if failures and len(failures) == len(outcomes):
        raise failures[0].error
    return outcomes
