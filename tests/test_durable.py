"""Several processes on one database, some of which are killed."""

import asyncio
import contextlib
import os
import subprocess
import sys
from pathlib import Path

import pytest

from agency_swarm import Agency, Agent
from agency_swarm.store.sql import schema
from agency_swarm.testing import Provider, Reply, Script, call, delegate
from programs import desk as program
from support import outline


class Desk:
    def __init__(self, stack, store, folder):
        self.stack, self.store, self.folder = stack, store, folder

    def open(self, replies):
        self.provider = self.stack.enter_context(Provider(replies).serving())
        self.url = self.provider.url_for("NAME")
        self.agency = program.build(self.store, self.url, self.folder)
        return self.agency.thread("t")

    def start(self, *arguments):
        settings = {"DESK_STORE": self.store, "DESK_URL": self.url, "DESK_FOLDER": str(self.folder)}
        environment = os.environ | settings | {"DESK_LEASE_SECONDS": "2"}
        process = self.stack.enter_context(
            subprocess.Popen([sys.executable, *arguments], env=environment)
        )
        self.stack.callback(process.kill)
        return process

    def worker(self, *options):
        return self.start("-m", "agency_swarm", "worker", f"{program.__file__}:agency", *options)

    def hold(self, *names):
        for name in names:
            Path(self.folder, f"hold-{name}").touch()

    def let_go(self):
        for file in self.folder.glob("hold-*"):
            file.unlink()

    @property
    def done(self):
        log = self.folder / "done"
        return sorted(log.read_text().split()) if log.exists() else []

    async def until_done(self, count):
        while len(self.done) < count:
            await asyncio.sleep(0.01)


@pytest.fixture
def desk(database, tmp_path):
    with contextlib.ExitStack() as stack:
        yield Desk(stack, database, tmp_path)


@contextlib.asynccontextmanager
async def working(agency, **options):
    worker = asyncio.create_task(agency.work(**options))
    try:
        yield
    finally:
        worker.cancel()
        await asyncio.wait([worker])


def only_on(kind):
    """Each process takes seconds to start, so such tests are divided between the databases."""
    return pytest.mark.parametrize("database", [kind], indirect=True)


def echo(request):
    return " | ".join(request.results) or request.message


@only_on("sqlite")
async def test_turns_from_several_processes_each_see_all_earlier_ones(desk):
    chat = desk.open({"A": lambda request: str(len(request.items))})
    others = [desk.start(program.__file__, *[name] * 10) for name in "xy"]
    sent = 0
    while any(process.poll() is None for process in others):
        await chat.get_response("z")
        sent += 1
        await asyncio.sleep(0.1)

    assert [process.returncode for process in others] == [0, 0]
    lines = outline(await chat.messages())
    assert lines[1::2] == [f"assistant: {2 * n + 1}" for n in range(20 + sent)]
    await chat.get_response("z")
    assert chat.usage["request_count"] == 21 + sent


@only_on("postgres")
async def test_a_killed_process_leaves_its_thread_usable_and_its_run_failed(desk):
    chat = desk.open({"A": [[call("work", name="a"), call("work", name="b")], "ok"]})
    desk.hold("b")
    process = desk.start(program.__file__, "go")
    while "output: did a" not in outline(await chat.messages()):
        await asyncio.sleep(0.02)
    process.kill()

    assert (await chat.get_response("again")).final_output == "ok"
    assert [run.status for run in await desk.agency.runs()] == ["completed", "failed"]
    assert "no recorded result" in str(desk.provider.requests[-1].items)


@only_on("sqlite")
async def test_another_worker_finishes_a_killed_ones_run_and_repeats_only_what_is_safe(desk):
    calls = [call("work", name="finished"), call("work", name="unsafe"), call("look", name="safe")]
    chat = desk.open({"A": [delegate("B", "x"), echo, echo], "B": [calls, echo]})
    desk.hold("unsafe", "safe")
    first, second = await chat.submit("go"), await chat.submit("next")
    victim = desk.worker()
    steps = []
    async for step in first.events():
        steps.append(step)
        if step.kind == "tool" and len(steps) == 5:
            await desk.until_done(3)
            desk.worker()
            victim.kill()
            victim.wait()
            desk.let_go()

    run = await first.result()
    finished, unsafe, safe = run.final_output.split(" | ")
    assert (finished, "unknown" in unsafe, safe) == ("did finished", True, "did safe")
    assert desk.done == ["finished", "safe", "safe", "unsafe"]
    assert (steps, run.usage["request_count"]) == (run.steps, 4)
    assert (await second.result()).final_output == "next"
    assert (len(desk.provider.requests), len(await chat.messages())) == (5, 14)


@only_on("postgres")
async def test_an_approval_frees_the_worker_and_outlives_the_process_that_resumes(desk):
    def reply(request):
        if request.message == "other" or len(request.results) == 2:
            return echo(request)
        return call("work", name="after") if request.results else call("pay", name="refund")

    chat = desk.open({"A": reply})
    desk.worker("--concurrency", "1")
    handle = await chat.submit("go")
    assert (await handle.result()).status == "waiting"
    assert (await (await desk.agency.thread("u").submit("other")).result()).status == "completed"

    (request,) = await desk.agency.approvals()
    desk.hold("after")
    resuming = asyncio.create_task(desk.agency.resume(request.run_id, [request.call_id]))
    await desk.until_done(2)
    resuming.cancel()

    run = await handle.result()
    assert (run.status, run.final_output[:10]) == ("completed", "did refund")
    assert desk.done == ["after", "refund"]


@only_on("sqlite")
async def test_runs_are_cancelled_in_any_state_and_a_stopping_worker_finishes_its_own(desk):
    def reply(request):
        tool, _, name = request.message.partition(" ")
        return echo(request) if request.results else call(tool, name=name)

    chat = desk.open({"A": reply})
    desk.hold("stuck", "last")
    queued = await chat.submit("work never")
    await queued.cancel()
    worker = desk.worker()
    waiting = await chat.submit("pay never")
    await waiting.result()
    await waiting.cancel()
    running = await chat.submit("work stuck")
    await desk.until_done(1)
    await desk.agency.handle(running.run_id).cancel()
    assert [(await each.result()).status for each in (queued, waiting, running)] == [
        "cancelled"
    ] * 3

    last = await chat.submit("work last")
    await desk.until_done(2)
    worker.terminate()
    late = await desk.agency.thread("u").submit("work late")
    await asyncio.sleep(0.5)
    desk.let_go()
    assert (await last.result()).final_output == "did last"
    assert worker.wait() == 0
    async with working(desk.agency):
        assert (await late.result()).final_output == "did late"
    assert desk.done == ["last", "late", "stuck"]


@only_on("postgres")
async def test_workers_share_one_limit_on_concurrency(desk):
    active, peak = [], []

    def reply(request):
        if request.results:
            active.remove(request.message)
            return "ok"
        active.append(request.message)
        peak.append(len(active))
        return Reply(call("work", name="x"), delay=0.3)

    desk.open({"A": reply})
    for _ in range(2):
        desk.worker("--total-concurrency", "3")
    handles = [await desk.agency.thread(str(n)).submit(str(n)) for n in range(12)]
    assert {(await handle.result()).status for handle in handles} == {"completed"}
    assert max(peak) == 3


@only_on("sqlite")
async def test_runs_start_in_order_and_one_that_cannot_go_on_fails_and_blocks_none(database):
    async def give_up() -> str:
        raise asyncio.CancelledError

    def reply(request):
        return call("give_up") if request.message == "give up" else echo(request)

    agency = Agency(Agent(name="A", tools=[give_up]), store=database)
    chat = agency.thread("t")
    damaged, abandoned, after = [await chat.submit(text) for text in ("x", "give up", "after")]
    others = [await agency.thread(str(n)).submit(str(n)) for n in range(4)]
    damage = schema.runs.update().where(schema.runs.c.run_id == damaged.run_id).values(sequel="{")
    await agency.store.database.write(lambda db: db.execute(damage))

    with Script({"A": reply}) as script:
        async with working(agency, concurrency=1):
            assert (await after.result()).final_output == "after"
            assert [(await each.result()).final_output for each in others] == [*"0123"]
    assert [each.message for each in script.requests if each.message.isdigit()] == [*"0123"]
    assert "damaged" in (await damaged.result()).error
    assert (await abandoned.result()).status == "failed"


async def test_a_deploy_that_removed_what_a_pause_needs_is_named_and_loses_nothing(desk):
    chat = desk.open({"A": [delegate("B", "x"), echo], "B": [call("pay", name="refund"), echo]})
    await chat.get_response("go")
    (request,) = await desk.agency.approvals()
    a, b = desk.agency.agents.values()
    bare = b.clone(tools=[])
    deploys = {
        "an agent named 'B'": Agency(a, store=desk.store),
        "A has lost its tool send_message": Agency(a, b, store=desk.store),
        "B has lost its tool pay": Agency(a, communication_flows=[a > bare], store=desk.store),
    }
    for change, deployed in deploys.items():
        with pytest.raises(ValueError, match=change):
            await deployed.resume(request.run_id, [request.call_id])

    edited = Agency(a, communication_flows=[a > b.clone(instructions="New.")], store=desk.store)
    assert (await edited.resume(request.run_id, [request.call_id])).final_output == "did refund"


@pytest.mark.timeout(150)
def test_no_run_is_lost_or_repeated_when_workers_die_and_the_database_restarts(postgres):
    chaos = Path(__file__).parent.parent / "benchmarks" / "chaos.py"
    options = ["--runs=40", "--lease=2", "--kill-every=8"]
    done = subprocess.run([sys.executable, chaos, *options], capture_output=True, text=True)
    assert (done.returncode, "runs lost: 0" in done.stdout) == (0, True), done.stdout + done.stderr


async def test_submit_says_what_it_needs(new_store):
    with pytest.raises(ValueError, match="store="):
        await Agency(Agent(name="A")).submit("go")
    with pytest.raises(ValueError, match="'key' is not JSON"):
        agency = Agency(Agent(name="A"), store=new_store("sqlite"))
        await agency.submit("go", context_override={"key": object()})
