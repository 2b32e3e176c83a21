"""Go on with a run from its record: after an approval, from the queue, or after a crash."""

import json
from collections.abc import Iterable
from typing import Any

from agency_swarm.definition import options_of
from agency_swarm.exceptions import DefinitionChangedError, PersistenceError, StaleStateError
from agency_swarm.history.items import Item, call_id_of
from agency_swarm.records import RunRecord
from agency_swarm.store import ThreadManager

from .addressing import default_recipient
from .approvals import Verdict
from .invocation import Invocation
from .journal import in_flight
from .ledger import Ledger
from .limits import Limits
from .recording import decline_run, recording, state_of
from .request import Home, Options
from .result import AgencyResult
from .state import RunState, agent_named
from .turn import begin_turn, holding, open_run, resume_turn


async def decide(
    home: Home, run_id: str, verdicts: dict[str, Verdict], options: Options
) -> AgencyResult:
    """`verdicts` are by call id. The thread's turn is what lets only one approver act."""
    async with holding(home.thread):
        record, state = decided(home, run_id, verdicts)
        return await resume_turn(home, state, options, None, record)


def decided(home: Home, run_id: str, verdicts: dict[str, Verdict]) -> tuple[RunRecord, RunState]:
    """Return the waiting run, ready to be resumed. The caller has the thread's turn."""
    record = home.thread.waiting_runs.get(run_id)
    if record is None:
        raise StaleStateError(f"{run_id} is not waiting: it has been resumed, or declined.")
    state = state_of(record, home)
    waiting = {call_id_of(each.call): each for each in state.pause.pending}
    if unknown := sorted(verdicts.keys() - waiting.keys()):
        raise StaleStateError(
            f"{run_id} is not waiting for {', '.join(unknown)}. "
            f"It waits for: {', '.join(map(str, waiting))}."
        )
    # A call that is rejected or goes on waiting does not need its tool.
    not_run = {id for id in waiting if id not in verdicts or not verdicts[id].approved}
    open_calls: list[Item] = (record.sequel or {})["open_calls"]
    _check_tools(home, [call for call in open_calls if call_id_of(call) not in not_run])
    for call_id, verdict in verdicts.items():
        state.pause.decisions.decide(waiting[call_id], verdict, always=False)
    return record, state


async def cancel_waiting(thread: ThreadManager, run_id: str) -> None:
    """Decline the run's calls, unless someone has decided them by the time of the thread's turn."""
    async with holding(thread):
        if record := thread.waiting_runs.get(run_id):
            decline_run(record, thread, "the run was cancelled")


async def carry_on(home: Home, record: RunRecord) -> AgencyResult:
    """Start a queued run, or finish one whose process died. The caller has the thread's turn."""
    sequel = record.sequel or {}
    if record.steps:
        options = Options(in_flight=in_flight(record.steps))
        return await resume_turn(home, state_of(record, home), options, None, record)
    options = Options(
        agent_named(home, record.agent) if record.agent else None,
        context_override=sequel["context"],
        instructions=sequel["instructions"],
        limits=None if sequel["limits"] is None else Limits(**sequel["limits"]),
        file_ids=sequel["file_ids"],
        keeps_waiting_runs=True,
    )
    try:
        return await begin_turn(home, sequel["message"], options, None, record)
    except DefinitionChangedError, PersistenceError:
        raise
    except Exception:
        if record.steps:
            raise
        # The message was accepted, so it belongs in the thread although its run cannot start.
        agent = options.agent or default_recipient(home)
        async with open_run(home, Options(), None, record) as run:
            with recording(run, agent.name):
                Invocation(Ledger(run, agent, None), (), None).receive(sequel["message"])
                raise


def queued(items: list[Item], options: Options) -> dict[str, Any]:
    """Return what `carry_on` needs to start a run."""
    limits = options.limits and options.limits.chosen()
    given = {"instructions": options.instructions, "limits": limits, "file_ids": options.file_ids}
    return {"message": items, "context": options.context_override, **given}


def _check_tools(home: Home, calls: Iterable[Item]) -> None:
    """Refuse, leaving the run as it is, if a deploy has taken away something that it needs."""
    for call in calls:
        agent = agent_named(home, call["agent"])
        flows = home.team.runtime_state(agent)
        dynamic = options_of(agent).tool_sources or home.team.added_sources(agent)
        if call["type"] != "function_call" or call["name"] in flows.handoff_flows:
            continue
        if sending := flows.send_message_tools.get(call["name"]):
            wanted = json.loads(call["arguments"])["recipient_agent"]
            missing = None if sending.recipient_named(wanted) else f"flow to {wanted}"
        else:
            names = [tool.name for tool in (*agent.tools, *home.team.added_tools(agent))]
            known = dynamic or agent.handoffs or call["name"] in names
            missing = None if known else f"tool {call['name']}"
        if missing:
            raise DefinitionChangedError(
                f"Since this run paused, {agent.name} has lost its {missing}. Resume it with the "
                "earlier code, reject the call, or cancel the run."
            )
