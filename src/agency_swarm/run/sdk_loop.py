"""One pass of the SDK's Runner over an invocation, with every result recorded as it appears."""

import dataclasses
from collections.abc import Coroutine, Iterable, Sequence
from typing import Any, cast

from agents import (
    Agent,
    AgentHookContext,
    AgentsException,
    FunctionTool,
    Handoff,
    HandoffInputData,
    HandoffOutputItem,
    MessageOutputItem,
    ModelResponse,
    RunContextWrapper,
    RunItem,
    Runner,
    RunResult,
    Tool,
    ToolCallOutputItem,
    Usage,
    handoff,
)
from agents.lifecycle import RunHooksBase
from agents.tool_context import ToolContext

from agency_swarm.context import MasterContext
from agency_swarm.exceptions import AgentLLMError, RunError
from agency_swarm.history.items import Item, answered_id_of, as_input, copied, without_metadata
from agency_swarm.models.call import ModelCall
from agency_swarm.models.wire import output_item
from agency_swarm.tools import SendMessage

from .approvals import PassContext, Paused
from .calls import CallTracker
from .gates import Ticket
from .guardrails import check_handoff_input
from .handoffs import record_handoff
from .hooks import hooks_named, overridden
from .ledger import Ledger
from .model_step import ModelStep
from .scenes import Scenes
from .stand_in import StandIn
from .tool_errors import SUCCEEDED, CallOutcome
from .tool_use import check_recorded_results


class Stopped(AgentsException):
    """Ends a run whose listener asked for no further turn."""


class LongPass(AgentsException):
    """Ends a pass, for another to take up its last reply's calls.

    The Runner goes over all of a pass's items on each turn, so a long one slows down.
    """


@dataclasses.dataclass
class Progress:
    """What an invocation's passes share, besides the ledger."""

    ledger: Ledger
    chain: tuple[str, ...]
    """The agents that led here, without the one now speaking."""
    instructions: str | None
    ctx: RunContextWrapper[Any]
    responses: list[ModelResponse] = dataclasses.field(default_factory=list[ModelResponse])
    held: set[str] = dataclasses.field(default_factory=set[str])
    """The calls that cannot go on: their recipients are paused, or they are still undecided."""
    scenes: Scenes = dataclasses.field(init=False)
    calls: CallTracker = dataclasses.field(init=False)

    def __post_init__(self) -> None:
        self.scenes = Scenes(self.ledger)
        self.calls = CallTracker(self.ledger)

    @property
    def full_chain(self) -> tuple[str, ...]:
        return (*self.chain, self.ledger.speaker.name)


class SDKLoop(RunHooksBase[Any, Any]):
    """Calls that a pause left open are given to the Runner as its first reply."""

    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._ledger = ledger = progress.ledger
        self._run = ledger.run
        self._replay = [
            call
            for id, call in ledger.open_calls.items()
            # The SDK's native tools cannot be kept from running again, except by this.
            if id not in progress.held
            and (id not in self._run.options.in_flight or call["type"] in _INTERCEPTED)
        ]
        if ledger.resumed and not progress.responses:
            self._replay = self._replay or ledger.unread_reply
        self._stand_ins: dict[int, StandIn] = {}
        self._handoffs: dict[int, Handoff[Any, Any]] = {}
        self._tickets: dict[str, Ticket] = {}
        self._takes_turns = False
        self._step: ModelStep | None = None
        # The SDK keeps a record of calls in the wrapper, which must not outlast the pass.
        self._ctx = PassContext(progress.ctx.context, progress.ctx.usage)
        self._ctx.tool_input = progress.ctx.tool_input
        progress.ctx = self._ctx
        self._native_calls: dict[int, str] = {}
        """The id of the running call of each native tool, by the tool's `id()`."""

    async def run(self, input: Sequence[Item]) -> RunResult:
        """Run to an answer or an interruption. `input` serves only `ctx.turn_input`."""
        ledger, run, ctx = self._ledger, self._run, self._progress.ctx
        stand_in = self._stand_in(ledger.speaker)
        for call_id in ledger.open_calls:
            run.decisions.tell(ctx, f"{ledger.path}/{call_id}", stand_in)
        options = run.options
        top = ledger.is_root
        turns = options.max_turns if top else None
        try:
            result = await Runner.run(
                stand_in,
                _for_runner(input),
                context=ctx,
                hooks=self,
                run_config=run.loop_config,
                max_turns=None if turns is None else turns - ledger.replies + bool(self._replay),
                error_handlers=options.runner.error_handlers if options.runner and top else None,
            )
        except AgentsException as error:
            self._catch_up(error.run_data.new_items if error.run_data else ())
            raise
        except Exception as error:
            if self._step and error is self._step.provider_error:
                name = ledger.speaker.name
                raise AgentLLMError(
                    f"The model call for {name} failed: {str(error) or repr(error)}"
                ) from error
            raise
        finally:
            for ticket in self._tickets.values():
                ticket.release()
            # They refer back to this. Left to the cycle collector, they cost a tenth of a run.
            self._stand_ins.clear()
        self._catch_up(result.new_items)
        self._keep_handler_answer(result)
        return result

    # What the Runner is given

    def _stand_in(self, agent: Agent[Any]) -> StandIn:
        if id(agent) not in self._stand_ins:
            declared = self._run.home.team.runtime_state(agent).handoffs
            own = [each if isinstance(each, Handoff) else handoff(each) for each in agent.handoffs]
            handoffs = [self._recording(agent, each) for each in (*own, *declared)]
            self._stand_ins[id(agent)] = StandIn(
                self._ledger, self._progress.scenes, agent, self._reply, handoffs
            )
        return self._stand_ins[id(agent)]

    def _recording(self, source: Agent[Any], real: Handoff[Any, Any]) -> Handoff[Any, Any]:
        async def invoke(ctx: RunContextWrapper[Any], arguments: str) -> StandIn:
            if self._progress.held:
                raise Paused
            return self._stand_in(await real.on_invoke_handoff(ctx, arguments))

        async def record(data: HandoffInputData) -> HandoffInputData:
            done = next(item for item in data.new_items if isinstance(item, HandoffOutputItem))
            target = cast(StandIn, done.target_agent).original
            self._catch_up(data.new_items)
            ctx = self._progress.ctx
            await record_handoff(self._ledger, real, target, dict(done.raw_item), ctx)
            if isinstance(ctx.context, MasterContext):
                ctx.context.current_agent_name = target.name
            for hooks in self._run.hooks:
                for hook in overridden(hooks, "on_handoff"):
                    await hook(ctx, source, target)
            for hook in overridden(source.hooks, "on_handoff"):
                await hook(ctx, target, source)
            await check_handoff_input(self._ledger, ctx)
            return data

        def is_enabled(ctx: RunContextWrapper[Any], _: object) -> Any:
            return cast(Any, real.is_enabled)(ctx, source)

        recording = dataclasses.replace(
            real,
            on_invoke_handoff=invoke,
            input_filter=record,
            is_enabled=is_enabled if callable(real.is_enabled) else real.is_enabled,
        )
        self._handoffs[id(recording)] = real
        return recording

    async def _reply(self, sdk_input: list[Item], call: ModelCall) -> ModelResponse:
        progress, ledger, run = self._progress, self._ledger, self._run
        self._takes_turns = any(getattr(t, "one_call_at_a_time", False) for t in call.tools)
        if self._replay:
            calls, self._replay = self._replay, []
            return ModelResponse([output_item(without_metadata(c)) for c in calls], Usage(), None)

        if ledger.open_calls:
            self._record_outputs(sdk_input)
        if progress.held:
            raise Paused
        if ledger.resumed and not progress.responses:
            await check_recorded_results(ledger, progress.ctx, call.tools)
        if not run.active or (run.watcher and run.watcher.stop_after_turn and not ledger.path):
            raise Stopped
        if scene := progress.scenes.of(ledger.speaker):
            progress.scenes.steer(scene)
        await run.home.thread.flush()

        call.handoffs = [self._handoffs[id(each)] for each in call.handoffs]
        self._step = ModelStep(ledger, progress.ctx, progress.full_chain, call, scene)
        addressed = ledger.speaker is ledger.addressee
        response = await self._step.take(progress.instructions if addressed else None)
        progress.responses.append(response)
        if ledger.open_calls:
            # A call is saved before it runs, so that a crash cannot hide a side effect.
            await run.home.thread.flush()
            if self._is_long():
                progress.ctx.usage.add(response.usage)
                await self._forward("on_llm_end", progress.ctx, response)
                raise LongPass
        return response

    def _is_long(self) -> bool:
        """In the SDK's traces, the end of a pass would show as an error."""
        ledger = self._ledger
        return (
            ledger.replies % _LONGEST_PASS == 0
            and not self._run.traced
            and all(call["type"] == "function_call" for call in ledger.open_calls.values())
        )

    # Results that reach no hook: of unknown tools, rejected calls and the SDK's native tools

    def _record_outputs(self, items: Iterable[Item]) -> None:
        for item in items:
            call_id = answered_id_of(item)
            if call_id in self._ledger.open_calls and call_id not in self._progress.held:
                outcome = self._get_outcome(call_id, item)
                is_native = item["type"] not in ("function_call_output", "mcp_approval_response")
                ran = is_native and outcome.status != "rejected"
                self._ledger.record_output(copied([item])[0], outcome, ran=ran)

    def _get_outcome(self, call_id: str, output: Item) -> CallOutcome:
        noted = self._run.tool_errors.outcomes.pop(call_id, None)
        verdict = self._run.decisions.get_verdict(f"{self._ledger.path}/{call_id}")
        if (verdict and not verdict.approved) or output.get("approve") is False:
            return CallOutcome("rejected")
        if noted:
            return noted
        if output["type"] == "function_call_output":
            # It reached no hook and did not fail, so an input guardrail refused it.
            return CallOutcome("rejected")
        return CallOutcome("failed") if output.get("status") == "failed" else SUCCEEDED

    def _catch_up(self, made: Sequence[RunItem]) -> None:
        if self._ledger.open_calls:
            outputs = (i for i in made if i.type in _OUTPUT_ITEMS)
            self._record_outputs(cast(Item, item.to_input_item()) for item in outputs)
        if extras := {i.call_id: i for i in made if isinstance(i, ToolCallOutputItem)}:
            for item in self._ledger.new_items:
                if isinstance(item, ToolCallOutputItem) and (sdk := extras.get(item.call_id)):
                    item.tool_origin, item.custom_data = sdk.tool_origin, sdk.custom_data

    def _keep_handler_answer(self, result: RunResult) -> None:
        """Record the message, if any, with which one of the `error_handlers` ended the run."""
        runner = self._run.options.runner
        last = (
            result.new_items[-1] if runner and runner.error_handlers and result.new_items else None
        )
        if isinstance(last, MessageOutputItem):
            replies = [made for response in self._progress.responses for made in response.output]
            if not any(made is last.raw_item for made in replies):
                self._ledger.record("note", [cast(Item, last.to_input_item())], [last.raw_item])

    # The Runner's hooks

    async def _forward(self, name: str, ctx: object, *arguments: object) -> None:
        agent = self._ledger.speaker
        for hook in hooks_named(name, self._run.hooks, agent):
            try:
                await hook(ctx, agent, *arguments)
            except AgentsException:
                raise
            except Exception as error:
                raise RunError(f"The {name} hook for {agent.name} failed: {error!r}") from error

    async def on_agent_start(self, context: AgentHookContext[Any], agent: StandIn) -> None:
        if self._replay or not hooks_named("on_agent_start", self._run.hooks, agent.original):
            return
        context.turn_input = as_input(self._ledger.conversation.items)
        await self._forward("on_agent_start", context)

    async def on_agent_end(self, context: AgentHookContext[Any], agent: Any, output: Any) -> None:
        if not self._progress.held:
            await self._forward("on_agent_end", context, output)

    async def on_llm_end(self, context: Any, agent: Any, response: ModelResponse) -> None:
        if self._step:
            await self._forward("on_llm_end", context, response)

    async def on_tool_start(self, context: RunContextWrapper[Any], agent: Any, tool: Tool) -> None:
        run, ledger = self._run, self._ledger
        if isinstance(context, ToolContext):
            context.agent, context.run_config = ledger.speaker, run.config
            path = f"{ledger.path}/{context.tool_call_id}"
            vars(context)["idempotency_key"] = f"{run.id}-{context.tool_call_id}"
            vars(context)["scene"] = self._progress.scenes.of(ledger.speaker)
            if self._takes_turns:
                alone = getattr(tool, "one_call_at_a_time", False)
                ticket = await run.gates.enter(agent.name, path, exclusive=alone, refuse=False)
                self._tickets[context.tool_call_id] = ticket
            call_id = context.tool_call_id
        elif call_id := self._progress.calls.find_native_call(tool, self._ctx.approval_checks):
            self._native_calls[id(tool)] = call_id
        # Otherwise this continues a delegate or an `as_tool` agent that had paused.
        if not (call_id and ledger.resumed and ledger.has_child_invocation(call_id)):
            if run.claim_pause and not isinstance(tool, SendMessage):
                run.claim_pause()
            await self._forward("on_tool_start", context, tool)
        if call_id:
            self._progress.calls.start(call_id, tool)

    def on_tool_end(  # pyright: ignore[reportIncompatibleMethodOverride]
        self, context: RunContextWrapper[Any], agent: Any, tool: Tool, result: object
    ) -> Coroutine[Any, Any, None]:
        # Not `async def`: the Runner would start that a moment later, and a cancel in between
        # would lose the result.
        paused = False
        if isinstance(context, ToolContext):
            call_id = context.tool_call_id
            paused = call_id in self._progress.held
            if ticket := self._tickets.pop(call_id, None):
                ticket.release()
            if isinstance(tool, FunctionTool) and not paused:
                self._progress.calls.record_result(call_id, result, tool.output_json_schema)
            elif not paused:
                self._progress.calls.keep_native_result(call_id, str(result))
        elif call_id := self._native_calls.pop(id(tool), None):
            self._progress.calls.keep_native_result(call_id, str(result))
        return self._after_tool(context, tool, result, paused)

    async def _after_tool(self, context: object, tool: Tool, result: object, paused: bool) -> None:
        if not paused:
            await self._run.home.thread.flush()
            await self._forward("on_tool_end", context, tool, result)


_LONGEST_PASS = 10
_INTERCEPTED = ("function_call", "mcp_approval_request")
_OUTPUT_ITEMS = ("tool_call_output_item", "mcp_approval_response_item")


def _for_runner(input: Sequence[Item]) -> Any:
    """The Runner copies a list several times over, and text not at all."""
    if len(input) == 1 and isinstance(text := input[0].get("content"), str):
        return text
    return [without_metadata(item) for item in input]
