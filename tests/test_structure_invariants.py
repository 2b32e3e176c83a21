"""What holds for every structure."""

import asyncio
import base64
import copy
import re
from collections import Counter

import pytest

import agency_swarm as swarm
from agency_swarm import Agency, AgentLLMError, LimitExceeded, Limits, function_tool
from agency_swarm.testing import Reply, Script, call, http_error
from ensemble import EVERY, WITH_MEMBERS, fields_wanted, play, team, text_of
from support import add, until

PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)
ANSWER = re.compile(r"<answer \d+>")

every = pytest.mark.parametrize("make", EVERY.values(), ids=EVERY)
with_members = pytest.mark.parametrize("make", WITH_MEMBERS.values(), ids=WITH_MEMBERS)


@every
async def test_no_run_sees_anothers_text(make):
    structure, origins = make(team()), {}

    def tagging(request):
        owner = request.instructions.split("[run ")[1][0]
        for answer in ANSWER.findall(reply := play(request)):
            origins[answer] = owner
        return reply

    def run(name):
        return structure.arun(f"task-{name}", additional_instructions=f"[run {name}]")

    with Script({"*": tagging}) as script:
        await run("1")
        await asyncio.gather(run("2"), run("3"))
    for request in script.requests:
        owner, text = request.instructions.split("[run ")[1][0], text_of(request)
        assert set(re.findall(r"task-(\d)", text)) <= {owner}
        assert {origins[answer] for answer in ANSWER.findall(text)} <= {owner}


@every
def test_a_batch_keeps_its_tasks_apart(make):
    with Script({"*": play}) as script:
        assert len(make(team()).run_batch(["task-1", "task-2"], max_workers=2)) == 2
    assert all(len(set(re.findall(r"task-\d", text_of(r)))) <= 1 for r in script.requests)


@with_members
async def test_the_order_of_finishing_changes_nothing(make):
    async def result(delays):
        def model(request):
            reply = ANSWER.sub(f"by {request.agent}", play(request))
            return Reply(reply, delay=delays.get(request.agent, 0))

        with Script({"*": model}):
            return await make(team()).arun("Go")

    forwards, backwards = {"B": 0.01, "C": 0.03}, {"A": 0.03, "B": 0.015}
    assert await result(forwards) == await result(backwards)


@with_members
async def test_a_member_gives_only_its_answer_and_nobody_gets_one_twice(make):
    def model(request):
        return call("add", a=20, b=4200) if request.tools and not request.results else play(request)

    with Script({"*": model}) as script:
        output = await make(team(tools=[add])).arun("Go")
    assert "4220" not in ANSWER.sub("", str(output))
    for request in script.requests:
        assert len(request.results) <= 1
        assert "4220" not in ANSWER.sub("", request.message)
        assert set(Counter(ANSWER.findall(text_of(request))).values()) <= {1}


@every
async def test_images_reach_every_request(make, tmp_path):
    (tmp_path / "dot.png").write_bytes(PNG)
    with Script({"*": play}) as script:
        await make(team()).arun(
            "Go", img=tmp_path / "dot.png", imgs=[base64.b64encode(PNG).decode()]
        )
    assert {text_of(request).count("data:image/png") for request in script.requests} == {2}


@with_members
def test_members_need_names_of_their_own_and_structures_have_ids(make):
    with pytest.raises(ValueError, match="'A'"):
        make(team("AAC"))
    assert make(team()).id != make(team()).id


@with_members
async def test_members_are_left_as_they_were(make):
    def state(agent):
        settings = copy.deepcopy(agent.model_settings)
        return [*agent.tools], agent.instructions, agent.output_type, settings

    agents = team(tools=[add])
    before = [state(agent) for agent in agents]
    with Script({"*": play}):
        await make(agents).arun("Go")
    assert [state(agent) for agent in agents] == before


@every
async def test_usage_is_the_providers_total(make, talk):
    usage = {"input_tokens": 10, "output_tokens": 3, "total_tokens": 13}
    structure = make(agents := team())
    with Script({"*": lambda request: Reply(play(request), usage=usage)}) as script:
        result = await talk(agency := Agency(structure), "Go")
    calls = len(script.requests)
    assert (result.usage["request_count"], result.usage["total_tokens"]) == (calls, 13 * calls)
    record = await agency.get_run(result.run_id)
    assert structure.usage == agency.usage == record.usage == result.usage
    assert agents[0].usage["request_count"] == len(script.requests_to("A"))


@every
async def test_an_outage_raises(make):
    with Script({"*": lambda _: http_error(401)}), pytest.raises(AgentLLMError, match="401"):
        await make(team()).arun("Go")


@with_members
async def test_an_outage_of_the_members_alone_raises(make):
    down = dict.fromkeys("ABC", lambda _: http_error(401))
    with Script(down | {"*": play}), pytest.raises(AgentLLMError, match="401"):
        await make(team()).arun("Go")


@every
async def test_limits_cover_everything_beneath(make):
    with Script({"*": play}) as script:
        with pytest.raises(LimitExceeded, match="model_calls=0"):
            await make(team(), limits=Limits(model_calls=0)).arun("Go")
        with pytest.raises(LimitExceeded, match="model_calls=0"):
            await make(team()).arun("Go", limits=Limits(model_calls=0))
        assert script.requests == []
        with pytest.raises(LimitExceeded, match="total_tokens=1 "):
            await make(team(), limits=Limits(total_tokens=1)).arun("Go")


@every
async def test_a_time_limit_returns_control_while_the_model_is_silent(make):
    with Script({"*": lambda request: Reply(play(request), delay=600)}):
        with pytest.raises(LimitExceeded, match="seconds"):
            await make(team(), limits=Limits(seconds=0.02)).arun("Go")


@every
async def test_a_cancel_stops_every_member(make):
    before = asyncio.all_tasks()
    with Script({"*": lambda request: Reply(play(request), delay=600)}) as script:
        stream = (agency := Agency(make(team()))).get_response_stream("Go").start()
        await until(lambda: script.requests)
        await stream.aclose()
    assert asyncio.all_tasks() == before
    assert [run.status for run in await agency.runs()] == ["cancelled"]


@every
async def test_a_stream_has_the_members_events_and_ends_with_the_answer(make):
    structure = make(team())
    with Script({"*": play}) as script:
        events = [event async for event in structure.run_stream("Go")]
    raw = {e.agent for e in events if e.type == "raw_response_event"}
    assert raw == {request.agent for request in script.requests}
    assert all(e.callerAgent and e.parent_run_id for e in events if e.agent != structure.name)
    assert (events[-1].agent, events[-1].name) == (structure.name, "message_output_created")


@with_members
async def test_approvals_pause_it_and_nothing_finished_is_repeated(make, new_store):
    paid, url = [], new_store("sqlite")

    @function_tool(needs_approval=True)
    def pay(who: str) -> str:
        paid.append(who)
        return "Paid."

    def model(request):
        wants = request.agent == "B" and request.tools and not request.results
        return call("pay", who=text_of(request)) if wants else play(request)

    def deployed():
        return Agency(make(team(tools=[pay])), store=url)

    with Script({"*": model}) as script:
        result = await deployed().thread("t").get_response("Go")
        assert ([item.agent.name for item in result.interruptions], paid) == (["B"], [])
        while waiting := await deployed().approvals():
            result = await deployed().resume(result.run_id, approve=[waiting[0].call_id])
    assert len(paid) == len(set(paid)) > 0
    sent = Counter((request.agent, text_of(request)) for request in script.requests)
    assert set(sent.values()) == {1}
    assert result.usage["request_count"] == len(script.requests)
    assert [item["role"] for item in await deployed().thread("t").messages()] == [
        "user",
        "assistant",
    ]


@every
@pytest.mark.parametrize("api", ["responses", "chat"])
async def test_a_provider_without_structured_output_will_do(make, api):
    def model(request):
        if request.body.get("response_format") or request.body.get("text", {}).get("format"):
            return http_error(400, "response_format is not supported by this model.")
        if not fields_wanted(request):
            return play(request)
        if "cannot be used" not in request.message:
            return "I would rather not."
        return f"<think>{{}}</think>Sure {{friend}}:\n```json\n{play(request)}\n```"

    with Script({"*": model}, api=api):
        assert await make(team()).arun("Go")


@every
def test_a_misspelt_option_is_named(make):
    with pytest.raises(TypeError, match="Did you mean 'max_workers'"):
        make(team(), max_worker=2)


async def test_planning_leaves_the_orders_structured():
    with Script({"*": play}) as script:
        await swarm.HierarchicalSwarm(team(), planning_enabled=True).arun("Go")
    plan, ordering = script.requests_to("Director")
    assert "format" not in plan.body["text"]
    assert list(ordering.body["text"]["format"]["schema"]["properties"]) == ["orders"]
    assert "$ref" not in text_of(ordering)
    assert ANSWER.search(text_of(ordering))
