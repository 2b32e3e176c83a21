"""Whatever stops a run, each call that started and each model call is accounted for."""

import asyncio
import functools
import json
import threading
from datetime import timedelta

import agents
import pytest
from agents import ShellTool

from agency_swarm import (
    Agency,
    Agent,
    BaseTool,
    LimitExceeded,
    Limits,
    RunContextWrapper,
    SequentialWorkflow,
    function_tool,
)
from agency_swarm.testing import Provider, Reply, Script, call, delegate, http_error
from support import cancel_task, list_tool_statuses, outline, solo, until, wait_for_text


class BlockingPayment:
    """A sync tool that runs until the test releases it."""

    def __init__(self):
        self.started, self.released = threading.Event(), threading.Event()

    def pay(self, ctx: RunContextWrapper) -> str:
        """Make the payment."""
        self.started.set()
        self.released.wait(10)
        ctx.context.set("receipt", "receipt-1")
        return "receipt-1"


@pytest.fixture
def payment():
    payment = BlockingPayment()
    yield payment
    payment.released.set()


def nest_agent(position, tool, store):
    """Return an agency in which Billing, which has `tool`, is at `position`, and its script."""
    billing, triage = Agent(name="Billing", tools=[tool]), Agent(name="Triage")
    replies = {"Billing": [call("pay")]}
    if position == "delegate":
        replies["Triage"] = [delegate("Billing", "Pay.")]
        return Agency(triage, communication_flows=[triage > billing], store=store), replies
    if position == "as_tool":
        replies["Triage"] = [call("billing", input="Pay.")]
        triage.add_tool(billing.as_tool("billing", "Pays."))
        return Agency(triage, store=store), replies
    entry_point = SequentialWorkflow([billing]) if position == "member" else billing
    return Agency(entry_point, store=store), replies


@pytest.mark.parametrize("position", ["entry", "delegate", "as_tool", "member"])
@pytest.mark.parametrize("is_late", [False, True], ids=["within_grace", "after_grace"])
async def test_cancel_stores_sync_tool_result(store, payment, position, is_late, monkeypatch):
    if is_late:
        monkeypatch.setattr("agency_swarm.run.turn.STOP_GRACE_SECONDS", 0)
    agency, replies = nest_agent(position, payment.pay, store)
    chat = agency.thread("t1", "user-1")
    with Script(replies):
        task = asyncio.create_task(chat.get_response("Pay."))
        await until(payment.started.is_set)
        task.cancel()
        await asyncio.wait([task], timeout=None if is_late else 0.05)
        payment.released.set()
        await asyncio.wait([task])

    async with asyncio.timeout(10):
        while ("pay", "succeeded") not in list_tool_statuses(record := (await agency.runs())[0]):
            await asyncio.sleep(0.01)
    assert record.status == "cancelled"
    async with chat.thread_manager.turn():
        assert chat.thread_manager.context == {"receipt": "receipt-1"}


async def test_cancel_stores_result_of_sdk_function_tool(payment):
    agency = solo(agents.function_tool(payment.pay))
    with Script({"A": [call("pay")]}):
        task = asyncio.create_task(agency.get_response("Pay."))
        await until(payment.started.is_set)
        asyncio.get_running_loop().call_later(0.05, payment.released.set)
        await cancel_task(task)
    assert outline(await agency.messages())[-1] == "output: receipt-1"


async def test_late_result_does_not_restore_deleted_thread(store, payment, monkeypatch):
    monkeypatch.setattr("agency_swarm.run.turn.STOP_GRACE_SECONDS", 0)
    agency, replies = nest_agent("entry", payment.pay, store)
    chat = agency.thread("t1", "user-1")
    with Script(replies):
        task = asyncio.create_task(chat.get_response("Pay."))
        await until(payment.started.is_set)
        await cancel_task(task)
    await chat.delete()
    payment.released.set()
    await asyncio.sleep(0.2)
    assert await chat.messages() == []


async def test_cancel_stores_finished_shell_call_and_closes_the_rest(store):
    commands = []

    async def execute(request):
        commands.extend(request.data.action.commands)
        await asyncio.sleep(60 if commands[-1] == "slow" else 0)
        return "deployed-1"

    agency = Agency(Agent(name="Ops", tools=[ShellTool(executor=execute)]), store=store)
    names = ("fast", "slow", "never")
    batch = [{"type": "shell_call", "action": {"commands": [name]}} for name in names]
    with Script({"Ops": [batch, "Done."]}) as script:
        task = asyncio.create_task(agency.get_response("Deploy."))
        await until(lambda: len(commands) == 2)
        await cancel_task(task)
        [record] = await agency.runs()
        await agency.get_response("What happened?")

    statuses = [status for _, status in list_tool_statuses(record)]
    assert statuses == ["succeeded", "unknown", "incomplete"]
    assert "deployed-1" in json.dumps(script.requests[-1].items)
    assert script.refusals == []


async def test_step_status_tells_how_each_call_ended(talk, store):
    def check_stock() -> str:
        """Return text that resembles a failure."""
        return "Error: the warehouse could not answer."

    @function_tool(failure_error_function=lambda ctx, error: f"Sorry: {error}")
    def explode() -> str:
        """Raise."""
        raise RuntimeError("db.internal")

    @function_tool(timeout=0.01)
    async def hang() -> str:
        """Time out."""
        await asyncio.sleep(60)

    class Count(BaseTool):
        """Count."""

        number: int

        def run(self):
            return self.number

    agency = Agency(Agent(name="A", tools=[check_stock, explode, hang, Count]), store=store)
    calls = [call("check_stock"), call("explode"), call("hang"), call("Count", number="x")]
    with Script({"A": [*calls, call("missing"), "Done."]}):
        result = await talk(agency, "Go.")

    record = await agency.get_run(result.run_id)
    expected = ["succeeded", "failed", "unknown", "failed", "failed"]
    assert [status for _, status in list_tool_statuses(record)] == expected
    outputs = [item for item in await agency.messages() if "output" in item]
    assert [item.get("step_status", "succeeded") for item in outputs] == expected
    assert outputs[1]["public_output"] == "Error: the tool failed."


async def test_stopped_answer_is_stored_as_incomplete_with_estimated_usage(store):
    agency = Agency(Agent(name="Writer", model="gpt-4.1"), store=store)
    deltas = []
    with Provider({"Writer": ["word " * 20_000, "Done."]}) as provider:
        stream = agency.get_response_stream("Write.")

        def stop_at_third_delta(event):
            if getattr(getattr(event, "data", None), "type", "") == "response.output_text.delta":
                deltas.append(event.data.delta)
                if len(deltas) == 3:
                    stream.cancel()

        await asyncio.wait([asyncio.create_task(stream.forward(stop_at_third_delta))])
        [record] = await agency.runs()
        answer = (await agency.messages())[-1]
        await agency.get_response("Go on.")

    assert (answer["content"], answer["step_status"]) == ("".join(deltas), "incomplete")
    assert (record.status, record.usage["request_count"]) == ("cancelled", 1)
    assert record.usage["output_tokens"] > 0 < record.usage["total_cost"]
    assert provider.refusals == []


async def test_seconds_limit_counts_cancelled_model_call():
    with Script({"A": [Reply("Late.", delay=60)]}), pytest.raises(LimitExceeded) as raised:
        await solo().get_response("Go.", limits=Limits(seconds=0.2))
    assert raised.value.usage["request_count"] == 1


async def test_handle_cancel_stops_run_resumed_by_approver(database):
    started, shipped = asyncio.Event(), []

    @function_tool(needs_approval=True)
    async def verify() -> str:
        """Verify the order."""
        started.set()
        await asyncio.sleep(60)

    def ship() -> None:
        """Ship the order."""
        shipped.append(True)

    agency = Agency(Agent(name="A", tools=[verify, ship]), store=database)
    with Script({"A": [call("verify"), call("ship")]}):
        await agency.get_response("Go.")
        [request] = await agency.approvals()
        resuming = asyncio.create_task(agency.resume(request.run_id, [request.call_id]))
        await started.wait()
        await agency.handle(request.run_id).cancel()
        assert (await agency.get_run(request.run_id)).status == "cancelled"
        assert ((await resuming).final_output, shipped) == (None, [])
    await wait_for_text(agency, "is unknown")


async def generate_async():
    yield "order-7"


def generate():
    yield "order-7"


async def fetch():
    return ["order-7"]


@pytest.mark.parametrize("body", [generate, generate_async, fetch])
@pytest.mark.parametrize("form", ["plain", "decorated", "class"])
async def test_generator_and_decorated_coroutine_tools_run(body, form):
    class Orders(BaseTool):
        """List the orders."""

        def run(self):
            return body()

    tool = {"plain": body, "decorated": functools.wraps(body)(lambda: body()), "class": Orders}[
        form
    ]
    with Script({"A": [call(tool.__name__), "Done."]}) as script:
        await solo(tool).get_response("Go.")
    assert script.requests[-1].results == ["['order-7']"]


async def test_cancel_stores_finished_computer_action():
    waits = []

    async def wait(self):
        waits.append(True)
        await asyncio.sleep(60 if len(waits) == 2 else 0)

    async def take_screenshot(self):
        return "c2NyZWVu"

    methods = dict.fromkeys(agents.AsyncComputer.__abstractmethods__)
    methods |= {"wait": wait, "screenshot": take_screenshot}
    agency = solo(agents.ComputerTool(type("Computer", (agents.AsyncComputer,), methods)()))
    action = {"type": "computer_call", "action": {"type": "wait"}, "pending_safety_checks": []}
    with Script({"A": [[action, action], "Done."]}) as script:
        task = asyncio.create_task(agency.get_response("Go."))
        await until(lambda: len(waits) == 2)
        await cancel_task(task)
        await agency.get_response("What happened?")

    request = json.dumps(script.requests[-1].items)
    assert (request.count("c2NyZWVu"), "was interrupted" in request) == (1, True)
    assert script.refusals == []


@pytest.mark.parametrize("position", ["as_tool", "member"])
@pytest.mark.parametrize("ending", ["cancel", "failure"])
async def test_next_model_call_is_told_of_journal_only_calls(store, payment, position, ending):
    agency, replies = nest_agent(position, payment.pay, store)
    replies["Billing"] += [http_error(400)] * (ending == "failure") + ["Done."]
    replies["Triage"] = [*replies.get("Triage", []), "Done.", "Done."]
    with Script(replies) as script:
        task = asyncio.create_task(agency.get_response("Pay."))
        await until(payment.started.is_set)
        asyncio.get_running_loop().call_later(0.05, payment.released.set)
        if ending == "cancel":
            task.cancel()
        await asyncio.gather(task, return_exceptions=True)
        await agency.get_response("Did it go through?")
    assert "receipt-1" in json.dumps(script.requests[-1].items)


def test_late_result_is_stored_after_event_loop_has_stopped(new_store, payment, monkeypatch):
    monkeypatch.setattr("agency_swarm.run.turn.STOP_GRACE_SECONDS", 0)
    agency, replies = nest_agent("entry", payment.pay, new_store("sqlite"))

    async def start_then_cancel():
        task = asyncio.create_task(agency.get_response("Pay."))
        await until(payment.started.is_set)
        await cancel_task(task)
        await agency.prune_runs(timedelta(0))
        threading.Timer(0.2, payment.released.set).start()

    with Script(replies):
        asyncio.run(start_then_cancel())  # It waits for the threads of its executor.
    assert outline(agency.thread_manager.get_all_messages())[-1] == "output: receipt-1"


async def test_result_after_tool_timeout_is_stored(store, payment):
    agency = Agency(Agent(name="A", tools=[function_tool(payment.pay, timeout=0.05)]), store=store)
    with Script({"A": [call("pay"), "It timed out.", "Done."]}) as script:
        await agency.get_response("Pay.")
        payment.released.set()
        await wait_for_text(agency, "receipt-1")
        result = await agency.get_response("Did it go through?")
    assert "has now finished" in json.dumps(script.requests[-1].items)
    assert result.context_wrapper.context.get("receipt") == "receipt-1"
