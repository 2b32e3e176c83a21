"""Instructions, context, hooks, reminders, tools and concurrency."""

import asyncio
import gc
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import agents
import pytest
from agents.run import ModelInputData
from pydantic import Field, field_validator

from agency_swarm import (
    Agency,
    AgencyContext,
    Agent,
    AgentHooks,
    BaseTool,
    EveryNToolCalls,
    Handoff,
    ModelSettings,
    RunConfig,
    RunContextWrapper,
    RunError,
    RunHooks,
    RunResult,
    ThreadManager,
    ToolOutputText,
    function_tool,
)
from agency_swarm.testing import Provider, Reply, Script, call, delegate, transfer
from support import add, outline, solo, until


@pytest.mark.parametrize(
    ("shared", "own", "extra", "expected"),
    [
        ("S", "O", "E", "S\n\nO\n\n---\n\nE"),
        (None, "O", "E", "O\n\nE"),
        ("S", None, None, "S"),
        (None, lambda ctx, agent: f"I am {agent.name}", None, "I am A"),
        (None, None, None, None),
    ],
)
async def test_instructions_are_joined_for_one_run(talk, shared, own, extra, expected):
    agency = Agency(Agent(name="A", instructions=own), shared_instructions=shared)
    with Script({"A": ["1", "2"]}) as script:
        await talk(agency, "hi", additional_instructions=extra)
        await talk(agency, "hi")
    assert script.requests[0].instructions == expected
    assert "E" not in (script.requests[1].instructions or "")


@function_tool
async def remember(ctx: RunContextWrapper, key: str) -> str:
    await asyncio.sleep(0.001)
    ctx.context.set(key, ctx.context.current_agent_name)
    return str(ctx.context.get("user"))


async def test_concurrent_runs_of_one_agent_share_nothing(talk):
    a, b = Agent(name="A", instructions="Own."), Agent(name="B", tools=[remember])
    agency = Agency(a, communication_flows=[a > b])
    replies = {
        "A": lambda r: r.results[0] if r.results else delegate("B", r.message, r.message),
        "B": lambda r: r.results[0] if r.results else call("remember", key=r.message),
    }
    users = [f"user{n}" for n in range(20)]
    with Script(replies) as script:
        results = await asyncio.gather(
            *(
                talk(
                    agency.thread("t", u),
                    u,
                    additional_instructions=u,
                    context_override={"user": u},
                )
                for u in users
            )
        )
    assert [result.final_output for result in results] == users
    for user, result in zip(users, results, strict=True):
        assert result.context_wrapper.context.user_context == {"user": user, user: "B"}
    for request in script.requests:
        assert request.instructions.removeprefix("Own.\n\n") == request.message
    assert (a.instructions, a.tools, b.tools) == ("Own.", [], [remember])


async def test_turns_on_one_thread_are_all_kept_in_order(talk):
    agency = solo()
    with Script({"A": lambda r: Reply(r.message, delay=0.02 if r.message == "0" else 0)}):
        await asyncio.gather(*(talk(agency, str(n)) for n in range(5)))
    expected = [f"{role}: {n}" for n in range(5) for role in ("user", "assistant")]
    assert outline(await agency.messages()) == expected


def test_sync_turns_from_many_threads_take_turns():
    agency = solo()
    provider = Provider({"*": lambda request: request.message})

    def send(number):
        config = RunConfig(model_provider=provider.provider_for("A"))
        return agency.get_response_sync(str(number), run_config=config).final_output

    with provider.serving(), ThreadPoolExecutor(4) as pool:
        assert list(pool.map(send, range(12))) == [str(n) for n in range(12)]
    lines = outline(agency.thread_manager.get_all_messages())
    assert [line.replace("user", "assistant") for line in lines[::2]] == lines[1::2]
    assert len(lines) == 24


async def test_a_cancelled_wait_does_not_block_the_thread():
    agency = solo()
    with Script({"A": [Reply("1", delay=0.05), "3"]}) as script:
        first, second, third = (asyncio.create_task(agency.get_response(m)) for m in "123")
        await until(lambda: script.requests)
        second.cancel()
        await asyncio.gather(first, third)
    assert script.asked("A") == ["1", "3"]


async def test_a_sync_call_works_inside_a_loop_and_refuses_to_deadlock():
    agency = solo()
    with Provider({"A": ["sync", Reply("slow", delay=0.1)]}) as provider:
        assert agency.get_response_sync("hi").final_output == "sync"
        running = asyncio.create_task(agency.get_response("slow"))
        await until(lambda: len(provider.requests) == 2)
        with pytest.raises(RuntimeError, match="await get_response"):
            agency.get_response_sync("hi")
        await running


async def test_a_tool_can_start_a_run_on_its_own_thread_and_it_is_counted(talk):
    @function_tool
    def consult() -> str:
        return agency.get_response_sync("inner", "B").final_output

    agency = Agency(Agent(name="A", tools=[consult]), Agent(name="B"))
    with Script({"A": [call("consult"), lambda r: r.items[2]["output"]], "B": ["from b"]}):
        result = await talk(agency, "go")
    assert result.final_output == "from b"
    assert result.usage == agency.usage and agency.usage["request_count"] == 3


async def test_set_values_outlive_the_run_on_their_own_thread_only(talk):
    @function_tool
    def shop(ctx: RunContextWrapper) -> str:
        ctx.context.get("cart").append(1)
        ctx.context.set("seen", True)
        return "ok"

    with pytest.deprecated_call():
        agency = Agency(Agent(name="A", tools=[shop]), user_context={"cart": []})
    with Script({"A": [call("shop"), "ok", call("shop"), "ok", "ok", "ok"]}):
        await talk(agency, "go", context_override={"once": 1})
        await talk(agency.thread("x"), "go", context_override={"once": 1})
        again, other = [await talk(agency.thread(id), "go") for id in "xy"]
    with pytest.deprecated_call():
        assert agency.user_context == {"cart": [1], "seen": True}
    assert again.context_wrapper.context.user_context == {"cart": [1], "seen": True}
    assert other.context_wrapper.context.user_context == {"cart": []}


async def test_an_agent_alone_remembers_only_with_a_context(talk):
    a, b = Agent(name="A"), Agent(name="B")
    agency = Agency(a, communication_flows=[a > b], shared_instructions="Shared.")
    own = AgencyContext(None, ThreadManager())
    with Script({"*": lambda request: "ok"}) as script:
        for context in (None, None, own, own):
            await talk(a, "hi", agency_context=context)
        await talk(b, "hi", sender_name="A", agency_context=agency.get_agent_context("B"))
        await talk(agency, "hi", agency_context_override=own)
    assert [len(request.items) for request in script.requests] == [1, 1, 1, 3, 1, 5]
    assert script.requests[4].instructions == "Shared."
    assert len(agency.thread_manager.get_conversation_history("B", "A")) == 2


async def test_hooks_get_the_users_agents_and_the_whole_history(talk):
    log = []

    class OfRun(RunHooks):
        async def on_agent_start(self, context, agent):
            log.append(("start", agent, len(context.turn_input)))

        async def on_llm_start(self, context, agent, system_prompt, input_items):
            log.append(("llm", agent, len(input_items)))

        async def on_tool_end(self, context, agent, tool, result):
            log.append((tool.name, context.agent, result))

        async def on_handoff(self, context, from_agent, to_agent):
            log.append(("handoff", from_agent, to_agent))

        async def on_agent_end(self, context, agent, output):
            log.append(("end", agent, output))

    class OfAgent(AgentHooks):
        async def on_handoff(self, context, agent, source):
            log.append(("gave", source, agent))

    a, b, c = Agent(name="A", hooks=OfAgent()), Agent(name="B"), Agent(name="C")
    agency = Agency(a, communication_flows=[a > b, (a, c, Handoff)])
    with Script({"A": ["hello", delegate("B", "x"), transfer("C")], "B": ["b"], "C": ["c"]}):
        await talk(agency, "earlier")
        await talk(agency, "go", hooks_override=OfRun())
    assert log == [
        *[("start", a, 3), ("llm", a, 3), ("start", b, 1), ("llm", b, 1), ("end", b, "b")],
        *[("send_message", a, "b"), ("llm", a, 5), ("handoff", a, c), ("gave", a, c)],
        *[("start", c, 8), ("llm", c, 8), ("end", c, "c")],
    ]


async def test_a_failing_hook_is_a_run_error_with_its_cause(talk):
    class Broken(RunHooks):
        async def on_agent_start(self, context, agent):
            raise KeyError("oops")

    with Script({}), pytest.raises(RunError, match="oops") as raised:
        await talk(solo(), "go", hooks_override=Broken())
    assert isinstance(raised.value.__cause__, KeyError)


async def test_an_input_filter_sees_everything_and_changes_only_the_request(talk):
    def redact(data):
        for item in data.model_data.input:
            item["content"] = "***"
        return ModelInputData(data.model_data.input, data.agent.name)

    agency = solo(system_reminders="Note.")
    with Script({"A": ["1", "2", "3"]}) as script:
        await talk(agency, "one")
        result = await talk(agency, "two", run_config=RunConfig(call_model_input_filter=redact))
        await talk(agency, "three")
    assert [item["content"] for item in script.requests[1].items] == ["***"] * 4
    assert script.requests[1].instructions == "A"
    assert "***" not in str(script.requests[2].items)
    assert isinstance(result, RunResult)
    assert outline(result.input) == ["user: one", "assistant: 1", "user: two"]
    assert outline(result.to_input_list()) == [*outline(result.input), "assistant: 2"]


def reminders(script, agent):
    return [
        [item["content"] for item in request.items if item.get("role") == "system"]
        for request in script.requests_to(agent)
    ]


async def test_a_user_message_reminder_is_for_one_call_of_the_addressed_agent(talk):
    a = Agent(name="A", system_reminders=["Text.", lambda ctx, agent: ctx.context.get("n")])
    b = Agent(name="B", system_reminders="Never.")
    agency = Agency(a, communication_flows=[a > b])
    with Script({"A": [delegate("B", "x"), "ok", "ok"], "B": ["b"]}) as script:
        await talk(agency, "go", context_override={"n": "1"})
        await talk(agency, "go", context_override={"n": "2"})
    assert reminders(script, "A") == [["Text.", "1"], [], ["Text.", "2"]]
    assert outline(script.requests[-1].items[-2:]) == ["system: Text.", "system: 2"]
    assert reminders(script, "B") == [[]]
    assert "Text." not in str(await agency.messages())


async def test_a_tool_count_reminder_keeps_its_remainder_and_fires_once(talk):
    one, search = call("add", a=1, b=1), {"type": "code_interpreter_call"}
    replies = [[one], [one] * 6, [search, one], [one], [call("unknown")] * 3, "ok"]
    with Script({"A": replies}) as script:
        await talk(solo(add, system_reminders=EveryNToolCalls(3, "R")), "go")
    assert reminders(script, "A") == [[], [], ["R"], ["R"], [], []]


class Ship(BaseTool):
    """Ship a parcel."""

    city: str = Field(description="Where to.")
    kilos: int = 1

    @field_validator("city")
    @classmethod
    def on_earth(cls, city):
        if city == "Mars":
            raise ValueError("Too far.")
        return city

    def run(self):
        if self.city == "Atlantis":
            raise OSError("secret path")
        in_thread = threading.current_thread() is not threading.main_thread()
        return ToolOutputText(
            text=f"{self.city} {self.context.get('n')} {self.tool_call_id} {in_thread}"
        )


@pytest.mark.parametrize(
    ("made", "says"),
    [
        (call("Ship", city="Mars"), "Error: Too far."),
        (call("Ship", kilos="x"), "city: Field required; kilos: Input should be"),
        (call("Ship", city="Atlantis"), "An error occurred while running the tool."),
        (call("Ship") | {"arguments": "{"}, "Invalid JSON"),
        (call("add", a="x"), "match its schema"),
        (call("add") | {"arguments": '{"a": 1'}, "match its schema"),
        (call("no such tool!"), "not found"),
    ],
)
@pytest.mark.parametrize("api", ["responses", "chat"])
async def test_bad_calls_go_back_to_the_model_and_do_not_spoil_the_thread(talk, made, says, api):
    agency = solo(Ship, add)
    with Script({"A": [made, "sorry", "fine"]}, api=api) as script:
        await talk(agency, "go")
        assert (await talk(agency, "next")).final_output == "fine"
    (text,) = script.requests[1].results
    assert says in text and "secret" not in text
    assert (await agency.messages())[1]["arguments"] == made["arguments"]


async def test_a_base_tool_gets_its_context_and_call_id(talk):
    with Script({"A": [call("Ship", city="Oslo") | {"call_id": "call_7"}, "ok"]}) as script:
        await talk(solo(Ship), "go", context_override={"n": 1})
    assert script.requests[1].results == [[{"type": "input_text", "text": "Oslo 1 call_7 True"}]]
    (tool,) = script.requests[0].body["tools"]
    assert tool["description"] == Ship.openai_schema["description"] == "Ship a parcel."
    assert tool["parameters"]["additionalProperties"] is False


async def test_tools_can_be_called_by_hand():
    assert await add.on_invoke_tool(None, '{"a": 1, "b": 2}') == 3
    assert await add.on_invoke_tool(RunContextWrapper({}), '{"a": 1, "b": 2}') == 3
    assert Ship(city="Oslo").run().text == "Oslo None None False"


async def test_tools_are_enabled_per_run_and_asked_about_the_users_agent(talk):
    def allowed(ctx, agent):
        return agent is a and ctx.context.get("admin")

    @function_tool(is_enabled=allowed)
    def own() -> None: ...

    @function_tool(is_enabled=allowed)
    def shared() -> None: ...

    a = Agent(name="A", tools=[own, add])
    agency = Agency(a, shared_tools=[shared])
    with Script({"A": ["1", "2"]}) as script:
        await talk(agency, "go", context_override={"admin": True})
        await talk(agency, "go")
    assert [request.tools for request in script.requests] == [["own", "add", "shared"], ["add"]]


async def test_tool_choice_and_stopping_at_a_tool(talk):
    with Script({"A": [call("add", a=1, b=2), "ok", call("add", a=2, b=2)]}) as script:
        await talk(solo(add, model_settings={"tool_choice": "required"}), "go")
        result = await talk(solo(add, tool_use_behavior="stop_on_first_tool"), "go")
    assert [request.body.get("tool_choice") for request in script.requests[:2]] == [
        "required",
        None,
    ]
    assert result.final_output == "4"


async def test_a_provider_that_reuses_call_ids_loses_no_call(talk):
    same = call("add", a=1, b=1) | {"call_id": "call_0"}
    agency = solo(add)
    with Script({"A": [[same, same], same, "ok", same, "ok"]}) as script:
        await talk(agency, "go")
        await talk(agency, "again")
    outputs = [item for item in script.requests[-1].items if "output" in item]
    assert len({item["call_id"] for item in outputs}) == 4
    assert {item["output"] for item in outputs} == {"2"}


@pytest.mark.parametrize("runnable", [solo(), Agent(name="A")])
def test_one_off_tasks_start_clean_and_batches_keep_their_order(runnable):
    def reply(request):
        assert len(request.items) == 1
        return Reply(request.message, delay=0.03 / int(request.message))

    async def streamed():
        return (await runnable.run_stream("4").wait_final_result()).final_output

    with Script({"A": reply}):
        assert runnable.run("5") == "5" and asyncio.run(streamed()) == "4"
        assert runnable.run_batch(["1", "2", "3"], max_workers=3) == ["1", "2", "3"]
        first, bad = runnable.run_batch(["9", ""], return_exceptions=True)
        assert first == "9" and isinstance(bad, ValueError)
        with pytest.raises(ValueError, match="empty"):
            runnable.run_batch(["", "never sent"])


@pytest.mark.parametrize("hook", ["on_agent_start", "on_llm_start", "on_tool_start", "on_tool_end"])
async def test_any_hook_that_raises_is_a_run_error(talk, hook):
    async def fail(*_):
        raise KeyError("mine")

    hooks = RunHooks()
    setattr(hooks, hook, fail)
    with Script({"A": [call("add", a=1, b=1)]}), pytest.raises(RunError) as raised:
        await talk(solo(add), "go", hooks_override=hooks)
    assert isinstance(raised.value.__cause__, KeyError)


def test_the_tasks_of_a_batch_do_not_share_their_context():
    @function_tool
    def put(ctx: RunContextWrapper) -> int:
        ctx.context.get("basket").append("tea")
        return len(ctx.context.get("basket"))

    with Script({"A": lambda request: "".join(request.results) or call("put")}):
        assert solo(put).run_batch(["a", "b"], context={"basket": []}) == ["1", "1"]


async def test_a_finished_run_is_freed_without_the_cycle_collector():
    class Held:
        pass

    held = Held()
    watcher = weakref.ref(held)
    gc.disable()
    try:
        with Provider({"A": [call("add", a=1, b=1), "ok"]}):
            await solo(add).arun("go", context={"held": held})
            del held
            await until(lambda: watcher() is None)
    finally:
        gc.enable()


async def test_a_long_run_keeps_its_hooks_guardrails_tool_choice_and_turn_limit(talk):
    seen = []

    class Hooks(RunHooks):
        async def on_agent_start(self, *_):
            seen.append("start")

        async def on_llm_end(self, *_):
            seen.append("reply")

        async def on_tool_end(self, *_):
            seen.append("tool")

    @agents.tool_input_guardrail
    def allow(_):
        return agents.ToolGuardrailFunctionOutput.allow()

    @function_tool(tool_input_guardrails=[allow])
    async def step() -> str:
        return "ok"

    def agency():
        return solo(step, model_settings=ModelSettings(tool_choice="required"))

    with Script({"A": lambda r: call("step") if len(r.results) < 25 else "Done."}) as script:
        result = await talk(agency(), "Go", hooks_override=Hooks(), max_turns=26)
        assert [r.body.get("tool_choice") for r in script.requests] == ["required", *[None] * 25]
        with pytest.raises(agents.MaxTurnsExceeded):
            await talk(agency(), "Go", max_turns=25)
    assert seen == ["start", *["reply", "tool"] * 25, "reply"]
    assert (len(result.tool_input_guardrail_results), len(result.new_items)) == (25, 51)
    assert result.context_wrapper.usage.total_tokens == result.usage["total_tokens"]
    assert len(script.requests) == 51
