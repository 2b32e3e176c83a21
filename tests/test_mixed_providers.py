"""Agents on different providers share one thread. Two of them are behind the real LiteLLM."""

import contextlib
import itertools
import json

import litellm
import pytest
from litellm.litellm_core_utils.logging_worker import GLOBAL_LOGGING_WORKER

from agency_swarm import (
    Agency,
    Agent,
    AgentLLMError,
    GuardrailFunctionOutput,
    Handoff,
    output_guardrail,
)
from agency_swarm.testing import Provider, call, delegate, reasoning, transfer
from support import add, outline, solo
from vendors import Anthropic, Gemini, Vendor, as_json

# About LiteLLM's own types.
pytestmark = pytest.mark.filterwarnings("ignore:.*`ReadOnly` qualifier")

KINDS = ["responses", "chat", "anthropic", "gemini"]
SUMS = [call("add", a=1, b=1), call("add", a=2, b=2)]


@pytest.fixture
async def start():
    with contextlib.ExitStack() as stack:

        def start(kind, *replies):
            """Return a server of that kind, and an agent's options to reach it."""
            if vendor := {"anthropic": Anthropic, "gemini": Gemini}.get(kind):
                server = stack.enter_context(vendor(*replies).serving())
                return server, server.options()
            thinking = [[reasoning(), *(r if isinstance(r, list) else [r])] for r in replies]
            server = stack.enter_context(Provider({"*": thinking}).serving())
            return server, {"model": kind, "llm_base_url": server.url, "llm_api": kind}

        yield start
        # LiteLLM keeps a pool and a logging task for each event loop.
        await GLOBAL_LOGGING_WORKER.flush()
        await GLOBAL_LOGGING_WORKER.stop()
        await litellm.close_litellm_async_clients()
        litellm.in_memory_llm_clients_cache.flush_cache()
        vars(litellm).pop("module_level_aclient", None)


def sent_to(server):
    bodies = server.bodies if isinstance(server, Vendor) else [r.body for r in server.requests]
    return [json.dumps(body) for body in bodies]


@pytest.mark.parametrize(("first", "second"), list(itertools.product(KINDS, repeat=2)))
async def test_delegating_and_handing_off_both_ways_across_a_reload(talk, start, first, second):
    one, to_one = start(first, SUMS, delegate("B", "Help"), transfer("B"), "A again", "A helps")
    two, to_two = start(second, SUMS, "B helps", SUMS, transfer("A"), delegate("A", "Hm"), "B ends")
    a, b = Agent(name="A", tools=[add], **to_one), Agent(name="B", tools=[add], **to_two)
    flows = [a > b, b > a, (a, b, Handoff), (b, a, Handoff)]

    agency = Agency(a, communication_flows=flows)
    assert (await talk(agency, "First question")).final_output == "A again"
    saved = json.dumps(await agency.messages())
    agency = Agency(a, communication_flows=flows, load_threads_callback=lambda: json.loads(saved))
    assert (await talk(agency, "Second", recipient_agent="B")).final_output == "B ends"

    assert one.refusals == two.refusals == []
    assert all(text in sent_to(two)[-1] for text in ("First question", "A again", "A helps"))
    marks = {"responses": "sealed-", "anthropic": "AnthropicSig", "gemini": "GeminiSig"}
    for kind, server in ((first, one), (second, two)):
        everything = "".join(sent_to(server))
        assert [k for k, mark in marks.items() if mark in everything] == [kind] * (kind in marks)


@pytest.mark.parametrize("kind", KINDS)
async def test_feedback_reminders_and_an_odd_history_are_accepted(talk, start, kind):
    server, options = start(kind, "bad", "good")
    guard = output_guardrail(
        lambda ctx, agent, text: GuardrailFunctionOutput("Redo", text == "bad")
    )
    agency = solo(add, output_guardrails=[guard], system_reminders="Be kind", **options)
    odd_id = "functions.add:0" + "x" * 40
    agency.thread_manager.replace_messages(
        [
            call("add", a=1, b=1) | {"call_id": odd_id},
            {"type": "function_call_output", "call_id": odd_id, "output": ""},
            {"role": "assistant", "content": ""},
        ]
    )

    assert (await talk(agency, "go")).final_output == "good"
    assert server.refusals == []
    assert "Be kind" in sent_to(server)[0]
    assert "Redo" in sent_to(server)[1]


async def test_claude_thinks_through_a_tool_turn_and_is_priced(talk, start):
    server, options = start("anthropic", SUMS, SUMS[0], "Done")
    result = await talk(solo(add, **options), "go")
    assert [body["thinking"]["type"] for body in server.bodies] == ["enabled"] * 3
    usage = result.usage
    assert (usage["input_tokens"], usage["cache_write_tokens"]) == (450, 150)
    assert usage["total_cost"] == pytest.approx((300 * 3 + 150 * 3.75 + 30 * 15) / 1e6)


async def test_a_reply_that_litellm_passes_on_unfinished_is_an_error(talk, start):
    server, options = start("anthropic", ["Half an ans", SUMS[0]])
    server.cut, server.stop_reason = talk.streamed, "max_tokens"
    agency = solo(add, **options)
    with pytest.raises(AgentLLMError):
        await talk(agency, "go")
    assert outline(await agency.messages()) == ["user: go"]


async def test_litellm_does_not_send_the_environments_key_to_another_server(start, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "environment-key")
    server, options = start("anthropic", "ok")
    await solo(**options | {"llm_api_key": None}).arun("go")
    assert "environment-key" not in server.headers[0]


async def test_litellm_calls_are_retried_and_each_key_stays_with_its_host(talk, start, monkeypatch):
    busy = as_json({"type": "error", "error": {"type": "overloaded_error", "message": "Busy"}}, 529)
    busy.headers |= {"retry-after": "0.001"}
    claude, options = start("anthropic", busy, busy, busy)
    gemini, _ = start("gemini", "From Gemini")
    monkeypatch.setenv("GEMINI_API_BASE", gemini.url)
    monkeypatch.setenv("GEMINI_API_KEY", "environment-key")

    agency = solo(**options, fallback_models=[gemini.options()["model"]])

    assert (await talk(agency, "go")).final_output == "From Gemini"
    assert ["anthropic-key" in headers for headers in claude.headers] == [True] * 3
    assert "environment-key" in gemini.headers[0]
    assert "anthropic-key" not in gemini.headers[0]
