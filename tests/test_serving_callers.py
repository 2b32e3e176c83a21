"""What one client of a server can learn of another's runs, and of the workings of its own."""

import pytest

from agency_swarm import Agent, SequentialWorkflow
from agency_swarm.testing import Script, call, delegate
from serving import Desk, all_frames, app_of, frames, in_process, served
from support import outline, solo

ANN, BOB = {"x-api-key": "ann"}, {"authorization": "Bearer bob"}
SAID = [{"id": "1", "role": "user", "content": "Hi"}]
AG_UI = {"threadId": "t", "runId": "r", "messages": SAID, "tools": [], "context": []}
AG_UI |= {"state": {}, "forwardedProps": {}}
STREAM = "/d/get_response_stream"


@pytest.fixture(params=["by sub", "by credential"])
def auth(request):
    return lambda credential, _: {"sub": credential} if request.param == "by sub" else True


async def test_only_its_caller_cancels_a_stream_or_reads_its_log(auth, tmp_path):
    desk = Desk()
    app = app_of({"d": desk.agency}, auth=auth, enable_logging=True, logs_dir=tmp_path)
    logged = ANN | {"x-agency-log-id": "a"}
    with Script({"Triage": [call("slow")]}):
        async with (
            served(app) as client,
            client.stream("POST", STREAM, json={"message": "Hi"}, headers=logged) as response,
        ):
            _, meta, _ = await anext(stream := frames(response))
            await desk.started.wait()
            for path, body in (("/d/cancel_response_stream", meta), ("/get_logs", {"log_id": "a"})):
                tries = [await client.post(path, json=body, headers=who) for who in (BOB, ANN)]
                assert [each.status_code for each in tries] == [404, 200]
            await stream.aclose()


async def test_only_its_caller_resumes_or_discards_a_paused_run(auth):
    desk = Desk()
    lines = {
        "Triage": [delegate("Billing", "Refund"), "Hello Bob.", "Done."],
        "Billing": [call("refund", order=7), "Ok."],
    }
    with Script(lines):
        async with in_process(app_of({"d": desk.agency}, auth=auth, enable_agui=True)) as client:

            async def ending(who, **more):
                response = await client.post(STREAM, json=AG_UI | more, headers=who)
                return (await all_frames(response))[-1][1]

            (asked,) = (await ending(ANN))["outcome"]["interrupts"]
            resume = [{"interruptId": asked["id"], "status": "resolved", "payload": True}]
            assert ((await ending(BOB, resume=resume))["type"], desk.refunded) == ("RUN_ERROR", [])
            await ending(BOB)
            assert ((await ending(ANN, resume=resume))["result"], desk.refunded) == ("Done.", [7])


async def test_a_caller_cannot_name_anothers_user(auth, monkeypatch, tmp_path):
    monkeypatch.setenv("WORKSPACE_DIR", str(tmp_path))
    with Script({"A": lambda _: "Noted."}) as script:
        async with in_process(app_of({"d": solo(persistent_memory=True)}, auth=auth)) as client:
            for who, user, text in ((ANN, 7, "Tea"), (ANN, 7, "?"), (BOB, 7, "?"), (ANN, 8, "?")):
                body = {"message": text, "user_context": {"user_id": user}}
                await client.post("/d/get_response", json=body, headers=who)
    assert ["Tea" in str(outline(r.items)) for r in script.requests[1:]] == [True, False, False]


@pytest.mark.parametrize("verdict", [True, object(), {"name": "ann"}, {"sub": ""}])
async def test_callers_whom_auth_does_not_name_share_nothing(verdict, monkeypatch, tmp_path):
    monkeypatch.setenv("WORKSPACE_DIR", str(tmp_path))
    options = {"auth": lambda _, headers: "cookie" in headers and verdict}
    options |= {"enable_logging": True, "logs_dir": tmp_path / "requests"}
    app = app_of({"d": solo(persistent_memory=True)}, **options)
    with Script({"A": lambda _: "Noted."}) as script:
        async with in_process(app, headers={"x-agency-log-id": "a"}) as client:
            for who, text in (("ann", "Tea"), ("bob", "?")):
                body = {"message": text, "user_context": {"user_id": 7}}
                reply = await client.post("/d/get_response", json=body, headers={"cookie": who})
                assert reply.json()["response"] == "Noted."
            log = await client.post("/get_logs", json={"log_id": "a"}, headers={"cookie": "bob"})
    assert "Tea" not in str(outline(script.requests[1].items))
    assert "return {'sub': id}" in log.json()["error"] and not (tmp_path / "requests").exists()


async def test_an_unnamed_caller_cancels_its_stream_but_resumes_no_paused_run():
    desk, options = Desk(), {"auth": lambda credential, headers: True}
    lines = {
        "Triage": [delegate("Billing", "Go"), call("slow")],
        "Billing": [call("refund", order=7)],
    }
    with Script(lines):
        async with in_process(app_of({"d": desk.agency}, enable_agui=True, **options)) as client:
            paused = await all_frames(await client.post(STREAM, json=AG_UI))
            (asked,) = paused[-1][1]["outcome"]["interrupts"]
            resume = [{"interruptId": asked["id"], "status": "resolved", "payload": True}]
            refused = await all_frames(await client.post(STREAM, json=AG_UI | {"resume": resume}))
            assert "return {'sub': id}" in refused[-1][1]["message"] and not desk.refunded
        async with (
            served(app_of({"d": desk.agency}, **options)) as client,
            client.stream("POST", STREAM, json={"message": "Hi"}) as response,
        ):
            _, meta, _ = await anext(stream := frames(response))
            await desk.started.wait()
            assert (await client.post("/d/cancel_response_stream", json=meta)).json()["cancelled"]
            await stream.aclose()


@pytest.mark.parametrize("output_type", [None, "json"])
async def test_chat_protocols_give_a_structures_answer(output_type):
    chain = SequentialWorkflow([Agent(name="Risk"), Agent(name="Writer")], output_type=output_type)
    with Script({"Risk": lambda _: "Private.", "Writer": lambda _: "Public."}):
        async with in_process(app_of({"d": chain}, enable_agui=True)) as client:
            for path, body in (
                ("chat/completions", {"messages": SAID}),
                ("responses", {"input": "Hi"}),
            ):
                for stream in (False, True):
                    sent = {"model": "d", "stream": stream, **body}
                    text = (await client.post(f"/v1/{path}", json=sent)).text
                    assert "Public." in text and "Private." not in text
            ending = (await all_frames(await client.post(STREAM, json=AG_UI)))[-1][1]
    assert ending["result"] == "Public."


@pytest.mark.parametrize("ag_ui", [False, True])
async def test_an_autonomous_agent_reads_a_tools_error_and_its_client_does_not(ag_ui):
    def fetch() -> str:
        raise ConnectionError("No route to ledger-db.")

    steps = [{"step_id": "a", "description": "Fetch."}]
    lines = [call("create_plan", task_description="Go", steps=steps), call("fetch")]
    lines += [call("complete_task", summary="No.", success=False), "It failed."]
    app = app_of({"d": solo(fetch, max_loops="auto")}, enable_agui=ag_ui)
    with Script({"A": lines}) as script:
        async with in_process(app) as client:
            text = (await client.post(STREAM, json=AG_UI if ag_ui else {"message": "Go"})).text
    assert "ledger-db" in script.requests[2].results[-1]
    assert "the tool failed" in text and "ledger-db" not in text
