"""Usage and decisions outlive their threads, limits hold in advance, and agencies are apart."""

import gc
import weakref
from datetime import timedelta

import pytest

from agency_swarm import Agency, Agent, LimitExceeded, Limits, function_tool
from agency_swarm.testing import Reply, Script, call, delegate
from support import outline, run_worker


@function_tool(needs_approval=True)
def refund(item: str) -> str:
    """Refund an item."""
    return "Refunded."


@pytest.mark.parametrize("removal", ["delete", "prune"])
async def test_usage_and_decisions_outlive_run(store, removal):
    agency = Agency(Agent(name="Billing", tools=[refund]), store=store)
    chat = agency.thread("t1", "user-1")
    with Script({"Billing": [call("refund", item="teapot"), "Done."]}):
        await chat.get_response("Refund my teapot.")
        [request] = await agency.approvals()
        result = await agency.resume(request.run_id, [request.call_id], by="staff-1")
    await (chat.delete() if removal == "delete" else agency.prune_runs(timedelta(0)))

    [decision] = await agency.list_decisions(user="user-1", since=timedelta(hours=1))
    report = await agency.usage_report("thread", since=timedelta(hours=1))
    assert await agency.runs() == await agency.list_decisions(user="user-2") == []
    assert (decision.run_id, decision.tool, decision.by) == (result.run_id, "refund", "staff-1")
    assert report["user-1", "t1"]["known_cost"] == pytest.approx(result.usage["total_cost"])


async def test_report_has_known_cost_and_unpriced_count(store):
    priced, unpriced = Agent(name="Priced", model="gpt-4.1"), Agent(name="Local", model="own-7b")
    agency = Agency(priced, unpriced, store=store)
    with Script({"*": lambda request: "Done."}):
        results = [await agency.get_response("Go.", each) for each in (priced, unpriced, unpriced)]
    [row] = (await agency.usage_report("day")).values()
    assert (row["total_cost"], row["unpriced_request_count"], row["request_count"]) == (None, 2, 3)
    assert row["known_cost"] == pytest.approx(results[0].usage["total_cost"])


async def test_memory_store_counts_evicted_runs_and_frees_deleted_threads(monkeypatch):
    monkeypatch.setattr("agency_swarm.store.memory._FINISHED_RUNS_KEPT", 2)
    agency, managers = Agency(Agent(name="A")), weakref.WeakSet()
    with Script({"A": lambda request: "Hello."}):
        for index in range(5):
            await agency.thread(f"t{index}").get_response("Hello.")
            managers.add(agency.thread(f"t{index}").thread_manager)
    for index in range(4):
        await agency.thread(f"t{index}").delete()
    gc.collect()
    assert (len(managers), len(await agency.thread("t4").messages())) == (1, 2)
    assert (await agency.usage_report("agent"))["A"]["request_count"] == 5


@pytest.mark.parametrize(
    "limits", [Limits(cost_usd=0.05), Limits(thread_cost_usd=0.05), Limits(total_tokens=25_000)]
)
@pytest.mark.parametrize(("billed_tokens", "expected_count"), [(10_000, 2), (100, 8)])
async def test_parallel_calls_reserve_their_input(limits, billed_tokens, expected_count):
    """Each prompt has about 10,000 tokens. Calls that cost less leave room for those that wait."""
    host = Agent(name="Host", model="gpt-4.1")
    readers = [Agent(name=f"R{n}", model="gpt-4.1", instructions="tea " * 10_000) for n in range(8)]
    agency = Agency(host, communication_flows=[host > reader for reader in readers])
    answer = Reply("Read.", delay=0.05, usage={"input_tokens": billed_tokens, "output_tokens": 1})
    replies = {
        "Host": [[delegate(r.name, "Read.") for r in readers], "Done."],
        "*": lambda _: answer,
    }
    with Script(replies) as script:
        try:
            output = (await agency.get_response("Go.", limits=limits)).final_output
        except LimitExceeded:
            output = None
    assert len(script.requests) - len(script.requests_to("Host")) == expected_count
    assert output == ("Done." if expected_count == 8 else None)


async def test_named_agencies_share_nothing(database):
    sales, payroll = (
        Agency(Agent(name="Host", tools=[refund]), name=name, store=database)
        for name in ("sales", "payroll")
    )
    with Script({"Host": [call("refund", item="salary"), "Hello."]}):
        result = await payroll.thread("t1", "user-1").get_response("Refund my salary.")
        queued = await payroll.thread("t2", "user-1").submit("Later.")
        assert await sales.threads("user-1") == await sales.runs() == await sales.approvals() == []
        assert await sales.usage_report("user") == {}
        with pytest.raises(LookupError):
            await sales.resume(result.run_id)
        async with run_worker(sales):
            await (await sales.thread("t1", "user-1").submit("Hello.")).result()

    assert outline(await sales.thread("t1", "user-1").messages())[0] == "user: Hello."
    assert await payroll.prune_runs(timedelta(0)) == 0
    assert (await payroll.get_run(queued.run_id)).status == "queued"


async def test_renamed_agency_adopts_its_data(database):
    old, new = (Agency(Agent(name="A"), name=name, store=database) for name in (None, "desk"))
    with Script({"A": ["Hello."]}):
        await old.thread("t1").get_response("Hello.")
    assert await new.adopt_data(None) == 1
    assert (len(await new.thread("t1").messages()), await old.threads()) == (2, [])
    assert (await new.usage_report("agent"))["A"]["request_count"] == 1
