import asyncio
from decimal import Decimal

import pytest
from pydantic import BaseModel

from agency_swarm import (
    Agency,
    Agent,
    AgentLLMError,
    IdempotencyConflictError,
    RunError,
    function_tool,
)
from agency_swarm.testing import Script, call, http_error
from support import outline, run_worker


class Receipt(BaseModel):
    amount: int


def build_agency(store, payments, needs_approval=False, **options):
    @function_tool(needs_approval=needs_approval)
    def pay() -> str:
        """Make the payment."""
        payments.append(90)
        return "Paid."

    return Agency(Agent(name="Billing", tools=[pay], **options), store=store)


def pay_then_answer(request):
    return "Done." if request.results else call("pay")


async def test_repeat_gets_first_result(talk, store):
    payments = []
    chat = build_agency(store, payments, output_type=Receipt).thread("t1", "user-1")
    with Script({"Billing": [call("pay"), Receipt(amount=90)]}):
        first, second = await asyncio.gather(
            *(talk(chat, "Pay.", idempotency_key="key-1") for _ in range(2))
        )

    assert (payments, second.run_id, second.usage) == ([90], first.run_id, first.usage)
    assert second.final_output == first.final_output == Receipt(amount=90)
    assert second.to_input_list() == first.to_input_list()
    assert [item.type for item in second.new_items] == [item.type for item in first.new_items]
    assert chat.usage["request_count"] == 2


async def test_key_is_scoped_to_thread_and_refuses_another_request(store):
    payments = []
    agency = build_agency(store, payments)
    with Script({"Billing": pay_then_answer}):
        for user in ("user-1", "user-2"):
            await agency.thread("t1", user).get_response("Pay.", idempotency_key="key-1")
        with pytest.raises(IdempotencyConflictError):
            await agency.thread("t1", "user-1").get_response("Pay more.", idempotency_key="key-1")
    assert payments == [90, 90]


async def test_repeat_of_waiting_run_does_not_decline_it(store):
    payments = []
    agency = build_agency(store, payments, needs_approval=True)
    with Script({"Billing": pay_then_answer}):
        await agency.get_response("Pay.", idempotency_key="key-1")
        state = (await agency.get_response("Pay.", idempotency_key="key-1")).to_state()
        state.approve(*state.get_interruptions())
        await agency.get_response(state)
        result = await agency.get_response("Pay.", idempotency_key="key-1")
    assert (payments, result.final_output) == ([90], "Done.")


async def test_repeat_of_failed_run_raises_and_runs_nothing(store):
    payments = []
    agency = build_agency(store, payments)
    with Script({"Billing": [call("pay"), http_error(400)]}):
        with pytest.raises(AgentLLMError) as first:
            await agency.get_response("Pay.", idempotency_key="key-1")
        with pytest.raises(RunError, match=r"status failed.*new key") as second:
            await agency.get_response("Pay.", idempotency_key="key-1")
    assert (payments, second.value.run_id) == ([90], first.value.run_id)


async def test_memory_store_keeps_key_beyond_its_record_limit(monkeypatch):
    monkeypatch.setattr("agency_swarm.store.memory._FINISHED_RUNS_KEPT", 1)
    agency = build_agency(None, [])
    with Script({"Billing": ["First.", "Second.", "Third."]}):
        await agency.get_response("Hello.", idempotency_key="key-1")
        await agency.arun_batch(["Hello.", "Hello."])
        result = await agency.get_response("Hello.", idempotency_key="key-1")
    assert result.final_output == "First."


async def test_repeated_submit_queues_one_run(database):
    payments = []
    agency = build_agency(database, payments)
    chat = agency.thread("t1", "user-1")
    handles = await asyncio.gather(*(chat.submit("Pay.", idempotency_key="k") for _ in range(3)))
    with pytest.raises(IdempotencyConflictError):
        await chat.submit("Pay more.", idempotency_key="k")
    with Script({"Billing": pay_then_answer}):
        async with run_worker(agency):
            await handles[0].result()
            record = await (await chat.submit("Pay.", idempotency_key="k")).result()

    assert ({handle.run_id for handle in handles}, payments) == ({record.run_id}, [90])
    assert outline(await chat.messages()).count("user: Pay.") == 1


@pytest.mark.parametrize(
    ("key", "error"), [(7, TypeError), ("", ValueError), ("k" * 256, ValueError)]
)
async def test_invalid_key_is_refused(key, error):
    with pytest.raises(error, match="idempotency_key"):
        await build_agency(None, []).get_response("Pay.", idempotency_key=key)


async def test_key_without_agency_thread_is_refused():
    with pytest.raises(ValueError, match="agency's own threads"):
        await Agent(name="A").get_response("Hello.", idempotency_key="key-1")


async def test_context_values_that_are_not_json_are_compared():
    agency = build_agency(None, [])

    def send(amount):
        context = {"amount": Decimal(amount), 1: "a", "lock": asyncio.Lock()}
        return agency.get_response("Pay.", context_override=context, idempotency_key="key-1")

    with Script({"Billing": ["Done."]}):
        assert (await send(10)).run_id == (await send(10)).run_id
        with pytest.raises(IdempotencyConflictError):
            await send(999)


async def test_key_holds_after_agency_is_renamed(database):
    old, new = (Agency(Agent(name="A"), name=name, store=database) for name in ("old", "new"))
    with Script({"A": ["Done."]}):
        first = await old.get_response("Pay.", idempotency_key="key-1")
        await new.adopt_data("old")
        assert (await new.get_response("Pay.", idempotency_key="key-1")).run_id == first.run_id


async def test_key_with_load_callback_is_refused():
    agency = Agency(Agent(name="A"), load_threads_callback=list)
    with pytest.raises(ValueError, match="Give the agency a store"):
        await agency.get_response("Hello.", idempotency_key="key-1")
