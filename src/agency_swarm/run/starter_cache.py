"""Answer a chat's stock opening line from disk."""

import asyncio
import hashlib
import json
import logging
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from agents import Agent, FunctionTool

from agency_swarm.definition import AgentDefinition, options_of
from agency_swarm.history.items import (
    Item,
    answered_id_of,
    call_id_of,
    encode,
    handoff_target_of,
    texts_of,
    without_metadata,
)
from agency_swarm.models import substitutes
from agency_swarm.models.events import events_of
from agency_swarm.models.settings import model_name
from agency_swarm.models.wire import output_item, stream_event
from agency_swarm.paths import chats_folder, write_whole

from .invocation import Invocation
from .ledger import Ledger
from .request import Home
from .stand_in import output_schema_of

logger = logging.getLogger(__name__)

_REPLAYABLE = ("message", "function_call", "function_call_output")


@dataclass
class Starter:
    prompt: str
    file: Path
    fingerprint: str

    async def answer(self, top: Invocation) -> Any:
        if items := await asyncio.to_thread(self._read):
            return await top.answer(lambda: _replay(top.ledger, items))
        output = await top.answer()
        if _is_reusable(top):
            said = top.run.home.thread.record.items[1:]
            # Reasoning and hosted calls are sealed to their ids, which a replay must renew.
            items = [item for item in said if item["type"] in _REPLAYABLE]
            await asyncio.to_thread(self._write, top.ledger.addressee.name, items)
        return output

    def _read(self) -> list[Item] | None:
        try:
            entry = json.loads(self.file.read_bytes())
            return entry["items"] if entry["metadata"]["fingerprint"] == self.fingerprint else None
        except OSError, ValueError, LookupError, TypeError:
            return None

    def _write(self, agent: str, items: list[Item]) -> None:
        metadata = {"fingerprint": self.fingerprint, "source": "live"}
        entry = {"prompt": self.prompt, "agent": agent, "items": items, "metadata": metadata}
        try:
            self.file.parent.mkdir(parents=True, exist_ok=True)
            write_whole(self.file, encode(entry), 0o600)
        except OSError as error:
            logger.warning("The starter cache was not written: %s", error)


def starter_for(ledger: Ledger, items: Sequence[Item]) -> Starter | None:
    """Return the cache entry for this message, if its answer is the same for everyone."""
    agent, run = ledger.addressee, ledger.run
    if not isinstance(agent, AgentDefinition):
        return None
    starters = agent.conversation_starters if agent.cache_conversation_starters else None
    phrases = [*(agent.quick_replies or ()), *(starters or ())]
    if not phrases or run.home.thread.record.items or len(items) != 1:
        return None
    content, options = items[0].get("content"), run.options
    texts = texts_of(items[0]) if isinstance(content, str) or len(content or ()) == 1 else []
    prompt = "".join(texts).strip().casefold()
    if items[0].get("role") != "user" or prompt not in (p.strip().casefold() for p in phrases):
        return None
    config = run.config
    personal = (
        *(options.instructions, options.context_override, options.hooks, options.caller),
        *(options.runner, config.model, config.model_settings, config.call_model_input_filter),
        *(config.input_guardrails, config.output_guardrails),
    )
    team = run.home.team
    if any(personal) or any(_is_dynamic(a) or team.added_sources(a) for a in team.agents.values()):
        return None
    folder = chats_folder() / "starter_cache"
    return Starter(prompt, folder / f"{_digest([agent.name, prompt])}.json", _fingerprint(run.home))


def _is_dynamic(agent: Agent[Any]) -> bool:
    options = options_of(agent)
    texts = (agent.instructions, agent.prompt, *(r.message for r in options.system_reminders))
    return bool(options.tool_sources or options.abilities) or any(map(callable, texts))


def _is_reusable(top: Invocation) -> bool:
    run = top.run
    steps = run.journal.steps
    calls = [item for step in steps for item in step.items if call_id_of(item)]
    states = run.home.team.runtime_states.values()
    flows = {name for state in states for name in (*state.send_message_tools, *state.handoff_flows)}
    return (
        steps[-1].kind == "model"
        and top.ledger.items[-1].get("role") == "assistant"
        and not any(
            step.status != "succeeded" or step.kind in ("feedback", "note") for step in steps
        )
        # A replay runs no tool, so it would skip its effect and give one user's result to all.
        and all(call.get("name") in flows for call in calls)
        and run.user_context == {**(run.home.first_context or {}), **run.home.user_context}
    )


def _fingerprint(home: Home) -> str:
    def code(function: Any) -> object:
        body = getattr(function, "__code__", None)
        constants = [c for c in body.co_consts if isinstance(c, str | int | float)] if body else []
        return [getattr(function, "__qualname__", ""), body and body.co_code.hex(), constants]

    def described(agent: Agent[Any]) -> object:
        schema = output_schema_of(agent)
        state = home.team.runtime_state(agent)
        return [
            *(agent.name, agent.instructions, model_name(agent.model), repr(agent.model_settings)),
            options_of(agent).llm_base_url,
            [
                [t.name, t.description, t.params_json_schema]
                if isinstance(t, FunctionTool)
                else repr(t)
                for t in (*agent.tools, *home.team.added_tools(agent))
            ],
            [[handoff.tool_name, handoff.tool_description] for handoff in state.handoffs],
            [
                code(g.guardrail_function)
                for g in (*agent.input_guardrails, *agent.output_guardrails)
            ],
            schema.json_schema() if schema and not schema.is_plain_text() else None,
            repr([getattr(agent, name, None) for name in ("system_reminders", "handoff_reminder")]),
        ]

    # A scripted answer must never be served as a real one.
    scripted = substitutes.current() is not None
    agents = [described(agent) for agent in home.team.agents.values()]
    return _digest(
        [agents, home.shared_instructions, repr([home.first_context, home.user_context]), scripted]
    )


def _digest(value: object) -> str:
    return hashlib.sha256(encode(value)).hexdigest()


def _replay(top: Ledger, cached: list[Item]) -> Any:
    """Record the cached items as if they had just been said, under new ids."""
    run, team = top.run, top.run.home.team
    call_ids = {i["call_id"]: f"call_{uuid.uuid4().hex}" for i in cached if "call_id" in i}
    ledgers: dict[str | None, Ledger] = {None: top}
    for stored in cached:
        item = without_metadata(stored)
        parent = call_ids.get(stored.get("parent_run_id"))
        if "call_id" in item:
            item["call_id"] = call_ids[item["call_id"]]
        if parent not in ledgers:
            agent = team.agents[stored["agent"]]
            ledgers[parent] = Ledger(run, agent, stored["callerAgent"], f"/{parent}", parent)
            ledgers[parent].begin([item])
            ledgers[parent].announce_speaker()
            continue
        ledger = ledgers[parent]
        if origin := stored.get("message_origin"):
            ledger.record("note", [item | {"message_origin": origin}])
        elif (target := handoff_target_of(item)) in team.agents:
            ledger.record("handoff", [item], to=target)
            ledger.announce_speaker()
        elif answered_id_of(item):
            ledger.record("tool", [item])
        else:
            _replay_reply(ledger, item)
    text = "".join(texts_of(cached[-1]))
    schema = output_schema_of(top.speaker)
    return schema.validate_json(text) if schema and not schema.is_plain_text() else text


def _replay_reply(ledger: Ledger, item: Item) -> None:
    item["id"] = f"{'fc' if 'call_id' in item else 'msg'}_{uuid.uuid4().hex}"
    if ledger.run.watcher:
        reply = {"id": f"resp_{uuid.uuid4().hex}", "status": "completed", "output": [item]}
        for event in events_of(reply):
            ledger.relay(stream_event(event))
    flows = ledger.run.home.team.runtime_state(ledger.speaker).handoff_flows
    handoffs = [item["call_id"]] if item.get("name") in flows else []
    ledger.record("model", [item], [output_item(item)], handoffs=handoffs)
