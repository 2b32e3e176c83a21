"""Run guardrails: on the input before any model or tool call, and on the final answer."""

import asyncio
from collections.abc import Awaitable, Sequence
from typing import Any

from agents import (
    Agent,
    InputGuardrail,
    InputGuardrailResult,
    InputGuardrailTripwireTriggered,
    OutputGuardrailResult,
    RunContextWrapper,
    guardrail_span,
)

from agency_swarm.definition import AgentDefinition
from agency_swarm.history.items import (
    Item,
    as_input,
    latest_user_texts,
)

from .ledger import Ledger


async def check_input(
    ledger: Ledger, ctx: RunContextWrapper[Any], items: Sequence[Item], agent: Agent[Any]
) -> list[InputGuardrailResult]:
    """Run the guardrails of `agent`, and those of the run if `agent` is the addressed one."""
    run, own = ledger.run, agent.input_guardrails
    of_run = (ledger.is_root and agent is ledger.speaker and run.config.input_guardrails) or []
    if not (own or of_run):
        return []
    runner = run.options.runner
    given: Any = runner.input if runner and ledger.is_root else None
    whole = given if isinstance(given, str) else as_input(items)
    texts = latest_user_texts(items)

    checks: list[tuple[InputGuardrail[Any], Any]] = [(guardrail, whole) for guardrail in of_run]
    if not isinstance(agent, AgentDefinition):
        checks[:0] = [(guardrail, whole) for guardrail in own]
    elif texts:
        checks[:0] = [(guardrail, texts[0] if len(texts) == 1 else texts) for guardrail in own]
    return await _until_one_trips(ledger, [(g, g.run(agent, input, ctx)) for g, input in checks])


async def check_handoff_input(ledger: Ledger, ctx: RunContextWrapper[Any]) -> None:
    if ledger.run.config.run_handoff_input_guardrails:
        items = ledger.conversation.items
        if isinstance(ledger.speaker, AgentDefinition):
            items = [item for item in ledger.items if item.get("role") == "user"]
        if trip := tripped(await check_input(ledger, ctx, items, ledger.speaker)):
            raise InputGuardrailTripwireTriggered(trip)


async def check_output(
    ledger: Ledger, ctx: RunContextWrapper[Any], output: object
) -> list[OutputGuardrailResult]:
    agent: Agent[Any] = ledger.speaker
    of_run = (ledger.is_root and ledger.run.config.output_guardrails) or []
    guardrails = [*agent.output_guardrails, *of_run]
    return await _until_one_trips(ledger, [(g, g.run(ctx, agent, output)) for g in guardrails])


def tripped[Result: (InputGuardrailResult, OutputGuardrailResult)](
    results: Sequence[Result],
) -> Result | None:
    return next((result for result in results if result.output.tripwire_triggered), None)


async def _until_one_trips[Result: (InputGuardrailResult, OutputGuardrailResult)](
    ledger: Ledger, checks: Sequence[tuple[Any, Awaitable[Result]]]
) -> list[Result]:
    """Run the checks together. The first one listed that trips decides, and ends the rest."""

    async def traced(guardrail: Any, check: Awaitable[Result]) -> Result:
        with guardrail_span(guardrail.get_name()) as span:
            result = await check
            span.span_data.triggered = result.output.tripwire_triggered
            return result

    started = [
        asyncio.ensure_future(traced(guardrail, check) if ledger.run.traced else check)
        for guardrail, check in checks
    ]
    results: list[Result] = []
    try:
        for task in started:
            results.append(await task)
            if results[-1].output.tripwire_triggered:
                break
    finally:
        if rest := started[len(results) :]:
            for task in rest:
                task.cancel()
            await asyncio.gather(*rest, return_exceptions=True)
    return results
