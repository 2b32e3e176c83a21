"""The rules. Each takes a seeded `random`, and the oracle checks each thread that it changes.

No rule has a precondition, because the state also depends on the order of parallel calls, and
Hypothesis requires that its draws do not. A rule that has no target creates one.
"""

import asyncio
import dataclasses
import functools
import itertools
from random import Random

from hypothesis import assume, note, strategies as st
from hypothesis.stateful import RuleBasedStateMachine, rule

from .breakpoints import TIMEOUT_SECONDS
from .definitions import Deployment
from .driver import Driver, Interruption
from .history import History, Message, ThreadKey
from .oracle import FINAL_STATUSES, check_thread, require
from .plans import (
    AMOUNTS,
    APPROVAL_THRESHOLDS,
    CALL_COUNTS,
    ENTRY_ROLES,
    PlanBuilder,
    find_message_numbers,
)
from .system import AGENCY_NAMES, System

THREADS = [ThreadKey(*key) for key in itertools.product(AGENCY_NAMES, ("ann", "bob"), ("a", "b"))]
DIRECT_ENTRY_POINTS = ("get_response", "get_response_stream", "http", "http_stream")
_MAX_APPENDED_NODES = 2


def operation(method):
    """Make a rule of `async def method(self, random)`."""

    @rule(seed=st.integers(0, 2**32))
    @functools.wraps(method, assigned=("__name__", "__qualname__", "__doc__"))
    def execute(self, seed):
        if self.system is None:
            # Hypothesis begins with examples in which every draw is zero: one rule, repeated.
            assume(seed)
            self.start(seed)
        self.counts[method.__name__] += 1
        # Hypothesis repeats small values, which alone would repeat whole operations.
        random = Random(f"{self.first_seed} {seed} {next(self.step_indexes)}")
        self.run_async(method(self, random))

    del execute.__wrapped__
    return execute


class AgencyMachine(RuleBasedStateMachine):
    def __init__(self, create_store, counts):
        """`create_store` returns the URL of an empty database. `counts` is by operation name."""
        super().__init__()
        self.counts = counts
        self.step_indexes = itertools.count()
        self.history = History()
        self.system = None
        self._create_store = create_store
        self._has_failed = False

    def start(self, first_seed):
        self.first_seed = first_seed
        self.system = System(self.history, self._create_store())
        self.driver = Driver(self.system)
        self._runner = asyncio.Runner()
        self.run_async(self.system.start(Deployment()))

    def run_async(self, coroutine):
        try:
            self._runner.run(asyncio.wait_for(coroutine, TIMEOUT_SECONDS))
        except BaseException:
            self._has_failed = True
            raise

    def teardown(self):
        if self.system is None:
            return
        try:
            if not self._has_failed:
                for thread in self.history.list_used_threads():
                    self.run_async(self._finish_thread(thread))
        finally:
            with self._runner:
                self._runner.run(self.system.stop())

    # Messages

    @operation
    async def send(self, random):
        await self._send(random, random.choice(("get_response", "http")))

    @operation
    async def stream(self, random):
        await self._send(random, random.choice(("get_response_stream", "http_stream")))

    @operation
    async def submit(self, random):
        await self._send(random, "submit")

    @operation
    async def send_refused_input(self, random):
        thread, role = random.choice(THREADS), random.choice(("triage", "billing"))
        action = random.choice((None, None, "cancel", "crash"))
        interruption = action and Interruption(action, "guardrail", 0)
        await self._send(
            random, thread=thread, role=role, interruption=interruption, is_refused=True
        )
        if random.random() < 0.3:
            thread = await self._fork(random, thread)
        await self._send(random, thread=thread, role=role)

    @operation
    async def send_with_limit(self, random):
        entry_point = random.choice(("get_response", "get_response_stream", "submit"))
        limit = random.randint(1, 5)
        await self._send(random, entry_point, amounts=(1, 1, 1, 50), model_call_limit=limit)

    @operation
    async def send_while_waiting(self, random):
        if waiting := await self._get_waiting_message(random):
            await self._send(random, thread=waiting.thread)

    @operation
    async def send_concurrently(self, random):
        """Another thread is used while a run is blocked."""
        first, second = random.sample(THREADS, 2)

        async def send_second(_):
            await self._send(random, thread=second)

        await self._send(
            random, thread=first, interruption=_build_interruption(random, send_second)
        )

    @operation
    async def repeat_request(self, random):
        """A request is repeated after its run has stopped, or while it is blocked."""
        names = {self.driver.deployment.billing_name}
        messages = [
            message
            for message in self.history.list_messages()
            if message.idempotency_key
            and message.billing_names == names
            and (message.entry_point == "submit" or not message.is_suspended)
        ]
        if messages and random.random() < 0.6:
            message = random.choice(messages)
            await self.driver.repeat(message)
        else:
            repeats = []

            async def start_repeat(blocked):
                repeats.append(asyncio.create_task(self.driver.repeat(blocked)))

            interruption = _build_interruption(random, start_repeat)
            message = await self._send(random, interruption=interruption, has_key=True)
            await asyncio.gather(*repeats)
        await check_thread(self.system, message.thread)

    # Runs

    @operation
    async def execute_queued_runs(self, random):
        await self._run_workers(random, random.choice((None, "cancel", "abort", "crash")))

    @operation
    async def approve(self, random):
        await self._decide(random, is_approved=True)

    @operation
    async def reject(self, random):
        await self._decide(random, is_approved=False)

    @operation
    async def cancel_running(self, random):
        await self._interrupt_run(random, random.choice(("cancel", "abort")))

    @operation
    async def cancel_idle(self, random):
        """The run is queued, waiting, finished, or left by a process that stopped."""
        messages = self.history.list_messages()
        unfinished = [each for each in messages if each.status not in FINAL_STATUSES]
        if candidates := (unfinished if random.random() < 0.8 else messages):
            client = self._choose_client(random) if self.system.store_url else self.driver.http
            await self.driver.cancel(random.choice(candidates), client)

    # Threads

    @operation
    async def fork(self, random):
        target = await self._fork(random, self._choose_used_thread(random))
        await self._send(random, thread=target)

    @operation
    async def delete(self, random):
        thread = self._choose_used_thread(random)
        # The route waits for a worker to stop a suspended run, and no worker is running.
        needs_worker = any(each.is_suspended for each in self.history.list_messages(thread))
        client = self.driver.library if needs_worker else self._choose_client(random)
        await self.driver.delete(thread, client)

    @operation
    async def read_as_customer(self, random):
        thread = random.choice(THREADS)
        response = await self.driver.http.read(thread)
        foreign = find_message_numbers(response.text) - self.history.get_visible_numbers(thread)
        require(5, not foreign, f"{thread} shows the messages {foreign}.")
        for message in self.history.messages[-5:]:
            response = await self.driver.http.read(thread, f"/runs/{message.run_id}")
            is_own = message.run_id in [each.run_id for each in self.history.list_messages(thread)]
            expected_status = 200 if is_own else 404
            require(5, response.status_code == expected_status, f"{thread} read {message}.")

    # Processes

    @operation
    async def restart(self, random):
        is_durable = bool(self.system.store_url) and random.random() < 0.5
        await self._deploy(has_durable_routes=is_durable)

    @operation
    async def crash(self, random):
        await self._interrupt_run(random, "crash")

    @operation
    async def stop_worker(self, random):
        """A worker crashes or shuts down in mid-run, and the next one may have other code."""
        message = await self._send(random, "submit", amounts=(1,))
        if self.system.store_url:
            interruption = _build_interruption(random, random.choice(("crash", "abort")))
            if random.random() < 0.4:
                interruption = Interruption("crash", "write", random.randint(1, 6))
            note(f"# worker, {interruption}")
            await self.driver.run_worker(message.thread.agency, interruption)
            match random.choice(("threshold", "threshold", "rename", "cancel", "send")):
                case "threshold":
                    await self._deploy(approval_threshold=random.choice((0, 1000)))
                    await self._run_workers(random)
                    await self._deploy(approval_threshold=random.choice(APPROVAL_THRESHOLDS))
                case "rename":
                    await self._toggle_billing_name()
                    await self._run_workers(random)
                case "cancel":
                    await self.driver.cancel(message, self._choose_client(random))
                case "send":
                    await self._send(random, thread=message.thread)

    @operation
    async def deploy_approval_threshold(self, random):
        """Two calls wait, the threshold changes, and only one of them is decided."""
        if self.driver.deployment.approval_threshold > min(APPROVAL_THRESHOLDS):
            await self._deploy(approval_threshold=min(APPROVAL_THRESHOLDS))
        message = await self._send(random, amounts=(50, 50, 500), call_counts=(2,))
        await self._deploy(approval_threshold=random.choice(APPROVAL_THRESHOLDS))
        if message.pending_markers:
            verdicts = {random.choice(message.pending_markers): random.random() < 0.5}
            note(f"# {message.number}: {verdicts}")
            await self.driver.decide(message, self._choose_client(random), verdicts)

    @operation
    async def deploy_agent_rename(self, random):
        """Every second rename is a rollback."""
        await self._send(random, "submit", role=random.choice(("triage", "billing")))
        await self._toggle_billing_name()
        await self._run_workers(random)

    @operation
    async def deploy_graph_node(self, random):
        await self._send(random, role="graph")
        node_count = min(self.driver.deployment.appended_node_count + 1, _MAX_APPENDED_NODES)
        await self._deploy(appended_node_count=node_count)

    # Steps that the rules share

    def _choose_client(self, random):
        return random.choice((self.driver.library, self.driver.http))

    def _choose_used_thread(self, random):
        return random.choice([each.thread for each in self.history.list_messages()] or THREADS)

    def _add_message(self, thread, plan, entry_point, **fields):
        if entry_point == "submit" and not self.system.store_url:
            entry_point = "get_response"
        message = Message(len(self.history.messages), thread, plan, entry_point, **fields)
        self.history.messages.append(message)
        return message

    async def _send(
        self,
        random,
        entry_point=None,
        *,
        thread=None,
        role=None,
        amounts=(1, *AMOUNTS),
        call_counts=CALL_COUNTS,
        interruption=None,
        has_key=False,
        **fields,
    ):
        thread = thread or random.choice(THREADS)
        role = role or random.choice(("triage", *ENTRY_ROLES))
        builder = PlanBuilder(random, len(self.history.messages), amounts, call_counts)
        plan = builder.build_plan(role)
        if has_key or random.random() < 0.5:
            # Unique on its thread, and equal to keys on other threads and on deleted ones.
            key_index = len(self.history.list_messages(thread))
            fields["idempotency_key"] = f"key-{key_index}"
        entry_point = entry_point or random.choice(DIRECT_ENTRY_POINTS)
        message = self._add_message(thread, plan, entry_point, **fields)
        note(f"# {message.number}: {entry_point} on {thread}, {interruption}")
        await self.driver.send(message, interruption)
        return message

    async def _fork(self, random, source):
        target = source._replace(thread_id="a" if source.thread_id == "b" else "b")
        fraction = random.choice((1, random.random()))
        note(f"# fork {fraction:.0%} of {source}")
        await self.driver.fork(source, target, fraction)
        return target

    async def _get_waiting_message(self, random):
        if not self._list_waiting_messages():
            await self._send(random, amounts=(50, 500))
        waiting = self._list_waiting_messages()
        return random.choice(waiting) if waiting else None

    def _list_waiting_messages(self):
        return [each for each in self.history.list_messages() if each.status == "waiting"]

    async def _decide(self, random, is_approved, interruption=None):
        if message := await self._get_waiting_message(random):
            markers = message.pending_markers
            count = random.choice((1, len(markers)))
            verdicts = dict.fromkeys(random.sample(markers, count), is_approved)
            note(f"# {message.number}: {verdicts}, {interruption}")
            await self.driver.decide(message, self._choose_client(random), verdicts, interruption)

    async def _run_workers(self, random, action=None):
        if self.system.store_url:
            if not any(each.status in ("queued", "running") for each in self.history.messages):
                await self._send(random, "submit")
            for agency_name in AGENCY_NAMES:
                interruption = action and _build_interruption(random, action)
                note(f"# worker of {agency_name}, {interruption}")
                await self.driver.run_worker(agency_name, interruption)

    async def _interrupt_run(self, random, action):
        interruption = _build_interruption(random, action)
        [target] = random.choices(("approval", "worker", "message"), (3, 3, 4))
        if target == "approval":
            await self._decide(random, True, interruption)
        elif target == "worker" and self.system.store_url:
            message = await self._send(random, "submit", amounts=(1,))
            note(f"# worker, {interruption}")
            await self.driver.run_worker(message.thread.agency, interruption)
            await self._run_workers(random)
        else:
            await self._send(random, amounts=(1, 1, 1, 50), interruption=interruption)

    async def _deploy(self, **changes):
        note(f"# deploy {changes}")
        await self.system.restart(dataclasses.replace(self.driver.deployment, **changes))
        for thread in self.history.list_used_threads():
            await check_thread(self.system, thread)

    async def _toggle_billing_name(self):
        is_renamed = self.driver.deployment.billing_name == "Accounts"
        await self._deploy(billing_name="Billing" if is_renamed else "Accounts")

    async def _finish_thread(self, thread):
        """Finish every run, with a rollback if necessary, and then send one more message."""
        stalled_count = 0
        while unfinished := [
            each for each in self.history.list_messages(thread) if each.final_state is None
        ]:
            message = unfinished[0]
            if message.status == "waiting":
                verdicts = dict.fromkeys(message.pending_markers, True)
                has_progressed = await self.driver.decide(message, self.driver.library, verdicts)
            else:
                await self.driver.run_worker(thread.agency)
                has_progressed = message.status not in ("queued", "running")
            stalled_count = 0 if has_progressed else stalled_count + 1
            require(7, stalled_count < 4, f"No deployment can finish {message}.")
            if stalled_count:
                await self._toggle_billing_name()
        plan = PlanBuilder(None, len(self.history.messages)).build_empty_plan()
        message = self._add_message(thread, plan, "get_response")
        await self.driver.send(message)
        require(7, message.status == "completed", f"{message} was not answered.")


def _build_interruption(random, action):
    kind = random.choice(("tool", "tool", "model"))
    index = random.choice((0, 0, 1) if kind == "tool" else (0, 1, 1, 2, 3))
    return Interruption(action, kind, index, random.random() < 0.5)
