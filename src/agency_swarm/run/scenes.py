"""Apply the abilities of the agents that speak in one invocation."""

import logging
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from agents import Agent, Tool

from agency_swarm.context import user_named_in
from agency_swarm.history.conversation import Conversation
from agency_swarm.history.encoded import EncodedInput
from agency_swarm.history.items import latest_user_texts, message
from agency_swarm.history.mend import Dialect
from agency_swarm.records import Address

from .ledger import Ledger
from .request import Home

if TYPE_CHECKING:
    from agency_swarm.abilities import Ability, Scene
    from agency_swarm.abilities.base import Status

logger = logging.getLogger(__name__)


def abilities_of(agent: Agent[Any]) -> Sequence[Ability]:
    return getattr(agent, "abilities", ())


def get_thread_source_id(home: Home, address: Address) -> str:
    """Unnamed agencies share a workspace and may share thread ids, but seldom an entry point."""
    from agency_swarm.abilities.provenance import get_thread_key

    return get_thread_key(home.agency_name or (home.entry_point and home.entry_point.name), address)


def equipped(scene: Scene, tools: list[Tool]) -> list[Tool]:
    for ability in abilities_of(scene.agent):
        tools = ability.tools(scene, tools)
    return tools


def added_instructions(scene: Scene) -> list[str | None]:
    return [ability.instructions(scene) for ability in abilities_of(scene.agent)]


def opening_of(scene: Scene, dialect: Dialect) -> EncodedInput:
    def opening() -> Conversation:
        return Conversation(i for each in abilities_of(scene.agent) for i in each.opening(scene))

    return scene.kept(opening_of, opening).input(dialect)


class Scenes:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._scenes: dict[int, Scene] = {}

    def of(self, agent: Agent[Any]) -> Scene | None:
        """Return None for an agent with no abilities."""
        if id(agent) not in self._scenes and abilities_of(agent):
            self._scenes[id(agent)] = self._new(agent)
        return self._scenes.get(id(agent))

    async def prepared(self, agent: Agent[Any]) -> Scene | None:
        first = id(agent) not in self._scenes
        if (scene := self.of(agent)) and first:
            for ability in abilities_of(agent):
                await ability.prepare(scene)
        return scene

    def steer(self, scene: Scene) -> None:
        for ability in abilities_of(scene.agent):
            if text := ability.steer(scene):
                self._ledger.record("note", [message("system", text, "steering")], steering=True)

    @property
    def are_satisfied(self) -> bool:
        scene = self.of(self._ledger.speaker)
        return scene is None or all(each.is_satisfied(scene) for each in abilities_of(scene.agent))

    @property
    def in_use(self) -> bool:
        """Whether anyone is to be told of the end. A replay of a recorded run leaves no trace."""
        ledger = self._ledger
        return (
            bool(self._scenes or abilities_of(ledger.addressee))
            and not ledger.run.options.rehearsal
        )

    async def end(self, status: Status, text: str) -> None:
        from agency_swarm.abilities import Outcome

        ledger, run = self._ledger, self._ledger.run
        transcript = [item for step in run.journal.within(ledger.path) for item in step.items]
        outcome = Outcome(status, text, run.meter.totals(), transcript)
        self.of(ledger.addressee)
        for scene in self._scenes.values():
            for ability in abilities_of(scene.agent):
                try:
                    await ability.after(scene, outcome)
                except Exception as error:
                    kind, name = type(ability).__name__, scene.agent.name
                    logger.warning("%s failed for %s: %s", kind, name, error)

    def _new(self, agent: Agent[Any]) -> Scene:
        from agency_swarm.abilities import Scene
        from agency_swarm.abilities.provenance import get_thread_key

        ledger, run = self._ledger, self._ledger.run
        first = run.journal.at(ledger.path)[0]
        task = "\n".join(latest_user_texts(first.items))
        id, history = first.data["agent_run_id"], ledger.conversation.items
        user = run.user or user_named_in(run.context_for(agent))
        runs = [run]
        while runs[-1].parent:
            runs.append(runs[-1].parent)
        outermost = runs[-1]
        agency = next(filter(None, (each.home.agency_name for each in runs)), None)
        homes = [(each.trunk or each).home for each in runs]
        threads = [(home, home.address) for home in homes if home.address and home.address.listed]
        turn_ids = [each.journal.at("")[0].data["agent_run_id"] for each in runs]
        rehearsal = run.options.rehearsal
        # Read from the journal, since another process may be resuming the run.
        where = outermost.journal.at("")[0].data
        steps = run.journal.at(ledger.path)
        return Scene(
            *(agent, user, run.id, id, task, ledger.items, history, steps, ledger.publish),
            is_guest=user is None and "served" in where,
            agency=agency,
            compartment=where.get("compartment"),
            source_ids=[*(get_thread_source_id(*thread) for thread in threads), *turn_ids],
            thread_keys=[get_thread_key(home.agency_name, address) for home, address in threads],
            replay_start_time=rehearsal.recorded_start_time if rehearsal else None,
        )
