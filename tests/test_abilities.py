import pytest

from agency_swarm import (
    Agency,
    Agent,
    Conversation,
    Handoff,
    RunContextWrapper,
    Runner,
    SequentialWorkflow,
    function_tool,
)
from agency_swarm.abilities import Ability, scene_of
from agency_swarm.testing import Script, call, delegate, http_error, transfer
from support import add, outline, solo

SEED = [
    {"role": "user", "content": "What is 1 + 2?"},
    {
        "role": "assistant",
        "content": None,
        "tool_calls": [
            {"id": "c1", "type": "function", "function": {"name": "add", "arguments": "{}"}}
        ],
    },
    {"role": "tool", "tool_call_id": "c1", "content": "3"},
    {"role": "assistant", "content": "Trois."},
]
SEEDED = ["user: What is 1 + 2?", "call: add", "output: 3", "assistant: Trois."]


class Witness(Ability):
    def __init__(self):
        self.seen = []

    def instructions(self, scene):
        return f"You serve {scene.user}."

    def tools(self, scene, tools):
        return [*tools, recall]

    async def after(self, scene, outcome):
        self.seen.append((scene.agent.name, scene.task, outcome.status, outcome.text))


@function_tool
def recall(ctx: RunContextWrapper) -> str:
    return scene_of(ctx).task


async def test_an_ability_applies_to_delegates_and_handoff_targets(talk):
    witness = Witness()
    a = Agent(name="A")
    b, c = (Agent(name=name, instructions="Help.", abilities=[witness]) for name in "BC")
    agency = Agency(a, communication_flows=[a > b, (a, c, Handoff)])
    replies = {"A": [delegate("B", "Hm?"), transfer("C")], "B": [call("recall"), "b"], "C": ["c"]}
    with Script(replies) as script:
        await talk(agency.thread("t", user="alice"), "Hi")
    assert script.requests_to("C")[0].instructions == "Help.\n\nYou serve alice."
    assert script.requests_to("B")[1].results == ["Hm?"]
    assert witness.seen == [("B", "Hm?", "completed", "b"), ("C", "Hi", "completed", "c")]


async def test_an_ability_is_told_of_a_pause_and_of_a_failure():
    witness = Witness()
    agency = solo(function_tool(lambda: "", name_override="pay", needs_approval=True))
    agency = Agency(agency.agents["A"].clone(abilities=[witness]))
    with Script({"A": [call("pay"), http_error(400)]}):
        (waiting,) = (result := await agency.get_response("Pay")).interruptions
        with pytest.raises(Exception, match="400"):
            await agency.resume(result.run_id, approve=[waiting.call_id])
    assert [seen[1:3] for seen in witness.seen] == [("Pay", "waiting"), ("Pay", "failed")]


@pytest.mark.parametrize("api", ["responses", "chat"])
async def test_messages_come_before_every_conversation_and_are_not_stored(talk, api):
    chat = solo(add, messages=SEED).thread("t")
    with Script({"A": ["Quatre.", "Cinq."]}, api=api) as script:
        await talk(chat, "2 + 2?")
        await talk(chat, "2 + 3?")
    said = ["user: 2 + 2?", "assistant: Quatre.", "user: 2 + 3?"]
    assert outline(script.requests[1].items) == SEEDED + said
    assert outline(await chat.messages()) == [*said, "assistant: Cinq."]


async def test_a_server_that_keeps_the_history_gets_the_messages_once():
    agent = Agent(name="A", messages=SEED[:1], tools=[add])
    with Script({"A": [call("add", a=1, b=1), "2"]}) as script:
        await Runner.run(agent, "Hi", auto_previous_response_id=True)
    assert [len(request.body["input"]) for request in script.requests] == [2, 1]


def test_a_saved_conversation_loads_equal_and_runs(tmp_path):
    conversation = Conversation(SEED)
    conversation.add("user", "Et 茶?", name="alice")
    conversation.save(tmp_path / "new" / "chat.json")
    loaded = Conversation.load(tmp_path / "new" / "chat.json")
    assert loaded == conversation == [*SEED, {"role": "user", "content": "Et 茶?", "name": "alice"}]
    with Script({"A": ["Oui.", "Non."]}) as script:
        Agent(name="A").run(loaded.to_input_list())
        assert Agent(name="A").run(Conversation(SEED[:1])) == "Non."
    assert outline(script.requests[0].items) == [*SEEDED, "user: Et 茶?"]


def test_bad_messages_and_switches_are_refused_at_once(tmp_path):
    with pytest.raises(TypeError, match="'role'"):
        Agent(name="A", messages=[{"content": "Hi"}])
    with pytest.raises(ValueError, match="tool_call_id"):
        Agent(name="A", messages=[{"role": "tool", "content": "3"}])
    with pytest.raises(TypeError, match="True or False"):
        Agent(name="A", autosave="no")
    with pytest.raises(TypeError, match="Did you mean 'skills_dir'"):
        Agent(name="A", skill_dir="skills")
    (tmp_path / "chat.json").write_text('[{"role": "us')
    with pytest.raises(ValueError, match="not a saved conversation"):
        Conversation.load(tmp_path / "chat.json")


def test_a_clone_keeps_abilities_and_max_tokens_unless_they_are_changed():
    agent = Agent(name="A", messages=SEED, max_tokens=50, abilities=[Witness()])
    changed = agent.clone(messages=None, model_settings={"max_tokens": 9})
    with Script({"A": ["a", "b"]}) as script:
        agent.clone().run("Hi")
        changed.run("Hi")
    sent = [(len(r.items), r.body["max_output_tokens"], r.tools) for r in script.requests]
    assert sent == [(5, 50, ["recall"]), (1, 9, ["recall"])]


def test_input_tokens_is_near_what_the_next_request_holds():
    agent = Agent(name="A", instructions="Be brief. " * 100, tools=[add], messages=SEED * 10)
    with Script({"A": ["Hello."]}) as script:
        estimate = agent.input_tokens
        assert script.requests == []
        agent.run("Hi")
    assert estimate == pytest.approx(agent.usage["input_tokens"], rel=0.2)
    assert agent.clone(tools=[]).input_tokens < estimate


@pytest.mark.parametrize("kind", [lambda a: a, Agency, lambda a: SequentialWorkflow([a])])
def test_messages_seed_one_run(kind):
    target = kind(Agent(name="A"))
    earlier = [{"role": "user", "content": "Tea?"}, {"role": "assistant", "content": "Yes."}]
    with Script({"A": lambda _: "Ok."}) as script:
        target.run("Which?", messages=earlier)
        target.run("Again")
        with pytest.raises(TypeError, match="role"):
            target.run("Hi", messages=[{"content": "Whose?"}])
    assert [outline(request.items) for request in script.requests] == [
        ["user: Tea?", "assistant: Yes.", "user: Which?"],
        ["user: Again"],
    ]
