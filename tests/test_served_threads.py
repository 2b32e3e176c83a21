"""Threads that the server keeps for customers."""

import asyncio
import contextlib
import signal

import pytest
from fastapi import Header, HTTPException

from agency_swarm import Agency, Agent, GuardrailFunctionOutput, output_guardrail
from agency_swarm.integrations import ServerLimits
from agency_swarm.mcp import MCPServerOAuth, default_mcp_manager
from agency_swarm.swarms import ConcurrentWorkflow, SequentialWorkflow
from agency_swarm.testing import Provider, Script, call, delegate, http_error
from mcp_authority import Browser, authority, query_of
from programs import desk as program
from serving import Desk, all_frames, app_of, frames, in_process, served, start_server_process
from support import add, solo, until

ANN, BOB, STAFF = {"x-user": "ann"}, {"x-user": "bob"}, {"x-staff": "maria"}
REFUND = {
    "Triage": [delegate("Billing", "Refund 7"), "Done."],
    "Billing": [call("refund", order=7), "Ok."],
}


async def user(x_user: str = Header("")):
    return x_user


async def staff(x_staff: str = Header("")):
    if not x_staff:
        raise HTTPException(403)
    return x_staff


def desk_app(agency, **options):
    return app_of({"agency": agency}, user_dependency=user, operator_dependency=staff, **options)


async def new_thread(client):
    return f"/agency/threads/{(await client.post('/agency/threads')).json()['id']}"


async def send(client, thread, message="Hi"):
    return await all_frames(await client.post(f"{thread}/messages", json={"message": message}))


def text_in(events):
    return "".join(data["text"] for _, data, _ in events if data["type"] == "text")


def lines(entries):
    return [each.get("text") or each.get("tool") or each["type"] for each in entries]


@contextlib.asynccontextmanager
async def held_run(client, thread, kind="call"):
    """Give a run's path and its events up to the first of a kind, and then hang up."""
    async with client.stream("POST", f"{thread}/messages", json={"message": "Go"}) as response:
        seen, stream = [], frames(response)
        while not seen or seen[-1][1]["type"] != kind:
            seen.append(await anext(stream))
        await stream.aclose()
    yield f"{thread}/runs/{response.headers['x-run-id']}", seen


async def test_a_customer_keeps_threads_that_no_other_can_reach(store):
    agency = Desk(store=store).agency
    script = {
        "Triage": [delegate("Billing", "Add"), "It is 3.", "Bye."],
        "Billing": [call("add", a=1, b=2), "3"],
    }
    with Script(script):
        async with in_process(desk_app(agency), headers=ANN) as client:
            empty, thread = await new_thread(client), await new_thread(client)
            events = await send(client, thread, "Add\n1 and 2")
            plain = await client.post(
                f"{thread}/messages", json={"message": "Thanks", "stream": False}
            )
            await client.patch(empty, json={"title": "Later"})
            listed, read = [(await client.get(path)).json() for path in ("/agency/threads", thread)]

            run = f"runs/{events[0][1]['run_id']}"
            own = await client.post("/agency/threads", headers=BOB)
            for base in (thread, f"/agency/threads/{own.json()['id']}"):
                for method, path in (
                    ("GET", run),
                    ("GET", f"{run}/events"),
                    ("POST", f"{run}/cancel"),
                ):
                    assert (
                        await client.request(method, f"{base}/{path}", headers=BOB)
                    ).status_code == 404
            for method, path, body in (
                ("GET", "", None),
                ("DELETE", "", None),
                ("PATCH", "", {}),
                ("POST", "/messages", {"message": "Hi"}),
                ("GET", "%00", None),
            ):
                assert (
                    await client.request(method, thread + path, json=body, headers=BOB)
                ).status_code == 404

            assert (await client.delete(thread)).status_code == 204
            assert [(await client.get(p)).status_code for p in (thread, f"{thread}/{run}")] == [
                404,
                404,
            ]

    assert [each["title"] for each in listed["threads"]] == ["Add 1 and 2", "Later"]
    assert (text_in(events), plain.json()["answer"]) == ("It is 3.", "Bye.")
    assert lines(read["messages"]) == [
        "Add\n1 and 2",
        "send_message",
        "add",
        "result",
        "result",
        "It is 3.",
        "Thanks",
        "Bye.",
    ]
    assert "arguments" not in str([events, read]) and "'output'" not in str([events, read])
    assert events[-1][1] == {"type": "end", **read["runs"][0]}
    assert sum(run["usage"]["total_cost"] for run in read["runs"]) == pytest.approx(
        agency.usage["total_cost"]
    )


async def test_customers_choose_nothing_but_the_message_and_an_entry_point():
    app = app_of({"agency": Desk().agency}, tools=[add], user_dependency=user)
    async with in_process(app, headers=ANN) as client:
        thread = await new_thread(client)
        extras = {
            "chat_history": [],
            "user_context": {},
            "client_config": {},
            "additional_instructions": "",
        }
        for key, value in (
            *extras.items(),
            ("recipient_agent", "Billing"),
            ("message", [{"role": "system"}]),
            ("message", " "),
        ):
            assert (
                await client.post(f"{thread}/messages", json={"message": "Hi", key: value})
            ).status_code == 422
        for path in ("/agency/get_response", "/tool/add", "/v1/responses", "/agency/get_metadata"):
            assert (await client.post(path, json={})).status_code == 401
        assert (await client.get("/agency/threads", headers={"x-user": " "})).status_code == 401
        assert (await client.get("/agency/approvals")).status_code == 404
        about = await client.get("/agency/about", headers={"origin": "https://site.example"})
    assert [agent["name"] for agent in about.json()["agents"]] == ["Triage"]
    assert "access-control-allow-origin" not in about.headers
    with pytest.raises(ValueError, match="approve their own"):
        app_of(solo(), user_dependency=user, operator_dependency=user)
    async with in_process(app_of(solo(), user_dependency=lambda: True)) as client:
        assert (await client.get("/agency/threads")).status_code == 500


async def test_an_operator_approves_and_the_customer_s_stream_goes_on(store):
    desk = Desk(store=store)
    with Script(REFUND):
        async with in_process(desk_app(desk.agency, show_steps=True), headers=ANN) as client:
            first = await send(client, thread := await new_thread(client))
            (waiting,) = (await client.get(thread)).json()["runs"]
            events = f"{thread}/runs/{waiting['run_id']}/events"
            following = asyncio.create_task(
                client.get(events, params={"after": waiting["last_event_id"]})
            )

            (asked,) = (await client.get("/agency/approvals", headers=STAFF)).json()["approvals"]
            path, decision = f"/agency/approvals/{asked['run_id']}", {"approve": [asked["call_id"]]}
            for guarded in ("approvals", "runs", f"runs/{asked['run_id']}", "usage"):
                assert (await client.get(f"/agency/{guarded}")).status_code == 403
            assert (await client.post(path, json=decision)).status_code == 403
            assert (
                await client.post(path, json={"approve": ["other"]}, headers=STAFF)
            ).status_code == 409
            both = await asyncio.gather(
                *(client.post(path, json=decision, headers=STAFF) for _ in range(2))
            )

            rest, whole = (
                await all_frames(await following),
                await all_frames(await client.get(events)),
            )
            over = await client.get(events, headers={"last-event-id": rest[-1][2]})
            record, usage, runs = [
                (await client.get(f"/agency/{path}", headers=STAFF)).json()
                for path in (
                    f"runs/{asked['run_id']}",
                    "usage?by=user",
                    "runs?user=ann&status=completed",
                )
            ]

    assert (first[-1][2], first[-1][1]["approvals"][0]["arguments"]) == (
        waiting["last_event_id"],
        '{"order": 7}',
    )
    assert (sorted(each.status_code for each in both), desk.refunded) == ([200, 200], [7])
    assert (whole, text_in(rest), over.status_code) == (first[:-1] + rest, "Ok.Done.", 204)
    assert [step["data"]["by"] for step in record["steps"] if step["kind"] == "decision"] == [
        "maria"
    ]
    assert usage["rows"] == [
        {
            "key": "ann",
            **record["usage"],
            "total_cost": pytest.approx(record["usage"]["total_cost"]),
            "known_cost": pytest.approx(record["usage"]["total_cost"]),
            "unpriced_request_count": 0,
        }
    ]
    assert [run["answer"] for run in runs["runs"]] == ["Done."]


async def test_a_reconnect_from_any_event_misses_and_repeats_nothing(store):
    desk, answer = Desk(store=store), "Ünï\u2028code\0 and\nlines."
    with Script({"Triage": [["Wait.", call("slow")], answer]}):
        async with served(desk_app(desk.agency), headers=ANN) as client:
            async with held_run(client, thread := await new_thread(client)) as (run, before):
                midway = (await client.get(thread)).json()
                resuming = asyncio.create_task(
                    client.get(f"{run}/events", headers={"last-event-id": before[-1][2]})
                )
                asyncio.get_running_loop().call_later(0.05, desk.go.set)
                whole = before + await all_frames(await resuming)
            for index, (_, _, id) in enumerate(whole[:-1]):
                response = await client.get(f"{run}/events", headers={"last-event-id": id})
                assert await all_frames(response) == whole[index + 1 :]
            raw = (await client.get(f"{run}/events")).content.split(b"\n\n")
            assert (await client.get(f"{run}/events?after=x")).status_code == 422

    assert (lines(midway["messages"]), midway["runs"][0]["status"]) == (["Go"], "running")
    assert text_in(whole) == f"Wait.{answer}"
    assert max(len(frame) for frame in raw if b'"type":"text"' in frame) < 70


async def test_stopping_a_run_that_is_running_or_waiting(store):
    desk = Desk(store=store)
    with Script(
        {"Triage": [call("slow"), REFUND["Triage"][0], call("slow")], "Billing": REFUND["Billing"]}
    ):
        async with served(
            desk_app(desk.agency, limits=ServerLimits(runs_per_user=1)), headers=ANN
        ) as client:
            thread = await new_thread(client)
            for kind in ("call", "end"):
                async with held_run(client, thread, kind) as (run, _):
                    if kind == "call":
                        assert (
                            await client.post(f"{thread}/messages", json={"message": "Hi"})
                        ).status_code == 429
                    assert (await client.post(f"{run}/cancel")).json()["status"] == "cancelled"
            async with held_run(client, thread):
                assert (await client.delete(thread)).status_code == 204
    assert (await desk.agency.runs(), desk.refunded) == ([], [])


async def test_a_customer_sees_no_rejected_answer_and_no_cause_of_a_failure():
    @output_guardrail
    async def discreet(ctx, agent, text):
        return GuardrailFunctionOutput("SECRET rule.", "SECRET" in text)

    with Script({"A": ["A SECRET.", "Fine.", http_error(400, "SECRET")]}):
        async with in_process(desk_app(solo(output_guardrails=[discreet])), headers=ANN) as client:
            thread = await new_thread(client)
            checked, failed, read = (
                await send(client, thread),
                await send(client, thread),
                await client.get(thread),
            )
    assert (text_in(checked), failed[-1][1]["error"]) == ("Fine.", "The run failed.")
    assert lines(read.json()["messages"]) == ["Hi", "Fine.", "Hi"]
    assert "SECRET" not in str([checked, failed, read.text])


async def test_a_sign_in_is_an_event_and_open_streams_are_limited(tmp_path):
    browser, sign_in = Browser("ann"), call("authenticate_mcp_server", server_name="mail")
    with authority() as auth, Script({"A": [sign_in, call("whoami"), "In."]}) as script:
        agency = solo(mcp_servers=[MCPServerOAuth(auth.url, "mail", cache_dir=tmp_path)])
        app = desk_app(agency, limits=ServerLimits(streams_per_user=2))
        async with served(app, headers=ANN) as client:
            async with held_run(client, await new_thread(client), "oauth_redirect") as (run, seen):
                await browser.visit(seen[-1][1]["auth_url"])
                events = f"{run}/events"
                async with client.stream("GET", events) as one, client.stream("GET", events):
                    assert (await client.get(events)).status_code == 429
                    back = query_of(browser.page.headers["location"])
                    await client.get("/auth/callback", params=back)
                    assert text_in([each async for each in frames(one)]) == "In."
        await default_mcp_manager.shutdown()
    assert "ann" in str(script.requests[-1].results[-1])


@pytest.mark.parametrize("route", ["threads", "stream", "ag-ui"])
async def test_an_autonomous_agent_s_plan_and_answer_are_sent(route, monkeypatch):
    monkeypatch.setenv("APP_TOKEN", "t")
    step = {"step_id": "1", "description": "Boil water", "priority": "high", "dependencies": []}
    replies = [
        call("create_plan", task_description="Tea", steps=[step]),
        call("subtask_done", task_id="1", summary="Boiled", success=True),
    ]
    app = desk_app(solo(max_loops="auto"), show_steps=True, enable_agui=route == "ag-ui")
    run = {
        "threadId": "t",
        "runId": "r",
        "messages": [],
        "chat_history": [{"role": "user", "content": "Tea"}],
    }
    with Script({"A": lambda request: replies.pop(0) if replies else "Tea"}):
        async with in_process(app, headers=ANN | {"x-api-key": "t"}) as client:
            if route == "threads":
                sent = await send(client, await new_thread(client))
                assert text_in(sent).count(sent[-1][1]["answer"]) == 1
            else:
                body = run | {"message": "Tea"}
                sent = await all_frames(await client.post("/agency/get_response_stream", json=body))
    assert "Boil water" in next(str(data) for _, data, _ in sent if "plan_updated" in str(data))
    assert "The request failed" not in str(sent)


async def test_a_structure_is_served_like_an_agency():
    panel = ConcurrentWorkflow(agents=[Agent(name="A"), Agent(name="B")])
    with Script({"A": ["From A."], "B": ["From B."]}):
        async with in_process(desk_app(panel), headers=ANN) as client:
            events = await send(client, thread := await new_thread(client))
            read = (await client.get(thread)).json()
    began = [
        (data["agent"], data.get("caller")) for _, data, _ in events if data["type"] == "agent"
    ]
    assert began == [(panel.name, None), ("A", panel.name), ("B", panel.name)]
    assert lines(read["messages"]) == ["Hi", text_in(events)] and "From B." in str(
        events[-1][1]["answer"]
    )


async def test_another_process_follows_and_stops_a_run_and_shutdown_keeps_work(database, tmp_path):
    holds = {name: tmp_path / f"hold-{name}" for name in "abcd"}
    for hold in holds.values():
        hold.touch()
    a, b, c, d = (["Wait.", call("look", name=name)] for name in holds)
    with Provider({"A": [a, "Done a.", b, c, d, "Done c.", "Done d."]}).serving() as provider:
        agency = program.build(database, provider.url_for("NAME"), tmp_path)
        async with (
            start_server_process(database, provider, tmp_path, DESK_DURABLE="1") as (
                process,
                there,
            ),
            in_process(desk_app(agency), headers=ANN) as here,
        ):
            async with held_run(there, thread := await new_thread(here)) as (run, before):
                resuming = asyncio.create_task(here.get(f"{run}/events?after={before[2][2]}"))
                holds["a"].unlink()
                whole = before[:3] + await all_frames(await resuming)
                assert (whole, text_in(whole)) == (
                    await all_frames(await there.get(f"{run}/events")),
                    "Wait.Done a.",
                )
            async with held_run(there, thread) as (run, _):
                assert (await here.post(f"{run}/cancel")).json()["status"] == "cancelled"

            async with (
                held_run(there, thread) as (quick, _),
                held_run(there, await new_thread(here)) as (slow, _),
            ):
                process.send_signal(signal.SIGTERM)
                await asyncio.sleep(0.3)
                holds["c"].unlink()
                await until(lambda: process.poll() is not None)
            assert [(await here.get(run)).json()["status"] for run in (quick, slow)] == [
                "completed",
                "running",
            ]

            holds["d"].unlink()
            worker = asyncio.create_task(agency.work())
            ending = (await all_frames(await here.get(f"{slow}/events")))[-1][1]
            worker.cancel()
            await asyncio.wait([worker])
    assert ending["answer"] == "Done d."


async def test_a_customer_gets_a_structures_answer_and_not_what_its_members_said(store):
    chain = SequentialWorkflow([Agent(name="Risk"), Agent(name="Writer")])
    with Script({"Risk": ["Private."], "Writer": ["Public."]}):
        async with in_process(desk_app(Agency(chain, store=store)), headers=ANN) as client:
            end = (await send(client, thread := await new_thread(client)))[-1][1]
            read, run = await client.get(thread), await client.get(f"{thread}/runs/{end['run_id']}")
    assert end["answer"] == run.json()["answer"] == read.json()["runs"][0]["answer"] == "Public."
    assert "Private." not in read.text


async def test_a_user_id_that_cannot_be_kept_is_refused_and_a_page_can_read_the_runs_id():
    site = "https://shop.example"
    async with in_process(desk_app(solo(), cors_origins=[site]), headers=ANN) as client:
        long = await client.get("/agency/threads", headers={"x-user": "x" * 256})
        listed = await client.get("/agency/threads", headers={"origin": site})
    assert (long.status_code, "255" in long.json()["error"]) == (422, True)
    assert "X-Run-Id" in listed.headers["access-control-expose-headers"]
