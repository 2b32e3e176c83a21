"""A structure's definition changes while one of its runs is unfinished."""

import asyncio
import json
import threading
import uuid
from collections import Counter
from pathlib import Path

import pytest

import agency_swarm as swarm
from agency_swarm import Agency, Agent, MemberTimeout, function_tool
from agency_swarm.exceptions import DefinitionChangedError, RunError
from agency_swarm.testing import Script, call, delegate, http_error
from ensemble import WITH_MEMBERS, orders, play, task, team, turns
from support import run_worker, until

V1_STATES = json.loads((Path(__file__).parent / "data/structure_states_v1.json").read_bytes())


@pytest.fixture
def payments():
    return []


@pytest.fixture
def make_team(payments):
    @function_tool(needs_approval=True)
    def pay() -> str:
        payments.append(1)
        return "Paid."

    return lambda names: [Agent(name=n, tools=[pay] if n == "B" else []) for n in names]


def reply(request):
    return call("pay") if request.tools and not request.results else play(request)


def copy_v1_state(kind):
    """The copy has its own run_id, since a process resumes each state only once."""
    return V1_STATES[kind] | {"run_id": f"run_{uuid.uuid4().hex}"}


def make_graph(members, *edges):
    return swarm.GraphWorkflow.from_spec(members, map(tuple, edges))


async def approve_all(agency, run_id):
    while approvals := await agency.approvals():
        await agency.resume(run_id, approve=[approvals[0].call_id])
    return await agency.get_run(run_id)


@pytest.mark.parametrize("kind", WITH_MEMBERS)
async def test_waiting_run_finishes_after_a_member_is_added(kind, make_team, payments, new_store):
    make, url = WITH_MEMBERS[kind], new_store("sqlite")
    # In the graph, "D" is added beside "B"; everywhere else it is last.
    deployed = Agency(make(make_team("ABDC" if kind == "graph" else "ABCD")), store=url)
    with Script({"*": reply}) as script:
        run_id = (await Agency(make(make_team("ABC")), store=url).get_response("Go")).run_id
        record = await approve_all(deployed, run_id)
    assert record.status == "completed"
    assert len(payments) == sum(bool(r.results) for r in script.requests_to("B")) > 0
    assert len({step.key for step in record.steps if step.kind == "model"}) == len(script.requests)


@pytest.mark.parametrize("decision", ["approve", "reject"])
async def test_appended_node_runs_after_the_waiting_one(decision, make_team, payments, database):
    original = Agency(make_graph(make_team("AB"), "AB"), store=database)
    deployed = Agency(make_graph(make_team("ABC"), "AB", "BC"), store=database)
    with Script({"*": reply}) as script:
        run_id = (await original.get_response("Go")).run_id
        [approval] = await deployed.approvals()
        result = await deployed.resume(run_id, **{decision: [approval.call_id]})
    assert list(result.final_output) == [*"ABC"]
    assert ([r.agent for r in script.requests], len(payments)) == ([*"ABBC"], decision == "approve")


async def test_reordered_parallel_members_keep_their_own_answers(make_team, new_store):
    url = new_store("sqlite")
    original, deployed = (
        Agency(swarm.ConcurrentWorkflow(make_team(names)), store=url) for names in ("ABC", "ZCBA")
    )
    with Script({"A": ["a"], "B": [call("pay"), "b"], "C": ["c"]}):
        record = await approve_all(deployed, (await original.get_response("Go")).run_id)
    assert record.answer == "A: a\n\nB: b\n\nC: c"


class AskEach(swarm.Structure):
    def __init__(self, agents, prompts):
        super().__init__(agents)
        self.prompts = prompts

    async def conduct(self, stage):
        writer, payer = self.agents
        return [*[await stage.ask(writer, each) for each in self.prompts], await stage.ask(payer)]


def make_function(name):
    return swarm.as_agent(str.upper, name=name)


Sequential = swarm.SequentialWorkflow
INVALID_CHANGES = {
    "reordered": (lambda t: Sequential(t("ACB")), lambda t: Sequential(t("CAB")), "'C'.*different"),
    "prepended": (lambda t: Sequential(t("AB")), lambda t: Sequential(t("ZAB")), "'A' had started"),
    "replaced": (lambda t: Sequential(t("AB")), lambda t: Sequential(t("AZ")), "'B' had started"),
    "removed": (
        lambda t: swarm.ConcurrentWorkflow(t("ABC")),
        lambda t: swarm.ConcurrentWorkflow(t("AC")),
        "'B' was asked",
    ),
    "new class": (
        lambda t: Sequential(t("AB"), name="S"),
        lambda t: swarm.ConcurrentWorkflow(t("AB"), name="S"),
        "SequentialWorkflow.*ConcurrentWorkflow",
    ),
    "now a function": (
        lambda t: Sequential(t("AB")),
        lambda t: Sequential([*t("A"), make_function("B")]),
        "as an agent, and is now a function",
    ),
    "new edge": (
        lambda t: make_graph(t("ACDB"), "AD", "DB"),
        lambda t: make_graph(t("ACDBZ"), "CD", "AD", "DB"),
        "'D'.*different input",
    ),
    "new condition": (
        lambda t: make_graph(t("AB"), "AB"),
        lambda t: make_graph(t("AB"), ("A", "B", lambda _: False)),
        "'B' had started",
    ),
    "nested": (
        lambda t: make_graph([Sequential(t("AB"))]),
        lambda t: make_graph([*t("Z"), Sequential(t("CB"))]),
        "'A' had started in SequentialWorkflow",
    ),
    "new prompt": (
        lambda t: AskEach(t("AB"), ["French"]),
        lambda t: AskEach(t("AB"), ["German"]),
        "'A'.*different input",
    ),
}


@pytest.mark.parametrize("change", INVALID_CHANGES)
async def test_invalid_change_is_named_and_run_stays_resumable(
    change, make_team, payments, new_store
):
    make_original, make_deployed, message = INVALID_CHANGES[change]
    url = new_store("sqlite")
    original, deployed = (Agency(m(make_team), store=url) for m in (make_original, make_deployed))
    with Script({"*": reply}) as script:
        run_id = (await original.get_response("Go")).run_id
        request_count = len(script.requests)
        with pytest.raises(DefinitionChangedError, match=message):
            await approve_all(deployed, run_id)
        assert (len(script.requests), payments) == (request_count, [])
        record = await approve_all(original, run_id)
    assert (record.status, payments, len(script.requests)) == ("completed", [1], request_count + 1)


async def test_structure_that_is_a_delegate_is_validated(make_team, payments, new_store):
    def deploy(names):
        lead = Agent(name="Lead")
        flow = lead > Sequential(make_team(names), name="Pipeline")
        return Agency(lead, communication_flows=[flow], store=url)

    url = new_store("sqlite")
    with Script({"Lead": [delegate("Pipeline", "Go"), "Done."], "*": reply}) as script:
        run_id = (await deploy("AB").get_response("Go")).run_id
        with pytest.raises(DefinitionChangedError, match="Pipeline has changed from"):
            await approve_all(deploy("ZAB"), run_id)
        record = await approve_all(deploy("ABC"), run_id)
    assert (record.final_output, payments) == ("Done.", [1])
    assert [request.agent for request in script.requests] == ["Lead", *"ABBC", "Lead"]


async def test_unchanged_definition_resumes_after_a_retry(make_team, payments):
    voting = swarm.MajorityVoting(make_team("AC"), name="Vote")
    agency = Agency(swarm.HierarchicalSwarm([voting, *make_team("B")], parallel_execution=False))
    replies = {
        "Director": [orders("Vote", "B")],
        "A": [http_error(401), "a"],
        "Consensus": [http_error(401), "Agreed."],
    }
    with Script(replies | {"*": reply}):
        record = await approve_all(agency, (await agency.get_response("Go")).run_id)
    assert payments == [1]
    assert record.answer.startswith("Vote: Agreed.")


async def test_unchanged_definition_resumes_with_unusual_text(make_team, new_store):
    agency = Agency(
        Sequential([lambda _: "a\ud800\x00", *make_team("AB")]), store=new_store("sqlite")
    )
    parts = [{"type": "input_text", "text": "Go"}]
    parts.append({"type": "input_text", "text": "Once", "_agency_swarm_ephemeral": True})
    with Script({"*": reply}):
        result = await agency.get_response([{"role": "user", "content": parts}])
        assert (await approve_all(agency, result.run_id)).status == "completed"


async def test_resumed_structure_keeps_its_task_after_a_later_message(make_team, new_store):
    agency = Agency(Sequential(make_team("BC")), store=new_store("sqlite"))
    chat = agency.thread("t1")
    with Script({"B": [call("pay"), "Welcome.", "Paid."], "C": ["c1", "c2"]}) as script:
        run_id = (await chat.get_response("Refund order 7.")).run_id
        handle = await chat.submit("Thanks")
        async with run_worker(agency):
            await handle.result()
        assert (await approve_all(agency, run_id)).answer == "c2"
    assert [text for _, text in turns(script.requests[-1])] == ["Refund order 7.", "B: Paid."]


@pytest.mark.parametrize("kind", [kind for kind in V1_STATES if kind != "chat"])
@pytest.mark.parametrize("names", ["ABC", "ABCD"])
async def test_version_1_state_resumes(kind, names, make_team, payments):
    names = "ABDC" if (kind, names) == ("graph", "ABCD") else names
    structure = WITH_MEMBERS[kind](make_team(names))
    state = await swarm.run_state_from_json(structure, copy_v1_state(kind))
    state.approve(*state.get_interruptions())
    with Script({"*": reply}) as script:
        await structure.arun(state)
    assert (payments, script.requests_to("A")) == ([1], [])


async def test_version_1_chat_runs_the_approved_call_of_a_draft(make_team, payments):
    chat = swarm.GroupChat(make_team("ABC"), max_loops=2)
    state = await swarm.run_state_from_json(chat, copy_v1_state("chat"))
    state.approve(*state.get_interruptions())
    with Script({"*": reply}) as script:
        await chat.arun(state)
    assert (payments, [request.agent for request in script.requests]) == ([1], ["B"])


async def test_version_1_state_is_refused_after_an_invalid_change(make_team):
    structure = Sequential(make_team("BAC"))
    state = await swarm.run_state_from_json(structure, copy_v1_state("sequence"))
    state.approve(*state.get_interruptions())
    with Script({}), pytest.raises(DefinitionChangedError, match=r"'B'.*different input"):
        await structure.arun(state)


class BlockingFunction:
    name = "Publish"

    def __init__(self):
        self.call_count = 0
        self.released = threading.Event()

    def run(self, text):
        self.call_count += 1
        assert self.released.wait(10)
        return "Published."


def make_caller(function):
    def publish() -> str:
        return function.run("")

    return Agent(name="Publish", tools=[publish])


async def test_cancelled_run_stores_the_result_of_a_function_in_a_thread(store):
    function = BlockingFunction()
    agency = Agency(Sequential([function]), store=store)
    stream = agency.get_response_stream("Go").start()
    await until(lambda: function.call_count)
    asyncio.get_running_loop().call_later(0.05, function.released.set)
    await stream.aclose()
    [summary] = await agency.runs()
    record = await agency.get_run(summary.run_id)
    assert record.status == "cancelled"
    assert "Published." in [step.data.get("late_result") for step in record.steps]


async def test_running_run_outlasts_an_invalid_deploy_and_then_a_valid_one(new_store, monkeypatch):
    monkeypatch.setattr("agency_swarm.durable.worker._DRAIN_SECONDS", 0)
    monkeypatch.setattr("agency_swarm.run.turn.STOP_GRACE_SECONDS", 0)
    function, url = BlockingFunction(), new_store("sqlite")
    original, invalid, valid = (
        Agency(Sequential(members), store=url)
        for members in ([function], [*team("Z"), function], [function, *team("A")])
    )
    handle = await original.thread("t1").submit("Go")
    with Script({"A": [lambda request: request.message]}):
        async with run_worker(original):
            await until(lambda: function.call_count)
        function.released.set()
        async with run_worker(invalid), asyncio.timeout(10):
            while not (record := await invalid.get_run(handle.run_id)).error:
                await asyncio.sleep(0.01)
        assert (record.status, "'Publish' had started" in record.error) == ("queued", True)
        async with run_worker(valid), asyncio.timeout(20):
            record = await handle.result()
    assert (record.answer, function.call_count) == ("Publish: Published.", 1)


class RetryAfterTimeout(swarm.Structure):
    async def conduct(self, stage):
        return await stage.ask(self.agents[0], retries=2)


class AskWithTimeout(swarm.Structure):
    async def conduct(self, stage):
        return await stage.ask(self.agents[0], seconds=0.3)


@pytest.mark.parametrize("member_type", ["function", "agent"])
async def test_call_that_timed_out_is_not_repeated_and_its_result_is_stored(member_type, store):
    function = BlockingFunction()
    member = function if member_type == "function" else make_caller(function)
    agency = Agency(RetryAfterTimeout([AskWithTimeout([member])]), store=store)
    try:
        with Script({"Publish": [call("publish")]}), pytest.raises(MemberTimeout) as raised:
            await agency.get_response("Go")
    finally:
        function.released.set()
    async with asyncio.timeout(10):
        while "Published." not in str((record := await agency.get_run(raised.value.run_id)).steps):
            await asyncio.sleep(0.01)
    assert (function.call_count, record.status) == (1, "failed")
    assert [s.status for s in record.steps if (s.kind, s.agent) == ("end", "Publish")] == [
        "unknown"
    ]


async def test_retry_waits_for_a_tool_that_a_siblings_failure_cancelled():
    function = BlockingFunction()

    async def fail_once(text):
        if not function.released.is_set():
            await until(lambda: function.call_count)
            asyncio.get_running_loop().call_later(0.05, function.released.set)
            raise ConnectionError
        return "Fine."

    members = [make_caller(function), swarm.as_agent(fail_once, idempotent=True)]
    structure = RetryAfterTimeout([swarm.ConcurrentWorkflow(members, on_error="raise")])
    with Script({"Publish": [call("publish"), lambda request: request.results[0]]}):
        assert await structure.arun("Go") == "Publish: Published.\n\nfail_once: Fine."
    assert function.call_count == 1


@pytest.mark.parametrize(("idempotent", "expected_count"), [(False, 1), (True, 2)])
@pytest.mark.parametrize("is_nested", [False, True])
async def test_only_an_idempotent_function_is_retried(idempotent, expected_count, is_nested):
    calls = Counter()

    def charge(text):
        calls["charge"] += 1
        raise ConnectionError("Lost after charging.")

    member = swarm.as_agent(charge, idempotent=idempotent)
    member = Sequential([member]) if is_nested else member
    with Script({"Director": [orders(member.name)]}), pytest.raises(RunError, match="Lost after"):
        await swarm.HierarchicalSwarm([member]).arun("Go")
    assert calls["charge"] == expected_count


async def test_planner_does_not_reassign_a_function_that_timed_out():
    function = BlockingFunction()
    planner = swarm.PlannerWorkerSwarm([function, *team("A")], task_timeout=0.02)
    try:
        with (
            Script({"Planner": [json.dumps({"tasks": [task("x")]})]}),
            pytest.raises(MemberTimeout),
        ):
            await planner.arun("Go")
    finally:
        function.released.set()
    assert function.call_count == 1
