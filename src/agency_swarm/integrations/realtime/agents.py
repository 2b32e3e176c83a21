"""An agency's agents as the SDK's realtime agents."""

import dataclasses
from dataclasses import dataclass
from typing import Any

from agents import Agent, FunctionTool, Handoff, RunContextWrapper, Tool, handoff
from agents.realtime import RealtimeAgent

from agency_swarm.agency import Agency
from agency_swarm.coded import CodedAgent
from agency_swarm.context import MasterContext, unshared
from agency_swarm.definition import options_of
from agency_swarm.files.folder import FilesFolder
from agency_swarm.files.shared import SharedFiles
from agency_swarm.integrations.errors import logger
from agency_swarm.run.addressing import default_recipient
from agency_swarm.run.request import Home
from agency_swarm.store import ThreadManager
from agency_swarm.thread import member
from agency_swarm.tools import SendMessage
from agency_swarm.tools.handoff import description_of
from agency_swarm.tools.source import extended


@dataclass(frozen=True)
class RealtimeAgency:
    source: Agency
    entry_agent: VoiceAgent
    """What `agents.realtime.RealtimeRunner` starts with."""
    agents: dict[str, VoiceAgent]

    def new_context(self) -> MasterContext:
        """Return the context for one call, which shares nothing with any other."""
        home = self.source.home_at(None)
        return MasterContext(
            ThreadManager(),
            home.team.agents,
            unshared(dict(home.first_context or {})),
            home.team.runtime_states,
            self.entry_agent.name,
            home.shared_instructions,
            oauth_token_path=home.oauth_token_path,
        )


class VoiceAgent(RealtimeAgent[Any]):
    def __init__(self, source: Agent[Any], home: Home) -> None:
        _check(source, home)
        self.source = source
        self.voice = options_of(source).voice
        self._home = home
        sources = (*options_of(source).tool_sources, *home.team.added_sources(source))
        self._sources = [s for s in sources if not isinstance(s, FilesFolder | SharedFiles)]
        tools = [*source.tools, *home.team.added_tools(source)]
        super().__init__(
            name=source.name,
            handoff_description=description_of(source),
            instructions=self._instructions,
            tools=list(filter(_is_callable, tools)),
            mcp_servers=source.mcp_servers,
            mcp_config=source.mcp_config,
            output_guardrails=source.output_guardrails,
        )
        lost = [tool.name for tool in tools if not _is_callable(tool)]
        lost += ["its files"] * (len(self._sources) < len(sources))
        lost += ["its abilities"] * bool(options_of(source).abilities)
        if lost:
            logger.warning("In a voice call, %s goes without %s.", source.name, ", ".join(lost))

    async def get_all_tools(self, run_context: RunContextWrapper[Any]) -> list[Tool]:
        own = await super().get_all_tools(run_context)
        return [*filter(_is_callable, await extended(own, self._sources, run_context, self.source))]

    async def _instructions(self, ctx: RunContextWrapper[Any], _: RealtimeAgent[Any]) -> str:
        own = await self.source.get_system_prompt(ctx)
        return "\n\n".join(filter(None, (self._home.shared_instructions, own)))


def to_realtime(
    agency: Agency | RealtimeAgency, agent: str | Agent[Any] | None = None
) -> RealtimeAgency:
    """Return the agents that a call can reach, starting at `agent` or the first entry point."""
    if isinstance(agency, RealtimeAgency):
        return agency if agent is None else to_realtime(agency.source, agent)
    home = agency.home_at(None)
    voices: dict[str, VoiceAgent] = {}

    def voice_of(source: Agent[Any]) -> VoiceAgent:
        if source.name not in voices:
            voices[source.name] = voice = VoiceAgent(source, home)
            for each in (*home.team.runtime_state(source).handoffs, *source.handoffs):
                each = handoff(each) if isinstance(each, Agent) else each
                if target := home.team.find(each.agent_name):
                    voice.handoffs.append(_leading_to(voice_of(target), each))
        return voices[source.name]

    return RealtimeAgency(agency, voice_of(member(home, agent) or default_recipient(home)), voices)


def _leading_to(target: VoiceAgent, original: Handoff[Any, Any]) -> Handoff[Any, Any]:
    async def on_invoke_handoff(ctx: RunContextWrapper[Any], arguments: str) -> VoiceAgent:
        await original.on_invoke_handoff(ctx, arguments)
        if isinstance(ctx.context, MasterContext):
            ctx.context.current_agent_name = target.name
        return target

    return dataclasses.replace(original, on_invoke_handoff=on_invoke_handoff, input_filter=None)


def _is_callable(tool: Tool) -> bool:
    return isinstance(tool, FunctionTool) and not isinstance(tool, SendMessage)


def _check(agent: Agent[Any], home: Home) -> None:
    if isinstance(agent, CodedAgent):
        raise ValueError(f"{agent.name} has no model, so it cannot speak. Start at an agent.")
    if agent.input_guardrails:
        raise ValueError(
            f"{agent.name} has input_guardrails, which a voice call would bypass: speech reaches "
            "the model before it is transcribed. Serve an agent without them for voice."
        )
    state = home.team.runtime_state(agent)
    if state.send_message_tools and not state.handoffs:
        raise ValueError(
            f"{agent.name} has only SendMessage flows, and a voice call moves by handoffs. "
            f"Declare them as ({agent.name}, recipient, Handoff)."
        )
