"""What all agents in one run share."""

import asyncio
import dataclasses
import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from agents import (
    Agent,
    ModelResponse,
    RunConfig,
    Usage,
    gen_trace_id,
    get_current_trace,
)
from agents.lifecycle import RunHooksBase

from agency_swarm.blocking import run_sync, running_loop, start_in_background
from agency_swarm.context import MasterContext
from agency_swarm.definition import AgentDefinition, options_of
from agency_swarm.history.items import Item, call_id_of
from agency_swarm.history.record import is_trace_id
from agency_swarm.models.call import ModelCall, OnEvent
from agency_swarm.models.endpoint import Endpoint, endpoint_for
from agency_swarm.models.estimates import estimate_input_tokens, estimate_usage
from agency_swarm.models.wire import UnfinishedReplyError
from agency_swarm.prices import price
from agency_swarm.records import Address, RunRecord, Step, StepKind, new_run_id
from agency_swarm.telemetry import has_backend
from agency_swarm.usage import Meter, charge_for

from .approvals import Decisions, Pending
from .context_sync import RunContext
from .events import Watcher
from .gates import Gates
from .journal import Journal
from .limits import (
    DEFAULT_LIMITS,
    Budget,
    Limits,
    Reservation,
    UnpricedModelError,
    beside,
    budgets_for,
    release,
    reserve,
)
from .request import Home, Options
from .tool_errors import ToolErrors

if TYPE_CHECKING:
    from .observing import Observer

_STOCK_WORKFLOW_NAME = RunConfig().workflow_name


class Run:
    def __init__(
        self,
        home: Home,
        options: Options,
        watcher: Watcher | None,
        parent: Run | None = None,
        chain: tuple[str, ...] = (),
        record: RunRecord | None = None,
    ) -> None:
        """`parent` is the run whose tool or guardrail started this one, at `chain`."""
        self.record = record or RunRecord(new_run_id(), home.address or Address(listed=False))
        self.id = self.record.run_id
        if parent and parent.options.rehearsal:
            options = dataclasses.replace(options, rehearsal=parent.options.rehearsal)
        self.options: Options = options
        self.home = self._disarmed(home)
        self.watcher = watcher
        self.observer = _observer() if has_backend() else None
        self.parent = parent
        self.chain = chain
        self.trunk: Run | None = None
        """The run that this is a branch of."""
        self.root_path = ""
        """The path of the invocation that `options` address."""
        self.hooks: tuple[RunHooksBase[Any, Any], ...] = (options.hooks,) if options.hooks else ()
        self.ended = False
        self.holds_thread = True
        """False once the turn is about to release the thread, after which nothing is saved."""
        self._release_callbacks: list[Callable[[], None]] = []
        self.cancel_requested = False
        self._started_at = time.monotonic()
        self.earlier_seconds = 0.0
        """The working time before the run was resumed."""
        self.attempt = 0
        """How often the members that it is within were retried. An earlier failure is forgiven."""
        self.user: str | None = (home.address and home.address.user) or (parent and parent.user)
        self.context = RunContext(home, options)
        self.user_context = self.context.values

        self.journal = Journal(self.record.steps)
        self.gates = Gates()
        self.decisions = Decisions()
        self.claim_pause: Callable[[], None] | None = None
        """Called by a resumed run before each tool, so that only one run acts on an approval."""
        self.unstoppable: list[tuple[Callable[[], bool], asyncio.Future[Any]]] = []
        """Tools that went on after a cancel, and whether each one's result is still wanted."""
        self.deferred_cleanups: dict[str, Callable[[], None]] = {}
        """By path, for a durable run's cancelled invocations. A suspended run skips them."""
        self.earlier_pending: dict[str, Pending] = {}
        """By key, the calls that were waiting when the run was resumed."""
        sequel = self.record.sequel or {}
        self.approval_call_ids: list[str] = [*sequel.get("approval_call_ids", options.in_flight)]
        """The calls of a durable run that have needed approval. Version 1 did not record them."""
        self.pending: list[Pending] = []
        self.open_calls: list[Item] = []
        """What a pause leaves unanswered: the pending calls, and those that led to them."""
        self.paused_flows: set[tuple[str, str]] = set()
        formatter = options.config and options.config.tool_error_formatter
        self.tool_errors = ToolErrors(formatter, options.in_flight)

        self.meter = Meter()
        own = [self.meter, home.thread.spent, *filter(None, [home.meter])]
        self._meters: list[Meter] = list(dict.fromkeys([*own, *(parent._meters if parent else ())]))
        self.call_limits = beside(options.limits, home.limits)
        limits = [*filter(None, (beside(home.limits, options.limits), self.call_limits))]
        self.budgets: list[Budget] = [
            budget
            for given in limits or ([] if parent else [DEFAULT_LIMITS])
            for budget in budgets_for(given, self.meter, home.thread.spent, len(chain) + 1)
        ]
        self.seconds = min((g.seconds for g in limits if g.seconds is not None), default=None)
        self.budgets += parent.budgets if parent else []

        config = options.config
        active = get_current_trace()
        self.in_trace = active is not None and is_trace_id(active.trace_id)
        asked = self.in_trace or home.tracing or (config is not None and _asks_for_tracing(config))
        self.traced = asked and not (config and config.tracing_disabled)
        candidates = (config and config.trace_id, active and active.trace_id)
        self.trace_id: str = (
            next((c for c in candidates if c and is_trace_id(c)), None)
            or home.thread.record.newest_trace_id()
            or gen_trace_id()
        )
        self.config, self.loop_config = self._configs(config)
        self._endpoints: dict[tuple[str, object], Endpoint] = {}
        self._failures: dict[str, int] = {}

    @property
    def active(self) -> bool:
        return not (self.trunk or self).ended

    def call_after_release(self, callback: Callable[[], None]) -> None:
        if (self.trunk or self).holds_thread:
            self._release_callbacks.append(callback)
        else:
            callback()

    def release_thread(self) -> None:
        self.holds_thread = False
        while self._release_callbacks:
            self._release_callbacks.pop()()

    def add_late_step(self, step: Step) -> None:
        """Save `step` after the run has released its thread. Any thread can call this."""
        thread = (self.trunk or self).home.thread
        saving = thread.add_late_steps(self.record, [step], self.context.save)
        if running_loop():
            start_in_background(saving)
        else:
            run_sync(saving)

    def get_working_seconds(self) -> float:
        return self.earlier_seconds + time.monotonic() - self._started_at

    def holds(self, thread: object) -> bool:
        """Return whether this run, or one that it is part of, has its turn on `thread`."""
        outer = self.trunk or self.parent
        return self.home.thread is thread or (outer is not None and outer.holds(thread))

    def branch(self, home: Home, depth: int) -> Run:
        """Return this same run as one member of a structure sees it: with a team of its own."""
        branch = self._copy()
        branch.home = self._disarmed(home)
        branch.open_calls, branch.paused_flows, branch.unstoppable = [], set(), []
        branch._endpoints, branch._failures = {}, {}
        branch.budgets = [
            Budget(each.limits, each.run, each.thread, depth, 0, True) if each.is_guard else each
            for each in self.budgets
        ]
        return branch

    def create_nested_root(
        self, home: Home, options: Options, path: str, hooks: RunHooksBase[Any, Any] | None
    ) -> Run:
        """Return this same run as the `as_tool` agent at `path` sees it, with its own options."""
        branch = self.branch(home, depth=0)
        branch.budgets = self.budgets
        branch.options, branch.root_path = options, path
        if hooks and hooks not in self.hooks:
            branch.hooks = (*self.hooks, hooks)
        if options.config is not self.options.config:
            branch.config, branch.loop_config = self._configs(options.config)
        return branch

    def metered(self, meters: Sequence[Meter], limits: Limits | None, depth: int) -> Run:
        """Return this same run, also charging `meters`, with `limits` kept against the first."""
        part = self._copy()
        part._meters = list(dict.fromkeys([*self._meters, *meters]))
        if limits:
            own = budgets_for(limits, meters[0], (self.trunk or self).home.thread.spent, depth)[1]
            own.calls = meters[0].request_count
            part.budgets = [own]
            for each in self.budgets:
                yielding = beside(each.limits, limits) if each.is_guard else None
                part.budgets.append(
                    dataclasses.replace(each, limits=yielding) if yielding else each
                )
        return part

    def _copy(self) -> Run:
        copy = object.__new__(Run)
        vars(copy).update(vars(self), trunk=self.trunk or self)
        return copy

    def _disarmed(self, home: Home) -> Home:
        rehearsal = self.options.rehearsal
        return dataclasses.replace(home, team=rehearsal.disarmed(home.team)) if rehearsal else home

    def context_for(self, agent: Agent[Any]) -> Any:
        if runner := (self.trunk or self).options.runner:
            return runner.context
        home = self.home
        return MasterContext(
            home.thread,
            home.team.agents,
            self.user_context,
            home.team.runtime_states,
            agent.name,
            home.shared_instructions,
            self.user,
            home.oauth_token_path,
        )

    def endpoint(self, agent: Agent[Any], failures: int | None = None) -> Endpoint:
        """Return the model that `agent` is to call: its own, or the one it has fallen back to."""
        options = options_of(agent)
        failures = self._failures.get(agent.name, 0) if failures is None else failures
        model = (
            options.fallback_models[failures - 1] if failures else self.config.model or agent.model
        )
        key = (agent.name, model if isinstance(model, str) else id(model))
        if key not in self._endpoints:
            provider = self.config.model_provider
            self._endpoints[key] = endpoint_for(agent.name, model, options.server, provider)
        return self._endpoints[key]

    def fall_back(self, agent: Agent[Any]) -> bool:
        """Move `agent` on from a model for the rest of the run, and return whether one was left."""
        failures = self._failures.pop(agent.name, 0)
        if left := failures < len(options_of(agent).fallback_models):
            self._failures[agent.name] = failures + 1
        return left

    async def call_model(
        self,
        agent: Agent[Any],
        endpoint: Endpoint,
        call: ModelCall,
        on_event: OnEvent | None,
        chain: Sequence[str],
        streamed_text: Sequence[str] = (),
        journaled: bool = False,
    ) -> ModelResponse:
        """Make a call, and charge for it whether or not its reply is whole.

        `streamed_text` is the list to which `on_event` adds the reply's text as it arrives.
        """
        budgets = [budget for budget in self.budgets if budget.caps_spending]
        reservation = None
        if budgets:
            tokens = estimate_input_tokens(call)
            reservation = Reservation(tokens, price(endpoint.name or "", tokens, 0, 0, 0) or 0)
            await reserve(budgets, reservation, chain)
        began = time.monotonic()
        try:
            work, observer = endpoint.call(call, on_event), self.observer
            response = await (observer.model(agent, endpoint, call, work) if observer else work)
        except asyncio.CancelledError:
            # The provider bills a request that it has accepted, and never reports its usage.
            self.charge(agent, endpoint.name, estimate_usage(call, streamed_text), estimated=True)
            raise
        except Exception as error:
            seconds = round(time.monotonic() - began, 4)
            self.note(
                "failure",
                agent.name,
                model=endpoint.name,
                error=str(error) or repr(error),
                seconds=seconds,
            )
            if isinstance(error, UnfinishedReplyError) and error.usage:
                self.charge(agent, endpoint.name, error.usage)
            elif streamed_text:
                usage = estimate_usage(call, streamed_text)
                self.charge(agent, endpoint.name, usage, estimated=True)
            raise
        else:
            self.charge(agent, endpoint.name, response.usage, journaled)
            return response
        finally:
            if reservation:
                release(budgets, reservation)

    def start_call(self, model: str | None, chain: Sequence[str]) -> None:
        for budget in self.budgets:
            if budget.caps_cost and price(model or "", 0, 0, 0, 0) is None:
                raise UnpricedModelError(
                    f"A cost limit cannot be kept: {chain[-1]} uses "
                    f"{model or 'a model with no name'}, which has no known price. "
                    "Use Limits(total_tokens=...) instead."
                )
            budget.start_call(chain)

    def charge(
        self,
        agent: Agent[Any],
        model: str | None,
        usage: Usage,
        journaled: bool = False,
        *,
        estimated: bool = False,
    ) -> None:
        """`journaled` says that a model step of this run is about to hold the charge."""
        charge = charge_for(model, usage)
        for meter in self._meters:
            meter.add(charge)
        if isinstance(agent, AgentDefinition):
            agent.meter.add(charge)
        if not journaled:
            flags: dict[str, Any] = {"estimated": True} if estimated else {}
            self.note("charge", agent.name, model=model, usage=charge, **flags)
        # A run started by a tool is part of its caller's cost, but counts once in each store.
        run, stores = self, [self.home.store]
        while run := run.parent:
            if run.home.store not in stores or run.home.store is None:
                stores.append(run.home.store)
                run.note("charge", agent.name, model=model, usage=charge)

    def settle_by_standing_decision(self, pending: Pending) -> bool:
        """Apply a decision for all calls of a tool to `pending`, and return whether one applied."""
        if is_settled := self.decisions.settle(pending):
            self.note_decision(pending.key)
        return is_settled

    def note_decision(self, key: str) -> None:
        pending, verdict = self.decisions.calls[key]
        call = {"call_id": call_id_of(pending.call), "tool": pending.tool_name}
        self.note("decision", pending.agent, key, **call, approved=verdict.approved, by=verdict.by)

    def note(self, kind: StepKind, agent: str, key: str = "", **data: Any) -> None:
        """Record something that belongs to no conversation."""
        self.journal.append(Step(key, "", kind, agent, [], data))

    def _configs(self, given: RunConfig | None) -> tuple[RunConfig, RunConfig]:
        """Return the configuration as tools see it, and with what we do ourselves taken out."""
        ours: dict[str, Any] = {
            "tracing_disabled": not self.traced,
            "tool_not_found_behavior": "return_error_to_model",
            "tool_error_formatter": self.tool_errors,
        }
        if not self.traced:
            ours["tracing"] = {"include_task_and_turn_spans": False}
        if given is None:
            config = RunConfig(**ours)
            return config, config
        config = dataclasses.replace(given, **ours)
        return config, dataclasses.replace(
            config,
            model=None,
            model_settings=None,
            input_guardrails=None,
            output_guardrails=None,
            call_model_input_filter=None,
            handoff_input_filter=None,
            nest_handoff_history=False,
            run_handoff_input_guardrails=False,
        )


def _observer() -> Observer:
    from .observing import Observer

    return Observer()


def _asks_for_tracing(config: RunConfig) -> bool:
    settings = (config.trace_id, config.group_id, config.trace_metadata, config.tracing)
    return any(settings) or config.workflow_name != _STOCK_WORKFLOW_NAME
