"""The routes on which clients hold the history."""

import asyncio
import logging
import re
import subprocess
import sys

import httpx2
import pytest
from fastapi import FastAPI, Header
from pydantic import BaseModel

from agency_swarm import (
    Agency,
    Agent,
    BaseTool,
    GuardrailFunctionOutput,
    Limits,
    MCPServerOAuth,
    RunContextWrapper,
    function_tool,
    input_guardrail,
)
from agency_swarm.integrations import ServerLimits
from agency_swarm.integrations.fastapi_utils.oauth_support import OAuthStateRegistry
from agency_swarm.mcp import default_mcp_manager
from agency_swarm.testing import Script, call, delegate, http_error
from mcp_authority import Browser, authority, query_of
from serving import Desk, all_frames, app_of, frames, in_process, served
from support import add, outline, solo

HI = {"message": "Hi"}


@pytest.fixture(params=["get_response", "get_response_stream"])
def post(request):
    """Sends a chat body, and returns the reply or what the stream has in its place."""

    async def post(client, body, name="agency", **options):
        response = await client.post(f"/{name}/{request.param}", json=body, **options)
        if "stream" not in response.headers["content-type"]:
            return response.json()
        sent = await all_frames(response)
        errors = [data for _, data, _ in sent if "error" in data]
        return sent[-2][1] | (errors[0] if errors else {})

    return post


@pytest.mark.parametrize("kind", ["factory", "agency", "agent", "one agency from a factory"])
async def test_a_client_holds_its_history_and_no_other_sees_it(post, kind):
    @function_tool
    async def note(ctx: RunContextWrapper) -> str:
        before = ctx.context.get("noted")
        ctx.context.set("noted", True)
        return f"{before} {ctx.context.get('plan')}"

    agent = Agent(name="A", tools=[note])
    agency = Agency(agent)
    target = {
        "factory": lambda load_threads_callback: Agency(
            agent, load_threads_callback=load_threads_callback
        ),
        "agency": agency,
        "agent": agent,
        "one agency from a factory": lambda **_: agency,
    }[kind]
    with Script({"A": [call("note"), "One.", "Two.", call("note"), "Three."]}) as script:
        async with in_process(app_of({"my desk": target})) as client:
            first = await post(client, HI | {"user_context": {"plan": "gold"}}, "my_desk")
            history = {
                "chat_history": first["new_messages"],
                "additional_instructions": "Be brief.",
            }
            second = await post(client, {"message": "More", **history}, "my_desk")
            other = await post(client, HI, "my_desk")

    assert outline(first["new_messages"]) == [
        "user: Hi",
        "call: note",
        "output: None gold",
        "assistant: One.",
    ]
    assert outline(second["new_messages"]) == ["user: More", "assistant: Two."]
    assert (len(script.requests[2].items), script.requests[2].instructions) == (5, "Be brief.")
    assert outline(script.requests[4].items) == ["user: Hi", "call: note", "output: None None"]
    assert [each["usage"]["request_count"] for each in (first, second, other)] == [2, 1, 2]


async def test_a_factory_s_save_callback_gets_the_whole_chat(post):
    saved = []

    def factory(load_threads_callback):
        return Agency(
            Agent(name="A"),
            load_threads_callback=load_threads_callback,
            save_threads_callback=saved.append,
        )

    with Script({"A": ["Yes."]}):
        async with in_process(app_of({"": factory})) as client:
            await post(client, HI | {"chat_history": [{"role": "user", "content": "Old"}]})
    assert outline(saved[-1]) == ["user: Old", "user: Hi", "assistant: Yes."]


async def test_a_structured_answer_and_a_chat_name():
    class Answer(BaseModel):
        total: int

    with Script({"A": [Answer(total=5)] * 2, "Namer": ['"Adding Up"', http_error(400)]}):
        async with in_process(app_of(solo(output_type=Answer))) as client:
            body = HI | {"generate_chat_name": True}
            named, unnamed = [
                (await client.post("/agency/get_response", json=body)).json() for _ in "12"
            ]
    assert (named["response"], named["chat_name"]) == ({"total": 5}, "Adding Up")
    assert (named["usage"]["request_count"], "chat_name" in unnamed) == (2, False)


async def test_the_frames_of_a_stream():
    lines = {
        "Triage": [delegate("Billing", "Add"), "It is 3."],
        "Billing": [call("add", a=1, b=2), "3"],
    }
    with Script(lines):
        async with in_process(app_of(Desk().agency)) as client:
            response = await client.post("/desk/get_response_stream", json=HI)
            meta, *middle, messages, end = await all_frames(response)

    assert (response.headers["cache-control"], response.headers["x-accel-buffering"]) == (
        "no-cache",
        "no",
    )
    assert (meta[0], messages[0], end[:2]) == ("meta", "messages", ("end", "[DONE]"))
    assert messages[1]["run_id"] == meta[1]["run_id"] and "cancelled" not in messages[1]
    events = [data["data"] for _, data, _ in middle]
    assert events[0]["new_agent"] == {"name": "Triage", "description": "Sorts."}
    deltas = [e for e in events if e.get("data", {}).get("type") == "response.output_text.delta"]
    assert "".join(e["data"]["delta"] for e in deltas if e["callerAgent"] is None) == "It is 3."
    inner, outer = [e for e in events if e.get("name") == "tool_output"]
    assert (inner["item"]["output"], inner["agent"], inner["callerAgent"]) == (
        "3",
        "Billing",
        "Triage",
    )
    assert inner["parent_run_id"] == outer["call_id"] == outer["item"]["raw_item"]["call_id"]


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ({}, "required"),
        ({"message": []}, "empty"),
        ({"message": [{"role": "wizard", "content": "x"}]}, "wizard"),
        (HI | {"recipient_agent": "Z"}, "one of: A"),
        (HI | {"chat_history": [{"callerAgent": []}]}, "callerAgent"),
        (HI | {"client_config": {"base_url": "ftp://x", "api_key": "sk-mine"}}, "base_url"),
        (
            HI | {"client_config": {"model_settings_extra_args": {"max_tokens": "many"}}},
            "max_tokens",
        ),
    ],
)
@pytest.mark.parametrize("route", ["get_response", "get_response_stream"])
async def test_a_bad_body_is_a_422_that_names_the_cause(body, words, route):
    async with in_process(app_of(solo())) as client:
        response = await client.post(f"/agency/{route}", json=body)
    assert (response.status_code, words in response.text, "sk-mine" in response.text) == (
        422,
        True,
        False,
    )


async def test_a_failed_run_still_gives_what_it_had_finished(post):
    @input_guardrail
    async def polite(ctx, agent, text):
        return GuardrailFunctionOutput("Say please.", text == "Now")

    agent = Agent(
        name="A", tools=[add], input_guardrails=[polite], raise_input_guardrail_error=True
    )
    with Script({"A": [call("add", a=1, b=2)]}):
        async with in_process(app_of(Agency(agent, limits=Limits(model_calls=1)))) as client:
            limited, tripped = await post(client, HI), await post(client, {"message": "Now"})
    assert "model_calls=1" in limited["error"] and tripped["error"] == "Say please."
    assert outline(limited["new_messages"]) == ["user: Hi", "call: add", "output: 3"]


async def test_a_call_that_needs_approval_is_named_and_not_run(post):
    desk = Desk()
    with Script({"Billing": [call("refund", order=7)]}):
        async with in_process(app_of(desk.agency)) as client:
            reply = await post(client, HI | {"recipient_agent": "Billing"}, "desk")
    assert ([each["tool"] for each in reply["interruptions"]], desk.refunded) == (["refund"], [])


@pytest.mark.parametrize("mode", ["immediate", "after_turn"])
async def test_cancelling_gives_what_was_finished(mode):
    desk = Desk()
    with Script({"Triage": [call("slow")]}):
        async with served(app_of(desk.agency)) as client:
            async with client.stream("POST", "/desk/get_response_stream", json=HI) as response:
                stream = frames(response)
                body = (await anext(stream))[1] | {"cancel_mode": mode}
                await desk.started.wait()
                if mode == "after_turn":
                    asyncio.get_running_loop().call_later(0.2, desk.go.set)
                reply = (await client.post("/desk/cancel_response_stream", json=body)).json()
                *_, (_, last, _), _ = [each async for each in stream]
            again = await client.post("/desk/cancel_response_stream", json=body)

    *earlier, output = last["new_messages"]
    assert reply.pop("new_messages") == last["new_messages"]
    assert outline(earlier) == ["user: Hi", "call: slow"]
    if mode == "after_turn":
        assert (output["output"], output.get("step_status")) == ("Slow result.", None)
    else:
        assert output["step_status"] == "unknown"
    assert reply == body | {"ok": True, "cancelled": True, "timed_out": False}
    assert (last["cancelled"], again.status_code) == (True, 404)


async def test_disconnecting_cancels_the_run_and_frees_its_place():
    desk = Desk()
    with Script({"Triage": [call("slow"), "Free."]}):
        async with served(app_of(desk.agency, limits=ServerLimits(concurrent_runs=1))) as client:
            async with client.stream("POST", "/desk/get_response_stream", json=HI):
                await desk.started.wait()
                busy = await client.post("/desk/get_response", json=HI)
            while (reply := await client.post("/desk/get_response", json=HI)).status_code == 429:
                await asyncio.sleep(0.01)
    assert (busy.status_code, busy.headers["retry-after"], reply.json()["response"]) == (
        429,
        "1",
        "Free.",
    )


async def test_tools_are_routes():
    class Order(BaseModel):
        id: int

    class Lookup(BaseTool):
        """Find an order."""

        order: Order

        def run(self):
            return {"found": 10 // self.order.id}

    @function_tool
    def greet(name: str, greeting: str = "Hi") -> str:
        if not name:
            raise ValueError("password=hunter2")
        return f"{greeting} {name}"

    async with in_process(
        app_of(tools=[Lookup, greet], server_url="https://api.example")
    ) as client:

        async def tool(name, body):
            response = await client.post(f"/tool/{name}", json=body)
            return response.status_code, response.json()

        assert await tool("Lookup", {"order": {"id": 5}}) == (200, {"response": {"found": 2}})
        assert await tool("greet", {"name": "Ann"}) == (200, {"response": "Hi Ann"})
        assert (await tool("greet", {}))[1]["error"].endswith("Left out: name.")
        for name, body in (("Lookup", {}), ("greet", {}), ("greet", {"name": 1}), ("greet", [])):
            assert (await tool(name, body))[0] == 422
        for name, body in (("Lookup", {"order": {"id": 0}}), ("greet", {"name": ""})):
            status, reply = await tool(name, body)
            assert (status, reply["Error"].startswith("The request failed. The")) == (500, True)
        document = (await client.get("/openapi.json")).json()
    assert document["servers"] == [{"url": "https://api.example"}]
    assert "Lookup.Order" in document["components"]["schemas"]


async def test_the_token_guards_all_but_health_and_docs(monkeypatch):
    monkeypatch.setenv("APP_TOKEN", "t0ken")
    app = app_of({"auth": solo()}, tools=[add], enable_logging=True)
    try:
        async with in_process(app) as client:
            paths = (await client.get("/openapi.json")).json()["paths"]
            answers = {
                path: (await client.request(next(iter(methods)), path)).status_code
                for path, methods in paths.items()
            }
            metadata = await client.get(
                "/auth/get_metadata", headers={"authorization": "Bearer t0ken"}
            )
    finally:
        logging.root.handlers.pop()
    assert {path: status for path, status in answers.items() if status != 401} == {
        "/health": 200,
        "/ready": 200,
    }
    assert len(answers) == 12
    assert metadata.json()["allowed_local_file_dirs"] is None
    assert metadata.json()["metadata"]["agents"] == ["A"]


async def test_it_mounts_in_another_app_whose_shutdown_waits_for_runs():
    desk = Desk()
    inner = app_of(desk.agency, limits=ServerLimits(shutdown_seconds=0.05))
    outer = FastAPI(lifespan=inner.lifespan)
    outer.mount("/ai", inner)
    with Script({"Triage": [call("slow")]}):
        async with in_process(outer) as client:
            async with outer.router.lifespan_context(outer):
                asking = asyncio.create_task(client.post("/ai/desk/get_response", json=HI))
                await desk.started.wait()
                assert (await client.get("/ai/ready")).status_code == 200
            reply = await asking
            late = [
                await client.get("/ai/ready"),
                await client.post("/ai/desk/get_response", json=HI),
            ]
    *earlier, output = reply.json()["new_messages"]
    assert (reply.status_code, outline(earlier)) == (503, ["user: Hi", "call: slow"])
    assert output["step_status"] == "unknown"
    assert [each.status_code for each in late] == [503, 503]


def test_mistakes_show_at_startup(caplog):
    assert (app_of({}), "nothing to serve" in caplog.text) == (None, True)
    with pytest.raises(ValueError, match="Two agencies"):
        app_of({"a b": solo(), "a_b": solo()})
    with pytest.raises(TypeError, match="cannot be served"):
        app_of({"a": lambda: None})
    with pytest.raises(TypeError, match="enable_agui"):
        app_of(solo(), enable_ag_ui=True)
    with pytest.raises(ValueError, match="oauth_user_id_dependency"):
        solo(mcp_servers=[MCPServerOAuth("http://127.0.0.1:1/mcp", "mail")]).run_fastapi()


async def test_a_user_signs_in_to_an_mcp_server_during_a_stream(tmp_path):
    def user(x_user: str = Header("")):
        return x_user

    ann, bob = {"x-user": "ann"}, {"x-user": "bob"}
    sign_in, browser = call("authenticate_mcp_server", server_name="mail"), Browser("ann")

    async def stream(client, who, come_back):
        body, seen = HI | {"user_context": {"user_id": "ann"}}, []
        async with client.stream(
            "POST", "/agency/get_response_stream", json=body, headers=who
        ) as response:
            async for name, data, _ in frames(response):
                if name == "oauth_redirect":
                    await browser.visit(data["auth_url"])
                    await come_back(query_of(browser.page.headers["location"]))
                seen += [data["status"]] if name == "oauth_status" else []
                seen += outline(data["new_messages"])[2:-1] if name == "messages" else []
        return seen

    async def approve(query):
        status = f"/auth/status/{query['state']}"
        assert (await client.get(status, headers=ann)).json()["status"] == "pending"
        assert (await client.get(status, headers=bob)).status_code == 404
        tries = [
            await client.get("/auth/callback", params=query, headers=w) for w in (bob, ann, ann)
        ]
        assert [each.status_code for each in tries] == [400, 200, 400]

    async def from_another_issuer(query):
        await client.get(
            "/auth/callback", params=query | {"iss": "http://127.0.0.1:1"}, headers=bob
        )

    async def refuse(query):
        params = {"state": query["state"], "error": "access_denied"}
        assert (await client.get("/auth/callback", params=params, headers=bob)).status_code == 400

    async def confirm_in_browser(query):
        browser = {"accept": "text/html"}
        forged = query | {"confirmation": "guess"}
        page = (await client.get("/auth/callback", params=forged, headers=browser)).text
        status = await client.get(f"/auth/status/{query['state']}", headers=bob)
        assert ("<b>bob</b>" in page, status.json()["status"]) == (True, "pending")
        form = dict(re.findall(r'name="(\w+)" value="(.*?)"', page))
        await client.get("/auth/callback", params=form, headers=browser)

    lines = [sign_in, call("whoami"), "In.", sign_in, "Out.", sign_in, "Out."]
    lines += [sign_in, "In."]
    with authority() as auth, Script({"A": lines}) as script:
        agency = solo(mcp_servers=[MCPServerOAuth(auth.url, "mail", cache_dir=tmp_path)])
        options = {"oauth_user_id_dependency": user, "oauth_registry": OAuthStateRegistry(60)}
        async with served(app_of(agency, **options, verify_oauth_callback_user=True)) as client:
            plain = [
                await client.post("/agency/get_response", json=HI, headers=w) for w in (ann, {})
            ]
            signed_in = await stream(client, ann, approve)
            mixed_up = await stream(client, bob, from_another_issuer)
            refused = await stream(client, bob, refuse)
        async with served(app_of(agency, **options)) as client:
            confirmed = await stream(client, bob, confirm_in_browser)
        await default_mcp_manager.shutdown()

    assert [each.status_code for each in plain] == [400, 401]
    assert signed_in[:2] == ["pending", "authorized"] and "'ann'" in signed_in[-1]
    assert "failed" in mixed_up[-1] and "iss" in mixed_up[-1]
    assert refused[1] == "error:access_denied" and auth.grants == ["code", "code"]
    assert confirmed[:2] == ["pending", "authorized"]
    assert not any("whoami" in request.tools for request in script.requests[3:-1])


def test_the_command_serves_an_agency_on_loopback(tmp_path):
    (tmp_path / "shop.py").write_text("from agency_swarm import Agent\nclerk = Agent(name='Clerk')")
    command = [sys.executable, "-m", "agency_swarm", "serve", "shop.py:clerk", "--port=0"]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as process:
        try:
            url = next(filter(None, (re.search(r"http://\S+", line) for line in process.stderr)))[0]
            assert url.startswith("http://127.0.0.1:")
            assert httpx2.get(f"{url}/Clerk/get_metadata").json()["metadata"]["agents"] == ["Clerk"]
        finally:
            process.terminate()
            process.communicate()
