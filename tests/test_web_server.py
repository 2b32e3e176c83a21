"""What is behind the web app: its guards, its launch, and AG-UI on kept threads."""

import base64
import re
import signal
import socket
import subprocess
import sys

import httpx2
import pytest

from agency_swarm import Agency, Agent
from agency_swarm.swarms import ConcurrentWorkflow, SequentialWorkflow
from agency_swarm.testing import Script, call, delegate, http_error
from agency_swarm.ui.demos.copilot import CopilotDemoLauncher
from agency_swarm.ui.demos.realtime import RealtimeDemoLauncher
from serving import Desk, ag_ui_client, all_frames, in_process, served
from support import solo

GUARDED = ["/api/about", "/api/threads", "/api/approvals", "/api/runs", "/api/usage", "/api/graph"]


@pytest.fixture(autouse=True)
def no_token(monkeypatch):
    monkeypatch.delenv("APP_TOKEN", raising=False)


def web_app(agency, **options):
    return CopilotDemoLauncher.start(agency, frontend_port=3000, return_app=True, **options)


async def statuses(client, **headers):
    return {(await client.get(path, headers=headers)).status_code for path in GUARDED}


async def new_thread(client):
    return f"/api/threads/{(await client.post('/api/threads')).json()['id']}"


def saying(content, **more):
    messages = [{"id": "1", "role": "user", "content": content}]
    return {"threadId": "t", "runId": "r", "messages": messages, **more}


def attached(content, kind="document", source="data"):
    given = {"type": source, "mimeType": "text/plain", "value": base64.b64encode(content).decode()}
    return saying([{"type": kind, "source": given, "metadata": {"filename": "f"}}])


async def test_with_no_token_only_this_machine_s_pages_get_in():
    async with in_process(web_app(solo())) as client:
        assert await statuses(client) == {200}
        assert await statuses(client, host="shop.example") == {403}
        assert await statuses(client, origin="https://shop.example") == {403}


async def test_with_a_token_the_page_is_open_and_its_data_is_not(monkeypatch):
    monkeypatch.setenv("APP_TOKEN", "right")
    async with in_process(web_app(solo())) as client:
        assert await statuses(client) == await statuses(client, authorization="Bearer no") == {401}
        assert await statuses(client, authorization="Bearer right") == {200}
        page = await client.get("/")
        again = await client.get("/", headers={"if-none-match": page.headers["etag"]})
        assert (page.status_code, again.status_code) == (200, 304)
        assert "default-src 'none'" in (policy := page.headers["content-security-policy"])
        assert "unsafe" not in policy
        assert (await client.get("/static/%2e%2e/page.py")).status_code == 401


def authenticate(credential, headers):
    return {"sub": credential} if credential in ("ann", "bob", "local") else credential == "no-sub"


def authorize(credential):
    return {"authorization": f"Bearer {credential}"}


@pytest.mark.parametrize("other", ["bob", "no-sub"])
async def test_each_auth_caller_is_a_separate_user_and_no_operator(other):
    app = web_app(solo(), auth=authenticate, operators=["ann"])
    async with in_process(app, headers=authorize("ann")) as client:
        thread = await new_thread(client)
        assert await statuses(client) == {200}
        assert (await client.get("/api/get_metadata")).status_code == 200
        paths = [*GUARDED, thread, "/api/get_metadata"]
        codes = [(await client.get(path, headers=authorize(other))).status_code for path in paths]
    assert codes == [200, 200, 403, 403, 403, 403, 404, 401]


async def test_sub_named_local_gets_threads_of_single_user_mode():
    agency = solo()
    async with in_process(web_app(agency)) as client:
        thread = await new_thread(client)
    async with in_process(web_app(agency, auth=authenticate), headers=authorize("local")) as client:
        assert (await client.get(thread)).status_code == 200
        assert (await client.get("/api/runs")).status_code == 404


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"operators": ["ann"]}, "Set auth too"),
        ({"operators": "ann", "auth": authenticate}, "is a list"),
        ({"operators": ["ann"], "auth": authenticate, "operator_dependency": str}, "Remove one"),
    ],
)
def test_invalid_operators_option_is_refused(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        web_app(solo(), **options)


async def test_customers_alone_get_no_operator_s_route():
    async with in_process(web_app(solo(), user_dependency=lambda: "ann")) as client:
        found = [(await client.get(path)).status_code for path in GUARDED]
    assert found == [200, 200, 404, 404, 404, 404]


async def test_the_protocol_s_own_client_accepts_every_ending():
    desk = Desk()
    lines = {
        "Triage": [delegate("Billing", "Add"), "3", http_error(400), delegate("Billing", "7")],
        "Billing": [call("add", a=1, b=2), "Three", call("refund", order=7)],
        "*": lambda request: "Mine",
    }
    panel = ConcurrentWorkflow([Agent(name="X"), Agent(name="Y")])
    runs = []
    with Script(lines):
        for target, turns in ((desk.agency, 3), (panel, 1)):
            async with served(web_app(target)) as client:
                url = client.base_url.join(f"{await new_thread(client)}/ag-ui")
                runs += await ag_ui_client(url, *[{"say": "Hi"}] * turns)

    endings = [run["events"][-1] for run in runs]
    assert [each.get("outcome", each)["type"] for each in endings] == [
        *("success", "RUN_ERROR", "interrupt", "success")
    ]
    said = [each.get("content") for each in runs[0]["messages"] if each.get("content")]
    assert sorted(said) == ["3", "3", "Hi", "Three", "Three"]
    assert {e["name"] for e in runs[3]["events"] if e["type"] == "SUBAGENT_STARTED"} == {"X", "Y"}


async def test_an_ag_ui_stream_goes_on_from_any_event_and_after_an_approval(new_store):
    lines = {
        "Triage": [["Let me ask them.", delegate("Billing", "7")], "All is done."],
        "Billing": [call("refund", order=7), "It is refunded."],
    }

    async def read(after=""):
        response = await client.get(events, params={"protocol": "ag-ui", "after": after})
        return [(data, id) for _, data, id in await all_frames(response)]

    with Script(lines):
        async with in_process(web_app(Desk(store=new_store("sqlite")).agency)) as client:
            thread = await new_thread(client)
            sent = await client.post(f"{thread}/ag-ui", json=saying("Hi"))
            _, paused, pause_id = (await all_frames(sent))[-1]
            run, (interrupt,) = paused["runId"], paused["outcome"]["interrupts"]
            await client.post(f"/api/approvals/{run}", json={"approve": [interrupt["id"]]})

            events = f"{thread}/runs/{run}/events"
            whole, resumed = await read(), [data["type"] for data, _ in await read(pause_id)]
            firsts = {id: index for index, (_, id) in reversed([*enumerate(whole[:-1])])}
            for id, index in firsts.items():
                assert [data for data, _ in await read(id)] == [d for d, _ in whole[index + 1 :]]
    assert len(firsts) > 10
    assert resumed[0] == "RUN_STARTED"
    assert resumed.count("SUBAGENT_STARTED") == resumed.count("SUBAGENT_FINISHED") == 1


async def test_a_run_s_outline_has_every_step_once_beneath_whoever_asked():
    def lead(request):
        return "Done." if request.results else [delegate("Panel", "Go"), delegate("D", "Go")]

    a, b, c, d = (Agent(name=name) for name in "ABCD")
    panel = ConcurrentWorkflow([b, SequentialWorkflow([c], name="Line")], name="Panel")
    agency = Agency(a, communication_flows=[(a, panel), (a, d)])
    with Script({"A": lead, "*": lambda _: "Ok."}):
        async with in_process(web_app(agency)) as client:
            sent = await client.post(f"{await new_thread(client)}/ag-ui", json=saying("Hi"))
            run = (await client.get(f"/api/runs/{sent.headers['x-run-id']}")).json()

    assert sorted(line["step"] for line in run["outline"]) == list(range(len(run["steps"])))
    lines = [(run["steps"][line["step"]], line["depth"]) for line in run["outline"]]
    heads = [(step["agent"], depth) for step, depth in lines if step["kind"] == "input"]
    assert heads == [("A", 0), ("Panel", 1), ("B", 2), ("Line", 2), ("C", 3), ("D", 1)]


async def test_a_hosted_call_has_its_result_at_once():
    action = {"type": "search", "query": "tea"}
    with Script({"A": [[{"type": "web_search_call", "action": action}, "Found."]]}):
        async with in_process(web_app(solo())) as client:
            sent = await client.post(f"{await new_thread(client)}/ag-ui", json=saying("Hi"))
    kinds = [data["type"] for _, data, _ in await all_frames(sent) if "toolCallId" in data]
    assert kinds == [f"TOOL_CALL_{each}" for each in ("START", "ARGS", "END", "RESULT")]


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        (saying(" "), "empty"),
        (saying("Hi", messages=[]), "must be the user's"),
        (saying("Hi", forwardedProps={"recipient_agent": "Billing"}), "one of: Triage"),
        (saying("Hi", resume=[{"interruptId": "1", "status": "resolved"}]), "an operator"),
        (attached(b"x", source="url"), "Send f itself"),
        (attached(b"x", source="file"), "Send f itself"),
        (attached(b"not a picture", "image"), "f cannot be read"),
        (attached("café".encode("cp1252")), "UTF-8"),
    ],
)
async def test_a_message_that_cannot_be_taken_is_refused_with_its_reason(body, reason):
    async with in_process(web_app(Desk().agency)) as client:
        thread = await new_thread(client)
        assert reason in (await client.post(f"{thread}/ag-ui", json=body)).json()["error"]
        assert (await client.get(thread)).json()["messages"] == []


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
async def test_a_text_file_reads_the_same_in_any_unicode_encoding(encoding):
    with Script({"A": ["Ok."]}) as script:
        async with in_process(web_app(solo())) as client:
            thread = await new_thread(client)
            await client.post(f"{thread}/ag-ui", json=attached("café".encode(encoding)))
            assert (await client.get(thread)).json()["title"] == "f"
    assert script.asked("A") == ['Attached file "f":\ncafé']


def test_mistakes_in_a_launch_name_the_way_out():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        with pytest.raises(OSError, match="Choose another port"):
            solo().copilot_demo(port=taken.getsockname()[1])
    with pytest.raises(ValueError, match="99999 is not a port"):
        CopilotDemoLauncher.start(solo(), port=99999)
    with pytest.raises(ValueError, match="only pcm16"):
        RealtimeDemoLauncher.start(solo(), output_audio_format="g711_ulaw")


def test_the_command_serves_a_structure_until_interrupted(tmp_path):
    (tmp_path / "app.py").write_text(
        "from agency_swarm import Agent\n"
        "from agency_swarm.swarms import SequentialWorkflow\n"
        "line = SequentialWorkflow([Agent(name='A'), Agent(name='B')])\n"
    )
    command = [sys.executable, "-m", "agency_swarm", "web", "app.py:line", "--port=0"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*command, "--no-browser"], cwd=tmp_path, **pipes) as server:
        try:
            url = re.search(r"http://127\.0\.0\.1:\d+/", server.stdout.readline())[0]
            nodes = httpx2.get(f"{url}api/graph", timeout=20).json()["nodes"]
        finally:
            server.send_signal(signal.SIGINT)
        assert (server.communicate(), server.returncode) == (("", ""), 0)
    assert [node["id"] for node in nodes] == ["SequentialWorkflow", "A", "B"]
