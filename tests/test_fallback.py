import openai
import pytest

from agency_swarm import AgentLLMError, OpenAIChatCompletionsModel, WebSearchTool
from agency_swarm.testing import Provider, Reply, call, cut, http_error
from support import add, outline, solo


def models_of(provider):
    return [request.body["model"] for request in provider.requests]


@pytest.mark.parametrize("api", ["responses", "chat"])
async def test_only_the_failed_call_is_repeated_and_the_run_stays_on_the_fallback(talk, api):
    busy = http_error(503)
    replies = [call("add", a=1, b=1), busy, busy, cut("Half"), call("add", a=2, b=2), "6", "next"]
    agency = solo(add, model="one", fallback_models=["two", "three"], retry_attempts=2)

    with Provider({"A": replies}, api=api) as provider:
        await talk(agency, "go")
        await talk(agency, "again")

    assert models_of(provider) == ["one", "one", "one", "two", "three", "three", "one"]
    assert outline(await agency.messages())[:6] == [
        *("user: go", "call: add", "output: 2", "call: add", "output: 4", "assistant: 6")
    ]


async def test_after_the_last_model_the_error_has_its_cause(talk):
    with Provider({"A": [http_error(500), http_error(401, "Bad key")]}):
        with pytest.raises(AgentLLMError, match="Bad key") as raised:
            await talk(solo(fallback_models=["two"], retry_attempts=1), "go")
    assert isinstance(raised.value.__cause__, openai.AuthenticationError)


async def test_each_model_has_its_own_defaults_price_and_timeout(talk):
    usage = {"input_tokens": 1000, "output_tokens": 0}
    agency = solo(fallback_models=["gpt-4.1"], model_settings={"timeout": 1, "max_tokens": 99})

    with Provider({"A": [Reply("late", delay=2), Reply("ok", usage=usage)]}) as provider:
        result = await talk(agency, "go")

    first, second = (request.body for request in provider.requests)
    assert ("reasoning" in first, "reasoning" in second) == (True, False)
    assert second["max_output_tokens"] == 99
    record = await agency.get_run(result.run_id)
    timed_out, answered = (step for step in record.steps if step.usage)
    assert (timed_out.data["estimated"], timed_out.usage["output_tokens"]) == (True, 0)
    assert (result.final_output, answered.usage["total_cost"]) == ("ok", pytest.approx(0.002))


async def test_a_fallback_elsewhere_gets_no_credentials_and_no_hosted_tools(talk):
    secret = {"extra_headers": {"Authorization": "secret"}, "extra_query": {"key": "secret"}}
    first, second = Provider({"*": [http_error(400)] * 2}), Provider({"*": ["ok"]})
    with first.serving(), second.serving():
        async with openai.AsyncOpenAI(base_url=second.url, api_key="own") as client:
            agency = solo(
                *(add, WebSearchTool()),
                llm_base_url=first.url,
                llm_api="responses",
                model_settings=secret,
                fallback_models=["two", OpenAIChatCompletionsModel("three", client)],
            )
            await talk(agency, "go")

    assert [request.headers["authorization"] for request in first.requests] == ["secret"] * 2
    (request,) = second.requests
    assert (request.headers["authorization"], request.tools) == ("Bearer own", ["add"])
    assert "secret" not in str(request)
