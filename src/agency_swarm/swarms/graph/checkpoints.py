"""`checkpoint_dir`: a run starts from the journal of the last run of the same task."""

import dataclasses
import hashlib
from pathlib import Path
from typing import Any

from agency_swarm.context import json_context
from agency_swarm.history.items import encode
from agency_swarm.records import Address, RunFilter, RunRecord, new_run_id
from agency_swarm.run.events import Watcher
from agency_swarm.run.invocation import current_invocation
from agency_swarm.run.journal import in_flight
from agency_swarm.run.request import Home, Options
from agency_swarm.run.result import AgencyResult
from agency_swarm.run.retrying import select_finished_steps
from agency_swarm.run.turn import begin_turn, checked_message

from .building import Graph


async def take_turn(
    graph: Graph,
    folder: Path,
    home: Home,
    task: str | list[Any],
    options: Options,
    watcher: Watcher | None,
) -> AgencyResult:
    from agency_swarm.store.sql import open_store

    items = checked_message(task, options)
    context, outer = options.context_override, current_invocation()
    if context and json_context(context, quiet=True) != context:
        raise ValueError(
            "With checkpoint_dir the context must be JSON, since it tells one caller's saved work "
            "from another's. Pass ids in place of objects."
        )
    asked = encode([items, options.instructions, context, outer and outer.user, graph.outline()])
    home.address = address = Address(hashlib.sha256(asked).hexdigest())
    folder.mkdir(parents=True, exist_ok=True)
    home.store = store = open_store(f"sqlite:///{folder / 'checkpoints.db'}")
    home.thread, home.remembers = store.thread(address), False
    async with home.thread.turn():
        earlier = await store.runs(RunFilter(thread_id=address.thread_id, limit=1))
        earlier_steps = earlier[0].steps if earlier else ()
        finished_steps = select_finished_steps(earlier_steps, repeats_raised=True)
        steps = [step for step in finished_steps if not step.in_thread]
        options = dataclasses.replace(options, in_flight=in_flight(steps))
        record = RunRecord(new_run_id(), address, steps=steps)
        return await begin_turn(home, items, options, watcher, record)
