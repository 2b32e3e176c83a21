import asyncio
import json
import threading
import time

import pytest

from agency_swarm import (
    Agency,
    Agent,
    AgentLLMError,
    LimitExceeded,
    Limits,
    PersistenceError,
    PersistenceHooks,
    ThreadManager,
    function_tool,
)
from agency_swarm.testing import Script, call, delegate, http_error, reasoning
from support import add, outline, until


class Disk:
    """A stored chat behind callbacks of one style, which can be made to fail."""

    def __init__(self, style):
        self.style = style
        self.text = "[]"
        self.saves = 0
        self.failing_save = None
        self.failing_load = False

    @property
    def lines(self):
        return outline(json.loads(self.text))

    def load(self):
        if self.failing_load:
            raise OSError("disk gone")
        return json.loads(self.text)

    def save(self, items):
        self.saves += 1
        if self.saves == self.failing_save:
            raise OSError("disk full")
        self.text = json.dumps(items)

    async def aload(self):
        await asyncio.sleep(0)
        return self.load()

    async def asave(self, items):
        # Earlier saves are slower, so overlapping ones would land out of order.
        await asyncio.sleep(0.01 / (1 + len(items)))
        self.save(items)

    def agency(self, *agents, **options):
        load, save = {
            "sync": (self.load, self.save),
            "async": (self.aload, self.asave),
            "lambda": (lambda: self.aload(), lambda items: self.asave(items)),
        }[self.style]
        return Agency(*agents, load_threads_callback=load, save_threads_callback=save, **options)


@pytest.fixture(params=["sync", "async", "lambda"])
def disk(request):
    return Disk(request.param)


async def test_each_step_is_saved_before_the_next_and_a_new_agency_goes_on(talk, disk):
    at_tool = []

    @function_tool
    async def look() -> str:
        at_tool.extend(disk.lines)
        return "seen"

    agent = Agent(name="A", tools=[look])
    with Script({"A": [call("look"), lambda request: disk.lines[-1], "ok"]}) as script:
        assert (await talk(disk.agency(agent), "go")).final_output == "output: seen"
        await talk(disk.agency(agent), "again")
    assert at_tool == ["user: go", "call: look"]
    assert disk.lines == [*outline(script.requests[-1].items), "assistant: ok"]
    assert len(disk.lines) == 6


@pytest.mark.parametrize("stored", [None, "null", "{}", '["text"]'])
async def test_a_failed_load_raises_and_nothing_is_overwritten(talk, disk, stored):
    disk.failing_load, disk.text = stored is None, stored
    with Script({}), pytest.raises(PersistenceError, match="load_threads_callback"):
        await talk(disk.agency(Agent(name="A")), "go")
    assert disk.saves == 0


@pytest.mark.parametrize("failing", range(1, 8))
async def test_a_failure_of_any_save_raises_and_loses_nothing(talk, disk, failing):
    a, b = Agent(name="A"), Agent(name="B", tools=[add])
    agency = disk.agency(a, communication_flows=[a > b])
    disk.failing_save = failing
    replies = {
        "A": lambda r: "ok" if r.results or r.message == "next" else delegate("B", "x"),
        "B": lambda r: "b" if r.results else call("add", a=1, b=1),
    }
    with Script(replies):
        with pytest.raises(PersistenceError, match="disk full"):
            await talk(agency, "go")
        await talk(agency, "next")
    assert disk.lines == outline(await agency.messages())
    assert disk.lines[0] == "user: go" and disk.lines[-2:] == ["user: next", "assistant: ok"]


async def test_a_finished_result_survives_a_provider_error(talk, disk):
    agent = Agent(name="A", tools=[add])
    with Script({"A": [[reasoning(), call("add", a=1, b=1)], http_error(400), "ok"]}):
        with pytest.raises(AgentLLMError) as raised:
            await talk(disk.agency(agent), "go")
        assert disk.lines[-1] == "output: 2"
        assert raised.value.usage["request_count"] == 1
        assert raised.value.run_data.last_agent is agent
        assert (await talk(disk.agency(agent), "next")).final_output == "ok"


@pytest.mark.parametrize("depth", [0, 1])
@pytest.mark.parametrize("ticks", range(4))
async def test_a_finished_result_survives_a_cancel_beside_a_running_sibling(
    talk, disk, depth, ticks
):
    finished = asyncio.Event()

    @function_tool
    async def fast() -> str:
        finished.set()
        return "fast done"

    @function_tool
    async def slow() -> None:
        await asyncio.sleep(60)

    a, b = Agent(name="A", tools=[fast, slow]), Agent(name="B", tools=[fast, slow])
    both = [reasoning(), call("slow"), call("fast")]
    replies = {"A": [delegate("B", "x") if depth else both, delegate("B", "y"), "ok"]}
    with Script(replies | {"B": [both, "b"][1 - depth :]}) as script:
        turn = asyncio.create_task(talk(disk.agency(a, communication_flows=[a > b]), "go"))
        await finished.wait()
        for _ in range(ticks):
            await asyncio.sleep(0)
        turn.cancel()
        with pytest.raises(asyncio.CancelledError):
            await turn
        outputs = [line for line in disk.lines if line.startswith("output")]
        assert outputs[0] == "output: fast done"
        # The cancelled call, and the delegation above it.
        assert ["is unknown" in line for line in outputs[1:]] == [True] * (1 + depth)
        await talk(disk.agency(a, communication_flows=[a > b]), "next")

    request = script.requests_to("B")[1] if depth else script.requests_to("A")[1]
    unknown, known = [item["output"] for item in request.items if "output" in item]
    assert "Check whether it took effect" in unknown and known == "fast done"
    assert script.refusals == []


@pytest.mark.parametrize("call_sync", [asyncio.run, None])
def test_a_stopped_run_waits_to_save_what_a_sync_tool_returns(disk, call_sync):
    @function_tool
    def pay() -> str:
        time.sleep(0.6)
        return "paid"

    agency = disk.agency(Agent(name="A", tools=[pay]))
    with Script({"A": ["Warm.", call("pay")]}):
        agency.run("Warm up")
        with pytest.raises(LimitExceeded):
            send = agency.get_response if call_sync else agency.get_response_sync
            call_sync(send("go", limits=Limits(seconds=0.4)))
    assert disk.lines == ["user: go", "call: pay", "output: paid"]


async def test_a_result_that_comes_after_its_turn_overwrites_nothing(talk, disk, monkeypatch):
    monkeypatch.setattr("agency_swarm.run.turn.STOP_GRACE_SECONDS", 0)
    started, release = threading.Event(), threading.Event()

    @function_tool
    def pay() -> str:
        started.set()
        release.wait(10)
        return "paid"

    agent = Agent(name="A", tools=[pay])
    agency = disk.agency(agent)
    with Script({"A": [call("pay"), "1", "2"]}) as script:
        turn = asyncio.create_task(talk(agency, "go"))
        await until(started.is_set)
        turn.cancel()
        await asyncio.wait([turn])
        await talk(disk.agency(agent), "meanwhile")
        release.set()
        await until(lambda: "output: paid" in outline(agency.thread_manager.get_all_messages()))
        await asyncio.sleep(0.05)
        assert disk.lines == ["user: go", "call: pay", "user: meanwhile", "assistant: 1"]
        await talk(agency, "after")
    assert outline(script.requests[-1].items)[:3] == ["user: go", "call: pay", "output: paid"]


@pytest.mark.parametrize("style", ["sync", "async"])
def test_the_thread_manager_saves_on_each_change_but_a_replace(style):
    disk = Disk(style)
    thread = disk.agency(Agent(name="A")).thread_manager
    thread.add_message({"role": "user", "content": "u"})
    thread.add_messages(
        [{"role": "user", "content": "d", "agent": "B", "callerAgent": "A", "timestamp": 5}]
    )
    assert disk.lines == ["user: u", "user: d"]
    assert thread.get_conversation_history("A", "B")[0]["timestamp"] == 5
    assert outline(thread.get_conversation_history("anyone")) == ["user: u"]
    thread.get_all_messages()[0]["content"] = "edited"
    thread.persist()
    thread.replace_messages([])
    assert disk.lines == ["user: u", "user: d"]
    thread.clear()
    assert disk.lines == []


async def test_an_unloaded_history_is_never_taken_for_an_empty_one():
    thread = ThreadManager(Disk("async").aload)
    with pytest.raises(PersistenceError, match="await"):
        thread.get_all_messages()
    await thread.load()
    assert thread.get_all_messages() == []


async def test_persistence_hooks_give_a_lone_agent_a_history(talk):
    disk = Disk("sync")
    with Script({"A": ["1", "2"]}) as script:
        for text in ("one", "two"):
            await talk(Agent(name="A"), text, hooks_override=PersistenceHooks(disk.load, disk.save))
    assert outline(script.requests[1].items) == ["user: one", "assistant: 1", "user: two"]
    assert len(disk.lines) == 4
