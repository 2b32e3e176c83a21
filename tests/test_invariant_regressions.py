"""Minimal cases of the faults that the state machine in `invariants/` has found."""

import asyncio

import pytest

from agency_swarm import Agency, Agent, GuardrailFunctionOutput, function_tool, input_guardrail
from agency_swarm.testing import Script, call
from invariants.system import execute_queued_run


async def approve_refund_twice(store):
    """Send one idempotency key before and after its thread is deleted. Return the agency."""

    @function_tool(needs_approval=True)
    def refund() -> str:
        return "Refunded."

    agency = Agency(Agent(name="A", tools=[refund]), store=store)
    with Script({"A": [call("refund"), "Done."] * 2}):
        for _ in range(2):
            await agency.thread("t").get_response("Refund", idempotency_key="key")
            [approval] = await agency.approvals()
            await agency.resume(approval.run_id, approve=[approval.call_id])
            await agency.thread("t").delete()
    return agency


async def test_a_key_that_is_reused_after_a_deletion_can_be_approved():
    agency = await approve_refund_twice(store=None)
    assert [decision.approved for decision in await agency.list_decisions()] == [True, True]


async def test_a_key_that_is_reused_after_a_deletion_is_accounted_for_again(database):
    agency = await approve_refund_twice(database)
    assert (await agency.usage_report("agent"))["A"]["request_count"] == 4
    assert len(await agency.list_decisions()) == 2


class Payments:
    """`pay` blocks in its first call."""

    def __init__(self, store):
        self.store, self.started, self.call_count = store, asyncio.Event(), 0

    def build_agency(self, name="A", needs_approval=False):
        @function_tool(needs_approval=needs_approval)
        async def pay() -> str:
            self.call_count += 1
            if self.call_count == 1:
                self.started.set()
                await asyncio.Event().wait()
            return "Paid."

        return Agency(Agent(name=name, tools=[pay]), store=self.store)


async def suspend_run(agency, message, blocked):
    """Submit `message`, and shut its worker down when the event `blocked` is set."""
    handle = await agency.thread("t").submit(message)
    worker = asyncio.create_task(execute_queued_run(agency, handle.run_id))
    await blocked.wait()
    worker.cancel()
    await asyncio.wait([worker])
    return handle.run_id


@pytest.mark.parametrize("is_postponed", [False, True])
async def test_cancelling_a_suspended_run_closes_its_started_calls(database, is_postponed):
    payments = Payments(database)
    agency = payments.build_agency()
    with Script({"A": [call("pay")]}):
        run_id = await suspend_run(agency, "Pay", payments.started)
        if is_postponed:
            await execute_queued_run(payments.build_agency(name="B"), run_id)
        await agency.store.queue.cancel(run_id)
        assert [due.run_id for due in await agency.store.queue.due()] == [run_id]
        await execute_queued_run(agency, run_id)
    run = await agency.get_run(run_id)
    assert (run.status, run.steps[-1].kind, run.steps[-1].status) == (
        "cancelled",
        "tool",
        "unknown",
    )


async def test_a_started_call_is_not_offered_for_approval_after_a_deploy(database):
    payments = Payments(database)
    with Script({"A": [call("pay"), "Done."]}):
        run_id = await suspend_run(payments.build_agency(), "Pay", payments.started)
        agency = payments.build_agency(needs_approval=True)
        await execute_queued_run(agency, run_id)
    run = await agency.get_run(run_id)
    assert [step.status for step in run.steps if step.kind == "tool"] == ["unknown"]
    assert (run.status, payments.call_count) == ("completed", 1)


def build_guarded_agency(store, blocked=None):
    """Its guardrail refuses the word "secret". With the event `blocked`, its first call blocks."""

    @input_guardrail
    async def refuse_secrets(context, agent, text):
        if blocked and not blocked.is_set():
            blocked.set()
            await asyncio.Event().wait()
        return GuardrailFunctionOutput("Refused.", tripwire_triggered="secret" in text)

    return Agency(Agent(name="A", input_guardrails=[refuse_secrets]), store=store)


@pytest.mark.parametrize("text", ["A secret", "A question"])
async def test_a_message_reaches_no_model_until_its_interrupted_check_passes(database, text):
    blocked = asyncio.Event()
    agency = build_guarded_agency(database, blocked)
    with Script({"A": lambda request: "Answer."}) as script:
        run_id = await suspend_run(agency, text, blocked)
        await (await agency.thread("t").fork("fork")).get_response("Second")
        await agency.thread("t").get_response("Second")
        assert text not in str([request.body for request in script.requests])
        await execute_queued_run(agency, run_id)
        await agency.thread("t").get_response("Third")
    last_request = str(script.requests[-1].body)
    assert (text in last_request, "Second" in last_request) == (text == "A question", True)


async def test_a_fork_that_ends_with_a_refused_message_withholds_it(store):
    chat = build_guarded_agency(store).thread("t")
    with Script({"A": ["Answer."]}) as script:
        await chat.get_response("A secret")
        fork = await (await chat.fork("first", at=1)).fork("second")
        await fork.get_response("A question")
    assert "secret" not in str(script.requests[0].body)
