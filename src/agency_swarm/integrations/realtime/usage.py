"""Record a voice call's usage as a run of its agency, and enforce the agency's `Limits`."""

import asyncio
import contextlib
import math
from collections.abc import AsyncGenerator

from agents.realtime import RealtimeModelUsageEvent
from genai_prices import Usage, calc_price

from agency_swarm.exceptions import LimitExceeded
from agency_swarm.integrations.errors import Refused
from agency_swarm.records import Address, RunRecord, Step, new_run_id
from agency_swarm.run.recording import end
from agency_swarm.usage import Meter, charge_for

from .agents import RealtimeAgency

_COST_LIMITS = ("cost_usd", "thread_cost_usd")


class CallUsage:
    """The run has one step for each model response, and none of the call's content."""

    def __init__(self, team: RealtimeAgency, model: str) -> None:
        self._home, self._model = team.source.home_at(None), model
        address = self._home.address or Address(listed=False)
        self._record = RunRecord(new_run_id(), address, agent=team.entry_agent.name)
        self._meter = Meter()
        # The default caps stop a loop of model calls. In a voice call, a person prompts each.
        chosen_limits = self._home.limits.chosen() if self._home.limits else {}
        self._limits = {name: cap for name, cap in chosen_limits.items() if cap is not None}
        if self._limits.keys() & _COST_LIMITS and _calculate_cost(model, Usage()) is None:
            raise Refused(500, f"The agency has a cost limit, and {model} has no price per token.")

    @contextlib.asynccontextmanager
    async def track(self) -> AsyncGenerator[None]:
        record, thread = self._record, self._home.thread
        deadline = asyncio.timeout(self._limits.get("seconds"))
        async with thread.turn():
            record.status = "running"
            thread.keep(record)
            try:
                async with deadline:
                    yield
            except asyncio.CancelledError:
                end(record, thread, "cancelled")
                raise
            except Exception as error:
                failure = self._build_limit_error("seconds") if deadline.expired() else error
                end(record, thread, "failed", failure)
                raise failure from failure.__cause__
            end(record, thread, "completed")

    async def add(self, event: RealtimeModelUsageEvent, agent_name: str) -> None:
        """Record one response. Raise `LimitExceeded` if the call has reached a limit."""
        charge = charge_for(None, event.usage)
        charge["total_cost"] = _calculate_cost(self._model, _convert_usage(event))
        for meter in filter(None, (self._meter, self._home.meter)):
            meter.add(charge)
        step_data = {"model": self._model, "usage": charge}
        self._record.steps.append(Step("", "", "charge", agent_name, [], step_data))
        self._home.thread.keep(self._record)
        await self._home.thread.flush()
        totals: dict[str, float] = dict.fromkeys(_COST_LIMITS, self._meter.known_cost)
        totals["model_calls"] = self._meter.request_count
        totals["total_tokens"] = self._meter.total_tokens
        for name, total in totals.items():
            if total >= self._limits.get(name, math.inf):
                raise self._build_limit_error(name)

    def _build_limit_error(self, name: str) -> LimitExceeded:
        return LimitExceeded(name, self._limits[name], [self._record.agent])


def _convert_usage(event: RealtimeModelUsageEvent) -> Usage:
    inputs, outputs = event.input_tokens_details, event.output_tokens_details
    cached = inputs.cached_tokens_details if inputs else None
    return Usage(
        input_tokens=event.usage.input_tokens,
        input_audio_tokens=(inputs and inputs.audio_tokens) or 0,
        cache_read_tokens=(inputs and inputs.cached_tokens) or 0,
        cache_audio_read_tokens=(cached and cached.audio_tokens) or 0,
        output_tokens=event.usage.output_tokens,
        output_audio_tokens=(outputs and outputs.audio_tokens) or 0,
    )


def _calculate_cost(model: str, usage: Usage) -> float | None:
    """Return US dollars, or None if `model` is unknown or is not billed by the token."""
    try:
        calculation = calc_price(usage, model)
    except LookupError:
        return None
    return float(calculation.total_price) if calculation.model_price.input_mtok else None
