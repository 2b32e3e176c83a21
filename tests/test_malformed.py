"""Whatever we parse, damaged anywhere, either works or gives an error that says what is wrong."""

import contextlib
import copy
import functools
import json
import re

import pytest
from agents import AgentsException
from hypothesis import HealthCheck, given, settings, strategies as st

from agency_swarm import (
    Agency,
    Agent,
    AgentLLMError,
    AgentRearrange,
    RunConfig,
    function_tool,
    run_state_from_json,
    run_state_to_json,
)
from agency_swarm.blocking import run_sync
from agency_swarm.testing import Script, call, delegate, reasoning
from support import Talk, add, solo
from test_history import desk, long_history

quickly = settings(
    derandomize=True, max_examples=150, deadline=None, suppress_health_check=list(HealthCheck)
)
GONE = object()
JUNK = st.sampled_from([GONE, None, True, -1, 1.5, "", "x", [], [None], ["x"], [{}], {}, {"a": 1}])
PYTHONS_OWN = re.compile(r"(Key|Index|Attribute|Type|Recursion)Error|has no attribute|unhashable")


def places(value, path=()):
    inner = value.items() if isinstance(value, dict) else enumerate(value)
    for key, each in inner:
        yield (*path, key)
        if isinstance(each, dict | list):
            yield from places(each, (*path, key))


def damaged(data, whole):
    """Return a copy with one value, at any depth, replaced or removed."""
    *path, last = data.draw(st.sampled_from(list(places(whole))))
    holder = functools.reduce(lambda value, key: value[key], path, whole := copy.deepcopy(whole))
    if (junk := data.draw(JUNK)) is GONE:
        del holder[last]
    else:
        holder[last] = copy.deepcopy(junk)
    return whole


@contextlib.contextmanager
def works_or_explains(*kinds):
    try:
        yield
    except kinds as error:
        assert not PYTHONS_OWN.search(str(error))


@quickly
@given(st.lists(st.sampled_from(["a", "b", "c", "->", "-", ">", ",", " ", "\n", "é"]), max_size=9))
def test_a_flow_is_read_as_written_or_refused_with_an_example(pieces):
    flow, members = "".join(pieces), [Agent(name="a"), Agent(name="b")]
    if re.fullmatch(r"\s*[ab]\s*((->|,)\s*[ab]\s*)*", flow):
        steps = AgentRearrange(members, flow=flow).outline()
        assert "->".join(",".join(step) for step in steps) == "".join(flow.split())
    else:
        with pytest.raises(ValueError, match="Write it as 'a -> b, c -> d'"):
            AgentRearrange(members, flow=flow)


def test_the_error_for_a_huge_flow_is_short():
    with pytest.raises(ValueError) as raised:
        AgentRearrange([Agent(name="a")], flow="a -> " * 100_000 + "x" * 100_000)
    assert len(str(raised.value)) < 500


@quickly
@given(st.data(), st.sampled_from(["responses", "chat"]))
def test_a_damaged_history(data, api):
    history = damaged(data, long_history())
    lines = {"A": [delegate("B", "again"), "Done."], "B": ["b"]}
    with Script(lines, api=api), works_or_explains(AgentsException, ValueError):
        assert desk(history).get_response_sync("Hi").final_output == "Done."


class Garbled(Script):
    """Damages the JSON of its first answer."""

    def __init__(self, data, **options):
        first = [reasoning("Hm."), "Looking.", call("add", a=1, b=2)]
        super().__init__({"*": [first, "Done."]}, **options)
        self._data = data

    def answer(self, *request):
        answer = super().answer(*request)
        if len(self.requests) == 1 and answer.status == 200:
            text = b"".join(answer.chunks).decode()
            frames = [json.loads(each) for each in re.findall(r"^data: (\{.*)", text, re.M)]
            sent = damaged(self._data, frames or json.loads(text))
            body = (
                "".join(f"data: {json.dumps(e)}\n\n" for e in sent) if frames else json.dumps(sent)
            )
            answer.chunks[:] = [body.encode()]
        return answer


@quickly
@given(st.data(), st.sampled_from(["responses", "chat"]), st.booleans())
@pytest.mark.filterwarnings("ignore:Pydantic serializer warnings")
def test_a_damaged_reply_fails_at_most_its_own_turn(data, api, streamed):
    agency = solo(add)
    config = RunConfig(model_provider=Garbled(data, api=api).provider_for("A"))
    with works_or_explains(AgentLLMError):
        run_sync(Talk(streamed)(agency, "Hi", run_config=config))
    with Script({"A": ["Fine."]}, api=api):
        assert agency.get_response_sync("And now?").final_output == "Fine."


@function_tool(needs_approval=True)
def pay() -> str:
    return "Paid."


def payers():
    a, b = Agent(name="A"), Agent(name="B", tools=[pay])
    return Agency(a, communication_flows=[a > b])


@functools.cache
def paused():
    with Script({"A": [delegate("B", "Pay.")], "B": [call("pay")]}):
        return run_state_to_json(payers().get_response_sync("Pay.").to_state())


@quickly
@given(st.data())
def test_a_damaged_run_state(data):
    agency, state = payers(), damaged(data, paused())
    with Script({"*": lambda _: "Done."}), works_or_explains(AgentsException, ValueError):
        state = run_sync(run_state_from_json(agency, state))
        for asked in state.get_interruptions():
            state.approve(asked)
        agency.get_response_sync(state)
