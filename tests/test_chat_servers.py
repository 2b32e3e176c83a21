"""What servers other than OpenAI's send, and what they are sent."""

import sys
from pathlib import Path

import agents
import pytest

from agency_swarm import Agent, AgentLLMError, ToolOutputImage, function_tool
from agency_swarm.testing import Provider, call
from agency_swarm.testing.rendering import Answer
from support import add, outline, solo
from vendors import Canned, as_events, as_json


@function_tool
def get_weather(city: str) -> str:
    return f"Sunny in {city}"


@pytest.mark.parametrize("api", ["responses", "chat"])
@pytest.mark.parametrize("server", ["llamacpp", "transformers"])
async def test_replies_captured_from_local_servers_are_read(talk, server, api):
    suffix, kind = ("sse", "text/event-stream") if talk.streamed else ("json", "application/json")
    files = [Path(__file__).parent / f"data/{server}_{api}_{s}.{suffix}" for s in ("tool", "text")]
    answers = [Answer(200, {"content-type": kind}, [file.read_bytes()]) for file in files]

    with Canned(*answers).serving() as canned:
        agency = solo(get_weather, model="smol", llm_base_url=canned.url, llm_api=api)
        result = await talk(agency, "Weather in Paris?")
        if server == "transformers":
            # It does not parse calls, so they are only text.
            assert result.final_output.startswith("<tool_call>")
            result = await talk(agency, "And its capital?")

    assert result.final_output == "The capital of France is Paris."
    assert result.usage["output_tokens"] >= 8
    assert ("output: Sunny in Paris" in outline(await agency.messages())) is (server == "llamacpp")


def chunks(*deltas, finish_reason="stop"):
    choices = [*({"delta": delta} for delta in deltas), {"finish_reason": finish_reason}]
    return as_events([{"choices": [choice]} for choice in choices])


def adding(arguments, id=None, name="add", **fields):
    return {
        "tool_calls": [{"id": id, "function": {"name": name, "arguments": arguments}, **fields}]
    }


async def streamed(*deltas):
    with Canned(chunks(*deltas), chunks({"content": "ok"})).serving() as canned:
        stream = solo(add, model="m", llm_base_url=canned.url).get_response_stream("go")
        events = [event async for event in stream.stream_events()]
    return canned.bodies[1]["messages"][1:], events


@pytest.mark.parametrize(
    "deltas",
    [
        [adding('{"a":1,"b":1}', "x"), adding('{"a":2,"b":2}', "y")],
        [adding('{"a":1,"b":1}', index=0), adding('{"a":2,"b":2}', index=1)],
        [
            adding('{"a":1,', "x", index=0),
            adding('{"a":2,', "y", index=1),
            adding('"b":1}', name=None, index=0),
            adding('"b":2}', "y", index=1),
        ],
    ],
    ids=["no index", "no id", "interleaved"],
)
async def test_streamed_calls_are_told_apart(deltas):
    (reply, *results), _ = await streamed(*deltas)
    assert [result["content"] for result in results] == ["2", "4"]
    assert [c["id"] for c in reply["tool_calls"]] == [r["tool_call_id"] for r in results]


DETAIL = {"type": "reasoning.text", "index": 0}
SEALED = {"type": "reasoning.encrypted", "index": 0, "data": "opaque"}


@pytest.mark.parametrize(
    ("deltas", "returned"),
    [
        ([{"reasoning_content": "Hm"}, {"reasoning_content": "m."}], {"reasoning_content": "Hmm."}),
        (
            [
                {"reasoning": "Hm", "reasoning_details": [DETAIL | {"text": "Hm"}]},
                {"reasoning": "m.", "reasoning_details": [DETAIL | {"text": "m."}]},
                {"reasoning_details": [DETAIL | {"signature": "sig"}, SEALED]},
            ],
            {"reasoning_details": [DETAIL | {"text": "Hmm.", "signature": "sig"}, SEALED]},
        ),
    ],
    ids=["DeepSeek", "OpenRouter"],
)
async def test_reasoning_is_shown_and_returned_with_its_calls(deltas, returned):
    (reply, _), events = await streamed(*deltas, adding('{"a":1,"b":1}', "x"))
    assert {key: reply[key] for key in reply if "reason" in key} == returned
    raw = [event.data for event in events if event.type == "raw_response_event"]
    assert [e.delta for e in raw if e.type.endswith("summary_text.delta")] == ["Hm", "m."]


async def test_an_error_inside_a_successful_response_is_an_error(talk):
    body = {"error": {"message": "Upstream is down"}}
    with Canned(as_events([body]) if talk.streamed else as_json(body)).serving() as canned:
        with pytest.raises(AgentLLMError, match="Upstream is down"):
            await talk(solo(llm_base_url=canned.url), "go")


async def test_an_image_from_a_tool_follows_the_results(talk):
    @function_tool
    def photo() -> ToolOutputImage:
        return ToolOutputImage(image_url="data:image/png;base64,AAAA")

    with Provider({"A": [[call("photo"), call("add", a=1, b=1)], "ok"]}, api="chat") as provider:
        await talk(solo(photo, add), "go")
    messages = provider.requests[1].body["messages"]
    assert [message["role"] for message in messages] == [
        "user",
        "assistant",
        "tool",
        "tool",
        "user",
    ]
    assert messages[-1]["content"][1]["image_url"]["url"].endswith("AAAA")


@pytest.mark.parametrize(
    ("options", "model", "key"),
    [
        ({"model": "openai/gpt-oss-20b"}, "openai/gpt-oss-20b", "none"),
        ({"model": "meta-llama/Llama-3", "llm_api_key": "own"}, "meta-llama/Llama-3", "own"),
        ({"model": "openrouter/a/b"}, "a/b", "none"),
    ],
)
async def test_a_server_gets_nothing_that_was_meant_for_another(options, model, key, monkeypatch):
    for name in ("OPENAI_API_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID", "OPENROUTER_API_KEY"):
        monkeypatch.setenv(name, "secret")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Token: secret\nauthorization: secret")

    with Provider({"*": ["ok"]}).serving() as provider:
        await Agent(name="A", llm_base_url=provider.url, **options).arun("go")

    (request,) = provider.requests
    assert (request.body["model"], request.headers["authorization"]) == (model, f"Bearer {key}")
    assert "secret" not in str(request.headers)


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        ({"llm_base_url": "localhost:8080"}, "must start with http"),
        ({"llm_api": "soap"}, "'chat' or 'responses'"),
        ({"fallback_models": ["openrouter/a/b"]}, "OPENROUTER_API_KEY"),
        ({"fallback_models": "gpt-4.1"}, "is a list"),
        ({"retry_attempts": 0}, "1 or more"),
    ],
)
def test_mistakes_are_named_at_construction(options, advice):
    with pytest.raises((TypeError, ValueError), match=advice):
        Agent(name="A", **options)


def test_a_missing_extra_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "litellm", None)
    with pytest.raises(ImportError, match=r"Run: pip install .*\[litellm\]"):
        Agent(name="A", model="litellm/anthropic/claude-sonnet-4-5")


async def test_the_sdks_own_runner_goes_to_the_agents_server_too():
    with Provider({"*": ["local"]}).serving() as local:
        inner = Agent(name="Inner", model="m", llm_base_url=local.url)
        # A connection left in the SDK's shared pool would outlive this test's event loop.
        settings = {"extra_headers": {"connection": "close"}}
        result = await agents.Runner.run(inner.clone(model_settings=settings), "go")
    assert (result.final_output, local.requests[0].body["model"]) == ("local", "m")


@pytest.mark.parametrize(
    ("changes", "key"),
    [
        ({"model": "other"}, "own"),
        ({"llm_base_url": "http://127.0.0.1:10/v1"}, None),
        ({"llm_base_url": None}, None),
        ({"model": "litellm/anthropic/claude"}, None),
    ],
)
def test_a_clone_keeps_the_key_only_for_the_same_server(changes, key):
    agent = Agent(name="A", model="m", llm_base_url="http://127.0.0.1:9/v1", llm_api_key="own")
    assert agent.clone(**changes).llm_api_key == key


@pytest.mark.parametrize(
    "part",
    [
        {"type": "input_image", "file_id": "file-1"},
        {"type": "input_file", "file_id": "file-1"},
        {"type": "input_file", "file_url": "https://example.com/a.pdf"},
    ],
)
async def test_an_attachment_that_only_openai_can_open_becomes_a_note(talk, part):
    agency = solo()
    agency.thread_manager.replace_messages(
        [
            {"role": "user", "content": [part]},
            call("look") | {"call_id": "c"},
            {"type": "function_call_output", "call_id": "c", "output": [part]},
        ]
    )
    with Provider({"A": ["ok"]}, api="chat") as provider:
        await talk(agency, "go")
    sent = str(provider.requests[0].body)
    assert (sent.count("cannot open"), "file-1" in sent) == (2, False)
