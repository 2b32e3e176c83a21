"""Structures among agents, agencies and functions, and structures that users write."""

import asyncio
import base64
import json

import agents
import pytest
from pydantic import BaseModel

import agency_swarm as swarm
from agency_swarm import (
    Agency,
    Agent,
    ApprovalRequired,
    Handoff,
    LimitExceeded,
    Limits,
    function_tool,
)
from agency_swarm.cli import main
from agency_swarm.testing import Recording, Script, call, delegate, http_error, replay
from ensemble import orders, play, team, text_of, turns
from support import add, outline
from test_structure_invariants import PNG


def named(request):
    return request.agent.lower()


def relay(to):
    return lambda request: request.results[0] if request.results else delegate(to, "Help")


@pytest.fixture
def paid():
    return []


@pytest.fixture
def pay(paid):
    @function_tool(needs_approval=True)
    def pay() -> str:
        paid.append("paid")
        return "Paid."

    return pay


def paying(request):
    return request.results[0] if request.results else call("pay")


async def test_members_can_be_agencies_functions_and_anything_that_runs():
    class Shout:
        def run(self, task):
            return task.upper()

    async def count(text, transcript):
        return {"last": text, "speakers": [row["role"] for row in transcript]}

    a, b = team("AB")
    desk = Agency(a, communication_flows=[a > b], name="Desk", shared_instructions="Be kind.")
    with Script({"A": relay("B"), "B": ["b"]}) as script:
        rows = await swarm.SequentialWorkflow([desk, Shout(), count]).arun("Go")
    assert [row["content"] for row in rows[1:3]] == ["b", "B"]
    assert json.loads(rows[3]["content"]) == {"last": "B", "speakers": ["User", "Desk", "Shout"]}
    assert script.requests_to("B")[0].instructions.startswith("Be kind.")
    assert (desk.usage["request_count"], await desk.messages()) == (3, [])


async def test_a_function_that_runs_an_agent_is_part_of_the_cost():
    def research(task):
        return team("A")[0].run(task)

    with Script({"*": named}):
        await (pipeline := swarm.SequentialWorkflow([research])).arun("Go")
    assert pipeline.usage["request_count"] == 1


async def test_a_members_delegate_starts_clean_for_each_call():
    a, b = team("AB")
    a.register_subagent(b)
    with Script({"A": relay("B"), "B": named}) as script:
        await swarm.SequentialWorkflow([a], max_loops=2).arun("Go")
    assert [turns(request) for request in script.requests_to("B")] == [[("user", "Help")]] * 2


async def test_a_structure_is_a_recipient_that_remembers_its_caller(talk):
    lead, panel = (
        Agent(name="Lead"),
        swarm.ConcurrentWorkflow(team("AB"), name="Panel", description="Two views."),
    )
    agency = Agency(lead, communication_flows=[lead > panel])
    with Script({"Lead": relay("Panel"), "*": named}) as script:
        assert (await talk(agency, "Go")).final_output == "A: a\n\nB: b"
        await talk(agency, "Again")
    assert "Panel: Two views." in str(script.requests[0].body["tools"])
    assert turns(script.requests_to("A")[1]) == [
        ("user", "Help"),
        ("assistant", "A: a\n\nB: b"),
        ("user", "Help"),
    ]
    assert {item["agent"] for item in await agency.messages()} == {"Lead", "Panel"}


async def test_an_agency_is_a_recipient():
    (lead, aide), other = team("AB"), Agency(Agent(name="C"), name="Other")
    agency = Agency(lead, communication_flows=[lead > other, (aide, other)])
    with Script({"A": relay("Other"), "C": ["c"]}):
        assert await agency.arun("Go") == "c"


async def test_a_structure_is_refused_where_a_model_would_answer_for_it():
    lead, panel = Agent(name="Lead"), swarm.ConcurrentWorkflow(team())
    with pytest.raises(ValueError, match="without Handoff"):
        Agency(lead, communication_flows=[(lead, panel, Handoff)])
    with pytest.raises(agents.UserError, match="has no model"):
        await agents.Runner.run(
            panel, "Go", run_config=agents.RunConfig(model_provider=Script({}).provider_for("*"))
        )
    with pytest.raises(TypeError, match="cannot be a member"):
        swarm.ConcurrentWorkflow(["A"])


async def test_a_chat_with_a_structure_holds_only_its_answers(talk, store):
    chat = Agency(swarm.SequentialWorkflow(team("AB")), store=store).thread("t")
    with Script({"*": named}) as script:
        await talk(chat, "One")
        await talk(chat, "Two")
    assert outline(await chat.messages()) == [
        "user: One",
        "assistant: b",
        "user: Two",
        "assistant: b",
    ]
    assert [text for _, text in turns(script.requests[-1])] == ["One", "b", "Two", "A: a"]


async def test_default_limits_guard_each_member_and_not_their_sum():
    many = swarm.ConcurrentWorkflow(team(map(str, range(260))), limits=Limits(total_tokens=10**9))
    with Script({"*": named}):
        assert len(await many.arun("Go", limits=Limits(seconds=30))) == 260
    with (
        Script({"*": lambda _: call("add", a=1, b=1)}),
        pytest.raises(LimitExceeded, match=r"=250 in .* > A"),
    ):
        await swarm.ConcurrentWorkflow(team("A", tools=[add])).arun("Go")


async def test_a_members_approval_pauses_a_hierarchy_as_json(pay, paid):
    def build():
        a, b, c = team(tools=[pay])
        b.register_subagent(c)
        return swarm.HierarchicalSwarm([a, b], limits=Limits(model_calls=6))

    with Script({"Director": [orders("A", "B")], "A": ["a"], "B": relay("C"), "C": paying}):
        with pytest.raises(ApprovalRequired) as paused:
            await build().arun("Go")
        data = json.dumps(swarm.run_state_to_json(paused.value.result.to_state()))
        state = await swarm.run_state_from_json(boss := build(), json.loads(data))
        (waiting,) = state.get_interruptions()
        assert (waiting.agent.name, paid) == ("C", [])
        state.approve(waiting)
        assert [row["content"] for row in (await boss.arun(state))[1:]] == ["a", "Paid."]
        with pytest.raises(swarm.StaleStateError):
            await boss.arun(state)
    assert paid == ["paid"]


async def test_a_recipient_structures_approval_reaches_the_user_and_a_new_message_declines_it(
    talk, pay, paid
):
    lead, panel = (
        Agent(name="Lead"),
        swarm.ConcurrentWorkflow(team("AB", tools=[pay]), name="Panel"),
    )
    agency = Agency(lead, communication_flows=[lead > panel])
    with Script({"Lead": relay("Panel"), "A": [http_error(401)] * 2, "B": paying}) as script:
        await talk(agency, "First")
        state = (await talk(agency, "Second")).to_state()
        state.approve(state.get_interruptions()[0])
        assert (await talk(agency, state)).final_output == "B: Paid."
    assert (paid, script.refusals) == (["paid"], [])


class Verdict(BaseModel):
    good: bool


class Careless(swarm.Structure):
    async def conduct(self, stage):
        writer, critic = self.agents
        try:
            draft = await stage.ask(writer)
        except Exception:
            return "Nothing."
        return (await stage.decide(critic, Verdict, draft)).good


async def test_a_users_structure_cannot_swallow_a_pause_or_a_limit(pay):
    careless = Careless(team("AB", tools=[pay]))
    with Script({"A": paying, "B": [Verdict(good=True)]}):
        with pytest.raises(LimitExceeded):
            await careless.arun("Go", limits=Limits(model_calls=0))
        with pytest.raises(ApprovalRequired) as paused:
            await careless.arun("Go")
        state = paused.value.result.to_state()
        state.approve(state.get_interruptions()[0])
        assert await careless.arun(state) is True


async def test_guardrails_of_members_and_of_the_structure_hold(pay):
    checked = []

    @swarm.input_guardrail
    def note(ctx, agent, text):
        checked.append(
            (agent.name, text if isinstance(text, str | list) and agent.name == "B" else None)
        )
        return swarm.GuardrailFunctionOutput(None, False)

    members = [*team("A"), *team("B", tools=[pay], input_guardrails=[note])]
    agency = Agency(swarm.SequentialWorkflow(members, name="S", input_guardrails=[note]))
    with Script({"A": named, "B": paying}):
        result = await agency.get_response("Go")
        await agency.resume(result.run_id, approve=[(await agency.approvals())[0].call_id])
    assert checked == [("S", None), ("B", ["Go", "A: a"])]


async def test_a_replay_runs_no_function_and_the_timeline_shows_members(new_store, capsys, paid):
    def publish(text):
        paid.append(text)
        return "Published."

    agency = Agency(
        swarm.SequentialWorkflow([*team("A"), publish], name="S"),
        store=(url := new_store("sqlite")),
    )
    with Script({"A": ["a", "a", "changed"]}):
        run_id = (await agency.get_response("Go")).run_id
        recording = await Recording.of(agency, run_id)
        same, changed = await replay(agency, recording), await replay(agency, recording)
    assert (same.final_output[-1]["content"], same.route) == (
        "Published.",
        ["S asks A", "S asks publish"],
    )
    assert (paid, changed.unrecorded, changed.tool_calls) == (["a"], [], same.tool_calls)
    await asyncio.to_thread(main, ["runs", "show", url, run_id])
    assert "    A says: a" in capsys.readouterr().out


def test_a_batch_takes_an_image_for_all_or_one_for_each(tmp_path):
    agent, (png, gif) = (
        Agent(name="A"),
        (base64.b64encode(b).decode() for b in (PNG, b"GIF89a" + bytes(20))),
    )
    with Script({"*": lambda request: "gif" if "image/gif" in text_of(request) else "png"}):
        assert agent.run_batch(["x", "y"], imgs=[f"data:image/png;base64,{png}", gif]) == [
            "png",
            "gif",
        ]
        assert agent.run_batch(["x", "y"], img=gif) == ["gif", "gif"]
    (notes := tmp_path / "notes.png").write_text("Not a picture at all.")
    mistakes = [
        ({"img": png, "imgs": [png]}, "Not both"),
        ({"imgs": [png, png]}, "2 images for 1 tasks"),
        ({"img": "missing.png"}, "not an existing file"),
        ({"img": notes}, "not an image"),
        ({"img": "http://127.0.0.1:9/x.png"}, "not a public address"),
    ]
    for options, problem in mistakes:
        with pytest.raises(ValueError, match=problem):
            agent.run_batch(["x"], **options)


async def test_a_function_gets_the_latest_answers_however_it_is_nested():
    def echo(text):
        return text

    a, b = team("AB")
    structures = [
        swarm.SequentialWorkflow(
            [a, swarm.SequentialWorkflow([echo], name="In")], output_type="final"
        ),
        swarm.AgentRearrange([a, b, echo], flow="A, B -> echo", output_type="final"),
        swarm.GraphWorkflow.from_spec([a, b, echo], [([a, b], echo)], output_type="final"),
    ]
    with Script({"*": named}):
        assert [await each.arun("Go") for each in structures] == ["a", *["A: a\n\nB: b"] * 2]


async def test_a_member_has_its_reminders_and_its_refusal_is_a_failure():
    @swarm.input_guardrail
    def refuse(ctx, agent, text):
        return swarm.GuardrailFunctionOutput("Not that.", True)

    members = [*team("A", system_reminders="Be brief."), *team("B", input_guardrails=[refuse])]
    with Script({"A": named}) as script:
        rows = await swarm.ConcurrentWorkflow(members).arun("Go")
    assert ("system", "Be brief.") in turns(script.requests[0])
    assert rows[1] == {"role": "B (failed)", "content": "Error: Not that."}


async def test_a_member_does_not_remember_its_bids(monkeypatch, tmp_path):
    monkeypatch.setenv("WORKSPACE_DIR", str(tmp_path))
    with Script({"*": play}):
        await swarm.AuctionSwarm(team("A", persistent_memory=True), autosave=True).arun("Go")
    assert (tmp_path / "agents/A/MEMORY.md").read_text().count("Asked:") == 1
    assert len([*tmp_path.glob("agents/AuctionSwarm/runs/*.json")]) == 1


async def test_a_stop_after_the_turn_reaches_a_nested_structure():
    with Script({"A": lambda _: stream.cancel("after_turn") or "a"}):
        stream = swarm.SequentialWorkflow([swarm.SequentialWorkflow(team(), name="In")]).run_stream(
            "Go"
        )
        assert (await stream.wait_final_result()).final_output is None
