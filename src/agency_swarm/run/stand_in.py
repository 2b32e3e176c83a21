"""The agent that the SDK's Runner is given in place of the user's."""

import inspect
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import lru_cache, partial, reduce
from typing import Any, cast

from agents import (
    Agent,
    AgentOutputSchema,
    AgentOutputSchemaBase,
    FunctionTool,
    Handoff,
    Model,
    ModelResponse,
    ModelRetryAdvice,
    ModelRetryAdviceRequest,
    ModelSettings,
    ModelTracing,
    RunContextWrapper,
    Tool,
)
from agents.tool_context import ToolContext

from agency_swarm.blocking import settled
from agency_swarm.definition import AgentDefinition, options_of, request_settings
from agency_swarm.files.hosted import with_code_files
from agency_swarm.history.encoded import EncodedInput
from agency_swarm.history.items import Item
from agency_swarm.models.call import ModelCall
from agency_swarm.models.settings import replaced
from agency_swarm.tools.agent_tool import AgentToolOptions, get_agent_tool_options
from agency_swarm.tools.scope import ToolScope, current_scope
from agency_swarm.tools.source import extended

from .approval_policy import has_approval_policy, record_approval_requests
from .definition_checks import check_open_calls
from .intercepting import Interceptor, intercepted, runs_in_thread, shield_thread
from .ledger import Ledger
from .scenes import Scenes, equipped

Reply = Callable[[list[Item], ModelCall], Awaitable[ModelResponse]]

_BLANK = Agent[Any]("", model_settings=ModelSettings())
_STOCK_GET_ALL_TOOLS = (Agent[Any].get_all_tools, AgentDefinition.get_all_tools)


class StandIn(Agent[Any]):
    """Has the user's agent's tools and output type, and this run's model and handoffs.

    It lasts for one run, which is why the user's agent never has to change.
    """

    def __init__(
        self,
        ledger: Ledger,
        scenes: Scenes,
        agent: Agent[Any],
        reply: Reply,
        handoffs: list[Handoff[Any, Any]],
    ) -> None:
        run = ledger.run
        self.original = agent
        self._scenes = scenes
        self._recoverable_run = run if run.record.durable or run.options.retry_from else None
        self._unchecked_ledger = ledger if ledger.resumed and agent is ledger.speaker else None
        self._repeat_policies = _build_repeat_policies(ledger, agent)
        observing = run.observer.tools(run, agent) if run.observer else None
        self._observers = [observing] if observing else []
        self._replacements = [run.options.interceptor] if run.options.interceptor else []
        self._intercepted: dict[int, tuple[Tool, Tool]] = {}
        self._added_tools = run.home.team.added_tools(agent)
        self._added_sources = run.home.team.added_sources(agent)
        endpoint = run.endpoint(agent)
        reads_files = agent is ledger.addressee or not endpoint.speaks_chat
        self._code_files = ledger.code_files if reads_files else []
        tools = [*agent.tools, *self._added_tools]
        settings = request_settings(agent, endpoint.name, tools, run.config.model_settings)
        if options_of(agent).fallback_models:
            settings = replaced(settings, {"timeout": None})  # ModelStep keeps it for each model
        # The user's agent was checked when it was built. Doing so again would be 5% of a turn.
        vars(self).update(
            vars(_BLANK),
            name=agent.name,
            model=_RunModel(reply, endpoint.model),
            model_settings=settings,
            handoffs=[*handoffs],
            output_type=output_schema_of(agent),
            tool_use_behavior=agent.tool_use_behavior,
            reset_tool_choice=agent.reset_tool_choice and settings.tool_choice is not None,
        )

    async def get_all_tools(self, run_context: RunContextWrapper[Any]) -> list[Tool]:
        tools = with_code_files(await self._offered(run_context), self._code_files)
        offered = tools
        if scene := await self._scenes.prepared(self.original):
            tools = equipped(scene, tools)
        if ledger := self._unchecked_ledger:
            self._unchecked_ledger = None
            check_open_calls(ledger, [*offered, *tools])
        intercepts_all = self._repeat_policies or self._observers or self._replacements
        if self._recoverable_run and any(map(has_approval_policy, tools)):
            intercepts_all = True
        # The tools that we build are plain functions, and report to the run themselves.
        return [
            tool if not intercepts_all and _has_plain_invoker(tool) else self._intercept(tool)
            for tool in tools
        ]

    def _intercept(self, tool: Tool) -> Tool:
        if id(tool) not in self._intercepted:
            # From the one nearest to the tool outwards.
            interceptors: list[Interceptor]
            innermost = tool
            if isinstance(tool, FunctionTool) and (options := get_agent_tool_options(tool)):
                # The journal continues the agent where it stopped, so nothing in it is repeated.
                interceptors = [partial(_call_agent_tool, options), *self._observers]
            else:
                interceptors = [shield_thread] if runs_in_thread(tool) else []
                interceptors += [*self._observers, *self._repeat_policies]
                if self._recoverable_run:
                    innermost = record_approval_requests(self._recoverable_run, tool)
            interceptors += self._replacements
            self._intercepted[id(tool)] = tool, reduce(intercepted, interceptors, innermost)
        return self._intercepted[id(tool)][1]

    async def _offered(self, run_context: RunContextWrapper[Any]) -> list[Tool]:
        agent = self.original
        tools = [*agent.tools, *self._added_tools]
        stock = type(agent).get_all_tools in _STOCK_GET_ALL_TOOLS
        # The SDK starts a task per tool and turn to ask whether it is enabled.
        if stock and not agent.mcp_servers and all(map(_always_on, tools)):
            sources = (*options_of(agent).tool_sources, *self._added_sources)
            return await extended(tools, sources, run_context, agent)
        tools = await agent.get_all_tools(run_context)
        for tool in self._added_tools:
            enabled: Any = getattr(tool, "is_enabled", True)
            if await settled(enabled(run_context, agent) if callable(enabled) else enabled):
                tools = [*tools, tool]
        return await extended(tools, self._added_sources, run_context, agent)


def _build_repeat_policies(ledger: Ledger, agent: Agent[Any]) -> list[Interceptor]:
    run, attempts = ledger.run, options_of(agent).tool_retry_attempts
    policies: list[Interceptor] = []
    if attempts > 1:
        decided = run.decisions.calls
        policies.append(
            run.tool_errors.retrying(attempts, lambda id: f"{ledger.path}/{id}" in decided)
        )
    if run.options.in_flight:
        policies.append(run.tool_errors.skip_in_flight)
    return policies


async def _call_agent_tool(
    options: AgentToolOptions, tool: FunctionTool, ctx: ToolContext[Any], arguments: str
) -> Any:
    # Not a bound method: a reference to the invocation would keep a finished run in a cycle.
    scope = cast(ToolScope, current_scope.get())
    return await scope.call_agent_tool(options, tool, ctx, arguments)


def _has_plain_invoker(tool: Tool) -> bool:
    return not isinstance(tool, FunctionTool) or inspect.isfunction(tool.on_invoke_tool)


def _always_on(tool: Tool) -> bool:
    return tool.is_enabled is True if isinstance(tool, FunctionTool) else tool.name != "tool_search"


def output_schema_of(agent: Agent[Any]) -> AgentOutputSchemaBase | None:
    kind = agent.output_type
    if kind is None or kind is str:
        return None
    return kind if isinstance(kind, AgentOutputSchemaBase) else _output_schema(kind)


@lru_cache(maxsize=256)
def _output_schema(kind: type[Any]) -> AgentOutputSchema:
    return AgentOutputSchema(kind)


class _RunModel(Model):
    """Hands the Runner's model calls to the run, which knows the history and any listener."""

    def __init__(self, reply: Reply, real: Model) -> None:
        self._reply = reply
        self._real = real

    async def get_response(
        self,
        system_instructions: str | None,
        input: Any,
        model_settings: ModelSettings,
        tools: list[Tool],
        output_schema: AgentOutputSchemaBase | None,
        handoffs: list[Handoff[Any, Any]],
        tracing: ModelTracing,
        **_: Any,
    ) -> ModelResponse:
        call = ModelCall(
            None, EncodedInput(), model_settings, tools, handoffs, output_schema, tracing
        )
        return await self._reply(input, call)

    def stream_response(self, *_: Any, **__: Any) -> AsyncIterator[Any]:
        raise TypeError("Runs stream from inside get_response; the Runner is never asked to.")

    def get_retry_advice(self, request: ModelRetryAdviceRequest) -> ModelRetryAdvice | None:
        return self._real.get_retry_advice(request)
