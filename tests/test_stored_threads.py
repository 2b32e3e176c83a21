"""What a database adds: little read and written each turn, outages, and versions."""

import asyncio
import threading

import pytest

from agency_swarm import (
    Agency,
    Agent,
    LimitExceeded,
    Limits,
    PersistenceError,
    RunContextWrapper,
    function_tool,
)
from agency_swarm.store.sql import SQLStore, migrations, open_store, schema
from agency_swarm.store.sql.cursor import Cursor
from agency_swarm.testing import Reply, Script, call, delegate
from support import add, outline


def elsewhere(store, **options):
    """An agency that shares nothing but the database, as in another process."""
    a, b = Agent(name="A", **options), Agent(name="B")
    agency = Agency(a, communication_flows=[a > b], store=store)
    agency.store = SQLStore(open_store(store).database.url)
    OPENED.append(agency.store)
    return agency


OPENED = []


@pytest.fixture(autouse=True)
def closed():
    yield
    while OPENED:
        OPENED.pop().database.close()


@pytest.fixture
def sizes(monkeypatch):
    """The size of the values in each statement of a turn."""
    sizes = []

    def noting(method):
        def noted(self, statement, values):
            sizes.append(len(str(values)))
            return method(self, statement, values)

        return noted

    for name in ("execute", "execute_many"):
        monkeypatch.setattr(Cursor, name, noting(getattr(Cursor, name)))
    return sizes


async def test_a_turn_reads_from_each_compaction_and_the_originals_when_it_must(talk, database):
    replies = {
        "A": [delegate("B", "early"), "1", delegate("B", "late"), "2", "3", "4"],
        "B": ["b1", "b2"],
    }
    with Script(replies) as script:
        chat = elsewhere(database).thread("t")
        await talk(chat, "old")
        await chat.compact()
        chat = elsewhere(database).thread("t")
        await talk(chat, "new")
        assert "assistant: 1" not in outline(chat.thread_manager.record.items)
        assert outline(script.requests_to("B")[-1].items) == [
            "user: early",
            "assistant: b1",
            "user: late",
        ]
        assert outline(script.requests[-1].items)[:3] == ["user: old", "compaction", "user: new"]

        script.expire_sealed_items()
        await talk(chat, "again")
        assert "assistant: 1" in outline(script.requests[-1].items)
    with Script({"A": ["5"]}, api="chat") as script:
        await talk(elsewhere(database).thread("t"), "on chat")
    assert outline(script.requests[0].items).count("user: old") == 1
    assert "assistant: 1" in outline(script.requests[0].items)


async def test_what_a_turn_writes_does_not_grow_with_the_thread(database, sizes):
    written = []
    for length in (2, 2000):
        chat = elsewhere(database, tools=[add]).thread(str(length))
        await chat.import_messages([{"role": "user", "content": "tea " * 20}] * length)
        secret = {"type": "input_text", "text": "secret", "_agency_swarm_ephemeral": True}
        sizes.clear()
        with Script({"A": [call("add", a=1, b=1), "ok"]}):
            result = await chat.get_response([{"role": "user", "content": [secret]}])
        written.append(sum(sizes))
    assert 0 < written[1] < written[0] * 1.1
    assert "secret" not in str((await elsewhere(database).get_run(result.run_id)).steps)


async def test_context_and_added_messages_reach_the_next_process(database):
    def count(ctx: RunContextWrapper) -> int:
        ctx.context.set("handle", object())
        ctx.context.set("n", ctx.context.get("n", 0) + 1)
        return ctx.context.get("n")

    with Script({"A": lambda request: "".join(request.results) or call("count")}) as script:
        for expected in "12":
            chat = elsewhere(database, tools=[count]).thread("t")
            assert (await chat.get_response("go")).final_output == expected
            chat.thread_manager.add_message({"role": "system", "content": "Note"})
    assert outline(script.requests[-1].items)[4] == "system: Note"
    assert outline(await chat.messages())[-1] == "system: Note"


async def test_a_threads_usage_and_cost_cap_hold_across_processes(database):
    first, second, third = (elsewhere(database, model="gpt-4.1").thread("t") for _ in range(3))
    cap = Limits(thread_cost_usd=0.004)
    reply = Reply("ok", usage={"input_tokens": 1000, "output_tokens": 0})
    with Script({"A": [reply, reply]}):
        await first.get_response("go", limits=cap)
        await second.get_response("go", limits=cap)
        assert first.usage["total_cost"] == third.usage["total_cost"] == pytest.approx(0.004)
        with pytest.raises(LimitExceeded, match="thread_cost_usd"):
            await first.get_response("go", limits=cap)


async def test_of_two_approvers_in_different_processes_one_goes_on(database):
    tools = [function_tool(add_up, needs_approval=True)]
    desks = [elsewhere(database, tools=tools) for _ in range(3)]
    with Script({"A": [call("add_up", a=1, b=2), "ok"]}):
        await desks.pop().thread("t").get_response("go")
        (request,) = await desks[0].approvals()
        clicks = [desk.resume(request.run_id, [request.call_id]) for desk in desks]
        outcomes = await asyncio.gather(*clicks, return_exceptions=True)
    assert sorted(type(each).__name__ for each in outcomes) == ["AgencyResult", "StaleStateError"]
    assert outline(await desks[0].thread("t").messages())[2:] == ["output: 3", "assistant: ok"]


async def test_a_turn_that_lost_its_lease_saves_only_its_tool_result(database):
    async def stall() -> str:
        expiry = schema.threads.update().values(lease_until=0)
        await open_store(database).database.write(lambda db: db.execute(expiry))
        await asyncio.create_task(elsewhere(database).thread("t").get_response("usurper"))
        return "late"

    chat = elsewhere(database, tools=[stall]).thread("t")
    with Script({"A": [call("stall"), "mine", "next"]}):
        with pytest.raises(PersistenceError, match="lost its thread"):
            await chat.get_response("go")
        await chat.get_response("again")
    assert outline(await chat.messages()) == [
        *(
            "user: go",
            "call: stall",
            "user: usurper",
            "assistant: mine",
            "output: late",
            "user: again",
            "assistant: next",
        )
    ]


async def test_a_turn_outlasts_a_restart_of_postgres(new_store, postgres):
    starting = threading.Timer(0.3, postgres.control, ["start"])

    def restart() -> str:
        postgres.control("stop")
        starting.start()
        return "restarted"

    chat = elsewhere(new_store("postgres"), tools=[restart]).thread("t")
    with Script({"A": [call("restart"), "ok"]}):
        await chat.get_response("go")
    starting.join()
    assert outline(await chat.messages())[2:] == ["output: restarted", "assistant: ok"]


async def test_a_server_that_is_not_there_is_an_error_without_the_password():
    agency = Agency(
        Agent(name="A"), store="postgresql://ann:secret@127.0.0.1:9/desk?password=secret"
    )
    with pytest.raises(PersistenceError, match=r"127\.0\.0\.1") as raised:
        await agency.get_response("go")
    assert "secret" not in str(raised.value)


async def test_a_schema_is_upgraded_whole_or_not_at_all_and_a_newer_one_is_refused(
    database, monkeypatch
):
    await elsewhere(database).thread("t").import_messages([{"role": "user", "content": "kept"}])

    def widen(connection):
        connection.exec_driver_sql("ALTER TABLE agency_threads ADD COLUMN colour TEXT")

    with monkeypatch.context() as newer:
        released = migrations.MIGRATIONS
        newer.setattr(migrations, "MIGRATIONS", [*released, widen, widen])
        with pytest.raises(PersistenceError, match="colour"):
            await elsewhere(database).threads()
        newer.setattr(migrations, "MIGRATIONS", [*released, widen])
        for _ in range(2):
            assert outline(await elsewhere(database).thread("t").messages()) == ["user: kept"]
    with pytest.raises(PersistenceError, match=r"schema version 3.*Upgrade"):
        await elsewhere(database).threads()


def add_up(a: int, b: int) -> int:
    return a + b
