import asyncio

import pytest
from agents import RawResponsesStreamEvent
from agents.testing import ScriptedModel, assistant_message, function_call

from agency_swarm import Agency, Agent, AgentLLMError, Handoff, function_tool
from agency_swarm.testing import Script, call, delegate, http_error, transfer
from support import add, outline, solo, until


def text_of(events, agent):
    return "".join(
        event.data.delta
        for event in events
        if isinstance(event, RawResponsesStreamEvent)
        and event.data.type == "response.output_text.delta"
        and event.agent == agent
    )


@pytest.mark.parametrize("api", ["responses", "chat"])
async def test_a_delegates_events_arrive_while_it_works(api):
    watched = asyncio.Event()

    @function_tool
    async def wait_for_watcher() -> str:
        await asyncio.wait_for(watched.wait(), 5)
        return "watched"

    a, b, c = Agent(name="A"), Agent(name="B", tools=[wait_for_watcher]), Agent(name="C")
    agency = Agency(a, communication_flows=[a > b, (a, c, Handoff)])
    replies = {
        "A": [delegate("B", "x"), transfer("C")],
        "B": [call("wait_for_watcher"), lambda request: request.results[0]],
        "C": ["All done here."],
    }
    events = []
    with Script(replies, api=api):
        stream = agency.get_response_stream("go")
        assert (stream.final_result, stream.final_output) == (None, None)
        async for event in stream:
            events.append(event)
            if event.agent == "B" and getattr(event, "name", "") == "tool_called":
                watched.set()

    assert (text_of(events, "B"), text_of(events, "C")) == ("watched", stream.final_output)
    steps = [e for e in events if e.type != "raw_response_event"]
    assert [(e.agent, getattr(e, "name", "starts")) for e in steps] == [
        *[("A", "starts"), ("A", "tool_called")],
        *[
            ("B", name)
            for name in ("starts", "tool_called", "tool_output", "message_output_created")
        ],
        *[("A", name) for name in ("tool_output", "handoff_requested", "handoff_occured")],
        *[("C", "starts"), ("C", "message_output_created")],
    ]
    stored = (await agency.messages())[2]
    assert {(e.callerAgent, e.parent_run_id, e.agent_run_id) for e in events if e.agent == "B"} == {
        ("A", steps[1].call_id, stored["agent_run_id"])
    }
    deltas = [e for e in events if "arguments.delta" in getattr(getattr(e, "data", 0), "type", "")]
    assert deltas[0].call_id == steps[1].call_id


async def test_a_model_the_user_built_runs_as_it_is(talk):
    steps = [[function_call("add", {"a": 1, "b": 1}, call_id="c")], [assistant_message("two")]]
    model = ScriptedModel([*steps, *steps])
    agency = solo(add, model=model)
    for _ in range(2):
        result = await talk(agency, "go")
    assert (result.final_output, result.usage["total_cost"]) == ("two", None)
    assert [each.streamed for each in model.calls] == [talk.streamed] * 4
    assert outline(model.calls[-1].input) == outline(await agency.messages())[:-1]


@pytest.mark.parametrize(("message", "error"), [(" ", ValueError), ("go", AgentLLMError)])
async def test_a_failure_is_the_last_event_and_is_raised_to_whoever_waits(message, error):
    with Script({"A": [http_error(400)]}):
        stream = solo().get_response_stream(message)
        events = [event async for event in stream]
    with pytest.raises(error) as raised:
        await stream.wait_final_result()
    assert events[-1] == {"type": "error", "content": str(raised.value)}


@pytest.mark.parametrize("mode", ["immediate", "after_turn"])
async def test_cancelling(mode):
    @function_tool
    async def slow() -> str:
        await asyncio.sleep(0.05)
        return "finished"

    agency = solo(slow)
    with Script({"A": [call("slow"), "next"]}):
        stream = agency.get_response_stream("go")
        async for event in stream:
            if getattr(event, "name", "") == "tool_called":
                stream.cancel(mode)
        result = await stream.wait_final_result()
        last = outline(await agency.messages())[-1]
        assert (await agency.get_response("again")).final_output == "next"
    if mode == "immediate":
        assert (result, last) == (
            None,
            "output: Not done: the run stopped before this call started.",
        )
    else:
        assert (result.final_output, last) == (None, "output: finished")


async def test_leaving_early_lets_the_run_finish_and_closing_stops_it():
    agency = solo(add)
    with Script({"A": [call("add", a=1, b=1), "done"]}) as script:
        async for _ in agency.get_response_stream("go"):
            break
        await until(lambda: agency.usage["request_count"] == 2)
        unstarted = agency.get_response_stream("never")
        await unstarted.aclose()
        assert [event async for event in unstarted] == []
    assert script.asked("A") == ["go"]


async def test_a_second_reader_is_refused_and_the_first_goes_on():
    async def read(stream):
        return [event async for event in stream]

    with Script({"A": ["Hello"]}):
        stream = solo().get_response_stream("go")
        events, error = await asyncio.gather(read(stream), read(stream), return_exceptions=True)
    assert text_of(events, "A") == "Hello"
    assert "one reader" in str(error)
