"""Keep the workspace's memory and autosaved runs in step with a thread's deletion and forks."""

import asyncio
from collections.abc import Iterable, Sequence
from typing import Any

from agents import Agent

from agency_swarm.coded import CodedAgent
from agency_swarm.history.items import Item
from agency_swarm.history.record import find_refused_inputs
from agency_swarm.records import Address, RunFilter
from agency_swarm.store import Store
lazy from agency_swarm.abilities import provenance
lazy from agency_swarm.abilities.memory import Memory
lazy from agency_swarm.abilities.workspace import list_agent_directories

from .request import Home
from .scenes import abilities_of, get_thread_source_id


async def delete_thread(home: Home, store: Store, address: Address) -> None:
    """Delete the thread from `store`, with what the workspace holds from its turns."""
    thread_key = provenance.get_thread_key(home.agency_name, address)
    source_ids = {get_thread_source_id(home, address)}
    if await asyncio.to_thread(list_agent_directories, address.user):
        # First, since version 1 entries can be matched only while the thread exists.
        items = await home.thread.everything()
        inherited_ids = set(provenance.read_fork_info(thread_key).inherited_ids)
        own_items = [item for item in items if item.get("agent_run_id") not in inherited_ids]
        own_ids = await _collect_source_ids(store, address, own_items)
        await asyncio.to_thread(
            provenance.delete_by_source, address.user, source_ids | own_ids, own_items
        )
    await store.delete(address)
    # A turn that was running has added its entries since.
    await asyncio.to_thread(provenance.delete_by_source, address.user, source_ids, ())
    provenance.delete_fork_info(thread_key)


async def record_fork(
    home: Home, store: Store, source: Address, fork: Address, items: Sequence[Item], length: int
) -> None:
    """Record that `fork` has only the first `length` of `items`. The caller has its turn."""
    # The fork may have a message without the feedback that hides it from models.
    hidden_ids = await store.thread(source).read_unchecked_inputs()
    hidden_ids |= find_refused_inputs(items[length:])
    inherited_ids = provenance.collect_agent_run_ids(items[:length])
    store.thread(fork).set_unchecked_inputs(hidden_ids & inherited_ids)
    if not (
        _has_memory(home.team.agents.values())
        or await asyncio.to_thread(list_agent_directories, source.user)
    ):
        return
    source_info = provenance.read_fork_info(provenance.get_thread_key(home.agency_name, source))
    discarded_ids = await _collect_source_ids(store, source, items[length:])
    info = provenance.ForkInfo(
        inherited_ids=sorted(inherited_ids),
        discarded_ids=sorted(discarded_ids.union(source_info.discarded_ids)),
    )
    fork_key = provenance.get_thread_key(home.agency_name, fork)
    await asyncio.to_thread(provenance.write_fork_info, fork_key, info)


async def _collect_source_ids(store: Store, address: Address, items: Sequence[Item]) -> set[str]:
    """Return the `agent_run_id`s of `items`, and of the members that ran in their turns."""
    ids = provenance.collect_agent_run_ids(items)
    run_filter = RunFilter(user=address.user, thread_id=address.thread_id)
    for record in await store.runs(run_filter) if ids else ():
        inputs = [step for step in record.steps if step.kind == "input"]
        if inputs and inputs[0].data["agent_run_id"] in ids:
            ids.update(step.data["agent_run_id"] for step in inputs if not step.in_thread)
    return ids


def _has_memory(agents: Iterable[Agent[Any]]) -> bool:
    return any(
        any(isinstance(ability, Memory) for ability in abilities_of(agent))
        or (isinstance(agent, CodedAgent) and _has_memory(agent.cast()))
        for agent in agents
    )
