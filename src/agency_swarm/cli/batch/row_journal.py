"""Save an unfinished row's steps, so that the next command repeats none of its tool calls."""

import uuid
from collections.abc import Callable, Sequence
from dataclasses import asdict
from typing import Any

from pydantic import TypeAdapter
from pydantic_core import from_json

from agency_swarm.context import json_context
from agency_swarm.history.items import call_id_of, encode
from agency_swarm.records import Step
from agency_swarm.run.request import RunProgress

_STEPS = TypeAdapter(list[Step])


class RowJournal:
    """Each run of the row writes entries with its journal id and the index of their first step.

    A row that calls no tool writes none.
    """

    def __init__(self, entries: Sequence[dict[str, Any]] = ()) -> None:
        """`entries` are those that earlier commands wrote for this row, in order."""
        self.id: str = entries[0]["journal"] if entries else uuid.uuid4().hex
        steps: list[Any] = []
        for entry in entries:
            steps[entry["first_step"] :] = entry["steps"]
        self.earlier_progress = (
            RunProgress(_STEPS.validate_python(steps), entries[-1]["context"]) if entries else None
        )
        self._saved_step_count = 0

    def save(self, write_entry: Callable[[dict[str, Any]], None], progress: RunProgress) -> None:
        step = progress.steps[-1]
        is_call = "calling" in step.data or any(map(call_id_of, step.items))
        has_calls = self._saved_step_count > 0 or self.earlier_progress is not None
        if is_call or (has_calls and step.kind in ("tool", "handoff", "end")):
            entry = {
                "journal": self.id,
                "first_step": self._saved_step_count,
                "steps": list(map(asdict, progress.steps[self._saved_step_count :])),
                "context": json_context(progress.context, quiet=True),
            }
            write_entry(from_json(encode(entry)))
            self._saved_step_count = len(progress.steps)
