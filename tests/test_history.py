import copy
import functools
import itertools
import json
from pathlib import Path

import pytest
from hypothesis import given, settings, strategies as st

from agency_swarm import (
    Agency,
    Agent,
    AgentLLMError,
    Handoff,
    IncompatibleChatHistoryError,
    function_tool,
)
from agency_swarm.blocking import run_sync
from agency_swarm.testing import Script, call, delegate, http_error, reasoning, transfer
from support import add, outline, solo


def desk(history=(), **settings):
    a, b, c = (Agent(name=name, tools=[add], model_settings=settings) for name in "ABC")
    flows = [a > b, (a, c, Handoff)]
    return Agency(a, communication_flows=flows, load_threads_callback=lambda: list(history))


@functools.cache
def long_history():
    one = call("add", a=1, b=1)
    replies = {
        "A": [
            [reasoning(), "Looking.", one, one],
            [reasoning(), reasoning(), delegate("B", "x")],
            [reasoning(), "done"],
            [{"type": "compaction"}, reasoning(), one],
            [one, {"type": "compaction"}],
            [reasoning(), transfer("C")],
        ],
        "B": [[reasoning(), one], [reasoning(), "b"]],
        "C": [[reasoning(), "c"]],
    }
    agency = desk()
    with Script(replies):
        agency.get_response_sync("one")
        agency.get_response_sync("two")
    return agency.thread_manager.get_all_messages()


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.data(), st.booleans(), st.sampled_from(["responses", "chat"]), st.booleans())
def test_a_history_trimmed_anywhere_is_accepted(data, store, api, streamed):
    whole = long_history()
    positions = st.integers(0, len(whole))
    start, end = sorted([data.draw(positions), data.draw(positions)])
    holes = data.draw(st.sets(positions, max_size=4))
    kept = [item for index, item in enumerate(whole) if start <= index < end and index not in holes]
    kept += kept[: data.draw(st.integers(0, 4))]
    before = copy.deepcopy(kept)

    agency = desk(kept, store=store)
    with Script({"A": [delegate("B", "again"), "ok"], "B": ["b"]}, api=api) as script:
        if streamed:
            result = run_sync(agency.get_response_stream("next").wait_final_result())
        else:
            result = agency.get_response_sync("next")
    assert result.final_output == "ok"
    # A splice can put reasoning before an item it did not lead to. Only the provider can tell.
    assert len(script.refusals) <= (0 if kept == whole[start:end] else 2)
    assert script.requests[-1].results == ["b"]
    assert agency.thread_manager.get_all_messages()[: len(kept)] == before


async def test_each_request_extends_the_one_before_even_after_a_reload(talk):
    one = call("add", a=1, b=1)
    agency = desk()
    with Script({"A": [[reasoning(), one, one], [reasoning(), "1"], one, "2", "3"]}) as script:
        await talk(agency, "one")
        await talk(agency, "two")
        await talk(desk(await agency.messages()), "three")
    inputs = [json.dumps(request.items)[:-1] for request in script.requests]
    assert all(later.startswith(earlier) for earlier, later in itertools.pairwise(inputs))
    assert all("id" in item for item in script.requests[-1].items[1:4])


async def test_a_history_saved_by_version_1_11_goes_on(talk):
    saved = json.loads((Path(__file__).parent / "data" / "history_1_11.json").read_text())
    agency = desk(saved)
    with Script({"A": [delegate("B", "again"), "ok"], "B": ["b"]}) as script:
        await talk(agency, "next")
    assert outline(script.requests[0].items)[:3] == [
        "user: Add 2 and 3",
        "call: send_message",
        "output: 5",
    ]
    assert outline(script.requests[1].items)[:4] == [
        "user: 2+3?",
        "call: add",
        "output: 5",
        "assistant: 5",
    ]
    assert script.refusals == [] and (await agency.messages())[: len(saved)] == saved


@pytest.mark.parametrize(
    "item", [{"role": "tool", "content": "x"}, {"role": "assistant", "tool_calls": [{"id": "1"}]}]
)
async def test_chat_completions_shapes_are_refused_before_anything_is_stored(talk, item):
    for history, message in [([item], "hi"), ([], [item])]:
        agency = desk(history)
        with Script({}), pytest.raises(IncompatibleChatHistoryError):
            await talk(agency, message)
        assert await agency.messages() == history


async def test_without_storage_only_the_unreadable_reasoning_is_left_out(talk):
    history = [
        {"role": "user", "content": [{"type": "input_text", "text": "old", "id": "x"}]},
        {"type": "reasoning", "id": "rs_1", "summary": []},
        {"role": "assistant", "id": "msg_1-after-rs_1", "content": "kept", "response_id": "r"},
    ]
    with Script({"A": ["ok"]}) as script:
        await talk(desk(history, store=False), "new")
    assert script.requests[0].items[:2] == [
        {"type": "message", "role": "user", "content": [{"type": "input_text", "text": "old"}]},
        {"type": "message", "role": "assistant", "content": "kept"},
    ]


async def test_what_is_never_stored(talk):
    parts = [
        {"type": "input_text", "text": "kept"},
        {"type": "input_text", "text": " once", "_agency_swarm_ephemeral": True},
    ]
    listing = {"type": "mcp_list_tools", "server_label": "s", "tools": []}
    agency = solo(add)
    with Script({"A": [call("add", a=1, b=1), "1", "2"]}) as script:
        await talk(agency, [{"role": "user", "content": parts}, listing])
        await talk(agency, "again")
    assert [outline(request.items)[0] for request in script.requests] == [
        *["user: kept once"] * 2,
        "user: kept",
    ]
    assert "ephemeral" not in str(script.requests) and "once" not in str(await agency.messages())
    assert "mcp_list_tools" not in str(await agency.messages())


async def test_placeholder_ids_are_replaced_alike_in_the_thread_and_the_stream(talk):
    agency = solo(add)
    with Script({"A": [["Adding.", call("add", a=1, b=1)], "2"]}, api="chat"):
        await talk(agency, "go")
    _, first, made, _, last = await agency.messages()
    assert made["id"] == made["call_id"]
    assert first["id"] != last["id"] and last["id"].startswith(f"msg_{last['agent_run_id']}_")
    if talk.streamed:
        assert {event.item_id for event in talk.events} == {
            None,
            first["id"],
            made["id"],
            last["id"],
        }


async def test_citations_and_search_results_are_kept(talk):
    note = {"type": "file_citation", "file_id": "file-1", "filename": "a.txt", "index": 2}
    text = {"type": "output_text", "text": "Found.", "annotations": [note]}
    reply = [
        {
            "type": "file_search_call",
            "queries": [],
            "results": [{"file_id": "file-1", "text": "hit"}],
        },
        {"type": "web_search_call", "action": {"type": "search", "query": "q"}},
        {"type": "message", "role": "assistant", "content": [text]},
    ]
    agency = solo()
    with Script({"A": [reply, "ok"]}) as script:
        await talk(agency, "go")
        *_, answer, files, web = await agency.messages()
        await talk(agency, "again")
    assert answer["citations"] == [note | {"method": "direct_file"}]
    assert files["content"].startswith("[SEARCH_RESULTS]") and "file-1: hit" in files["content"]
    assert web["content"].startswith("[WEB_SEARCH_RESULTS]") and web["content"].endswith("Found.")
    assert web["message_origin"] == "web_search_preservation"
    assert len(script.requests[1].items) == 7


async def test_text_that_utf8_cannot_hold_does_not_break_the_thread(talk):
    @function_tool
    def list_files() -> str:
        return "caf\udce9.txt"

    saved = []
    agency = Agency(
        Agent(name="A", tools=[list_files]),
        save_threads_callback=lambda items: saved.append(
            json.dumps(items, ensure_ascii=False).encode()
        ),
    )
    with Script({"A": [call("list_files"), "ok", "ok"]}) as script:
        await talk(agency, "go \ud800")
        await talk(agency, "again")
    assert script.requests[1].results == ["caf?.txt"]


async def test_an_attachment_that_is_refused_does_not_block_later_turns(talk):
    def showing(url):
        return [{"role": "user", "content": [{"type": "input_image", "image_url": url}]}]

    def reply(request):
        broken = "expired" in str(request.items)
        return http_error(400, "Error while downloading the image.") if broken else "ok"

    agency = solo()
    with Script({"A": reply}) as script:
        with pytest.raises(AgentLLMError, match="downloading"):
            await talk(agency, showing("expired"))
        assert (await talk(agency, showing("fresh"))).final_output == "ok"
    old, new = (item["content"][0] for item in script.requests[-1].items)
    assert ("no longer be read" in old["text"], new["image_url"]) == (True, "fresh")
    assert "expired" in str(await agency.messages())


@pytest.mark.parametrize(
    "item",
    [
        {"role": "user"},
        {"role": "user", "content": 5},
        {"role": "user", "content": ["text"]},
        {"role": "customer", "content": "Hi"},
    ],
)
async def test_a_malformed_message_is_refused_before_it_is_stored(talk, item):
    agency = solo()
    with Script({}), pytest.raises(ValueError, match=r"message\[0\]"):
        await talk(agency, [item])
    assert await agency.messages() == []
