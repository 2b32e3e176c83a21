"""The events that a server has sent of a run, kept so that a reader can pick up where it was."""

from dataclasses import dataclass, field


@dataclass(slots=True)
class Feed:
    """Append to `events` during the run's turn, and they are saved with the run."""

    earlier: int = 0
    """How many came before `events`. The run's first has the number 1."""
    events: list[bytes] = field(default_factory=list[bytes])
    """Each is one line of JSON."""
    saved: int = 0
