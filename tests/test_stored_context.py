"""The context in a database, and a process that loses its lease."""

import asyncio
import functools
import logging
from decimal import Decimal

import pytest

from agency_swarm import Agency, Agent, PersistenceError, RunContextWrapper, function_tool
from agency_swarm.store.sql import SQLStore, open_store, schema
from agency_swarm.testing import Script, call
from support import list_tool_statuses

DEEP_LIST = functools.reduce(lambda inner, _: [inner], range(220), [])


@function_tool(needs_approval=True)
def refund() -> str:
    """Refund the order."""
    return "Refunded."


def open_in_new_process(url, *tools):
    """Return an agency that shares no cached thread with the others."""
    agency = Agency(Agent(name="A", tools=[refund, *tools]), store=url)
    agency.store = SQLStore(open_store(url).database.url, database=open_store(url).database)
    return agency


async def edit_context(agency, edit, *more_replies):
    def edit_values(ctx: RunContextWrapper) -> None:
        """Edit the context."""
        edit(ctx.context)

    agency.agents["A"].tools[1:] = [function_tool(edit_values)]
    with Script({"A": [call("edit_values"), *(more_replies or ["Done."])]}):
        return await agency.thread("t1").get_response("Go.")


async def read_context(agency):
    values = {}
    await edit_context(agency, lambda context: values.update(context.user_context))
    return values


async def execute(url, statement):
    await open_store(url).database.write(lambda db: db.execute(statement))


async def test_removed_key_stays_removed_in_every_process(database):
    first, second = open_in_new_process(database), open_in_new_process(database)
    await edit_context(first, lambda context: context.user_context.update(a=1, b=2))
    await edit_context(second, lambda context: context.user_context.pop("a"))
    assert await read_context(first) == await read_context(second) == {"b": 2}


async def test_context_is_saved_with_tool_result(database):
    stored = []

    def read_stored_state(request):
        query = schema.threads.select()
        stored.append(
            open_store(database).database.transact(lambda db: db.execute(query).one(), False)
        )
        return "Done."

    agency = open_in_new_process(database)
    await edit_context(agency, lambda context: context.set("coupon", "c-1"), read_stored_state)
    assert '"coupon":"c-1"' in stored[0].state


async def test_value_that_is_not_json_is_reported_where_set_and_where_missed(database, caplog):
    first, second = open_in_new_process(database), open_in_new_process(database)
    with caplog.at_level(logging.WARNING):
        await edit_context(first, lambda context: context.set("price", Decimal("19.99")))
        assert await read_context(first) == {"price": Decimal("19.99")}
        assert await read_context(second) == {}
    assert ["price" in message for message in caplog.messages] == [True, True]


@pytest.mark.parametrize(
    ("edit", "status", "expected"),
    [
        (lambda context: context.set("value", DEEP_LIST), "failed", {}),
        (lambda context: context.user_context.update(value=DEEP_LIST), "succeeded", {}),
        (lambda context: context.set("value", "a\udce9"), "succeeded", {"value": "a?"}),
    ],
    ids=["deep_set", "deep_assignment", "surrogate"],
)
async def test_unstorable_value_does_not_lose_approval(database, edit, status, expected):
    await edit_context(open_in_new_process(database), edit, call("refund"))
    other = open_in_new_process(database)
    [request] = await other.approvals()
    assert list_tool_statuses(await other.get_run(request.run_id)) == [("edit_values", status)]
    with Script({"A": ["Done."]}):
        result = await other.resume(request.run_id, [request.call_id])
    assert result.context_wrapper.context.user_context == expected


@pytest.mark.parametrize("table", [schema.runs, schema.steps])
async def test_damaged_row_does_not_fail_lists(database, table):
    agency = open_in_new_process(database)
    with Script({"A": lambda request: call("refund")}):
        damaged, intact = [await agency.thread(name).get_response("Go.") for name in ("t1", "t2")]
        column = "sequel" if table is schema.runs else "data"
        await execute(
            database, table.update().where(table.c.run_id == damaged.run_id).values({column: "{"})
        )

        assert [request.run_id for request in await agency.approvals()] == [intact.run_id]
        assert [record.error_type for record in await agency.runs()] == [None, "PersistenceError"]
        assert (await agency.thread("t1").get_response("Again.")).interruptions


async def test_stalled_process_cannot_change_final_status_but_keeps_its_result(database):
    async def stall() -> str:
        """Outlast the lease, while another process lists the runs."""
        await execute(database, schema.threads.update().values(lease_until=0))
        [record] = await asyncio.create_task(open_in_new_process(database).runs())
        return record.status

    agency = open_in_new_process(database, stall)
    with Script({"A": [call("stall"), "Done."]}), pytest.raises(PersistenceError):
        await agency.thread("t1").get_response("Go.")
    [record] = await agency.runs()
    assert (record.status, record.steps[-1].items[0]["output"]) == ("failed", "failed")
