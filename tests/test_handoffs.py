import dataclasses
import re

import pytest
from agents import handoff
from agents.extensions.handoff_filters import remove_all_tools
from hypothesis import given, settings, strategies as st

from agency_swarm import Agency, Agent, Handoff, RunConfig, Runner, SDKAgent
from agency_swarm.testing import Script, call, delegate, transfer
from support import add, outline


class Sticky(Handoff):
    sticky = True


class Quiet(Handoff):
    add_reminder = False


async def test_the_target_finishes_the_run_and_the_next_turn_returns(talk):
    a = Agent(name="A", instructions="Be A.")
    b = Agent(name="B b", instructions="Be B.", description="Does b.", handoff_reminder="Yours.")
    agency = Agency(a, communication_flows=[(a, b, Handoff)], shared_instructions="Shared.")
    with Script({"A": [transfer("B b"), "back"], "B b": ["from b"]}) as script:
        result = await talk(agency, "go", additional_instructions="Only A.")
        await talk(agency, "again")

    assert (result.final_output, result.last_agent) == ("from b", b)
    assert [item.type for item in result.new_items] == [
        "handoff_call_item",
        "handoff_output_item",
        "message_output_item",
    ]
    (tool,) = script.requests[0].body["tools"]
    assert (tool["name"], tool["description"]) == ("transfer_to_B_b", "Does b.")
    assert script.requests[1].instructions == "Shared.\n\nBe B."
    assert outline(script.requests[1].items)[-2:] == [
        'output: {"assistant": "B b"}',
        "system: Yours.",
    ]
    items = await agency.messages()
    assert [(i["agent"], i.get("message_origin")) for i in items] == [
        *[("A", None)] * 3,
        ("B b", "handoff_reminder"),
        ("B b", None),
        ("A", "recipient_reminder"),
        *[("A", None)] * 2,
    ]
    assert {item["callerAgent"] for item in items} == {None}


async def test_a_chain_without_reminders(talk):
    a, b, c = (Agent(name=name) for name in "ABC")
    agency = Agency(a, communication_flows=[(a > b > c, Quiet)])
    with Script({"A": [transfer("B"), "a"], "B": [transfer("C")], "C": ["end"]}):
        assert (await talk(agency, "go")).last_agent is c
        await talk(agency, "again")
    assert not any(item.get("role") == "system" for item in await agency.messages())


async def test_a_handoff_inside_a_delegation_stays_in_that_conversation(talk):
    a, b, c = (Agent(name=name) for name in "ABC")
    saved = []

    def build():
        return Agency(
            a,
            communication_flows=[a > b, (b, c, Quiet)],
            load_threads_callback=lambda: list(saved),
            save_threads_callback=lambda items: saved.__setitem__(slice(None), items),
        )

    replies = {
        "A": [delegate("B", "one"), "ok", delegate("B", "two"), "ok"],
        "B": [transfer("C"), "b"],
        "C": ["from c"],
    }
    with Script(replies) as script:
        await talk(build(), "go")
        await talk(build(), "again")
    assert script.requests_to("A")[1].results == ["from c"]
    assert outline(script.requests_to("B")[1].items)[-2:] == ["assistant: from c", "user: two"]


async def test_a_sticky_handoff_holds_across_turns_and_reloads_until_redirected(talk):
    a, b = Agent(name="A"), Agent(name="B")

    def build(history=()):
        return Agency(
            a, communication_flows=[(a, b, Sticky)], load_threads_callback=lambda: [*history]
        )

    with Script({"A": [transfer("B"), "a", "a", "a"], "B": ["b"] * 4}):
        agency = build()
        speakers = [(await talk(agency, "hi")).last_agent for _ in range(3)]
        speakers.append((await talk(agency.thread("other"), "hi")).last_agent)
        agency = build(await agency.messages())
        speakers.append((await talk(agency, "hi")).last_agent)
        speakers.append((await talk(agency, "hi", recipient_agent="A")).last_agent)
        speakers.append((await talk(agency, "hi")).last_agent)
    assert "".join(agent.name for agent in speakers) == "BBBABAA"


async def test_tools_and_a_second_handoff_in_the_same_reply_are_answered(talk):
    a, b, c = Agent(name="A", tools=[add]), Agent(name="B"), Agent(name="C")
    agency = Agency(a, communication_flows=[(a, b, Handoff), (a, c, Handoff)])
    with Script({"A": [[transfer("B"), transfer("C"), call("add", a=1, b=1)]], "B": ["b"]}) as s:
        await talk(agency, "go")
    first, second, third = s.requests[1].results
    assert (first, third) == ('{"assistant": "B"}', "2") and "Multiple handoffs" in second


async def test_a_filter_sees_the_whole_history_and_changes_only_the_view(talk):
    seen = []

    def spy(data):
        seen.append(data)
        return remove_all_tools(data)

    class Filtered(Handoff):
        def create_handoff(self, recipient_agent):
            return dataclasses.replace(super().create_handoff(recipient_agent), input_filter=spy)

    a, b = Agent(name="A", tools=[add]), Agent(name="B", tools=[add], handoff_reminder="Yours.")
    agency = Agency(a, communication_flows=[(a, b, Filtered)])
    sum_ = call("add", a=1, b=1)
    with Script({"A": ["hello", sum_, transfer("B")], "B": [sum_, "b"]}) as script:
        await talk(agency, "earlier")
        result = await talk(agency, "now")

    (data,) = seen
    assert outline(data.input_history) == ["user: earlier", "assistant: hello", "user: now"]
    assert (len(data.pre_handoff_items), len(data.new_items)) == (2, 2)
    assert outline(script.requests[-1].items) == [
        *outline(data.input_history),
        "system: Yours.",
        "call: add",
        "output: 2",
    ]
    assert len(result.to_input_list()) == len(await agency.messages()) == 11
    assert len(result.to_input_list(mode="normalized")) == 7


async def test_nested_history_is_applied(talk):
    a, b = Agent(name="A"), Agent(name="B")
    agency = Agency(a, communication_flows=[(a, b, Quiet)])
    with Script({"A": ["hello", transfer("B")], "B": ["b"]}) as script:
        await talk(agency, "earlier")
        await talk(agency, "now", run_config=RunConfig(nest_handoff_history=True))
    (summary,) = outline(script.requests[-1].items)
    assert summary.startswith("assistant:") and "earlier" in summary and "now" in summary


@pytest.mark.parametrize("wrap", [lambda agent: agent, handoff])
async def test_the_sdks_own_handoffs_work(wrap):
    b = SDKAgent(name="b")
    with Script({"a": [call("transfer_to_b")], "b": ["done"]}):
        result = await Runner.run(SDKAgent(name="a", handoffs=[wrap(b)]), "go")
    assert result.last_agent is b


names = st.text(min_size=1, max_size=90).filter(str.strip) | st.sampled_from(
    ["A B", "A_B", "a b", "経理", "営業", "x" * 80, "x" * 81]
)


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.lists(names, min_size=2, max_size=6, unique=True))
def test_any_names_give_legal_distinct_tools_that_reach_their_agents(unique_names):
    sender, *others = (Agent(name=name) for name in unique_names)
    flows = [(sender, other, [Handoff, Quiet]) for other in others]
    agency = Agency(sender, communication_flows=flows)
    with Script({sender.name: [lambda r: call(r.tools[-1])], others[-1].name: ["hi"]}) as script:
        assert agency.get_response_sync("go").last_agent is others[-1]
    tools = script.requests[0].tools
    assert len(set(tools)) == 2 * len(others)
    assert all(re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", name) for name in tools)


def test_reminder_override_names_its_replacement():
    with pytest.raises(TypeError, match="handoff_reminder"):

        class Old(Handoff):
            reminder_override = "x"
