"""Run a recorded message again, with live models and the recorded tool results."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, cast

from agents import (
    Agent,
    AgentsException,
    CodeInterpreterTool,
    FileSearchTool,
    FunctionTool,
    ImageGenerationTool,
    RunConfig,
    RunContextWrapper,
    Tool,
    ToolSearchTool,
    WebSearchTool,
)
from agents.tool_context import ToolContext

from agency_swarm.agency import Agency
from agency_swarm.context import unshared
from agency_swarm.exceptions import RunError
from agency_swarm.history.items import Item, copied, without_metadata
from agency_swarm.records import RunRecord
from agency_swarm.run.approvals import Verdict
from agency_swarm.run.continuing import decide
from agency_swarm.run.request import Options
from agency_swarm.run.turn import take_turn
from agency_swarm.store import ThreadManager
from agency_swarm.team import Team
from agency_swarm.thread import member
from agency_swarm.tools.source import ToolSource
from agency_swarm.usage import Meter

from .conduct import ToolCall, arguments_of, function_call, name_of, route, tool_calls
from .exports import Recording

_NOT_RECORDED = "Error: this call was not made, because no result is recorded for it."
# Function tools are intercepted, and the others act only within the provider.
_HARMLESS = FunctionTool | WebSearchTool | FileSearchTool | ImageGenerationTool | ToolSearchTool


@dataclass
class Replay:
    recording: Recording = field(repr=False)
    record: RunRecord
    """The new run's. It is in no store."""
    unrecorded: list[ToolCall]
    """The calls that had no recorded result. None of them ran."""
    left_out: list[str]
    """The tools that were not offered, because their calls cannot be intercepted."""
    judging: Meter = field(default_factory=Meter, repr=False)

    @property
    def final_output(self) -> Any:
        return self.record.final_output

    @property
    def route(self) -> list[str]:
        return route(self.record)

    @property
    def tool_calls(self) -> list[ToolCall]:
        return tool_calls(self.record)


async def replay(
    agency: Agency,
    recording: Recording,
    *,
    context: dict[str, Any] | None = None,
    run_config: RunConfig | None = None,
) -> Replay:
    """No tool runs, and nothing is stored. If the run fails, the result's record says why."""
    recorded = recording.record
    thread, results = _Scratch(recording.history), _Results(recorded)
    home = dataclasses.replace(
        agency.home_at(None),
        thread=thread,
        user_context={},
        address=recorded.address,
        store=None,
    )
    given = recorded.steps[0].items
    options = Options(
        home.team.find(recorded.agent) or member(home, recorded.agent),
        caller=given[0].get("callerAgent"),
        context_override=unshared(context),
        config=run_config,
        rehearsal=results,
    )
    # The turn adds its own reminder of a change of recipient.
    message = [
        without_metadata(i) for i in given if i.get("message_origin") != "recipient_reminder"
    ]
    try:
        await take_turn(home, message, options)
        while (paused := thread.paused) and (verdicts := results.verdicts(paused)):
            await decide(home, paused.run_id, verdicts, options)
    except AgentsException:
        if thread.run is None or thread.run.status != "failed":
            raise
    assert thread.run
    return Replay(recording, thread.run, results.unrecorded, sorted(results.left_out))


class _Results:
    """Each recorded result answers one call, so a refund that is asked for twice shows."""

    def __init__(self, record: RunRecord) -> None:
        self.recorded_start_time = record.steps[0].at
        self.unrecorded: list[ToolCall] = []
        self.left_out: set[str] = set()
        self._unused = tool_calls(record)
        self._matched: dict[str, ToolCall | None] = {}
        self._undecided = {approval.call_id for approval in record.approvals()}

    async def answer(self, tool: FunctionTool, ctx: ToolContext[Any], arguments: str) -> Any:
        made = {"name": tool.name, "namespace": ctx.tool_namespace, "arguments": arguments}
        call = _call(ctx.agent.name if ctx.agent else "", made, ctx.tool_call_id)
        if (found := self._match(call)) is None or found.output is None:
            self.unrecorded.append(call)
            return _NOT_RECORDED
        if isinstance(found.output, str):
            return found.output
        parts = cast(list[Item], found.output)
        return [part | {"type": part["type"].removeprefix("input_")} for part in parts]

    def answer_for(self, function: str) -> str:
        if (call := function_call(function)) not in self._unused:
            self.unrecorded.append(call)
        elif (output := self._unused.pop(self._unused.index(call)).output) is not None:
            return output
        raise RunError(f"{function} was not called, and the recorded run has no answer from it.")

    def disarmed(self, team: Team) -> Team:
        return team if isinstance(team, _Disarmed) else _Disarmed(team, self.left_out)

    def verdicts(self, paused: RunRecord) -> dict[str, Verdict]:
        """Approving runs nothing: it only lets `answer` give the result, or report the call."""
        verdicts: dict[str, Verdict] = {}
        for pending in (paused.sequel or {})["pending"]:
            call = _call(pending["agent"], pending["call"], pending["call"]["call_id"])
            found = self._match(call)
            if found and found.approved is False:
                verdicts[call.call_id] = Verdict(False, found.output, is_verbatim=True)
            elif not (found and found.call_id in self._undecided):
                verdicts[call.call_id] = Verdict(True)
        return verdicts

    def _match(self, call: ToolCall) -> ToolCall | None:
        if call.call_id not in self._matched:
            found = self._unused.pop(self._unused.index(call)) if call in self._unused else None
            self._matched[call.call_id] = found
        return self._matched[call.call_id]


def _call(agent: str, item: Item, call_id: str) -> ToolCall:
    return ToolCall(agent, name_of(item), arguments_of(item), call_id)


class _Disarmed(Team):
    """A team, with itself as every agent's last tool source."""

    def __init__(self, team: Team, left_out: set[str]) -> None:
        vars(self).update(vars(team))
        self.left_out = left_out

    def added_sources(self, agent: Agent[Any]) -> Sequence[ToolSource]:
        return [*super().added_sources(agent), self]

    async def extend(
        self, tools: list[Tool], ctx: RunContextWrapper[Any], agent: Agent[Any]
    ) -> list[Tool]:
        self.left_out |= {f"{agent.name}: {tool.name}" for tool in tools if not _is_safe(tool)}
        return list(filter(_is_safe, tools))


def _is_safe(tool: Tool) -> bool:
    if isinstance(tool, CodeInterpreterTool):
        # A container that is named, or on the network, can change what outlasts the replay.
        container = tool.tool_config["container"]
        return not isinstance(container, str) and "network_policy" not in container
    return isinstance(tool, _HARMLESS)


class _Scratch(ThreadManager):
    run: RunRecord | None = None

    def __init__(self, history: list[Item]) -> None:
        super().__init__(lambda: copied(history))

    def keep(self, run: RunRecord) -> None:
        super().keep(run)
        self.run = run
