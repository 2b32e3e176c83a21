import asyncio
import itertools

import pytest
from agents import MaxTurnsExceeded
from genai_prices import Usage, calc_price
from hypothesis import given, settings, strategies as st

from agency_swarm import (
    Agency,
    Agent,
    AgentLLMError,
    Handoff,
    LimitExceeded,
    Limits,
    UnpricedModelError,
    function_tool,
)
from agency_swarm.testing import Reply, Script, call, delegate, transfer
from support import add, outline, solo

ADD = call("add", a=1, b=1)


def costing(parts, input=1000, output=100, **fields):
    return Reply(parts, usage={"input_tokens": input, "output_tokens": output}, **fields)


def price(model, calls=1):
    return calls * float(calc_price(Usage(input_tokens=1000, output_tokens=100), model).total_price)


async def test_every_call_is_priced_at_its_own_model_failed_delegates_included(talk):
    a, b = Agent(name="A"), Agent(name="B", model="gpt-4o")
    c = Agent(name="C", model="o3", tools=[add])
    agency = Agency(a, communication_flows=[a > b > c])
    replies = {
        "A": [costing(delegate("B", "x")), costing("ok"), costing("again")],
        "B": [costing(delegate("C", "x")), costing("b")],
        "C": [costing(ADD), costing("cut", fault="incomplete")],
    }
    with Script(replies):
        result = await talk(agency, "go")
        await talk(agency.thread("other"), "go")

    assert result.usage == {
        "request_count": 6,
        "input_tokens": 6000,
        "cached_tokens": 0,
        "cache_write_tokens": 0,
        "output_tokens": 600,
        "reasoning_tokens": 0,
        "total_tokens": 6600,
        "total_cost": pytest.approx(price("gpt-6-luna", 2) + price("gpt-4o", 2) + price("o3", 2)),
    }
    counts = [each.usage["request_count"] for each in (agency, agency.thread("other"), a, b, c)]
    assert counts == [7, 1, 3, 2, 2]


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    st.sampled_from(
        ["gpt-6-luna", "gpt-4o-2024-08-06", "o3", "claude-sonnet-4-5", "gemini-2.5-pro"]
    ),
    st.sampled_from([0, 1, 199_999, 200_000, 200_001, 272_000, 272_001]) | st.integers(0, 10**6),
    st.floats(0, 0.5),
    st.floats(0, 0.5),
    st.integers(0, 10**5),
)
def test_cost_equals_the_price_librarys(model, input, cached_share, written_share, output):
    cached, written = int(input * cached_share), int(input * written_share)
    usage = {
        "input_tokens": input,
        "input_tokens_details": {"cached_tokens": cached, "cache_write_tokens": written},
        "output_tokens": output,
        "output_tokens_details": {"reasoning_tokens": output // 2},
    }
    with Script({"A": [Reply("ok", usage=usage)]}):
        total = solo(model=model).get_response_sync("go").usage
    tokens = Usage(
        input_tokens=input,
        cache_read_tokens=cached,
        cache_write_tokens=written,
        output_tokens=output,
    )
    assert total["total_cost"] == pytest.approx(float(calc_price(tokens, model).total_price))
    assert (total["cached_tokens"], total["reasoning_tokens"]) == (cached, output // 2)


async def test_an_unknown_price_is_none_and_a_cost_limit_refuses_it(talk):
    a, b = Agent(name="A"), Agent(name="B", model="homemade")
    agency = Agency(a, communication_flows=[a > b])
    with Script({"A": [delegate("B", "x"), "ok", delegate("B", "x")], "B": ["b"]}):
        assert (await talk(agency, "go")).usage["total_cost"] is None
        with pytest.raises(UnpricedModelError, match="homemade"):
            await talk(agency, "go", limits=Limits(cost_usd=1))


async def test_a_tool_loop_stops_by_default():
    with (
        Script({"A": lambda request: ADD}) as script,
        pytest.raises(LimitExceeded, match="=250 in A"),
    ):
        await solo(add).get_response("go")
    assert len(script.requests) == 250


@pytest.mark.parametrize("kind", [None, Handoff])
async def test_agents_passing_work_back_and_forth_stop(talk, kind):
    a, b = Agent(name="A"), Agent(name="B")
    agency = Agency(a, communication_flows=[(a > b > a, kind)], limits=Limits(model_calls=12))
    move = transfer if kind else lambda name: delegate(name, "x")
    with Script({"A": lambda r: move("B"), "B": lambda r: move("A")}) as script:
        with pytest.raises(LimitExceeded, match="model_calls"):
            await talk(agency, "go")
    assert len(script.requests) == 12


async def test_depth_names_the_chain(talk):
    a, b, c = (Agent(name=name) for name in "ABC")
    agency = Agency(a, communication_flows=[a > b > c], limits=Limits(depth=1))
    with Script({"A": [delegate("B", "x")], "B": [delegate("C", "x")]}):
        with pytest.raises(LimitExceeded, match="depth=1 in A > B > C") as raised:
            await talk(agency, "go", limits=Limits(seconds=30))
    assert (raised.value.limit, raised.value.chain) == ("depth", ("A", "B", "C"))


@pytest.mark.parametrize(
    ("limit", "value"), [("total_tokens", 3000), ("cost_usd", price("gpt-6-luna", 2.5))]
)
async def test_spending_limits_cover_delegates_and_keep_what_finished(talk, limit, value):
    a, b = Agent(name="A"), Agent(name="B", tools=[add])
    agency = Agency(a, communication_flows=[a > b])
    with Script({"A": [costing(delegate("B", "x"))], "B": lambda request: costing(ADD)}):
        with pytest.raises(LimitExceeded, match=f"{limit}=.* in A > B") as raised:
            await talk(agency, "go", limits=Limits(**{limit: value}))
    assert raised.value.usage["request_count"] == 3
    assert outline(await agency.messages()).count("output: 2") == 2


async def test_a_threads_cost_adds_up_across_turns(talk):
    agency = Agency(Agent(name="A"), limits=Limits(thread_cost_usd=price("gpt-6-luna", 1.5)))
    with Script({"A": lambda request: costing("ok")}) as script:
        await talk(agency.thread("t"), "1")
        for _ in range(2):
            with pytest.raises(LimitExceeded, match="thread_cost_usd"):
                await talk(agency.thread("t"), "2")
        await talk(agency.thread("other"), "1")
    assert len(script.requests) == 3


async def test_the_deadline_interrupts_a_tool(talk):
    @function_tool
    async def forever() -> None:
        await asyncio.sleep(600)

    with Script({"A": [call("forever")]}), pytest.raises(LimitExceeded, match="seconds"):
        await talk(solo(forever), "go", limits=Limits(seconds=0.2))


async def test_max_turns(talk):
    with Script({"A": lambda request: ADD}) as script, pytest.raises(MaxTurnsExceeded):
        await talk(solo(add), "go", max_turns=3)
    assert len(script.requests) == 3


async def test_a_failed_run_still_counts(talk):
    agency = solo()
    with Script({"A": [costing("x", fault="incomplete")]}), pytest.raises(AgentLLMError):
        await talk(agency, "go")
    assert agency.usage["total_tokens"] == 1100


@pytest.mark.parametrize("swapped", [False, True])
@pytest.mark.parametrize("cap", [None, 9])
async def test_a_cap_that_was_chosen_is_not_undercut_by_a_default(cap, swapped):
    agents = [Agent(name=str(number)) for number in range(10)]
    limits = [Limits(depth=cap), Limits(seconds=100)][:: -1 if swapped else 1]
    flows = list(itertools.pairwise(agents))

    def reply(request):
        if request.results or not request.tools:
            return "".join(request.results) or "bottom"
        return delegate(str(int(request.agent) + 1), "down")

    with Script({"*": reply}):
        agency = Agency(agents[0], communication_flows=flows, limits=limits[0])
        assert await agency.arun("go", limits=limits[1]) == "bottom"
