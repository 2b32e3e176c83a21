import asyncio
import json

import pytest
from pydantic import BaseModel, Field

from agency_swarm import Agency, Agent, BaseTool, SendMessage, function_tool
from agency_swarm.testing import Provider, Script, call, delegate, http_error
from support import add, outline


def team(*names, **tools):
    return [Agent(name=name, tools=tools.get(name)) for name in names]


async def test_a_delegation_is_stored_in_order_with_its_metadata(talk):
    lead, math = team("Lead", "Math", Math=[add])
    agency = Agency(lead, communication_flows=[lead > math])
    replies = {"Lead": [delegate("math", "2+3?"), "It is 5."], "Math": [call("add", a=2, b=3), "5"]}
    with Provider(replies) as provider:
        result = await talk(agency, "Add 2 and 3")

    assert result.final_output == "It is 5."
    assert result.last_agent is lead
    assert [item.agent for item in result.new_items] == [lead] * 3
    assert provider.asked("Math") == ["2+3?"]
    items = await agency.messages()
    assert outline(items) == [
        "user: Add 2 and 3",
        "call: send_message",
        "user: 2+3?",
        "call: add",
        "output: 5",
        "assistant: 5",
        "output: 5",
        "assistant: It is 5.",
    ]
    top, nested = [*items[:2], *items[6:]], items[2:6]
    assert {(i["agent"], i["callerAgent"], "parent_run_id" in i) for i in top} == {
        ("Lead", None, False)
    }
    assert {(i["agent"], i["callerAgent"], i["parent_run_id"]) for i in nested} == {
        ("Math", "Lead", items[1]["call_id"])
    }
    assert len({i["agent_run_id"] for i in items}) == 2
    assert len({i["run_trace_id"] for i in items}) == 1
    assert {i["history_protocol"] for i in items} == {"responses"}
    stamps = [i["timestamp"] for i in items]
    assert stamps == sorted(set(stamps)) and stamps[0] > 10**15


async def test_each_pair_has_its_own_conversation_across_turns(talk):
    a, b, c = team("A", "B", "C")
    agency = Agency(a, communication_flows=[a > b, a > c])
    replies = {
        "A": [delegate("B", "one"), "ok", [delegate("B", "two"), delegate("C", "three")], "ok"],
        "B": ["1", "2"],
        "C": ["3"],
    }
    with Script(replies) as script:
        await talk(agency, "first")
        await talk(agency, "second")

    assert outline(script.requests_to("B")[1].items) == ["user: one", "assistant: 1", "user: two"]
    assert outline(script.requests_to("C")[0].items) == ["user: three"]
    assert "user: one" not in outline(script.requests_to("A")[-1].items)


async def test_messages_to_different_recipients_run_in_parallel(talk):
    both = asyncio.Barrier(2)

    @function_tool
    async def meet() -> str:
        await asyncio.wait_for(both.wait(), 5)
        return "met"

    a, b, c = team("A", "B", "C", B=[meet], C=[meet])
    agency = Agency(a, communication_flows=[a > b, a > c])
    worker = [call("meet"), lambda request: request.results[0]]
    with Script(
        {"A": [[delegate("B", "go"), delegate("C", "go")], "done"], "B": worker, "C": worker}
    ) as s:
        await talk(agency, "go")
    assert s.requests_to("A")[1].results == ["met", "met"]


async def test_a_busy_recipient_takes_its_messages_in_turn(talk):
    a, b = team("A", "B", B=[add])
    agency = Agency(a, communication_flows=[a > b])
    replies = {
        "A": [[delegate("B", "one"), delegate("B", "two")], "done"],
        "B": [call("add", a=1, b=1), "first", "second"],
    }
    with Script(replies) as script:
        await talk(agency, "go")
    assert script.requests_to("A")[1].results == ["first", "second"]
    assert outline(script.requests_to("B")[2].items)[-2:] == ["assistant: first", "user: two"]


async def test_a_cycle_is_refused_where_it_would_wait_for_itself(talk):
    a, b = team("A", "B")
    agency = Agency(a, communication_flows=[a > b, b > a])
    replies = {
        "A": [delegate("B", "1"), delegate("B", "3"), "inner", "outer", "next"],
        "B": [delegate("A", "2"), "b"],
    }
    with Script(replies) as script:
        assert (await talk(agency, "go")).final_output == "outer"
        assert (await talk(agency, "again")).final_output == "next"
    assert script.requests_to("A")[2].results[0].startswith("Error: B is waiting")


async def test_crossing_messages_do_not_deadlock(talk):
    top, a, b = team("Top", "A", "B")
    agency = Agency(top, communication_flows=[top > a > b, top > b > a])

    def pass_on(other):
        return lambda request: "done" if request.results else delegate(other, "yours")

    replies = {
        "Top": [[delegate("A", "go"), delegate("B", "go")], "finished"],
        "A": pass_on("B"),
        "B": pass_on("A"),
    }
    with Script(replies) as script:
        assert (await talk(agency, "go")).final_output == "finished"
    assert script.refusals == []


@pytest.mark.parametrize(
    ("bad", "says"),
    [
        (delegate("Nobody", "hi"), "Ask one of: B"),
        (delegate("B", "  "), "empty"),
        (call("send_message", recipient_agent="B"), "message: Field required"),
        (call("send_message") | {"arguments": "{nope"}, "Invalid JSON"),
        (delegate("B", "fail"), "B could not answer"),
    ],
)
async def test_mistakes_and_failures_come_back_as_error_text(talk, bad, says):
    a, b = team("A", "B")
    with Script({"A": [bad, "sorry"], "B": [http_error(400)]}) as script:
        result = await talk(Agency(a, communication_flows=[a > b]), "go")
    assert result.final_output == "sorry"
    (text,) = script.requests_to("A")[1].results
    assert text.startswith("Error") and says in text


async def test_a_structured_answer_reaches_the_caller_as_json(talk):
    class Sum(BaseModel):
        total: int

    a, b = Agent(name="A"), Agent(name="B", output_type=Sum)
    with Script({"A": [delegate("B", "sum"), "ok"], "B": [Sum(total=5)]}) as script:
        await talk(Agency(a, communication_flows=[a > b]), "go")
    assert json.loads(script.requests_to("A")[1].results[0]) == {"total": 5}


class Priority(BaseModel):
    priority: int = Field(description="How urgent.")


class ByAttribute(SendMessage):
    """Ask urgently."""

    priority: int = Field(description="How urgent.")


class ByNestedModel(SendMessage):
    """Ask urgently."""

    class ExtraParams(Priority):
        pass


class ByModel(SendMessage):
    """Ask urgently."""

    extra_params_model = Priority


@pytest.mark.parametrize("kind", [ByAttribute, ByNestedModel, ByModel])
async def test_subclass_fields_are_validated_and_stored_but_not_passed_on(talk, kind):
    a, b = Agent(name="A"), Agent(name="B", description="Does b.")
    agency = Agency(a, communication_flows=[(a, b, kind)])
    base = {"recipient_agent": "B", "message": "hi", "additional_instructions": ""}
    replies = [call("send_message", **base, priority=p) for p in ("high", 1)]
    with Script({"A": [*replies, "ok"], "B": ["b"]}) as script:
        await talk(agency, "go")

    (tool,) = script.requests[0].body["tools"]
    assert tool["description"].startswith("Ask urgently.") and "B: Does b." in tool["description"]
    assert tool["parameters"]["required"] == [*base, "priority"]
    invalid, answer = script.requests_to("A")[2].results
    assert invalid.startswith("Error") and "priority" in invalid and answer == "b"
    assert outline(script.requests_to("B")[0].items) == ["user: hi"]
    assert any('"priority": 1' in item.get("arguments", "") for item in await agency.messages())


async def test_a_subclass_can_override_construction_and_invocation(talk):
    class Twice(SendMessage):
        def __init__(self, sender_agent, recipients=None, runtime_state=None):
            super().__init__(sender_agent, recipients, runtime_state, name="send_message_twice")

        async def on_invoke_tool(self, wrapper, arguments_json_string):
            first = await super().on_invoke_tool(wrapper, arguments_json_string)
            return first + await super().on_invoke_tool(wrapper, arguments_json_string)

    a, b = team("A", "B")
    agency = Agency(a, communication_flows=[a > b], send_message_tool_class=Twice)
    twice = delegate("B", "hi") | {"name": "send_message_twice"}
    with Script({"A": [twice, "ok"], "B": ["1", "2"]}) as script:
        await talk(agency, "go")
    assert script.requests_to("A")[1].results == ["12"]


async def test_each_class_is_a_tool_that_lists_only_its_own_recipients():
    class Named(SendMessage):
        tool_name = "send_message_named"

    a, b, c, d = team("A", "B", "C", "D")
    agency = Agency(a, communication_flows=[(a, c, ByModel), (a, b), (a, d, Named)])
    with Script({"A": ["hi"]}) as script:
        await agency.get_response("go")
    offered = {
        tool["name"]: tool["parameters"]["properties"]["recipient_agent"]["enum"]
        for tool in script.requests[0].body["tools"]
    }
    assert offered == {
        "send_message": ["B"],
        "send_message_ByModel": ["C"],
        "send_message_named": ["D"],
    }


async def test_a_registered_subagent_works_without_an_agency(talk):
    a, b = team("A", "B")
    a.register_subagent(b)
    with Script({"A": [delegate("B", "hi"), "ok"], "B": ["b"]}) as script:
        assert (await talk(a, "go")).final_output == "ok"
    assert script.asked("B") == ["hi"]


async def test_a_tool_that_runs_alone_waits_its_turn(talk):
    log = []

    async def work(name):
        log.append(f"+{name}")
        await asyncio.sleep(0.01)
        log.append(f"-{name}")
        return name

    class Alone(BaseTool):
        """Runs alone."""

        class ToolConfig:
            one_call_at_a_time = True

        async def run(self):
            return await work("alone")

    @function_tool
    async def shared() -> str:
        return await work("shared")

    calls = [call("shared"), call("shared"), call("Alone"), call("Alone"), call("shared")]
    with Script({"A": [calls, "ok"]}):
        await talk(Agency(Agent(name="A", tools=[Alone, shared])), "go")
    assert " ".join(log) == (
        "+shared +shared -shared -shared +alone -alone +alone -alone +shared -shared"
    )


async def test_structured_answers_reach_the_sender_as_json(talk):
    a, b = Agent(name="A"), Agent(name="B", output_type=list[str])
    with Script({"A": [delegate("B", "x"), "ok"], "B": ['{"response": ["é"]}']}) as script:
        await talk(Agency(a, communication_flows=[a > b]), "go")
    assert script.requests[-1].results == ['["é"]']
