import agents
import pytest

from agency_swarm import Agency, Agent, BaseTool, function_tool
from agency_swarm.testing import Script, call, delegate, http_error
from support import add, solo


@pytest.fixture(params=["function", "sync", "the SDK's", "raising", "class"])
def flaky(request):
    """Returns a tool that fails a number of times, and the list of its tries."""

    def make(failures):
        tries = []

        def work():
            tries.append(None)
            if len(tries) <= failures:
                raise OSError("down")
            return "fine"

        async def Flaky(size: int) -> str:
            return work()

        class Tool(BaseTool):
            """Fails."""

            size: int

            def run(self):
                return work()

        Tool.__name__ = "Flaky"
        return tries, {
            "function": Flaky,
            "sync": function_tool(lambda size: work(), name_override="Flaky", strict_mode=False),
            "the SDK's": agents.function_tool(Flaky),
            "raising": function_tool(Flaky, failure_error_function=None),
            "class": Tool,
        }[request.param]

    make.raises = request.param == "raising"
    return make


async def test_only_the_failing_call_is_tried_again(talk, flaky):
    tries, tool = flaky(2)
    with Script({"A": [[call("Flaky", size=1), call("add", a=1, b=1)], "ok"]}) as script:
        await talk(solo(tool, add, tool_retry_attempts=3), "go")
    assert (len(tries), script.requests[-1].results) == (3, ["fine", "2"])


@pytest.mark.parametrize(("options", "expected"), [({}, 1), ({"tool_retry_attempts": 2}, 2)])
async def test_the_last_error_goes_to_the_model_and_brings_no_fallback(flaky, options, expected):
    tries, tool = flaky(9)
    agency = solo(tool, fallback_models=["other"], **options)
    with Script({"A": [call("Flaky", size=1), "Sorry"]}) as script:
        if flaky.raises:
            with pytest.raises(agents.AgentsException, match="down"):
                await agency.arun("go")
        else:
            assert await agency.arun("go") == "Sorry"
            assert "error" in script.requests[-1].results[0]
    assert len(tries) == expected
    assert "other" not in [request.body["model"] for request in script.requests]


async def test_bad_arguments_and_failed_delegates_are_not_tried_again(talk):
    a, b = Agent(name="A", tools=[add], tool_retry_attempts=3), Agent(name="B")
    replies = {"A": [[call("add", a="x"), delegate("B", "Hi")], "ok"], "B": [http_error(400)]}
    with Script(replies) as script:
        await talk(Agency(a, communication_flows=[a > b]), "go")
    assert [result[:5] for result in script.requests[-1].results] == ["Error"] * 2
    assert script.asked("B") == ["Hi"]
