import pytest
from agents import UserError

from agency_swarm import Agency, Agent, AgentLLMError, Runner
from agency_swarm.testing import Script, call, delegate, reasoning
from support import add, outline, solo

COMPACTION = {"type": "compaction"}


async def test_past_the_threshold_requests_shrink_and_the_originals_stay(talk):
    agency = solo(
        model_settings={"context_management": [{**COMPACTION, "compact_threshold": 1000}]}
    )
    with Script({"A": ["1", "2"]}) as script:
        await talk(agency, "long " * 1000)
        await talk(agency, "short")
    assert outline(script.requests[1].items) == ["compaction", "assistant: 1", "user: short"]
    assert len(await agency.messages()) == 5


async def test_each_conversation_replays_from_its_own_latest_compaction(talk):
    a, b = Agent(name="A"), Agent(name="B", tools=[add])
    replies = {
        "A": [delegate("B", "one"), delegate("B", "two"), "ok"],
        "B": [[COMPACTION, "x", COMPACTION, call("add", a=1, b=1)], "1", "2"],
    }
    with Script(replies) as script:
        await talk(Agency(a, communication_flows=[a > b]), "go")
    within_run, next_message = (outline(r.items) for r in script.requests_to("B")[1:])
    assert within_run == ["compaction", "call: add", "output: 2"]
    assert next_message == [*within_run, "assistant: 1", "user: two"]
    assert outline(script.requests[-1].items)[0] == "user: go"


async def test_a_compaction_between_a_call_and_its_output_keeps_both(talk):
    with Script({"A": [[call("add", a=1, b=1), COMPACTION], "ok"]}) as script:
        await talk(solo(add), "go")
    assert outline(script.requests[1].items) == ["compaction", "call: add", "output: 2"]


async def test_compact_replays_the_endpoints_whole_output(talk):
    chat = solo().thread("t")
    with Script({"A": ["1", "2", "3", "4"]}) as script:
        assert (await chat.compact())["request_count"] == 0
        await talk(chat, "one")
        await talk(chat, "two")
        usage = await chat.compact("Keep names.")
        await talk(chat, "three")
        script.expire_sealed_items()
        await talk(chat, "four")

    compacting, after, fallen_back = script.requests[2:]
    assert (compacting.path, compacting.body["instructions"]) == (
        "/responses/compact",
        "Keep names.",
    )
    assert outline(after.items) == ["user: two", "compaction", "user: three"]
    assert (await chat.messages())[4]["message_origin"] == "compaction_retained"
    assert usage["request_count"] == 1 and chat.usage["request_count"] == 5
    assert [line for line in outline(fallen_back.items) if line.startswith("user")] == [
        f"user: {text}" for text in ("one", "two", "three", "four")
    ]


async def test_refused_sealed_items_are_replaced_by_the_originals_once(talk):
    agency = solo()
    with Script({"A": [[COMPACTION, reasoning(), "1"], "2", [COMPACTION, "3"], "4"]}) as script:
        await talk(agency, "one")
        script.expire_sealed_items()
        for text in ("two", "three", "four"):
            await talk(agency, text)
    assert len(script.refusals) == 1
    assert outline(script.requests[1].items) == ["user: one", "assistant: 1", "user: two"]
    assert outline(script.requests[3].items) == ["compaction", "assistant: 3", "user: four"]


async def test_with_the_originals_gone_a_refusal_is_an_error_and_not_amnesia(talk):
    agency = solo()
    with Script({"A": [[COMPACTION, "1"]]}) as script:
        await talk(agency, "one")
        agency.thread_manager.replace_messages((await agency.messages())[1:])
        script.expire_sealed_items()
        with pytest.raises(AgentLLMError, match="could not be verified"):
            await talk(agency, "two")
    assert len(script.refusals) == 1


async def test_a_chat_completions_model_gets_the_originals_and_cannot_compact(talk):
    agency = solo()
    with Script({"A": [[COMPACTION, "1"]]}):
        await talk(agency, "one")
    with Script({"A": ["2"]}, api="chat") as script:
        await talk(agency, "two")
        with pytest.raises(UserError, match="Responses API"):
            await agency.compact()
    assert outline(script.requests[0].items) == ["user: one", "assistant: 1", "user: two"]


async def test_runner_trims_what_it_is_given():
    agent = Agent(name="A")
    with Script({"A": [[COMPACTION, "1"], "2"]}) as script:
        first = await Runner.run(agent, "one")
        await Runner.run(agent, [*first.to_input_list(), {"role": "user", "content": "two"}])
    assert outline(script.requests[1].items) == ["compaction", "assistant: 1", "user: two"]
