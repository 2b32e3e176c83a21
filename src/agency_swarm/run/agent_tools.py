"""Run an `as_tool` agent inside the run that calls it, as a delegate is."""

import asyncio
import contextlib
import dataclasses
import logging
from collections.abc import AsyncGenerator
from typing import Any, cast

from agents import (
    AgentToolStreamEvent,
    FunctionTool,
    ItemHelpers,
    MessageOutputItem,
    ToolCallOutputItem,
)
from agents.run import DEFAULT_MAX_TURNS
from agents.tool import maybe_invoke_function_tool_failure_error_function
from agents.tool_context import ToolContext

from agency_swarm.blocking import settled
from agency_swarm.history.items import Item, as_input, as_items
from agency_swarm.history.record import parties
from agency_swarm.records import MEMBER
from agency_swarm.store import ThreadManager
from agency_swarm.team import team_of
from agency_swarm.tools.agent_tool import AgentToolOptions, InvalidArgumentsError
from agency_swarm.tools.failures import failure_text

from .approvals import Paused
from .call_reports import describe_calls
from .events import AgentEvent, Event, UpdateEvent, Watcher
from .invocation import FATAL, Invocation, as_text
from .journal_thread import JournalThread
from .ledger import Ledger
from .request import RunnerOptions
from .result import AgencyResult
from .shared import Run
from .tool_errors import UNKNOWN, UNKNOWN_OUTCOME, build_failure

logger = logging.getLogger(__name__)


async def call_agent_tool(
    caller: Invocation,
    options: AgentToolOptions,
    tool: FunctionTool,
    ctx: ToolContext[Any],
    arguments: str,
) -> Any:
    call_id, run = ctx.tool_call_id, caller.run
    if call_id in run.options.in_flight and not caller.ledger.has_child_invocation(call_id):
        # Journals of format version 1 do not have the agent's steps, so it may have done anything.
        run.tool_errors.outcomes[call_id] = UNKNOWN
        return UNKNOWN_OUTCOME
    try:
        with caller.calls.track(call_id):
            return await _run_agent(caller, options, ctx, arguments)
    except Paused:
        caller.progress.held.add(call_id)
        return f"{options.agent.name} is waiting for an approval."
    except FATAL:
        raise
    except InvalidArgumentsError as error:
        return await failure_text(ctx, error)
    except Exception as error:
        text = await maybe_invoke_function_tool_failure_error_function(
            function_tool=tool, context=ctx, error=error
        )
        if text is None:
            raise
        run.tool_errors.outcomes.setdefault(call_id, build_failure(error))
        report = describe_calls(run.journal.steps, f"{caller.ledger.path}/{call_id}")
        return f"{text}\n{report}" if report else text


async def _run_agent(
    caller: Invocation, options: AgentToolOptions, ctx: ToolContext[Any], arguments: str
) -> Any:
    run, agent, caller_name = caller.run, options.agent, caller.ledger.speaker.name
    path = f"{caller.ledger.path}/{ctx.tool_call_id}{MEMBER}"
    agent_input, tool_input = await options.build_input(arguments)
    history = cast(list[Item], await options.session.get_items()) if options.session else []

    thread = JournalThread(run, path, parties(agent.name, caller_name), history)
    conversation = thread.record.conversation(parties(agent.name, caller_name))

    branch = _create_branch(run, options, thread, path, agent_input)
    try:
        async with _forward_events(branch, options, ctx):
            ledger = Ledger(branch, agent, caller_name, path, ctx.tool_call_id)
            if ledger.answer is not None:
                return ledger.answer
            invocation = Invocation(ledger, caller.progress.full_chain, None)
            invocation.progress.ctx.tool_input = tool_input
            if not ledger.resumed:
                invocation.receive(as_items(agent_input))
            output = await invocation.answer()
    finally:
        run.unstoppable += branch.unstoppable
    if options.session:
        await options.session.add_items(as_input(conversation.items[len(history) :]))
    result = AgencyResult(invocation, output, len(history), None)
    if options.custom_output_extractor:
        result.context_wrapper = ctx
        output = await options.custom_output_extractor(result)
    elif output in (None, "") and not result.output_guardrail_results:
        output = _find_last_text(result) or output
    ledger.record("end", [], answer=as_text(output))
    return output


def _create_branch(
    run: Run,
    options: AgentToolOptions,
    thread: ThreadManager,
    path: str,
    agent_input: str | list[Any],
) -> Run:
    team = team_of(options.agent)
    home = dataclasses.replace(run.home, team=team, thread=thread, shared_instructions=None)
    runner = RunnerOptions(
        previous_response_id=options.previous_response_id,
        conversation_id=options.conversation_id,
        input=agent_input,
    )
    run_options = dataclasses.replace(
        run.options,
        config=options.run_config or run.options.config,
        max_turns=DEFAULT_MAX_TURNS if options.max_turns is None else options.max_turns,
        runner=runner,
    )
    return run.create_nested_root(home, run_options, path, options.hooks)


@contextlib.asynccontextmanager
async def _forward_events(
    branch: Run, options: AgentToolOptions, ctx: ToolContext[Any]
) -> AsyncGenerator[None]:
    """Give the branch's events to `on_stream` in order, as well as to the run's listener."""
    if (on_stream := options.on_stream) is None:
        yield
        return
    listener, agent = branch.watcher, options.agent
    queue = asyncio.Queue[AgentToolStreamEvent]()

    def emit(event: Event) -> None:
        nonlocal agent
        if listener:
            listener.emit(event)
        if isinstance(event, AgentEvent):
            agent = event.new_agent
        if not isinstance(event, UpdateEvent):
            queue.put_nowait({"event": event, "agent": agent, "tool_call": ctx.tool_call})

    async def dispatch() -> None:
        while True:
            payload = await queue.get()
            try:
                await settled(on_stream(payload))
            except Exception:
                logger.exception("The on_stream handler of %s failed.", ctx.tool_name)
            queue.task_done()

    branch.watcher = Watcher(emit)
    dispatcher = asyncio.create_task(dispatch())
    try:
        yield
        await queue.join()
    finally:
        dispatcher.cancel()


def _find_last_text(result: AgencyResult) -> str | None:
    """Return what the SDK gives in place of an empty final output."""
    for item in reversed(result.new_items):
        if isinstance(item, MessageOutputItem) and (text := ItemHelpers.text_message_output(item)):
            return text
        if isinstance(item, ToolCallOutputItem) and isinstance(item.output, str) and item.output:
            return item.output
    return None
