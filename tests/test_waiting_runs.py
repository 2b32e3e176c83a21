"""A run that waits, or that a deploy has changed, keeps its decisions and its message."""

import asyncio
import json

import pytest
from agents import StopAtTools, ToolsToFinalOutputResult

from agency_swarm import (
    Agency,
    Agent,
    DefinitionChangedError,
    LimitExceeded,
    Limits,
    RunContextWrapper,
    function_tool,
)
from agency_swarm.testing import Provider, Script, call, delegate
from support import add, list_tool_statuses, outline, run_worker


def build_refund_tool(refunds, needs_approval=True, **options):
    @function_tool(needs_approval=needs_approval, **options)
    def refund(amount: int) -> str:
        """Refund an amount."""
        refunds.append(amount)
        if amount < 0:
            raise ConnectionError("The receipt could not be read.")
        return f"Refunded {amount}."

    return refund


async def approve_all(agency):
    return [await agency.resume(each.run_id, [each.call_id]) for each in await agency.approvals()]


@pytest.mark.parametrize("value", [{"call_1": False}, "call_1", [("call_1", False)], None])
@pytest.mark.parametrize("parameter", ["approve", "reject"])
async def test_resume_takes_only_lists_of_call_ids(parameter, value):
    with pytest.raises(TypeError, match="lists of call ids"):
        await Agency(Agent(name="A")).resume("run_1", **{parameter: value})


@pytest.mark.parametrize(("idempotent", "expected"), [(False, 1), (True, 2)])
async def test_approved_call_is_retried_only_if_idempotent(idempotent, expected):
    refunds = []
    tool = build_refund_tool(refunds, idempotent=idempotent)
    agency = Agency(Agent(name="A", tools=[tool], tool_retry_attempts=2))
    with Script({"A": [call("refund", amount=-1), "Done."]}):
        await agency.get_response("Go.")
        await approve_all(agency)
    assert len(refunds) == expected


async def test_undecided_call_waits_after_policy_is_relaxed(database):
    refunds = []

    def build_agency(needs_approval):
        triage = Agent(name="Triage")
        billing = Agent(name="Billing", tools=[build_refund_tool(refunds, needs_approval)])
        return Agency(triage, communication_flows=[triage > billing], store=database)

    calls = [call("refund", amount=200), call("refund", amount=300)]
    with Script({"Triage": [delegate("Billing", "Go."), "Done."], "Billing": [calls, "Done."]}):
        await build_agency(True).get_response("Go.")
        deployed = build_agency(False)
        first, second = await deployed.approvals()
        await deployed.resume(first.run_id, reject=[first.call_id])
        assert (refunds, await deployed.approvals()) == ([], [second])
        [result] = await approve_all(deployed)
    assert (refunds, result.final_output) == ([json.loads(second.arguments)["amount"]], "Done.")


async def test_call_whose_tool_was_removed_can_be_rejected_but_not_approved(database):
    with Script({"A": [call("refund", amount=1), "Done."]}):
        await Agency(Agent(name="A", tools=[build_refund_tool([])]), store=database).get_response(
            "Go."
        )
        deployed = Agency(Agent(name="A"), store=database)
        with pytest.raises(DefinitionChangedError, match="tool refund"):
            await approve_all(deployed)
        [request] = await deployed.approvals()
        await deployed.resume(request.run_id, reject=[request.call_id])
    record = await deployed.get_run(request.run_id)
    assert (record.status, list_tool_statuses(record)) == ("completed", [("refund", "rejected")])


@pytest.mark.parametrize("api", ["responses", "chat"])
async def test_submitted_messages_are_answered_while_calls_wait(database, api):
    refunds = []

    def set_address(ctx: RunContextWrapper, city: str) -> None:
        """Set the address."""
        ctx.context.set("city", city)

    def reply(request):
        if request.items[-1].get("role") != "user":
            return f"Done: {request.results[-1]}"
        verb, value = request.message.split()
        return (
            call("refund", amount=int(value))
            if verb == "Refund"
            else call("set_address", city=value)
        )

    agent = Agent(name="A", tools=[build_refund_tool(refunds), set_address], llm_api=api)
    agency = Agency(agent, store=database)
    chat = agency.thread("t1", "user-1")
    with Provider({"A": reply}) as provider:
        async with run_worker(agency):
            messages = ("City Leeds", "Refund 1", "Refund 2", "City York")
            records = [await (await chat.submit(message)).result() for message in messages]
        assert "waiting for approval" in json.dumps(provider.requests[-1].body)
        results = await approve_all(agency)

    assert [each.status for each in records] == ["completed", "waiting", "waiting", "completed"]
    assert [result.final_output for result in results] == ["Done: Refunded 1.", "Done: Refunded 2."]
    assert (refunds, provider.refusals) == ([1, 2], [])
    assert results[-1].context_wrapper.context.get("city") == "York"
    assert outline(await chat.messages()).count("call: refund") == 2


async def test_seconds_limit_adds_up_across_approvals(store):
    @function_tool(needs_approval=True)
    async def migrate() -> None:
        """Migrate one table."""
        await asyncio.sleep(0.6)

    agency = Agency(Agent(name="A", tools=[migrate]), store=store, limits=Limits(seconds=1.5))
    with Script({"A": [call("migrate")] * 3 + ["Done."]}), pytest.raises(LimitExceeded):
        await agency.get_response("Go.")
        while await approve_all(agency):
            pass


async def test_submitted_run_outlives_worker_that_lacks_its_agent(database):
    original, renamed = (Agency(Agent(name=name), store=database) for name in ("Old", "New"))
    chat = original.thread("t1", "user-1")
    with Script({"*": lambda request: "Done."}):
        blocked, later = await chat.submit("First.", "Old"), await chat.submit("Second.")
        async with run_worker(renamed):
            assert (await later.result()).status == "completed"
        postponed = await original.get_run(blocked.run_id)
        async with run_worker(original):
            record = await blocked.result()

    assert (postponed.status, postponed.error_type) == ("queued", "DefinitionChangedError")
    assert "'Old'" in postponed.error
    assert (record.status, record.error) == ("completed", None)
    assert outline(await chat.messages()).count("user: First.") == 1


def stop_at_sum(ctx, results):
    sums = [result.output for result in results if result.tool.name == "add"]
    return ToolsToFinalOutputResult(bool(sums), sums[0] if sums else None)


@pytest.mark.parametrize("behavior", [StopAtTools(stop_at_tool_names=["add"]), stop_at_sum])
async def test_result_recorded_before_resume_can_be_final_output(behavior):
    agent = Agent(name="A", tools=[add, build_refund_tool([])], tool_use_behavior=behavior)
    agency = Agency(agent)
    with Script({"A": [[call("add", a=1, b=2), call("refund", amount=1)]]}):
        await agency.get_response("Go.")
        [result] = await approve_all(agency)
    assert result.final_output == "3"


async def test_compaction_leaves_call_waiting(store):
    refunds = []
    agency = Agency(Agent(name="A", tools=[build_refund_tool(refunds)]), store=store)
    with Script({"A": [call("refund", amount=1), lambda r: r.results[-1]]}) as script:
        await agency.get_response("Go.")
        await agency.compact()
        [result] = await approve_all(agency)
    assert (refunds, result.final_output, script.refusals) == ([1], "Refunded 1.", [])
