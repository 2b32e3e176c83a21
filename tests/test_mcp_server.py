import asyncio
import base64
import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

import agents
import httpx2
import pytest
from fastmcp import FastMCP
from mcp import Client, StdioServerParameters
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.server.auth.provider import AccessToken
from pydantic import BaseModel

from agency_swarm import (
    Agent,
    BaseTool,
    MCPDeployer,
    SequentialWorkflow,
    ToolOutputImage,
    function_tool,
    run_mcp,
)
from agency_swarm.integrations import ServerLimits
from agency_swarm.testing import Script, call, delegate, http_error
from serving import Desk, in_process, served
from support import add, solo, until

PROGRAM = str(Path(__file__).parent / "programs" / "mcp_deployer.py")
PNG = base64.b64encode(b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + bytes(40)).decode()


@pytest.fixture(autouse=True)
def no_token(monkeypatch):
    monkeypatch.delenv("APP_TOKEN", raising=False)


@contextlib.asynccontextmanager
async def connected(url, headers=None, **options):
    async with httpx2.AsyncClient(headers=headers, verify=False) as http:
        is_sse = url.endswith("/sse")
        way = sse_client(url, headers) if is_sse else streamable_http_client(url, http_client=http)
        async with Client(way, **options) as client:
            yield client


@contextlib.asynccontextmanager
async def client_of(server, **options):
    """A real client, over HTTP, of a server in the test's own loop."""
    app = server.app() if isinstance(server, MCPDeployer) else server.http_app()
    async with served(app) as http:
        path = "sse" if app.state.transport_type == "sse" else "mcp"
        async with connected(str(http.base_url.join(path)), **options) as client:
            yield client


def deployed(targets, **options):
    return MCPDeployer(targets, **{"allow_anonymous": True, "port": 0} | options)


def text(result):
    return "".join(block.text for block in result.content)


def shout(task):
    """Says it louder."""
    return task.upper()


class Divide(BaseTool):
    """Divide one number by another."""

    a: int
    b: int = 1

    def run(self):
        if not self.b:
            raise RuntimeError("the key is sk-SECRET")
        return {"quotient": self.a / self.b}


@pytest.mark.parametrize("transport", ["streamable-http", "sse"])
async def test_tools_are_listed_and_called(transport):
    def chart():
        return ToolOutputImage(image_url=f"data:image/png;base64,{PNG}")

    server = run_mcp([add, Divide, chart], return_app=True, transport=transport)
    assert isinstance(server, FastMCP)
    async with client_of(server) as client:
        listed = {tool.name: tool for tool in (await client.list_tools()).tools}
        assert listed["Divide"].description == "Divide one number by another."
        assert listed["add"].input_schema["required"] == ["a", "b"]
        assert text(await client.call_tool("add", {"a": 2, "b": 3})) == "5"
        assert (await client.call_tool("Divide", {"a": 3})).structured_content == {"quotient": 3}
        (image,) = (await client.call_tool("chart")).content
        assert (image.mime_type, image.data) == ("image/png", PNG)

        for name in ("add", "Divide"):
            wrong = await client.call_tool(name, {"a": "two", "b": 1})
            assert wrong.is_error and text(wrong).startswith("a: ")
        assert (await client.call_tool("add", {"a": 2})).is_error
        failed = await client.call_tool("Divide", {"a": 1, "b": 0})
        assert failed.is_error and "SECRET" not in text(failed) and "log" in text(failed)


async def test_a_folder_is_served_with_its_subfolders(tmp_path):
    source = "from agency_swarm import function_tool\n@function_tool\ndef {0}(): return '{0}'"
    for file in ("top", "deep/er/inner", "_private/hidden"):
        (path := tmp_path / f"{file}.py").parent.mkdir(parents=True, exist_ok=True)
        path.write_text(source.format(path.stem))
    async with client_of(run_mcp(tmp_path, return_app=True)) as client:
        assert {tool.name for tool in (await client.list_tools()).tools} == {"top", "inner"}
        assert text(await client.call_tool("inner")) == "inner"


async def test_a_tool_never_runs_without_its_approval_or_past_its_guardrails():
    ran = []

    async def is_large(ctx, arguments, call_id):
        return arguments["amount"] > 100

    @agents.tool_input_guardrail
    def never(data):
        return agents.ToolGuardrailFunctionOutput.reject_content("Not today.")

    @agents.tool_output_guardrail
    def withheld(data):
        return agents.ToolGuardrailFunctionOutput.raise_exception()

    def pay(amount: int = 500) -> str:
        ran.append(amount)
        return "Paid."

    options = {
        "always": {"needs_approval": True},
        "large": {"needs_approval": is_large},
        "off": {"is_enabled": lambda ctx, agent: False},
        "guarded": {"tool_input_guardrails": [never]},
        "checked": {"tool_output_guardrails": [withheld]},
    }
    tools = [function_tool(pay, name_override=name, **each) for name, each in options.items()]
    async with client_of(run_mcp(tools, return_app=True)) as client:
        for name, arguments, why in [
            ("always", {"amount": 1}, "needs approval"),
            ("large", {"amount": 101}, "needs approval"),
            ("large", {}, "needs approval"),
            ("off", {"amount": 1}, "not enabled"),
            ("guarded", {"amount": 1}, "Not today."),
        ]:
            result = await client.call_tool(name, arguments)
            assert result.is_error and why in text(result)
        assert ran == []
        assert text(await client.call_tool("large", {"amount": 5})) == "Paid."
        assert text(await client.call_tool("checked", {})) == "A guardrail stopped the call."


@pytest.mark.parametrize(
    ("make", "error", "words"),
    [
        (lambda: run_mcp([], return_app=True), ValueError, "nothing to serve"),
        (lambda: run_mcp([add, add], return_app=True), ValueError, "named 'add'"),
        (lambda: run_mcp("missing", return_app=True), ValueError, "no folder"),
        (lambda: run_mcp([agents.WebSearchTool()]), TypeError, "only an agent"),
        (lambda: run_mcp([add], transport="pigeon"), ValueError, "transport must be"),
        (lambda: MCPDeployer(shout), ValueError, "who may call"),
        (lambda: MCPDeployer(shout, api_key_env="UNSET_KEYS"), ValueError, "holds no keys"),
        (lambda: MCPDeployer(shout, api_keys="key"), TypeError, "is a list"),
        (lambda: MCPDeployer(shout, api_keys=["k"], required_scopes=["a"]), ValueError, "scopes"),
        (lambda: deployed(shout, api_keys=["k"]), ValueError, "admits everyone"),
        (lambda: deployed([Agent(name="A b"), Agent(name="a_B")]), ValueError, "named 'a_b'"),
        (lambda: deployed(7), TypeError, "cannot be served"),
        (lambda: deployed(shout, timeout=0), ValueError, "timeout must"),
        (lambda: deployed(shout, timout=1), TypeError, "Did you mean 'timeout'"),
    ],
)
def test_a_mistake_is_raised_at_construction(make, error, words):
    with pytest.raises(error, match=words):
        make()


async def test_each_kind_of_target_is_a_tool_that_takes_a_task():
    class Verdict(BaseModel):
        fair: bool

    targets = [
        Agent(name="HTTPJudge", output_type=Verdict, instructions="SECRET"),
        agents.Agent(name="Plain one"),
        Desk().agency,
        SequentialWorkflow([Agent(name="Writer"), shout], name="Loud Writer", output_type="final"),
        shout,
    ]
    replies = {"HTTPJudge": ['{"fair": true}'], "*": lambda request: f"{request.agent} did it"}
    with Script(replies):
        async with client_of(deployed(targets)) as client:
            listed = (await client.list_tools()).tools
            answers = {t.name: await client.call_tool(t.name, {"task": "go"}) for t in listed}
            assert (await client.call_tool("shout", {"task": " "})).is_error
    assert {name: text(answer) for name, answer in answers.items()} == {
        "http_judge": '{"fair":true}',
        "plain_one": "Plain one did it",
        "desk": "Triage did it",
        "loud_writer": "WRITER DID IT",
        "shout": "GO",
    }
    assert answers["http_judge"].structured_content == {"fair": True}
    assert "SECRET" not in str(listed)
    assert deployed({"Say It": shout}).tool_names == ["say_it"]


@pytest.mark.parametrize(
    "way", [("streamable-http", "auto"), ("streamable-http", "legacy"), ("sse", "legacy")], ids=str
)
async def test_calls_report_progress_and_share_no_history(way):
    news = []

    async def note(progress, total, message):
        news.append((progress, message))

    desk = Desk()
    lines = {"Triage": [delegate("Billing", "Sum."), "First.", "Second."], "Billing": ["3"]}
    with Script(lines) as script:
        async with client_of(deployed(desk.agency, transport=way[0]), mode=way[1]) as client:
            first = await client.call_tool("desk", {"task": "one"}, progress_callback=note)
            second = await client.call_tool("desk", {"task": "two"})
    assert (text(first), text(second)) == ("First.", "Second.")
    assert news == [
        (1, "Triage is working."),
        (2, "Triage calls send_message."),
        (3, "Billing is working."),
    ]
    assert len(script.requests[-1].items) == 1
    assert await desk.agency.messages() == []


async def test_stdio_serves_with_progress():
    news = []

    async def note(progress, total, message):
        news.append(message)

    program = StdioServerParameters(command=sys.executable, args=[PROGRAM, "stdio"])
    async with Client(program) as client:
        result = await client.call_tool("nap", {"task": "0"}, progress_callback=note)
    assert (text(result), news) == ("Slept.", ["nap is working."])


async def test_the_timeout_fires_while_a_target_still_blocks():
    release = threading.Event()

    def hang(task: str):
        release.wait(20)

    with Script({"A": [call("hang", task="")]}):
        async with client_of(deployed([hang, solo(hang), shout], timeout=0.3)) as client:
            for name in ("hang", "a"):
                began = time.monotonic()
                result = await client.call_tool(name, {"task": "go"})
                assert result.is_error and "timed out after 0.3 seconds" in text(result)
                assert time.monotonic() - began < 4  # a stopped run waits 5 s for its tools
            assert text(await client.call_tool("shout", {"task": "on"})) == "ON"
            release.set()


async def test_a_paused_run_is_the_operators_to_approve():
    desk = Desk()
    lines = {
        "Triage": [delegate("Billing", "Refund."), "Done."],
        "Billing": [call("refund", order=7), "Refunded."],
    }
    with Script(lines):
        async with client_of(deployed(desk.agency)) as client:
            result = await client.call_tool("desk", {"task": "Refund 7"})
        (waiting,) = await desk.agency.approvals()
        assert result.is_error and waiting.run_id in text(result) and desk.refunded == []
        await desk.agency.resume(waiting.run_id, approve=[waiting.call_id])
    assert desk.refunded == [7]


async def test_an_image_is_never_a_local_file_or_a_private_address(tmp_path):
    (file := tmp_path / "private.png").write_bytes(base64.b64decode(PNG))
    fetched = []
    private = await asyncio.start_server(lambda *_: fetched.append(1), "127.0.0.1", 0)

    def look(task, img=None):
        return f"{task} {img[:15]}"

    with Script({"A": ["A square."]}) as script:
        async with private, client_of(deployed([solo(), look, shout])) as client:
            url = f"http://127.0.0.1:{private.sockets[0].getsockname()[1]}/a.png"
            for name in ("a", "look"):
                for img in (str(file), file.as_uri(), url):
                    assert (await client.call_tool(name, {"task": "See", "img": img})).is_error
            assert script.requests == fetched == []
            seen = [
                await client.call_tool(n, {"task": "See", "img": PNG})
                for n in ("a", "look", "shout")
            ]
    assert list(map(text, seen)) == [
        "A square.",
        "See data:image/png;",
        "shout takes no image. Call it without img.",
    ]
    assert PNG in json.dumps(script.requests[0].items)


async def test_a_failure_shows_no_key_and_no_traceback():
    def broken(task):
        raise RuntimeError("sk-SECRET")

    with Script({"A": [http_error(401, "Incorrect key sk-SECRET")]}):
        async with client_of(deployed([solo(instructions="SECRET"), broken])) as client:
            for name in ("a", "broken"):
                result = await client.call_tool(name, {"task": "go"})
                assert result.is_error and "server's log" in text(result)
                assert "SECRET" not in str(result) and "Traceback" not in str(result)


class Verifier:
    async def verify_token(self, token):
        scopes = {"good": ["run"], "weak": []}.get(token)
        return None if scopes is None else AccessToken(token=token, client_id="c", scopes=scopes)


@pytest.mark.parametrize(
    "options",
    [
        {"api_keys": ["other", "good"]},
        {"api_key_env": "KEYS", "transport": "sse"},
        {"auth": lambda credential, headers: credential == "good", "api_keys": ["weak"]},
        {"token_verifier": Verifier(), "required_scopes": ["run"], "api_keys": ["weak"]},
    ],
    ids=lambda options: next(iter(options)),
)
async def test_the_first_layer_that_is_set_decides_alone(options, monkeypatch):
    monkeypatch.setenv("KEYS", "other, good")
    deployer = MCPDeployer(shout, **options)
    async with in_process(deployer.app()) as http:
        assert (await http.get("/health")).json() == {"status": "ok"}
        for headers in ({}, {"x-api-key": "weak"}, {"Authorization": "Bearer weak"}):
            for path in ("/mcp", "/sse", "/messages/"):
                denied = await http.post(path, json={}, headers=headers)
                assert (denied.status_code, denied.json()) == (401, {"error": "unauthorized"})
                assert denied.headers["www-authenticate"] == "Bearer"
    async with client_of(deployer, headers={"x-api-key": "good"}) as client:
        assert text(await client.call_tool("shout", {"task": "in"})) == "IN"


async def test_without_a_token_only_this_machine_is_served(monkeypatch):
    server = run_mcp([add], return_app=True)
    assert server.listener(None, 0, log_config=None).config.host == "127.0.0.1"
    async with in_process(server.http_app()) as http:
        for headers in ({"Host": "evil.example"}, {"Origin": "https://evil.example"}):
            assert (await http.post("/mcp", json={}, headers=headers)).status_code == 403

    monkeypatch.setenv("APP_TOKEN", "token")
    server = run_mcp([add], return_app=True)
    assert server.listener(None, 0, log_config=None).config.host == "0.0.0.0"
    async with in_process(server.http_app()) as http:
        assert (await http.post("/mcp", json={})).status_code == 401
    async with client_of(server, headers={"Authorization": "Bearer token"}) as client:
        assert text(await client.call_tool("add", {"a": 1, "b": 1})) == "2"


async def test_size_nesting_and_the_number_of_calls_are_limited():
    async def chunks():
        for _ in range(20):
            yield b" " * 1000

    desk = Desk()
    deployer = deployed(desk.agency, limits=ServerLimits(body_bytes=9000, concurrent_runs=1))
    async with in_process(deployer.app()) as http:
        assert (await http.post("/mcp", content=chunks())).status_code == 413
        assert (await http.post("/mcp", content="[" * 500)).status_code == 422
    with Script({"Triage": [call("slow"), "Done."]}):
        async with client_of(deployer) as client:
            first = asyncio.create_task(client.call_tool("desk", {"task": "one"}))
            await desk.started.wait()
            assert "limit of 1 runs" in text(await client.call_tool("desk", {"task": "two"}))
            desk.go.set()
            assert text(await first) == "Done."


async def test_a_caller_who_leaves_stops_the_run():
    desk = Desk()
    with Script({"Triage": [call("slow")]}):
        async with client_of(deployed(desk.agency)) as client:
            calling = asyncio.create_task(client.call_tool("desk", {"task": "one"}))
            await desk.started.wait()
            calling.cancel()
            async with asyncio.timeout(10):
                while not await desk.agency.runs(status="cancelled"):
                    await asyncio.sleep(0.01)


async def test_stop_lets_a_call_finish_and_frees_the_port():
    began = threading.Event()

    def nap(task):
        began.set()
        time.sleep(0.4)
        return "Slept."

    with deployed(nap) as deployer:
        with pytest.raises(OSError, match="another port"):
            deployed(nap, port=deployer.port).start()
        async with connected(deployer.url) as client:
            await client.list_tools()
            calling = asyncio.create_task(client.call_tool("nap", {"task": "go"}))
            await until(began.is_set)
            await asyncio.to_thread(deployer.stop)
            assert text(await calling) == "Slept."
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", deployer.port))


@pytest.mark.skipif(os.name != "posix", reason="It sends SIGTERM.")
async def test_a_signal_lets_a_call_finish():
    command = [sys.executable, PROGRAM, "sse"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            url = next(line for line in server.stderr if "running on" in line).split()[4]

            async def stop(*_):
                server.send_signal(signal.SIGTERM)

            async with connected(f"{url}/sse") as client:
                await client.list_tools()
                result = await client.call_tool("nap", {"task": "1"}, progress_callback=stop)
            assert text(result) == "Slept."
            server.wait(10)
        finally:
            server.kill()
