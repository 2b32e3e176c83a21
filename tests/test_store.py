"""What every store does: in memory, on SQLite and on PostgreSQL."""

import asyncio
import json
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from pydantic import BaseModel

from agency_swarm import (
    Agency,
    Agent,
    AgentLLMError,
    ApprovalRequired,
    LimitExceeded,
    Limits,
    RunContextWrapper,
    StaleStateError,
    function_tool,
    run_state_from_json,
    run_state_to_json,
)
from agency_swarm.records import Address
from agency_swarm.testing import Reply, Script, call, delegate, http_error
from support import REJECTED, add, outline, until

THOUSAND = {"input_tokens": 1000, "output_tokens": 0}


def echo(request):
    return " ".join(request.results) or request.message


def desk(store, *tools, **options):
    a, b = Agent(name="A", model="gpt-4.1"), Agent(name="B", model="gpt-4o", tools=[add, *tools])
    return Agency(a, communication_flows=[a > b], store=store, **options)


@pytest.fixture
def paid():
    return []


@pytest.fixture
def pay(paid):
    @function_tool(needs_approval=True)
    async def pay(ctx: RunContextWrapper, amount: int) -> str:
        await asyncio.sleep(0.02)
        paid.append((amount, ctx.context.user, ctx.context.get("plan"), ctx.idempotency_key))
        return f"paid {amount}"

    return pay


async def test_threads_are_listed_titled_forked_and_deleted_by_user(talk, store):
    agency = desk(store)
    one, two, other = (
        agency.thread("1", "ann"),
        agency.thread("2", "ann"),
        agency.thread("1", "bob"),
    )
    with Script({"A": echo}) as script:
        for chat, text in ((one, "a\0b"), (two, "c"), (other, "d"), (one, "e")):
            await talk(chat, text)
        await one.set_title("Tea\u00a0👩\u200d🍳")
        branch = await one.fork("3", at=2)
        await talk(branch, "f")

    assert outline(script.requests[-1].items) == ["user: a\0b", "assistant: a\0b", "user: f"]
    listed = [(each.id, each.title, each.length) for each in await agency.threads("ann")]
    assert listed == [("3", None, 4), ("1", "Tea\u00a0👩\u200d🍳", 4), ("2", None, 2)]
    assert [each.id for each in await agency.threads("ann", limit=1, offset=1)] == ["1"]
    assert await agency.threads() == []
    with pytest.raises(ValueError, match="already"):
        await one.fork("2")

    await one.delete()
    assert (await one.messages(), one.usage["request_count"]) == ([], 0)
    assert [run.thread_id for run in await agency.runs(user="ann")] == ["3", "2"]
    assert len(await other.messages()) == 2
    with Script({"A": echo}) as script:
        await talk(one, "anew")
    assert outline(script.requests[0].items) == ["user: anew"]
    assert (await agency.threads("ann"))[0].title is None


async def test_a_history_from_agency_swarm_goes_in_and_out_unchanged(store):
    saved = json.loads((Path(__file__).parent / "data" / "history_1_11.json").read_bytes())
    chat = desk(store).thread("old")
    await chat.import_messages(saved)
    assert await chat.messages() == chat.thread_manager.get_all_messages() == saved
    with Script({"A": echo}) as script:
        await chat.get_response("More")
    assert script.refusals == []
    assert (await chat.messages())[: len(saved)] == saved


async def test_a_run_leaves_its_steps_with_timing_usage_and_errors(talk, store):
    def broken() -> str:
        raise OSError("jam")

    replies = {
        "A": [delegate("B", "x"), Reply("done", delay=0.05, usage=THOUSAND)],
        "B": [call("broken"), http_error(400, "No.")],
    }
    agency = desk(store, broken)
    with Script(replies):
        result = await talk(agency.thread("t", "ann"), "go")

    run = await agency.get_run(result.run_id)
    assert (run.status, run.final_output, run.thread_id, run.user) == (
        "completed",
        "done",
        "t",
        "ann",
    )
    assert run.usage == result.usage
    assert [(step.kind, step.agent, outline(step.items)[:1]) for step in run.steps[:4]] == [
        ("input", "A", ["user: go"]),
        ("model", "A", ["call: send_message"]),
        ("input", "B", ["user: x"]),
        ("model", "B", ["call: broken"]),
    ]
    tool, failure, message, last = run.steps[4:]
    assert (tool.data["tool"], tool.error) == ("broken", "OSError('jam')")
    assert (failure.kind, failure.agent, "No." in failure.error) == ("failure", "B", True)
    assert "No." in message.error
    assert last.seconds >= 0.05 and last.usage["total_cost"] == pytest.approx(0.002)


class Answer(BaseModel):
    fine: bool


async def test_runs_are_filtered_and_pruned(store):
    agency = Agency(Agent(name="A", output_type=Answer), store=store)
    ann, bob = agency.thread("t", "ann"), agency.thread("u", "bob")
    with Script(
        {"A": [Answer(fine=True), http_error(400), Reply("", delay=5), Answer(fine=False)]}
    ) as script:
        await ann.get_response("1")
        middle = datetime.now()
        with pytest.raises(AgentLLMError):
            await bob.get_response("2")
        turn = asyncio.create_task(bob.get_response("3"))
        await until(lambda: len(script.requests) == 3)
        assert [run.thread_id for run in await agency.runs(status="running")] == ["u"]
        turn.cancel()
        await asyncio.wait([turn])
        await agency.arun("4")

    async def statuses(**wanted):
        return [run.status for run in await agency.runs(**wanted)]

    assert await statuses() == ["completed", "cancelled", "failed", "completed"]
    assert await statuses(user="bob") == await statuses(thread_id="u") == ["cancelled", "failed"]
    assert await statuses(since=middle, offset=1, limit=1) == ["cancelled"]
    (first,) = await agency.runs(until=middle)
    assert first.final_output == {"fine": True}
    assert "AgentLLMError" in (await agency.runs(status="failed"))[0].error

    assert (await agency.prune_runs(timedelta(days=1)), await agency.prune_runs(middle)) == (0, 1)
    with pytest.raises(LookupError, match="pruned"):
        await agency.get_run(first.run_id)
    assert await agency.prune_runs(timedelta(0)) == 3
    assert len(await ann.messages()) == 2


async def test_cost_adds_up_every_way(store):
    helper = Agent(name="Helper", model="unheard-of")

    async def ask() -> str:
        return await helper.arun("?")

    agency = desk(store, ask)
    lines = {"A": [delegate("B", "x"), "1", "2"], "B": [call("ask"), "b"], "Helper": ["h"]}
    with Script({k: [Reply(each, usage=THOUSAND) for each in v] for k, v in lines.items()}):
        await agency.thread("t", "ann").get_response("go")
        await agency.thread("t", "bob").get_response("go")

    async def report(by, field, **options):
        return {k: v[field] for k, v in (await agency.usage_report(by, **options)).items()}

    costs = {"A": pytest.approx(0.006), "B": pytest.approx(0.005), "Helper": None}
    assert await report("agent", "total_cost") == costs
    assert await report("model", "request_count") == {"gpt-4.1": 3, "gpt-4o": 2, "unheard-of": 1}
    assert await report("user", "input_tokens") == {"ann": 5000, "bob": 1000}
    assert await report("thread", "request_count") == {("ann", "t"): 5, ("bob", "t"): 1}
    assert await report("day", "request_count") == {datetime.now(UTC).date().isoformat(): 6}
    assert await report("day", "request_count", since=timedelta(0)) == {}


async def test_two_approvers_at_once_pay_once(talk, store, pay, paid):
    agency = desk(store, pay)
    replies = {
        "A": [delegate("B", "x"), echo],
        "B": [[call("pay", amount=n) for n in (1, 2)], echo],
    }
    with Script(replies):
        await talk(agency.thread("t", "ann"), "go", context_override={"plan": "gold"})
        assert await agency.approvals("bob") == []
        one, two = await agency.approvals("ann")
        assert (one.agent, one.tool, one.arguments, one.thread_id) == (
            "B",
            "pay",
            '{"amount": 1}',
            "t",
        )

        clicks = [agency.resume(one.run_id, approve=[one.call_id], by=by) for by in ("max", "eve")]
        outcomes = await asyncio.gather(*clicks, return_exceptions=True)
        assert await agency.approvals() == [two]
        result = await agency.resume(
            two.run_id, reject=[two.call_id], by="sam", rejection_message="No."
        )

    assert sorted(type(each).__name__ for each in outcomes) == ["AgencyResult", "StaleStateError"]
    assert paid == [(1, "ann", "gold", f"{one.run_id}-{one.call_id}")]
    assert (result.final_output, result.usage["request_count"]) == (f"paid 1 {REJECTED}", 4)
    run = await agency.get_run(one.run_id)
    first, second = (step.data for step in run.steps if step.kind == "decision")
    assert (first["approved"], first["by"] in ("max", "eve")) == (True, True)
    assert (second["approved"], second["by"], run.status) == (False, "sam", "completed")


async def test_a_new_message_declines_a_wait_and_a_state_resumes_once(talk, store, pay, paid):
    agency = Agency(Agent(name="A", tools=[pay]), store=store)
    chat = agency.thread("t")
    with Script({"A": [call("pay", amount=1), call("pay", amount=2), echo]}):
        first = await talk(chat, "one")
        second = await talk(chat, "two")
        with pytest.raises(StaleStateError):
            await agency.resume(first.run_id, approve=[first.interruptions[0].call_id])
        state = await run_state_from_json(agency, run_state_to_json(second.to_state()))
        state.approve(state.get_interruptions()[0])
        assert (await talk(chat, state)).final_output == "paid 2"
        with pytest.raises(StaleStateError):
            await talk(chat, state)
    assert [run.status for run in await agency.runs()] == ["completed", "cancelled"]
    assert "Not done" in outline(await chat.messages())[2]


async def test_a_single_run_can_wait_for_approval_too(store, pay, paid):
    agency = Agency(Agent(name="A", tools=[pay]), store=store)
    with Script({"A": [call("pay", amount=1), echo]}):
        with pytest.raises(ApprovalRequired):
            await agency.arun("go")
        (request,) = await agency.approvals()
        assert (await agency.resume(request.run_id, [request.call_id])).final_output == "paid 1"
    assert (request.thread_id, await agency.threads()) == (None, [])


async def test_a_threads_cost_cap_holds_across_turns(store):
    chat = desk(store, limits=Limits(thread_cost_usd=0.004)).thread("t")
    with Script({"A": lambda request: Reply("ok", usage=THOUSAND)}):
        for _ in range(2):
            await chat.get_response("go")
        with pytest.raises(LimitExceeded, match="thread_cost_usd"):
            await chat.get_response("go")


async def test_turns_sent_at_once_are_all_kept_in_order(talk, store):
    chat = desk(store).thread("t")
    with Script({"A": echo}):
        await asyncio.gather(*(talk(chat, str(n)) for n in range(10)))
    assert outline(await chat.messages()) == [
        f"{r}: {n}" for n in range(10) for r in ("user", "assistant")
    ]


async def test_a_name_that_no_thread_can_have_finds_nobodys(store):
    agency = desk(store)
    for name in ("", "a\0", "\ud800", 7):
        for ask in (agency.threads(name), agency.runs(user=name), agency.approvals(name)):
            with pytest.raises((ValueError, TypeError), match="id and user"):
                await ask
        with pytest.raises(LookupError, match="no run"):
            await agency.get_run(name)


@pytest.mark.parametrize(
    ("url", "advice"),
    [
        ("desk.db", "not a database URL"),
        ("mysql://ann:secret@host/db", r"ann:\*\*\*@host"),
        ("sqlite://", "leave store out"),
        ("sqlite:///no/such/folder/desk.db", "Create it"),
    ],
)
def test_a_bad_url_is_refused_at_construction(url, advice):
    with pytest.raises(ValueError, match=advice):
        desk(url)


async def test_a_save_that_queues_behind_the_end_of_its_turn_harms_nothing(database):
    agency = Agency(Agent(name="A"), store=database)
    thread = agency.store.thread(Address("t"))

    async def save_late():
        await asyncio.sleep(0)
        thread.context["late"] = True
        await thread.flush()

    async with thread.turn():
        late = asyncio.create_task(save_late())
    await late
    with Script({"A": ["Hello."]}):
        await agency.thread("t").get_response("Hi")
    assert len(await agency.thread("t").messages()) == 2


@pytest.mark.parametrize("cancels", [1, 3])
async def test_a_cancel_during_a_turns_last_save_loses_nothing(database, cancels):
    agency = Agency(Agent(name="A"), store=database)
    thread = agency.store.thread(Address("t"))

    async def turn():
        async with thread.turn():
            thread.append([{"role": "user", "content": "First"}])
            earlier.append(asyncio.create_task(thread.flush()))
            await asyncio.sleep(0)
            await asyncio.sleep(0)
            thread.append([{"role": "assistant", "content": "Last"}])
            ending.set()

    earlier, ending = [], asyncio.Event()
    running = asyncio.create_task(turn())
    await ending.wait()
    for _ in range(cancels):
        running.cancel()
        await asyncio.sleep(0)
    await asyncio.wait([running, *earlier])
    assert running.cancelled()
    assert outline(await agency.thread("t").messages()) == ["user: First", "assistant: Last"]
