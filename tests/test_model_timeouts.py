"""A provider that accepts a request and then stalls, on each way of reaching a model."""

import asyncio
import contextlib
import json
from functools import partial

import agents
import openai
import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from agency_swarm import AgentLLMError, OpenAIChatCompletionsModel, OpenAIResponsesModel
from agency_swarm.models import watchdog
from agency_swarm.testing import Reply, Script, http_error
from support import solo

# LiteLLM's use of pydantic causes both.
pytestmark = pytest.mark.filterwarnings(
    "ignore:.*using the `ReadOnly` qualifier:UserWarning",
    "ignore::pydantic.warnings.PydanticDeprecatedSince211",
)

IDLE_TIMEOUT = 0.3
ROUTES = ["direct", "own client", "own model", "chat server", "own chat model", "litellm"]


@pytest.fixture(params=ROUTES)
async def start_server(request, monkeypatch):
    """Returns a function that serves `handler`, and returns an agent's options to reach it."""
    async with contextlib.AsyncExitStack() as stack:

        async def start_server(handler, **client_options):
            handlers = [partial(respond, Script({"*": ["ok"]}), 0)]
            server = await stack.enter_async_context(RawTestServer(lambda r: handlers[-1](r)))
            options = build_options(str(server.make_url("/v1")), client_options)
            # A first call imports modules, which can take longer than the short timeout.
            await solo(**options).get_response_stream("warm up").wait_final_result()
            handlers.append(handler)
            monkeypatch.setattr(watchdog, "IDLE_TIMEOUT_SECONDS", IDLE_TIMEOUT)
            return options

        def build_options(url, client_options):
            if request.param == "direct":
                monkeypatch.setenv("OPENAI_BASE_URL", url)
                monkeypatch.setenv("OPENAI_API_KEY", "key")
                return {}
            if request.param == "chat server":
                return {"llm_base_url": url}
            if request.param == "litellm":
                return {"model": "litellm/hosted_vllm/any", "llm_base_url": url}
            client = openai.AsyncOpenAI(base_url=url, api_key="key", **client_options)
            stack.push_async_callback(client.close)
            if request.param == "own chat model":
                return {"model": OpenAIChatCompletionsModel("any", client)}
            if request.param == "own model":
                return {"model": OpenAIResponsesModel("gpt-6-luna", client)}
            agents.set_default_openai_client(client, use_for_tracing=False)
            stack.callback(agents.set_default_openai_client, None, use_for_tracing=False)
            return {}

        yield start_server


async def respond(script, stream_seconds, request):
    answer = script.answer(request.path, await request.read(), dict(request.headers))
    await asyncio.sleep(answer.delay)
    response = web.StreamResponse(status=answer.status, headers=answer.headers)
    await response.prepare(request)
    for chunk in answer.chunks:
        await response.write(chunk)
        await asyncio.sleep(stream_seconds / len(answer.chunks))
    return response


async def test_silent_provider_times_out_once(talk, start_server):
    script = Script({"*": [Reply("late", delay=600)]})
    options = await start_server(partial(respond, script, 0))
    with pytest.raises(AgentLLMError, match=r"sent nothing for 0.3 seconds.*ModelSettings"):
        await talk(solo(**options), "go")
    assert len(script.requests) == 1


async def test_keepalives_do_not_extend_the_timeout(start_server):
    async def send_keepalives(request):
        response = web.StreamResponse(headers={"content-type": "text/event-stream"})
        await response.prepare(request)
        while True:
            await response.write(b": processing\n\n")
            await asyncio.sleep(0.02)

    stream = solo(**await start_server(send_keepalives)).get_response_stream("go")
    with pytest.raises(AgentLLMError, match="sent nothing"):
        await stream.wait_final_result()


async def test_stream_with_events_outlasts_the_timeout(start_server):
    text = "Tea is made from leaves. " * 2
    options = await start_server(partial(respond, Script({"*": [text]}), IDLE_TIMEOUT * 1.6))
    stream = solo(**options).get_response_stream("go")
    started_at = asyncio.get_running_loop().time()
    assert (await stream.wait_final_result()).final_output == text
    assert asyncio.get_running_loop().time() - started_at > IDLE_TIMEOUT


async def test_model_settings_timeout_replaces_the_default(start_server):
    script = Script({"*": [Reply("ok", delay=IDLE_TIMEOUT + 0.1)]})
    options = await start_server(partial(respond, script, 0))
    assert await solo(model_settings={"timeout": 1800}, **options).arun("go") == "ok"
    [request] = script.requests
    assert "timeout" not in request.body
    assert float(request.headers.get("x-stainless-read-timeout", 1800)) == 1800


@pytest.mark.parametrize("start_server", ["own client", "own model"], indirect=True)
async def test_client_timeout_replaces_the_default(start_server):
    script = Script({"*": [Reply("ok", delay=IDLE_TIMEOUT + 0.1)]})
    options = await start_server(partial(respond, script, 0), timeout=30)
    assert await solo(**options).arun("go") == "ok"


async def test_fallback_answers_after_a_timeout(talk, monkeypatch):
    monkeypatch.setattr(watchdog, "IDLE_TIMEOUT_SECONDS", IDLE_TIMEOUT)
    with Script({"A": [Reply("late", delay=600), "ok"]}):
        assert (await talk(solo(fallback_models=["gpt-4.1"]), "go")).final_output == "ok"


async def test_slow_calls_and_retries_are_reported(start_server, monkeypatch):
    script = Script({"*": [http_error(503, "Host db-7 is down."), Reply("ok", delay=0.15)]})
    options = await start_server(partial(respond, script, 0), max_retries=0)
    monkeypatch.setattr(watchdog, "IDLE_TIMEOUT_SECONDS", 600)
    monkeypatch.setattr(watchdog, "SLOW_CALL_SECONDS", 0.05)
    stream = solo(retry_attempts=3, **options).get_response_stream("go")
    events = [(e.type, e.data) async for e in stream if e.type.startswith("model_call_")]
    [retry] = [data for event_type, data in events if event_type == "model_call_retry"]
    assert (retry["attempt"], retry["max_attempts"], retry["status_code"]) == (2, 3, 503)
    event_type, data = events[-1]
    assert (event_type, data["idle_seconds"] >= 0.05) == ("model_call_slow", True)
    assert "db-7" not in json.dumps(events)
