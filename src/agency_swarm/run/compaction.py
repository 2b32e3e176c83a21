"""Compact a thread on request: by the provider, or with a summary that any can go on from."""

from typing import Any

from agents import Agent, UserError
from openai import OpenAIError

from agency_swarm.coded import CodedAgent
from agency_swarm.definition import request_settings
from agency_swarm.exceptions import AgentLLMError
from agency_swarm.history.encoded import EncodedInput
from agency_swarm.history.items import RETAINED, mark_sealed
from agency_swarm.models.call import ModelCall
from agency_swarm.usage import UsageTotals

from .addressing import default_recipient
from .ledger import Ledger
from .recording import complete, recording
from .request import Home, Options
from .state import agent_named
from .summarising import Summariser
from .turn import holding, open_run


async def compact(home: Home, instructions: str | None, options: Options) -> UsageTotals:
    async with holding(home.thread), open_run(home, options, None) as run:
        conversation = home.thread.record.conversation(None)
        if not conversation.items:
            return run.meter.totals()
        agent = _last_speaker(home) or default_recipient(home)
        if isinstance(agent, CodedAgent):
            raise UserError(
                f"compact() needs a model, and the chat is with {agent.name}, which has none. "
                "Start a new thread, or fork this one."
            )
        endpoint = run.endpoint(agent)
        if (compactor := endpoint.compactor()) is None:
            raise UserError(
                f"compact() needs the Responses API, which {agent.name}'s model does not use. "
                "Pass run_config=RunConfig(model=...) with an OpenAI model."
            )
        conversation.check([])
        run.start_call(endpoint.name, [agent.name])
        dialect = endpoint.dialect(request_settings(agent, endpoint.name, [], None))
        await home.thread.load_originals(None, dialect)
        try:
            items, usage = await compactor.compact(conversation.input(dialect), instructions)
        except OpenAIError as error:
            raise AgentLLMError(f"Compaction failed, and every message is kept: {error}") from error
        run.charge(agent, endpoint.name, usage)

        # The provider asks for its whole output to be replayed, so all but the last compaction
        # item is marked as belonging to that one.
        last = max(index for index, item in enumerate(items) if item.get("type") == "compaction")
        for index, item in enumerate(items):
            item.pop("created_by", None)
            if index != last:
                item["message_origin"] = RETAINED
        mark_sealed(items, endpoint.server)
        with recording(run, agent.name):
            Ledger(run, agent, None).begin(items)
            complete(run, None)
        return run.meter.totals()


async def summarise(home: Home, writer: str, instructions: str | None) -> None:
    """Sum up the user's conversation, on the model of its last speaker or else of `writer`."""
    async with holding(home.thread), open_run(home, Options(), None) as run:
        agent = _last_speaker(home) or agent_named(home, writer)
        endpoint, ledger = run.endpoint(agent), Ledger(run, agent, None)
        settings = request_settings(agent, endpoint.name, [], None)
        call = ModelCall(None, EncodedInput(), settings, [], [])
        summariser = Summariser(ledger, endpoint, call, (agent.name,))
        with recording(run, agent.name):
            ledger.begin([await summariser.whole(instructions)])
            complete(run, None)


def _last_speaker(home: Home) -> Agent[Any] | None:
    """A compaction goes under this agent's name, or it would end a sticky handoff."""
    return home.team.agents.get(home.thread.record.conversation(None).items[-1].get("agent") or "")
