"""Build the result of a recorded run again, for a request that repeats its idempotency key."""

from typing import Any

from agents import AgentOutputSchemaBase
from pydantic import TypeAdapter

from agency_swarm.coded import CodedAgent
from agency_swarm.exceptions import RunError
from agency_swarm.history.items import encode, texts_of
from agency_swarm.records import RunRecord

from .events import Watcher
from .invocation import Invocation
from .ledger import Ledger
from .recording import state_of
from .request import Home, Options
from .result import AgencyResult
from .shared import Run
from .state import agent_named


def rebuild_result(
    home: Home, record: RunRecord, options: Options, watcher: Watcher | None
) -> AgencyResult:
    """Nothing is called or saved. Raise RunError if the run failed or was cancelled."""
    if record.status not in ("completed", "waiting"):
        error = RunError(
            f"The run with this idempotency_key, {record.run_id}, has the status {record.status} "
            f"({record.error or 'no error'}). Check what it did, then use a new key to try again."
        )
        vars(error).update(run_id=record.run_id, usage=record.usage)
        raise error
    run = Run(home, options, watcher, record=record)
    run.meter.add(record.usage)
    ledger = Ledger(run, agent_named(home, record.agent), options.caller)
    ledger.emit_recorded_items()
    state = state_of(record, home) if record.status == "waiting" else None
    top = Invocation(ledger, (), None)
    return AgencyResult(top, _parse_output(ledger, record), ledger.count_input_items(), state)


def _parse_output(ledger: Ledger, record: RunRecord) -> Any:
    output_type = ledger.speaker.output_type
    is_structured = not isinstance(record.final_output, str | None)
    if not is_structured or output_type is None or isinstance(ledger.speaker, CodedAgent):
        return record.final_output
    if isinstance(output_type, AgentOutputSchemaBase):
        last_reply = next(item for item in reversed(ledger.items) if item.get("role"))
        return output_type.validate_json("".join(texts_of(last_reply)))
    return TypeAdapter[Any](output_type).validate_json(encode(record.final_output))
