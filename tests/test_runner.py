import agents
import pytest
from agents import SQLiteSession
from openai import AsyncOpenAI
from pydantic import BaseModel

from agency_swarm import (
    Agent,
    AgentLLMError,
    EveryNToolCalls,
    RunConfig,
    Runner,
    SDKAgent,
    function_tool,
)
from agency_swarm.testing import Provider, Script, call, http_error
from support import add, outline

ADD = call("add", a=1, b=1)


@pytest.fixture(params=["plain", "sync", "streamed"])
def run(request):
    async def run(*args, **kwargs):
        if request.param == "plain":
            return await Runner.run(*args, **kwargs)
        if request.param == "sync":
            return Runner.run_sync(*args, **kwargs)
        stream = Runner.run_streamed(*args, **kwargs)
        assert [event async for event in stream.stream_events()] and stream.is_complete
        return stream

    return run


async def test_ours_applies_reminders_and_the_sdks_stays_stock(run):
    agent = Agent(name="A", system_reminders="Note.")
    with Provider({"*": ["ours", "stock"]}) as provider:
        result = await run(agent, "hi", context=(context := object()))
        # The SDK's default client would keep its connection for the next test's event loop.
        async with AsyncOpenAI(base_url=provider.url, api_key="key") as client:
            config = agents.RunConfig(model_provider=agents.OpenAIProvider(openai_client=client))
            await agents.Runner.run(agent, "hi", run_config=config)
    assert (result.final_output, result.input) == ("ours", "hi")
    assert result.context_wrapper.context is context
    assert [outline(r.items) for r in provider.requests] == [
        ["user: hi", "system: Note."],
        ["user: hi"],
    ]


@pytest.mark.parametrize(
    "option", ["previous_response_id", "auto_previous_response_id", "conversation_id"]
)
async def test_with_history_on_the_server_only_new_items_are_sent(run, option):
    agent = Agent(
        name="A", instructions="Own.", tools=[add], system_reminders=EveryNToolCalls(1, "R")
    )
    with Script({"A": [ADD, "ok"]}) as script:
        result = await run(agent, "hi", **{option: "auto" in option or "id_1"})
    first, second = script.requests
    assert (outline(second.items), second.instructions) == (["output: 2"], "Own.\n\nR")
    if option == "conversation_id":
        assert first.body["conversation"] == second.body["conversation"] == "id_1"
    else:
        assert first.body.get("previous_response_id") == (None if "auto" in option else "id_1")
        assert second.body["previous_response_id"] == result.raw_responses[0].response_id


async def test_a_session_holds_each_item_once_through_a_pause(run, tmp_path):
    @function_tool(needs_approval=True)
    def pay() -> str:
        return "paid"

    agent, session = SDKAgent(name="A", tools=[pay]), SQLiteSession("s", tmp_path / "s.db")
    with Script({"A": ["1", call("pay"), "2", "3"]}) as script:
        await run(agent, "one", session=session)
        paused = await run(agent, "two", session=session)
        state = paused.to_state()
        state.approve(paused.interruptions[0])
        await run(agent, state, session=session)
        config = RunConfig(session_input_callback=lambda history, new: history[-1:] + new)
        await run(agent, "three", session=session, run_config=config)
    stored = await session.get_items()
    session.close()
    assert outline(stored) == [
        *outline(script.requests[2].items),
        "assistant: 2",
        "user: three",
        "assistant: 3",
    ]
    assert outline(script.requests[3].items) == ["assistant: 2", "user: three"]
    assert not any("agent" in item for item in stored)


async def test_the_default_turn_limit_and_error_handlers(run):
    with Script({"A": lambda request: ADD}) as script:
        handlers = {"max_turns": lambda data: "Gave up."}
        result = await run(SDKAgent(name="A", tools=[add]), "go", error_handlers=handlers)
    assert (result.final_output, len(script.requests)) == ("Gave up.", 10)
    assert outline(result.to_input_list())[-1] == "assistant: Gave up."


async def test_failures_are_raised(run):
    with Script({"A": [http_error(401)]}), pytest.raises(AgentLLMError, match="401"):
        await run(Agent(name="A"), "go")


def test_a_sync_call_does_not_format_its_answer():
    shown = []

    class Answer(BaseModel):
        text: str

        def __repr__(self):
            shown.append(self.text)
            return "Answer"

    with Script({"A": ['{"text": "Hi"}']}):
        result = Runner.run_sync(Agent(name="A", output_type=Answer), "go")
    assert (result.final_output.text, shown) == ("Hi", [])
