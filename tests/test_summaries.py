"""Compaction by the runtime, for models whose server has none."""

import json

import pytest
from hypothesis import given, settings, strategies as st

from agency_swarm import Agency, Agent, AgentLLMError, function_tool
from agency_swarm.testing import Script, call, http_error, incomplete
from support import outline


def summarising(request):
    return (request.instructions or "").startswith("Summarise")


def tokens(request):
    return len(json.dumps(request.body.get("messages") or request.items)) // 4


def past(turns):
    roles = ["user", "assistant"] * turns
    return [{"role": role, "content": f"m{n} " + "tea " * 100} for n, role in enumerate(roles)]


def chat(turns, **options):
    agency = Agency(Agent(name="A", **{"model": "small"} | options))
    agency.thread_manager.replace_messages(past(turns))
    return agency


def obliging(request):
    return "The gist." if summarising(request) else "ok"


@pytest.mark.parametrize("api", ["responses", "chat"])
async def test_old_items_give_way_to_a_summary_that_survives_a_reload_and_a_trim(talk, api):
    agency = chat(10, context_length=2000)
    with Script({"A": obliging}, api=api) as script:
        result = await talk(agency, "now")
        stored = json.loads(json.dumps(await agency.messages()))
        (at,) = [index for index, item in enumerate(stored) if item.get("type") == "compaction"]
        for history in (stored, stored[at:]):
            agency.thread_manager.replace_messages(history)
            await talk(agency, "later")

    *summaries, first, reloaded, trimmed = script.requests
    assert all(map(summarising, summaries)) and "m0 " in summaries[0].message
    assert all(tokens(request) < 2000 for request in script.requests)
    lines = outline(first.items)
    assert (lines[0].endswith("The gist."), lines[-2][:14], lines[-1]) == (
        True,
        "assistant: m19",
        "user: now",
    )
    assert (
        outline(reloaded.items)
        == outline(trimmed.items)
        == [*lines, "assistant: ok", "user: later"]
    )
    assert stored[:20] == past(10)
    assert result.usage["request_count"] == len(summaries) + 1


@pytest.mark.parametrize(
    ("turns", "options"),
    [
        (5, {"context_length": 2000}),
        (10, {"context_length": 2000, "context_compression": False}),
        (50, {}),
        (100, {"model": "litellm/anthropic/claude-sonnet-4-5"}),
        (100, {"model": "gpt-6-luna", "context_length": 2000}),
    ],
)
async def test_nothing_is_summarised_without_need(turns, options):
    with Script({"A": ["ok"]}) as script:
        await chat(turns, **options).get_response("now")
    assert len(script.requests[0].items) == 2 * turns + 1


async def test_a_picture_does_not_count_by_its_bytes():
    picture = {"type": "input_image", "image_url": "data:image/png;base64," + "A" * 10**6}
    with Script({"A": ["ok"]}):
        await chat(25).get_response([{"role": "user", "content": [picture]}])


@pytest.mark.parametrize(
    "message",
    [
        "This model's maximum context length is 1500 tokens.",
        "the request exceeds the available context size, try increasing it",
        "prompt is too long: 5000 tokens > 1500 maximum",
    ],
)
async def test_an_overflow_is_mended_without_knowing_the_window(talk, message):
    def reply(request):
        return http_error(400, message) if tokens(request) > 1500 else obliging(request)

    with Script({"A": reply}, api="chat") as script:
        assert (await talk(chat(20), "now")).final_output == "ok"
    read = "".join(r.message for r in script.requests if summarising(r) and tokens(r) <= 1500)
    assert sum(f"m{n} " in read + str(script.requests[-1].items) for n in range(40)) >= 38


@pytest.mark.parametrize("failure", [http_error(400), " "])
async def test_a_failed_summary_changes_nothing(talk, failure):
    agency = chat(10, context_length=2000)
    with Script({"A": [failure, "ok"]}) as script:
        await talk(agency, "now")
    assert len(script.requests[-1].items) == 21
    assert len(await agency.messages()) == 22


async def test_one_message_that_is_too_long_fails_alone(talk):
    def reply(request):
        return (
            http_error(400, "prompt is too long") if tokens(request) > 1500 else obliging(request)
        )

    agency = chat(0)
    with Script({"A": reply}):
        with pytest.raises(AgentLLMError, match="too long"):
            await talk(agency, "tea " * 3000)
        assert (await talk(agency, "Shorter")).final_output == "ok"


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.lists(st.lists(st.integers(0, 2500), min_size=1, max_size=3), max_size=12))
def test_a_tool_loop_stays_in_the_window_with_its_question_and_repeats_no_call(rounds):
    sizes = []

    @function_tool
    async def read(size: int) -> str:
        sizes.append(size)
        return "tea " * size

    replies = iter([*([call("read", size=size) for size in each] for each in rounds), "done"])
    agency = Agency(Agent(name="A", model="small", tools=[read], context_length=3000))
    with Script(
        {"A": lambda r: "Gist." if summarising(r) else next(replies)}, api="chat"
    ) as script:
        assert agency.run("The question") == "done"

    assert (script.refusals, sizes) == ([], [size for each in rounds for size in each])
    for request in script.requests:
        assert tokens(request) < 3000
        assert summarising(request) or "user: The question" in outline(request.items)


async def test_finished_work_comes_after_its_request_and_a_long_summary_is_cut(talk):
    @function_tool
    async def send() -> str:
        return "sent " * 3000

    replies = iter([call("send"), "done"])

    def reply(request):
        return incomplete("It was sent, and") if summarising(request) else next(replies)

    with Script({"A": reply}, api="chat") as script:
        await talk(chat(0, tools=[send], context_length=2000), "Send the mail.")

    question, progress = outline(script.requests[-1].items)
    assert question == "user: Send the mail."
    assert "already done" in progress and progress.endswith("It was sent, and")
    assert 0 < script.requests[1].body["max_tokens"] <= 500
