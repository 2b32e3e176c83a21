"""The lean model and its transports, against a real loopback server."""

import asyncio
import contextlib
import resource
import time

import agents
import openai
import pytest
from agents import (
    FileSearchTool,
    HostedMCPTool,
    ModelRetrySettings,
    ModelTimeoutError,
    OpenAIProvider,
    ToolSearchTool,
    WebSearchTool,
    retry_policies,
    tool_namespace,
)
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from pydantic import BaseModel

from agency_swarm import (
    AgentLLMError,
    OpenAIChatCompletionsModel,
    OpenAIResponsesModel,
    RunConfig,
    Runner,
    SDKAgent,
    function_tool,
)
from agency_swarm.testing import (
    Provider,
    Reply,
    call,
    cut,
    failed,
    http_error,
    incomplete,
    reasoning,
)
from support import add, outline, solo


@pytest.fixture(params=["direct", "own client", "own model", "chat server", "own chat model"])
async def serve(request, monkeypatch):
    """Returns a provider and an agent's options to reach it, in each way that a user can."""
    async with contextlib.AsyncExitStack() as stack:

        def serve(*replies):
            provider = stack.enter_context(Provider({"*": replies}).serving())
            if request.param == "direct":
                monkeypatch.setenv("OPENAI_BASE_URL", provider.url)
                monkeypatch.setenv("OPENAI_API_KEY", "key")
                return provider, {}
            if request.param == "chat server":
                return provider, {"llm_base_url": provider.url, "llm_api_key": "key"}
            client = openai.AsyncOpenAI(base_url=provider.url, api_key="key")
            stack.push_async_callback(client.close)
            if request.param == "own chat model":
                return provider, {"model": OpenAIChatCompletionsModel("any", client)}
            if request.param == "own model":
                return provider, {"model": OpenAIResponsesModel("gpt-6-luna", client)}
            agents.set_default_openai_client(client, use_for_tracing=False)
            stack.callback(agents.set_default_openai_client, None, use_for_tracing=False)
            return provider, {}

        yield serve


@pytest.mark.parametrize(
    "reply",
    [
        cut(["half an ans", call("add", a=1, b=1)]),
        cut(["half an ans", call("add", a=1, b=1)], cleanly=False),
        incomplete(["half an ans", call("add", a=1, b=1)]),
        failed(),
    ],
    ids=lambda reply: reply.fault,
)
async def test_an_unfinished_reply_is_an_error_and_none_of_it_is_acted_on(talk, serve, reply):
    # A dropped connection is tried again unless part of the reply has been shown.
    _, options = serve(*[reply] * 3)
    agency = solo(add, **options)
    with pytest.raises(agents.AgentsException):
        await talk(agency, "go")
    assert outline(await agency.messages()) == ["user: go"]


@pytest.mark.parametrize("status", [408, 429, 500, 503])
async def test_transient_errors_are_retried_twice(talk, serve, status):
    provider, options = serve(*[http_error(status)] * 2, "ok", *[http_error(status, "Busy.")] * 3)
    agency = solo(**options)
    assert (await talk(agency, "go")).final_output == "ok"
    with pytest.raises(AgentLLMError, match="Busy") as raised:
        await talk(agency, "go")
    assert (raised.value.__cause__.status_code, len(provider.requests)) == (status, 6)
    assert {request.headers["authorization"] for request in provider.requests} == {"Bearer key"}


async def test_retries_back_off(serve):
    arrivals = []

    def reply(request):
        arrivals.append(time.monotonic())
        return http_error(500, retry_after=None) if len(arrivals) < 3 else "ok"

    _, options = serve(reply, reply, reply)
    await solo(**options).get_response("go")
    assert arrivals[1] - arrivals[0] >= 0.375 and arrivals[2] - arrivals[1] >= 0.75


MCP = HostedMCPTool(
    tool_config={"type": "mcp", "server_label": "s", "server_url": "http://127.0.0.1"}
)


@pytest.mark.parametrize(
    ("reply", "error"),
    [
        (http_error(400), openai.BadRequestError),
        (http_error(401), openai.AuthenticationError),
        (http_error(429, retry_after=3600), openai.RateLimitError),
        (
            Reply(status=429, headers={"retry-after": "Fri, 01 Jan 2100 00:00:00 GMT"}),
            openai.RateLimitError,
        ),
        (Reply(status=500, headers={"x-should-retry": "false"}), openai.InternalServerError),
    ],
)
async def test_what_is_not_retried_keeps_the_clients_error_type(talk, serve, reply, error):
    provider, options = serve(reply)
    with pytest.raises(AgentLLMError) as raised:
        await talk(solo(**options), "go")
    assert type(raised.value.__cause__) is error and len(provider.requests) == 1


async def test_a_request_that_may_have_made_hosted_mcp_calls_is_not_repeated(talk):
    with Provider({"A": [http_error(500)]}) as provider, pytest.raises(AgentLLMError):
        await talk(solo(MCP, fallback_models=["gpt-4.1"]), "go")
    assert len(provider.requests) == 1


async def test_the_sdks_retry_policy_and_timeout_apply(talk, serve):
    retry = ModelRetrySettings(max_retries=1, policy=retry_policies.http_status([418]))
    _, options = serve(http_error(418), "ok", Reply("late", delay=1))
    assert (await talk(solo(model_settings={"retry": retry}, **options), "go")).final_output == "ok"
    with pytest.raises(ModelTimeoutError):
        await talk(solo(model_settings={"timeout": 0.1}, **options), "go")


async def test_a_missing_key_or_server_is_a_clear_error(talk, monkeypatch):
    with pytest.raises(AgentLLMError, match="OPENAI_API_KEY"):
        await talk(solo(), "go")
    with Provider({}).serving() as stopped:
        monkeypatch.setenv("OPENAI_BASE_URL", stopped.url)
    monkeypatch.setenv("OPENAI_API_KEY", "key")
    with pytest.raises(AgentLLMError) as raised:
        await talk(solo(model_settings={"retry": {"max_retries": 0}}), "go")
    assert isinstance(raised.value.__cause__, openai.APIConnectionError)


@pytest.mark.parametrize("url", ["", "localhost:8080/v1", "127.0.0.1/v1"])
async def test_a_base_url_that_is_no_url_is_named(talk, monkeypatch, url):
    monkeypatch.setenv("OPENAI_BASE_URL", url)
    monkeypatch.setenv("OPENAI_API_KEY", "key")
    with pytest.raises(AgentLLMError, match="Correct OPENAI_BASE_URL"):
        await talk(solo(retry_attempts=1), "go")


def test_more_than_a_thousand_calls_can_be_open_at_once(monkeypatch):
    async def answers(count):
        everyone = asyncio.Barrier(count)

        async def respond(request):
            await everyone.wait()
            return web.json_response({"output": [said]})

        part = {"type": "output_text", "text": "ok", "annotations": []}
        said = {"id": "msg_1", "type": "message", "role": "assistant", "status": "completed"}
        said["content"] = [part]
        async with RawTestServer(respond) as server, asyncio.timeout(60):
            monkeypatch.setenv("OPENAI_BASE_URL", str(server.make_url("/v1")))
            return await asyncio.gather(*(agency.arun("go") for _ in range(count)))

    monkeypatch.setenv("OPENAI_API_KEY", "key")
    agency, files = solo(), resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (4096, files[1]))
    try:
        assert asyncio.run(answers(1001)) == ["ok"] * 1001
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, files)


def test_connections_survive_a_change_of_event_loop_and_go_through_a_proxy(monkeypatch):
    with Provider({"*": ["1", "2", "3"]}).serving() as proxy:
        monkeypatch.setenv("http_proxy", proxy.url.removesuffix("/v1"))
        monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:9/v1")
        monkeypatch.setenv("OPENAI_API_KEY", "key")
        agency = solo()
        assert [asyncio.run(agency.arun("go")) for _ in range(2)] == ["1", "2"]
        assert agency.run("x" * 2**21) == "3"


class Verdict(BaseModel):
    fine: bool


@function_tool(defer_loading=True)
def deferred(note: str | None = None) -> None:
    """Found by search."""


SETTINGS = {
    "temperature": 0.5,
    "top_p": 0.9,
    "max_tokens": 50,
    "truncation": "disabled",
    "parallel_tool_calls": False,
    "reasoning": {"effort": "low", "summary": "auto"},
    "verbosity": "high",
    "metadata": {"k": "v"},
    "store": True,
    "prompt_cache_retention": "24h",
    "response_include": ["file_search_call.results"],
    "top_logprobs": 2,
    "extra_query": {"api-version": "1 2"},
    "extra_headers": {"X-Trace": "1"},
    "extra_args": {"service_tier": "flex", "timeout": 30},
    "extra_body": {"custom": {"null": None}, "top_p": 0.1},
    "context_management": [{"type": "compaction", "compact_threshold": 5000}],
}


CHAT_SETTINGS = {
    name: value
    for name, value in SETTINGS.items()
    if name not in ("truncation", "response_include", "context_management")
} | {"frequency_penalty": 0.1, "presence_penalty": 0.2}
ON_BOTH = [
    {},
    {"model_settings": {"parallel_tool_calls": True}},
    {"tools": [add], "model_settings": {"tool_choice": "add"}},
    {"output_type": Verdict, "model_settings": {"verbosity": "low"}},
    {"handoffs": [SDKAgent(name="other")]},
]
ON_RESPONSES = [
    {"tools": [add], "model_settings": SETTINGS, "instructions": "Héllo."},
    {"tools": [WebSearchTool(), FileSearchTool(["vs_1"], include_search_results=True), MCP]},
    {"tools": [*tool_namespace(name="n", description="N.", tools=[deferred]), ToolSearchTool()]},
]
ON_CHAT = [
    {"tools": [add], "model_settings": CHAT_SETTINGS, "instructions": "Héllo."},
    {"tools": [add], "model": "gpt-6-luna"},
]
PARTS = [{"type": "input_text", "text": "hi"}, {"type": "input_image", "image_url": "data:,"}]


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize(
    ("api", "options"),
    [
        *(("responses", options) for options in ON_BOTH + ON_RESPONSES),
        *(("chat", options) for options in ON_BOTH + ON_CHAT),
    ],
)
async def test_the_lean_model_sends_what_the_sdks_model_sends(api, options, streamed):
    def reply(request):
        if "add" not in request.tools or request.results:
            return Verdict(fine=True)
        return [reasoning() | {"id": "rs_1", "encrypted_content": "sealed-0-rs_1"}, SAYING, ADD]

    agent = SDKAgent(name="A", **{"model": "plain"} | options)
    message = [{"type": "message", "role": "user", "content": PARTS}]
    sent = []
    for runner in (Runner, agents.Runner):
        with Provider({"*": reply}).serving() as provider:
            async with openai.AsyncOpenAI(base_url=provider.url, api_key="key") as client:
                models = OpenAIProvider(openai_client=client, use_responses=api == "responses")
                config = RunConfig(model_provider=models, model_settings={"include_usage": True})
                if streamed:
                    stream = runner.run_streamed(agent, message, run_config=config)
                    assert [event async for event in stream.stream_events()]
                else:
                    await runner.run(agent, message, run_config=config)
        sent.append([comparable(request) for request in provider.requests])
    assert sent[0] == sent[1]


def comparable(request):
    body = request.body | {"include": sorted(request.body.get("include", ()))}
    return request.path, request.headers.get("x-trace"), body


SAYING = {"type": "message", "role": "assistant", "id": "msg_1"} | {
    "content": [{"type": "output_text", "text": "Adding.", "annotations": []}]
}
ADD = call("add", a=1, b=1) | {"id": "fc_1", "call_id": "call_1"}
