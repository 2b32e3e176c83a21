"""`agent.as_tool()` runs inside the run, and keeps the meaning of each of its options."""

import contextlib
import inspect

import agents
import pytest
from agents import MaxTurnsExceeded, RunConfig, RunHooks, SQLiteSession
from pydantic import BaseModel

from agency_swarm import Agency, Agent, DefinitionChangedError, LimitExceeded, Limits, function_tool
from agency_swarm.testing import Reply, Script, call, delegate, http_error
from agency_swarm.tools.agent_tool import AgentToolOptions
from support import add, list_tool_statuses, outline, solo

ASK = call("inner", input="Go.")


def echo_result(request):
    return request.results[-1]


@pytest.fixture(params=[Agent, agents.Agent], ids=["ours", "sdk"])
def agent_class(request):
    return request.param


def test_every_as_tool_parameter_is_handled():
    on_the_tool = {"tool_name", "tool_description", "is_enabled", "needs_approval"}
    in_the_schema = {"parameters", "include_input_schema"}
    others = {"self", "failure_error_function", "on_stream_max_pending_events"}
    parameters = inspect.signature(agents.Agent.as_tool).parameters.keys()
    assert (
        parameters - on_the_tool - in_the_schema - others <= AgentToolOptions.__annotations__.keys()
    )


@pytest.mark.parametrize("limits", [Limits(cost_usd=0.5), Limits(model_calls=4)])
async def test_limits_cover_inner_agent(talk, agent_class, limits):
    inner = agent_class(name="Inner", model="gpt-4.1", tools=[add])
    agency = solo(inner.as_tool("inner", "Ask.", max_turns=30), model="gpt-4.1")
    costly_call = Reply(call("add", a=1, b=1), usage={"input_tokens": 100_000, "output_tokens": 1})
    with Script({"A": [ASK], "Inner": lambda _: costly_call}) as script:
        with pytest.raises(LimitExceeded) as raised:
            await talk(agency, "Go.", limits=limits)
    assert (len(script.requests), raised.value.chain) == (4, ("A", "Inner"))
    assert raised.value.usage["total_cost"] == pytest.approx(0.6, abs=0.01)


async def test_inner_approval_resumes_with_nothing_repeated(talk, agent_class, store):
    calls = []

    @function_tool
    def look_up() -> str:
        """Find the order."""
        calls.append("look_up")
        return "Found."

    @function_tool(needs_approval=True)
    def refund() -> str:
        """Refund the order."""
        calls.append("refund")
        return "Refunded."

    inner = agent_class(name="Inner", tools=[look_up, refund])
    triage, billing = Agent(name="Triage"), Agent(name="Billing", tool_retry_attempts=2)
    billing.add_tool(inner.as_tool("inner", "Ask."))
    agency = Agency(triage, communication_flows=[triage > billing], store=store)
    replies = {
        "Triage": [delegate("Billing", "Go."), echo_result],
        "Billing": [ASK, echo_result],
        "Inner": [call("look_up"), call("refund"), echo_result],
    }
    with Script(replies) as script:
        assert (await talk(agency, "Go.")).interruptions[0].agent.name == "Inner"
        [request] = await agency.approvals()
        result = await agency.resume(request.run_id, [request.call_id])

    assert (result.final_output, calls) == ("Refunded.", ["look_up", "refund"])
    assert (result.usage["request_count"], script.refusals) == (7, [])
    assert "call: refund" not in outline(await agency.messages())


async def test_each_call_starts_empty_unless_it_has_a_session():
    with contextlib.closing(SQLiteSession("s1")) as session:
        for options, expected in (({}, 1), ({"session": session}, 3)):
            agency = solo(Agent(name="Inner").as_tool("inner", "Ask.", **options))
            with Script({"A": [ASK, ASK, "Done."], "Inner": ["One.", "Two."]}) as script:
                await agency.get_response("Go.")
            assert len(script.requests_to("Inner")[1].items) == expected


async def test_structured_input_extractor_hooks_config_and_stream():
    class Order(BaseModel):
        order_id: int

    class Hooks(RunHooks):
        def __init__(self):
            self.started = []

        async def on_agent_start(self, context, agent):
            self.started.append(agent.name)

    async def extract(result):
        return f"{result.final_output} via {result.agent_tool_invocation.tool_name}"

    own_hooks, run_hooks, events = Hooks(), Hooks(), []
    inner = Agent(name="Inner", instructions=lambda ctx, agent: f"Input: {ctx.tool_input}")
    tool = inner.as_tool(
        "inner",
        "Ask.",
        parameters=Order,
        input_builder=lambda options: f"Order {options['params']['order_id']}",
        custom_output_extractor=extract,
        hooks=own_hooks,
        on_stream=events.append,
        run_config=RunConfig(model_settings=agents.ModelSettings(max_tokens=7)),
    )
    replies = [call("inner", order_id="x"), call("inner", order_id=7), echo_result]
    with Script({"A": replies, "Inner": ["Shipped"]}) as script:
        result = await solo(tool).get_response("Go.", hooks_override=run_hooks)

    [request] = script.requests_to("Inner")
    assert (request.message, request.instructions) == ("Order 7", "Input: {'order_id': 7}")
    assert request.body["max_output_tokens"] == 7
    assert "order_id" in script.requests_to("A")[1].results[0]
    assert result.final_output == "Shipped via inner"
    assert (own_hooks.started, run_hooks.started) == (["Inner"], ["A", "Inner"])
    assert "raw_response_event" in {each["event"].type for each in events}


async def test_inner_failure_goes_through_failure_error_function():
    inner = Agent(name="Inner", tools=[add])
    tool = inner.as_tool("inner", "Ask.", failure_error_function=lambda ctx, e: type(e).__name__)
    agency = solo(tool)
    with Script({"A": [ASK, echo_result], "Inner": [http_error(400)]}):
        result = await agency.get_response("Go.")
    assert result.final_output == "AgentLLMError"
    assert list_tool_statuses(await agency.get_run(result.run_id)) == [("inner", "failed")]

    tool = inner.as_tool("inner", "Ask.", max_turns=2, failure_error_function=None)
    with Script({"A": [ASK], "Inner": lambda _: call("add", a=1, b=1)}) as script:
        with pytest.raises(MaxTurnsExceeded):
            await solo(tool).get_response("Go.")
    assert len(script.requests_to("Inner")) == 2


async def test_recursion_reaches_depth_limit():
    agent = Agent(name="A")
    agent.add_tool(agent.as_tool("inner", "Ask."))
    with Script({"A": lambda _: ASK}), pytest.raises(LimitExceeded, match="depth"):
        await Agency(agent).get_response("Go.")


@pytest.mark.parametrize("change", ["renamed", "tool_removed", "replaced"])
async def test_deploy_that_changes_inner_agent_leaves_run_waiting(database, change):
    refunds = []

    @function_tool(needs_approval=True)
    def refund() -> None:
        """Refund the order."""
        refunds.append(True)

    def build_agency(change=None):
        tools = [] if change == "tool_removed" else [refund]
        agent = Agent(name="Other" if change == "renamed" else "Inner", tools=tools)
        tool = function_tool(lambda input: "Replaced.", name_override="inner")
        tool = tool if change == "replaced" else agent.as_tool("inner", "Ask.")
        return Agency(Agent(name="A", tools=[tool]), store=database)

    with Script({"A": [ASK, "Done."], "Inner": [call("refund"), "Done."]}):
        await build_agency().get_response("Go.")
        [request] = await build_agency().approvals()
        with pytest.raises(DefinitionChangedError):
            await build_agency(change).resume(request.run_id, [request.call_id])
        assert (refunds, await build_agency().approvals()) == ([], [request])
        result = await build_agency().resume(request.run_id, [request.call_id])
    assert (refunds, result.final_output) == ([True], "Done.")
