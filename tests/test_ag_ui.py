"""AG-UI, driven by the protocol's own client, which checks the order of events."""

import pytest

from agency_swarm import Agency, Agent
from agency_swarm.swarms import ConcurrentWorkflow, SequentialWorkflow
from agency_swarm.testing import Script, call, cut, delegate, http_error
from serving import Desk, ag_ui_client, all_frames, app_of, in_process, served
from support import add, outline, solo

RUN = {"threadId": "t", "runId": "r", "messages": []}
HI = RUN | {"messages": [{"id": "1", "role": "user", "content": "Hi"}]}


async def drive(agency, *steps):
    async with served(app_of({"a": agency}, enable_agui=True)) as client:
        return await ag_ui_client(client.base_url.join("/a/get_response_stream"), *steps)


def of_type(run, prefix):
    return [event for event in run["events"] if event["type"].startswith(prefix)]


async def post(client, body):
    return [
        data
        for _, data, _ in await all_frames(
            await client.post("/desk/get_response_stream", json=body)
        )
    ]


async def test_a_chat_with_a_delegate_goes_on_from_the_client_s_messages():
    lines = {
        "Triage": [["Asking.", delegate("Billing", "Add")], "It is 3.", "Bye."],
        "Billing": [call("add", a=1, b=2), "Three"],
    }
    with Script(lines) as script:
        first, second = await drive(Desk().agency, {"say": "Add"}, {"say": "Thanks"})

    started, finished = of_type(first, "SUBAGENT")
    assert (started["name"], finished["result"]) == ("Billing", "Three")
    assert started["parentToolCallId"] == of_type(first, "TOOL_CALL_START")[0]["toolCallId"]
    inner = [m.get("content") for m in first["messages"] if m.get("subagentRunId")]
    assert (inner, first["events"][-1]["result"]) == ([None, "3", "Three"], "It is 3.")
    assert second["messages"][: len(first["messages"])] == first["messages"]
    assert outline(script.requests[-1].items) == [
        *("user: Add", "assistant: Asking.", "call: send_message", "output: Three"),
        *("assistant: It is 3.", "user: Thanks"),
    ]


@pytest.mark.parametrize(("size", "calls", "snapshots"), [(10, 2, 5), (900_000, 20, 2)])
async def test_a_large_chat_is_not_repeated_after_every_step(size, calls, snapshots):
    lines = {"A": [[call("add", a=n, b=1) for n in range(calls)], "Done."]}
    body = RUN | {"messages": [{"id": "1", "role": "user", "content": "a" * size}]}
    with Script(lines):
        async with in_process(app_of({"desk": solo(add)}, enable_agui=True)) as client:
            events = await post(client, body)

    sent = of_type({"events": events}, "MESSAGES_SNAPSHOT")
    assert (len(sent), events[-1]["result"]) == (snapshots, "Done.")
    roles = [message["role"] for message in sent[-1]["messages"]]
    assert roles == ["user", *["assistant"] * calls, *["tool"] * calls, "assistant"]
    assert sent[-1]["messages"][-1]["content"] == "Done."


async def test_a_reply_that_broke_off_stays_out_of_the_client_s_history():
    with Script({"A": [cut("It is thirty"), "It is 3.", "Bye."]}) as script:
        await drive(solo(fallback_models=["gpt-4.1"]), {"say": "Add"}, {"say": "Thanks"})

    assert outline(script.requests[-1].items) == [
        "user: Add",
        "assistant: It is 3.",
        "user: Thanks",
    ]


@pytest.mark.parametrize("approved", [True, False])
async def test_a_delegate_s_approval_is_an_interrupt(approved):
    desk = Desk()
    lines = {
        "Triage": [delegate("Billing", "Go"), "Done."],
        "Billing": [call("refund", order=7), "Ok."],
    }
    with Script(lines) as script:
        paused, resumed = await drive(
            desk.agency, {"say": "Refund"}, {"payload": {"approved": approved}}
        )
        script.assert_done()

    (interrupt,) = paused["events"][-1]["outcome"]["interrupts"]
    started, suspended = of_type(paused, "SUBAGENT")
    assert interrupt["subagentRunId"] == started["subagentRunId"]
    assert suspended["outcome"] == {"type": "suspended", "interruptIds": [interrupt["id"]]}
    assert (resumed["messages"][-1]["content"], desk.refunded) == ("Done.", [7] * approved)


async def test_a_structure_s_members_are_sub_agents():
    a, b, c = (Agent(name=name) for name in "ABC")
    line = SequentialWorkflow(
        name="Line", agents=[ConcurrentWorkflow(name="Both", agents=[a, b]), c]
    )
    with Script({"*": lambda request: f"From {request.agent}."}):
        (run,) = await drive(line, {"say": "Go"})
    started = {event["name"]: event for event in of_type(run, "SUBAGENT_STARTED")}
    parents = [started[name].get("parentSubagentRunId") for name in ("Both", "A", "B", "C")]
    assert parents == [None, *[started["Both"]["subagentRunId"]] * 2, None]
    assert len(of_type(run, "SUBAGENT_FINISHED")) == 4
    assert "From C." in run["messages"][-1]["content"] and run["messages"][-1]["name"] == "Line"


async def test_a_hosted_search_and_its_citation():
    search = {"type": "file_search_call", "queries": ["tea"], "results": [{"text": "Green."}]}
    note = {"type": "file_citation", "file_id": "file-1", "filename": "tea.md", "index": 0}
    part = {"type": "output_text", "text": "Green tea.", "annotations": [note]}
    answer = {"type": "message", "role": "assistant", "content": [part]}
    with Script({"A": [[search, answer], "Bye."]}) as script:
        run, _ = await drive(solo(), {"say": "Which?"}, {"say": "Thanks"})
    assert of_type(run, "TOOL_CALL_START")[0]["toolCallName"] == "FileSearchTool"
    assert (of_type(run, "CUSTOM")[0]["value"]["annotations"], script.refusals) == ([note], [])


async def test_failures_of_a_delegate_and_of_the_run():
    with Script(
        {"Triage": [delegate("Billing", "Go"), http_error(400)], "Billing": [http_error(400)]}
    ):
        (run,) = await drive(Desk().agency, {"say": "Go"})
    assert of_type(run, "SUBAGENT_ERROR")[0]["message"] == "Error: Billing could not answer."
    assert run["events"][-1]["type"] == "RUN_ERROR"


async def test_an_interrupt_is_answered_once_clearly_and_on_its_own_thread():
    desk = Desk()

    def factory(load_threads_callback):
        billing = desk.agency.agents["Billing"]
        return Agency(billing, name="desk", load_threads_callback=load_threads_callback)

    with Script({"Billing": [call("refund", order=7), "Ok."]}):
        async with in_process(app_of(factory, enable_agui=True)) as client:
            paused = await post(client, HI | {"recipient_agent": "Billing"})
            entry = {
                "interruptId": paused[-1]["outcome"]["interrupts"][0]["id"],
                "status": "resolved",
            }
            yes = HI | {"resume": [entry | {"payload": True}]}
            tries = [
                HI | {"resume": [entry]},
                yes | {"threadId": "other"},
                yes,
                yes | {"runId": "other"},
            ]
            ends = [(await post(client, body))[-1]["type"] for body in tries]
    assert (ends, desk.refunded) == (["RUN_ERROR", "RUN_ERROR", "RUN_FINISHED", "RUN_ERROR"], [7])


async def test_the_input_can_be_media_or_the_end_of_chat_history():
    source = {"type": "data", "mimeType": "image/png", "value": "AAAA"}
    image = {"id": "1", "role": "user", "content": [{"type": "image", "source": source}]}
    history = [{"role": "user", "content": "Old"}, {"role": "user", "content": "New"}]
    with Script({"A": ["A cat.", "Yes."]}) as script:
        async with in_process(app_of({"desk": solo()}, enable_agui=True)) as client:
            await post(client, RUN | {"messages": [image]})
            await post(client, RUN | {"chat_history": history})
            assert (await post(client, RUN))[-1]["type"] == "RUN_ERROR"
            assert (await client.post("/desk/get_response", json={})).status_code == 404
    assert script.requests[0].items[0]["content"][0]["image_url"] == "data:image/png;base64,AAAA"
    assert outline(script.requests[1].items) == ["user: Old", "user: New"]
