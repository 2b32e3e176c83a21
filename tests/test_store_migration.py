"""Databases that commit 827224a wrote, with tests/programs/version_1_store.py."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import psycopg
import pytest
import sqlalchemy as sa

from agency_swarm.history.items import get_public_item
from agency_swarm.store.sql import open_store
from agency_swarm.testing import Script
from programs.version_1_store import REPLIES, SECRET, build_agency
from support import list_tool_statuses, outline, run_worker

DATA_DIRECTORY = Path(__file__).parent / "data"
EXPIRE_LEASES = "UPDATE agency_threads SET lease_until = 0;"


@pytest.fixture
def url(database):
    if database.startswith("sqlite"):
        with closing(sqlite3.connect(database.removeprefix("sqlite:///"))) as connection:
            script = (DATA_DIRECTORY / "store_1_sqlite.sql").read_text()
            connection.executescript(script + EXPIRE_LEASES)
    else:
        with psycopg.connect(database) as connection:
            script = (DATA_DIRECTORY / "store_1_postgres.sql").read_text()
            connection.execute(script + EXPIRE_LEASES)
    return database


async def get_only_run(agency, thread_id):
    [record] = await agency.runs(thread_id=thread_id)
    return record


async def test_threads_runs_and_accounts_are_kept(url):
    agency = build_agency(url)

    threads = {info.id: info.title for info in await agency.threads("user-1")}
    statuses = {record.thread_id: record.status for record in await agency.runs()}
    rejected = await get_only_run(agency, "rejected")
    usage = await agency.usage_report("thread")
    await agency.thread("rejected", "user-1").delete()

    assert (threads["finished"], len(threads)) == ("Order 7", 5)
    assert statuses == {
        **dict.fromkeys(("finished", "rejected"), "completed"),
        **dict.fromkeys(("waiting", "graph"), "waiting"),
        "running": "running",
        "queued": "queued",
        "dead": "failed",
    }
    assert list_tool_statuses(rejected) == [("refund", "rejected"), ("send_message", "succeeded")]
    assert usage["user-1", "rejected"]["total_tokens"] == rejected.usage["total_tokens"] > 0
    assert await agency.usage_report("thread") == usage
    [decision] = await agency.list_decisions()
    assert (decision.tool, decision.approved, decision.by) == ("refund", False, "staff-1")


async def test_error_text_stays_private_and_refused_input_stays_unsent(url):
    chat = build_agency(url).thread("finished", "user-1")
    items = await chat.messages()
    with Script(REPLIES) as script:
        await chat.get_response("Hello again")

    assert SECRET in json.dumps(items)
    assert SECRET not in json.dumps([get_public_item(item) for item in items])
    assert SECRET not in str([run.answer for run in await build_agency(url).runs()])
    assert "hunter2" in json.dumps(items)
    assert "hunter2" not in json.dumps(script.requests[0].body)


async def test_waiting_queued_and_running_runs_finish(url):
    calls = []
    agency = build_agency(url, calls=calls)
    with Script(REPLIES):
        for request in await agency.approvals():
            await agency.resume(request.run_id, approve=[request.call_id])
        async with run_worker(agency):
            for thread_id in ("queued", "running"):
                await agency.handle((await get_only_run(agency, thread_id)).run_id).result()

    for thread_id in ("waiting", "graph", "queued", "running"):
        assert (await get_only_run(agency, thread_id)).status == "completed"
    assert calls == ["refund 90", "refund 90"]
    recovered = await get_only_run(agency, "running")
    assert list_tool_statuses(recovered) == [("set_coupon", "succeeded"), ("ship", "unknown")]
    assert outline(await agency.thread("queued", "user-1").messages())[0] == "user: Hello"


async def test_thread_belongs_to_first_agency_that_writes_to_it(url):
    chats = [build_agency(url, name).thread("finished", "user-1") for name in ("desk", "other")]
    before = [len(await chat.messages()) for chat in chats]
    with Script(REPLIES):
        await chats[0].get_response("Hello again")

    assert before[0] == before[1] > 0
    assert [len(await chat.messages()) for chat in chats] == [before[0] + 2, 0]


async def test_migrated_schema_equals_new_schema(url, new_store):
    def describe(connection):
        inspector = sa.inspect(connection)
        return {
            table: (
                {(c["name"], str(c["type"]), c["nullable"]) for c in inspector.get_columns(table)},
                [each["column_names"] for each in inspector.get_unique_constraints(table)],
                sorted(each["name"] for each in inspector.get_indexes(table)),
                [each["referred_table"] for each in inspector.get_foreign_keys(table)],
            )
            for table in inspector.get_table_names()
        }

    new_url = new_store("sqlite" if url.startswith("sqlite") else "postgres")
    migrated, new = [await open_store(each).database.read(describe) for each in (url, new_url)]
    assert migrated == new
