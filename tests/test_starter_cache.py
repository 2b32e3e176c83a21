import json

import pytest
from pydantic import BaseModel

from agency_swarm import Agency, Agent, GuardrailFunctionOutput, Handoff, RunHooks, input_guardrail
from agency_swarm.testing import Script, call, delegate, http_error, reasoning, transfer
from support import add, outline, solo


def desk():
    a = Agent(name="A", conversation_starters=["Hello"], cache_conversation_starters=True)
    b, c = Agent(name="B", tools=[add]), Agent(name="C")
    return Agency(a, communication_flows=[a > b, (a, c, Handoff)])


async def test_a_starter_is_replayed_with_fresh_ids_and_the_chat_goes_on(talk, tmp_path):
    replies = {
        "A": [[reasoning(), delegate("B", "x")], transfer("C"), "next"],
        "B": ["b"],
        "C": ["Welcome."],
    }
    with Script(replies) as script:
        live, cached = desk(), desk()
        assert script.requests == []
        await talk(live, "Hello")
        talk.events.clear()
        result = await talk(cached, " hELLO ")
        assert (result.final_output, result.last_agent.name) == ("Welcome.", "C")
        assert (len(script.requests), result.usage["request_count"]) == (4, 0)
        first, second = await live.messages(), await cached.messages()
        if talk.streamed:
            deltas = [
                e.data.delta for e in talk.events if "text.delta" in str(getattr(e, "data", ""))
            ]
            assert deltas == ["b", "Welcome."]
        assert (await talk(cached, "Hello")).final_output == "next"

    first = [item for item in first if item["type"] != "reasoning"]
    assert outline(second)[1:] == outline(first)[1:]
    for key in ("agent", "callerAgent", "message_origin"):
        assert [item.get(key) for item in first] == [item.get(key) for item in second]
    for key in ("id", "call_id", "agent_run_id", "parent_run_id"):
        assert {i.get(key) for i in first} & {i.get(key) for i in second} <= {None}
    (file,) = (tmp_path / "chats" / "starter_cache").iterdir()
    assert json.loads(file.read_text()).keys() == {"prompt", "agent", "items", "metadata"}


class Greeting(BaseModel):
    text: str


@pytest.mark.parametrize(
    ("changes", "options"),
    [
        ({"instructions": "New."}, {}),
        ({"instructions": lambda ctx, agent: "Dynamic."}, {}),
        ({"model": "gpt-4o"}, {}),
        ({"model_settings": {"max_tokens": 99}}, {}),
        ({"output_type": Greeting}, {}),
        ({"system_reminders": "Note."}, {}),
        ({"handoffs": [], "description": "same"}, {"additional_instructions": "More."}),
        ({}, {"context_override": {"user": "u"}}),
        ({}, {"hooks_override": RunHooks()}),
    ],
)
async def test_a_change_or_anything_personal_goes_to_the_model(changes, options):
    with Script({"A": lambda request: Greeting(text="hi")}) as script:
        for _ in range(2):
            await solo(quick_replies=["hi"]).get_response("hi")
        await solo(quick_replies=["hi"], **changes).get_response("hi", **options)
    assert len(script.requests) == 2


async def test_failures_and_tool_results_are_not_cached():
    a, b = Agent(name="A", quick_replies=["hi"], tools=[add]), Agent(name="B")
    agency = Agency(a, communication_flows=[a > b])
    replies = [delegate("B", "x"), "down", call("add", a=1, b=1), "alice's", "bob's"]
    with Script({"A": replies, "B": [http_error(400)]}):
        chats = [agency, agency.thread("alice"), agency.thread("bob")]
        answers = [(await chat.get_response("hi")).final_output for chat in chats]
    assert answers == ["down", "alice's", "bob's"]


@pytest.mark.parametrize("damage", [lambda text: text[:30], lambda text: "[]"])
async def test_a_damaged_file_is_a_miss(tmp_path, damage):
    with Script({"A": ["first", "second"]}):
        await solo(quick_replies=["hi"]).get_response("hi")
        (file,) = (tmp_path / "chats" / "starter_cache").iterdir()
        file.write_text(damage(file.read_text()))
        assert (await solo(quick_replies=["hi"]).get_response("hi")).final_output == "second"


async def test_a_replay_still_passes_the_input_guardrails(talk):
    banned = []
    guard = input_guardrail(lambda ctx, agent, text: GuardrailFunctionOutput("No.", bool(banned)))
    with Script({"A": ["Hello."]}):
        for expected in ("Hello.", "Hello.", "No."):
            banned += [True] if expected == "No." else []
            result = await talk(solo(quick_replies=["hi"], input_guardrails=[guard]), "hi")
            assert result.final_output == expected
