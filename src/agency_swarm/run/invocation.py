"""One agent answers one message: through guardrails, tools, handoffs and delegations."""

import asyncio
import logging
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, Literal

from agents import (
    Agent,
    FunctionTool,
    InputGuardrailResult,
    InputGuardrailTripwireTriggered,
    OutputGuardrailResult,
    OutputGuardrailTripwireTriggered,
    RunContextWrapper,
    RunErrorDetails,
    RunResult,
    Usage,
    UserError,
)
from agents.tool_context import ToolContext
from pydantic_core import to_json

from agency_swarm.coded import CodedAgent, outline_of
from agency_swarm.definition import AgentDefinition, options_of
from agency_swarm.exceptions import (
    DefinitionChangedError,
    LimitExceeded,
    PersistenceError,
    StaleStateError,
)
from agency_swarm.history.hosted import preserved_searches
from agency_swarm.history.items import EPHEMERAL, Item, message, parts_of, trailing_user_messages
from agency_swarm.history.record import find_refused_inputs
from agency_swarm.tools.agent_tool import AgentToolOptions
from agency_swarm.tools.failures import ToolFailure
from agency_swarm.tools.scope import current_scope
from agency_swarm.usage import Meter

from .addressing import get_bypassed_entry_point
from .approvals import Paused, Pending
from .call_reports import describe_calls
from .gates import EndlessWait
from .guardrails import check_input, check_output, tripped
from .ledger import Ledger
from .limits import UnpricedModelError
from .request import Brief
from .sdk_loop import LongPass, Progress, SDKLoop, Stopped
from .shared import Run
from .stand_in import StandIn
from .tool_errors import build_failure
from .tool_use import FinalToolOutput

logger = logging.getLogger(__name__)

# These end the whole run. Any other failure of a delegate is its caller's to deal with.
FATAL = (
    DefinitionChangedError,
    LimitExceeded,
    PersistenceError,
    StaleStateError,
    UnpricedModelError,
    Stopped,
)
_INPUT_REFUSED = "An input guardrail refused the message."
_INPUT_NOT_CHECKED = "The input guardrails did not finish, so the message was not answered."


def current_invocation() -> Invocation | None:
    scope = current_scope.get()
    return scope if isinstance(scope, Invocation) and scope.run.active else None


class Invocation:
    def __init__(
        self,
        ledger: Ledger,
        chain: tuple[str, ...],
        instructions: str | None,
        brief: Brief | None = None,
    ) -> None:
        self.run: Run = ledger.run
        self.ledger = ledger
        self.brief = brief
        ctx = RunContextWrapper(self.run.context_for(ledger.speaker))
        self.progress = Progress(ledger, chain, instructions, ctx)
        self.calls = self.progress.calls
        self._is_checking_input = False
        for budget in self.run.budgets:
            budget.check_depth(self.progress.full_chain)
        self.input_checks: list[InputGuardrailResult] = []
        self.output_checks: list[OutputGuardrailResult] = []
        self.members_used: Meter | None = None
        """Set by a structure."""
        self.passes: list[RunResult | RunErrorDetails] = []
        self._messages_sent: Counter[str] = Counter()

    def receive(self, items: list[Item], code_files: Sequence[str] = ()) -> None:
        """Record the message. Parts flagged as ephemeral are shown to the model but not stored."""
        ledger = self.ledger
        ledger.conversation.check(items)
        if not any(EPHEMERAL in part for item in items for part in parts_of(item)):
            ledger.begin(items, code_files)
            return
        before = list(ledger.conversation.items)
        ledger.begin([_with_parts(item, ephemeral=False) for item in items], code_files)
        ledger.show_instead([*before, *(_with_parts(item, ephemeral=True) for item in items)])

    async def answer(self, cached: Callable[[], Any] | None = None) -> Any:
        """Return the final output, or raise `Paused` with the open calls noted in the run.

        `cached` gives the output in the model's place, once the input guardrails have passed.
        """
        scenes, token = self.progress.scenes, current_scope.set(self)
        try:
            self.ledger.announce_speaker()
            work, observer = self._answer(cached), self.run.observer
            output = await (observer.agent(self, work) if observer else work)
        except (Exception, asyncio.CancelledError) as error:
            if isinstance(error, Paused):
                self.run.open_calls += self.ledger.open_calls.values()
            else:
                await self._stop(error)
            if scenes.in_use:
                await scenes.end(_status_after(error), str(error))
            raise
        finally:
            current_scope.reset(token)
            self._charge_for_agent_tools()
        if scenes.in_use:
            await scenes.end(
                "refused" if tripped(self.input_checks) else "completed", as_text(output)
            )
        return output

    async def reply_to(self, item: Item) -> str:
        """Answer another agent's message, and record that it is answered."""
        if not self.ledger.resumed:
            self.receive([item])
        answer = as_text(await self.answer())
        self.ledger.record("end", [], answer=answer)
        return answer

    async def _stop(self, error: BaseException) -> None:
        """Record how far the invocation got, so that nothing that started is unaccounted for."""
        try:
            await self.calls.wait_for_tasks()
        finally:
            if isinstance(error, DefinitionChangedError):
                self.calls.close_open_calls(only_started=True)
            elif isinstance(error, asyncio.CancelledError) and self.run.record.durable:
                # This may be a shutdown, after which another process continues from the journal.
                self.run.deferred_cleanups[self.ledger.path] = self._close
            elif not isinstance(error, PersistenceError):
                self._close()

    def _close(self) -> None:
        ledger = self.ledger
        self.calls.close_open_calls()
        if text := "".join(ledger.streamed_text):
            ledger.say(text, status="incomplete")
        if self._is_checking_input:
            self._end_input_check()
            note = message("system", _INPUT_NOT_CHECKED, "input_guardrail_error")
            ledger.record("note", [note], status="incomplete")

    async def _answer(self, cached: Callable[[], Any] | None) -> Any:
        ledger = self.ledger
        if not ledger.under_way and (feedback := await self._check_input()) is not None:
            return feedback
        if cached:
            return cached()
        while True:
            output = await self._until_output()
            checks = await check_output(ledger, self.progress.ctx, output)
            if (trip := tripped(checks)) is None:
                self.output_checks = checks
                self._preserve_searches()
                return output
            agent = self._lenient(ledger.speaker)
            if agent:
                text = str(trip.output.output_info)
                ledger.record("feedback", [message("system", text, "output_guardrail_error")])
            if agent is None or ledger.rejections > agent.validation_attempts:
                raise OutputGuardrailTripwireTriggered(trip)

    def _lenient(self, agent: Agent[Any]) -> AgentDefinition | None:
        """Return `agent` if a trip becomes feedback for it. As in the SDK, `Runner` just raises."""
        plain = self.run.options.runner is not None and self.ledger.is_root
        return agent if isinstance(agent, AgentDefinition) and not plain else None

    async def _check_input(self) -> str | None:
        """Return the feedback that takes the place of an answer, if a guardrail trips."""
        ledger = self.ledger
        agents = [ledger.speaker]
        if ledger.caller is None and (entry := get_bypassed_entry_point(self.run.home, *agents)):
            agents.insert(0, entry)
        self._is_checking_input = any(each.input_guardrails for each in (*agents, self.run.config))
        if self._is_checking_input:
            # Saved with the message, so that no later turn sends it to a model after a crash.
            self.run.home.thread.unchecked_inputs.add(ledger.agent_run_id)
        await self.run.home.thread.flush()
        given = self.brief.items if self.brief else ledger.items
        for agent in agents:
            self.input_checks += await check_input(ledger, self.progress.ctx, given, agent)
            if trip := tripped(self.input_checks):
                self._end_input_check()
                return self._refuse_input(agent, trip)
        self._end_input_check()
        return None

    def _end_input_check(self) -> None:
        thread, agent_run_id = self.run.home.thread, self.ledger.agent_run_id
        self._is_checking_input = False
        if agent_run_id in thread.unchecked_inputs:
            thread.set_unchecked_inputs(thread.unchecked_inputs - {agent_run_id})

    def _refuse_input(self, owner: Agent[Any], trip: InputGuardrailResult) -> str:
        """Record the feedback, which also hides the message from models in later turns."""
        text, agent = str(trip.output.output_info), self._lenient(owner)
        flags: Item = {"keeps_refused_input": True} if options_of(owner).keep_refused_input else {}
        # To a structure, feedback would pass for the member's answer.
        if agent and not (agent.raise_input_guardrail_error or self.brief):
            origin, item_id = "input_guardrail_message", "msg_input_guardrail_guidance"
            self.ledger.say(text, origin, item_id, status="rejected", **flags)
            return text
        feedback = message("system", text if agent else _INPUT_REFUSED, "input_guardrail_error")
        self.ledger.record("note", [feedback | flags], status="rejected")
        raise InputGuardrailTripwireTriggered(trip)

    async def _until_output(self) -> Any:
        ledger, run = self.ledger, self.run
        if isinstance(ledger.speaker, CodedAgent):
            if not ledger.under_way and (self.input_checks or not self.brief):
                ledger.record(
                    "note", [], outline=None if self.brief else outline_of(ledger.speaker)
                )
            try:
                return await ledger.speaker.perform(self)
            finally:
                self._hide_input_refused_by_member()
        if run.earlier_pending:
            self._hold_undecided_calls()
        while True:
            input = trailing_user_messages(run.journal.at(ledger.path)[0].items)
            try:
                result = await SDKLoop(self.progress).run(input)
            except LongPass as ended:
                self.passes += filter(None, [ended.run_data])
                continue
            except FinalToolOutput as final:
                return final.output
            self.passes.append(result)
            pending = [self._pending(asked) for asked in result.interruptions]
            if any([run.settle_by_standing_decision(each) for each in pending]):  # noqa: C419
                continue
            if pending or self.progress.held:
                run.pending += pending
                raise Paused
            if self.progress.scenes.are_satisfied:
                return result.final_output

    def _hide_input_refused_by_member(self) -> None:
        """A structure shows earlier turns to its members, also to one that refused a message."""
        ledger = self.ledger
        if self.brief or find_refused_inputs(ledger.items):
            return
        notes = (s for s in self.run.journal.within(ledger.path) if s.kind == "note")
        if find_refused_inputs(item for step in notes for item in step.items):
            note = message("system", _INPUT_REFUSED, "input_guardrail_error")
            ledger.record("note", [note], status="rejected")

    def _hold_undecided_calls(self) -> None:
        """Keep a call that waited from the Runner, whose `needs_approval` may now let it run."""
        run = self.run
        for call_id in self.ledger.open_calls:
            pending = run.earlier_pending.get(f"{self.ledger.path}/{call_id}")
            if pending is None:
                continue
            run.settle_by_standing_decision(pending)
            if pending.key not in run.decisions.calls:
                self.progress.held.add(call_id)
                run.pending.append(pending)

    def _pending(self, asked: Any) -> Pending:
        call = self.ledger.open_calls.get(asked.call_id)
        if call is None or not isinstance(asked.agent, StandIn):
            raise UserError(
                f"{asked.name} needs approval inside a run of agents.Runner that a tool started, "
                "which cannot be resumed. List the as_tool() result itself among the agent's "
                "tools, or reach that agent through a communication flow."
            )
        return Pending.of(self.ledger.path, call, asked)

    def _preserve_searches(self) -> None:
        if notes := preserved_searches(self.ledger.items):
            self.ledger.record("note", notes)

    def _charge_for_agent_tools(self) -> None:
        """Count what `agents.Runner` used with a tool's context. It does not name the model."""
        seen, own = self.progress.ctx.usage, [r.usage for r in self.progress.responses]
        if (extra := seen.total_tokens - sum(usage.total_tokens for usage in own)) > 0:
            usage = Usage(
                requests=seen.requests - sum(usage.requests for usage in own),
                input_tokens=seen.input_tokens - sum(usage.input_tokens for usage in own),
                output_tokens=seen.output_tokens - sum(usage.output_tokens for usage in own),
                total_tokens=extra,
            )
            self.run.charge(self.ledger.speaker, None, usage)

    # What tools may ask for

    @property
    def user(self) -> str | None:
        return self.run.user

    @property
    def agency_name(self) -> str | None:
        return self.run.home.agency_name

    async def delegate(
        self, call_id: str, recipient: Agent[Any], text: str, instructions: str | None
    ) -> str:
        run, sender = self.run, self.ledger.speaker.name
        # A SendMessage subclass can send several messages for one call.
        nth = self._messages_sent[call_id]
        self._messages_sent[call_id] += 1
        path = f"{self.ledger.path}/{call_id}" + (f"/{nth}" if nth else "")
        flow = (sender, recipient.name)
        try:
            ticket = await run.gates.enter(
                (flow, run.home.thread), path, exclusive=True, refuse=True
            )
        except EndlessWait:
            reason = (
                f"{recipient.name} is waiting for your answer to an earlier message, "
                "so it cannot take this one. Answer with what you have."
            )
            self.calls.mark_failed(call_id, ToolFailure(reason))
            return f"Error: {reason}"
        try:
            if flow in run.paused_flows:
                raise Paused
            ledger = Ledger(run, recipient, sender, path, call_id)
            if ledger.answer is not None:
                return ledger.answer
            invocation = Invocation(ledger, self.progress.full_chain, instructions)
            with self.calls.track(call_id):
                return await invocation.reply_to(message("user", text))
        except Paused:
            run.paused_flows.add(flow)
            self.progress.held.add(call_id)
            return f"{recipient.name} is waiting for an approval."
        except FATAL:
            raise
        except Exception as error:
            logger.warning("%s failed to answer %s.", recipient.name, sender, exc_info=error)
            summary = f"Error: {recipient.name} could not answer."
            run.tool_errors.outcomes[call_id] = build_failure(error, summary)
            report = describe_calls(run.journal.steps, path)
            return "\n".join(filter(None, [f"{summary} {reason_for(error)}", report]))
        finally:
            ticket.release()

    async def call_agent_tool(
        self, options: AgentToolOptions, tool: FunctionTool, ctx: ToolContext[Any], arguments: str
    ) -> Any:
        # That module starts invocations, and so imports this one.
        from .agent_tools import call_agent_tool

        return await call_agent_tool(self, options, tool, ctx, arguments)


def as_text(output: object) -> str:
    return output if isinstance(output, str) else to_json(output, fallback=str).decode()


def reason_for(error: Exception) -> str:
    if isinstance(error, InputGuardrailTripwireTriggered | OutputGuardrailTripwireTriggered):
        return str(error.guardrail_result.output.output_info)
    return str(error)


def _status_after(error: BaseException) -> Literal["waiting", "cancelled", "failed"]:
    if isinstance(error, Paused):
        return "waiting"
    return "cancelled" if isinstance(error, asyncio.CancelledError | Stopped) else "failed"


def _with_parts(item: Item, *, ephemeral: bool) -> Item:
    """Return `item` without the ephemeral flag, and with or without the parts that had it."""
    parts: Sequence[Item] = parts_of(item)
    if not parts:
        return dict(item)
    kept = [part for part in parts if ephemeral or not part.get(EPHEMERAL)]
    content = [{key: value for key, value in part.items() if key != EPHEMERAL} for part in kept]
    return item | {"content": content or ""}
