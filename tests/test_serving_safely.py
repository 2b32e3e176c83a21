"""What a client cannot get from the server, or do to it."""

import asyncio
import json
import logging

import pytest
from agents import OpenAIResponsesModel
from openai import AsyncOpenAI

from agency_swarm import Agency, Agent, HostedMCPTool, ModelSettings, WebSearchTool, function_tool
from agency_swarm.files import fetch
from agency_swarm.integrations import ServerLimits
from agency_swarm.integrations.fastapi import responses
from agency_swarm.swarms import ConcurrentWorkflow
from agency_swarm.testing import Provider, Script, call, delegate, http_error
from file_service import FileService
from loopback_api import Api
from serving import Desk, all_frames, app_of, in_process
from support import outline, solo, until

HI = {"message": "Hi"}
HOSTED = {"type": "mcp", "server_label": "crm", "server_url": "http://127.0.0.1:1/SECRET"}


@pytest.fixture
def own(monkeypatch):
    """The server's provider. Its `reply` can be replaced."""
    with Provider({"*": lambda request: provider.reply(request)}).serving() as provider:
        provider.reply = lambda request: "Own."
        monkeypatch.setenv("OPENAI_BASE_URL", provider.url)
        monkeypatch.setenv("OPENAI_API_KEY", "sk-SECRET")
        monkeypatch.setenv("OPENAI_ORG_ID", "org-SECRET")
        yield provider


async def ask(agency, app_options=None, **body):
    async with in_process(app_of({"a": agency}, **app_options or {})) as client:
        return await client.post("/a/get_response", json=HI | body)


@pytest.mark.parametrize("key", [None, "sk-theirs"])
@pytest.mark.parametrize("kind", ["name", "own server", "object", "openrouter", "litellm"])
async def test_no_credential_of_the_server_s_goes_to_a_client_s_base_url(own, kind, key):
    client = AsyncOpenAI(base_url=own.url, api_key="sk-SECRET", default_headers={"x-a": "SECRET"})
    model = {
        "name": {"quick_replies": ["Hi"]},
        "own server": {"model": "m", "llm_base_url": own.url, "llm_api_key": "sk-SECRET"},
        "object": {"model": OpenAIResponsesModel("gpt-4.1", client)},
        "openrouter": {"model": "openrouter/x/y", "llm_api_key": "sk-SECRET"},
        "litellm": {"model": "litellm/openai/gpt-4.1"},
    }[kind]
    secrets = {name: {"token": "SECRET"} for name in ("extra_headers", "extra_query", "extra_body")}
    tools = [HostedMCPTool(HOSTED | {"authorization": "SECRET"}), WebSearchTool()]
    agency = solo(*tools, model_settings=ModelSettings(**secrets), **model)
    with Provider({"*": ["Theirs."]}).serving() as theirs:
        config = {"base_url": theirs.url, "api_key": key, "default_headers": {"X-Team": "7"}}
        reply = await ask(agency, client_config=config)

    (request,) = theirs.requests
    assert (reply.json()["response"], own.requests) == ("Theirs.", [])
    assert "SECRET" not in repr(request)
    assert (request.headers["authorization"], request.headers["x-team"]) == (
        f"Bearer {key or 'none'}",
        "7",
    )
    if kind == "name":
        assert request.tools == ["web_search"]
        assert (await ask(agency)).json()["response"] == "Own."


async def test_client_config_covers_every_agent_for_one_request(own):
    own.reply = lambda r: (
        delegate("Billing", "Hi") if "send_message" in r.tools and not r.results else "Ok."
    )
    settings = {"max_tokens": 99, "temperature": 0.5, "api_base": "x", "extra_body": {"a": 1}}
    config = {"api_key": "sk-theirs", "model": "gpt-4.1", "model_settings_extra_args": settings}
    agency = Desk().agency
    await ask(agency, client_config=config)
    await ask(agency, client_config={"model_settings_extra_args": {"reasoning_effort": "high"}})

    chosen = {
        "model": "gpt-4.1",
        "max_output_tokens": 99,
        "temperature": 0.5,
        "api_base": "x",
        "a": 1,
    }
    for request in own.requests[:3]:
        assert request.body.items() >= chosen.items() and "reasoning" not in request.body
    assert [r.headers["authorization"] for r in own.requests] == ["Bearer sk-theirs"] * 3 + [
        "Bearer sk-SECRET"
    ] * 3
    assert {(r.body["model"], r.body["reasoning"]["effort"]) for r in own.requests[3:]} == {
        ("gpt-6-luna", "high")
    }


@pytest.mark.parametrize(
    "config",
    [
        {"base_url": "http://127.0.0.1:1", "model": "litellm/vertex_ai/gemini"},
        {"base_url": "http://127.0.0.1:1", "api_key": "os.environ/OPENAI_API_KEY"},
        {"default_headers": {"Host": "127.0.0.1:1"}},
        {"default_headers": {"a": "b\r\nc: d"}},
    ],
)
async def test_other_ways_to_steer_the_server_s_key_are_refused(own, config):
    assert ((await ask(solo(), client_config=config)).status_code, own.requests) == (422, [])


class Echoing(Script):
    """Repeats the request in each response event, as OpenAI does."""

    def answer(self, url, content, headers):
        answer, sent = super().answer(url, content, headers), json.loads(content)
        echo = json.dumps({"instructions": sent["instructions"], "tools": sent["tools"]})
        opening = b'"response":{'
        answer.chunks[:] = [
            c.replace(opening, opening + echo[1:-1].encode() + b",") for c in answer.chunks
        ]
        self.echoed = any(b"SECRET" in chunk for chunk in answer.chunks)
        return answer


@pytest.mark.parametrize("fails", [False, True])
@pytest.mark.parametrize("protocol", ["plain", "stream", "ag-ui", "chat", "responses"])
async def test_no_event_or_error_holds_a_secret_or_a_traceback(protocol, fails, caplog):
    @function_tool
    async def broken() -> str:
        raise RuntimeError("postgres://SECRET")

    tools = [broken, HostedMCPTool(HOSTED | {"headers": {"key": "SECRET"}})]
    lead = Agent(
        name="Lead", instructions="SECRET", tools=tools, api_headers={"a": {"k": "SECRET"}}
    )
    agency = Agency(lead, communication_flows=[lead > Agent(name="B", instructions="SECRET")])
    refusal = http_error(401, "Incorrect key sk-SECRET")
    lines = {
        "Lead": [[call("broken"), delegate("B", "Go")], refusal if fails else "Done."],
        "B": [refusal],
    }
    said = [{"id": "1", "role": "user", "content": "Hi"}]
    path, body = {
        "plain": ("/agency/get_response", HI),
        "stream": ("/agency/get_response_stream", HI),
        "ag-ui": ("/agency/get_response_stream", {"threadId": "t", "runId": "r", "messages": said}),
        "chat": ("/v1/chat/completions", {"model": "agency", "messages": said, "stream": True}),
        "responses": ("/v1/responses", {"model": "agency", "input": "Hi", "stream": True}),
    }[protocol]
    with Echoing(lines) as script:
        async with in_process(app_of(agency, enable_agui=protocol == "ag-ui")) as client:
            text = (await client.post(path, json=body)).text

    assert fails or protocol == "plain" or script.echoed
    assert "SECRET" not in text and "Traceback" not in text
    assert ("answered HTTP 401" if fails else "Done") in text
    assert "sk-SECRET" in caplog.text


async def test_a_provider_s_echo_does_not_reach_a_structure_s_answer(own):
    def echo(request):
        said = f"Bad {request.headers['authorization']} for {request.instructions}"
        return http_error(401, said) if "orders" in str(request.instructions) else "Fine."

    own.reply = echo
    members = [Agent(name="A"), Agent(name="B", instructions="SECRET orders")]
    text = (await ask(ConcurrentWorkflow(agents=members))).text
    assert "Fine." in text and "SECRET" not in text


async def test_a_factory_s_failure_is_a_500_without_its_text():
    made = []

    def factory(load_threads_callback):
        if made:
            raise ValueError("postgres://SECRET")
        made.append(solo())
        return made[0]

    reply = await ask(factory)
    assert (reply.status_code, list(reply.json()), "SECRET" in reply.text) == (
        500,
        ["error"],
        False,
    )


async def test_a_log_holds_its_own_request_and_stays_in_its_folder(tmp_path):
    @function_tool
    async def chatty(word: str) -> str:
        await asyncio.sleep(0.01)
        logging.getLogger("app").warning("Saw %s", word)
        return word

    (outside := tmp_path / "outside.jsonl").write_text("{}")
    app = app_of(tools=[chatty], enable_logging=True, logs_dir=tmp_path / "logs")
    try:
        async with in_process(app) as client:

            def logged(id):
                return client.post(
                    "/tool/chatty", json={"word": id}, headers={"x-agency-log-id": id}
                )

            await asyncio.gather(logged("a"), logged("b"))
            first, again = [await client.post("/get_logs", json={"log_id": "a"}) for _ in "12"]
            (tmp_path / "logs" / "link.jsonl").symlink_to(outside)
            for id in ("../outside", str(tmp_path / "outside"), "..\\outside", "link", "x" * 200):
                assert (await logged(id)).status_code == 400
                assert (await client.post("/get_logs", json={"log_id": id})).status_code == 400
    finally:
        logging.root.handlers.pop()
    assert [entry["message"] for entry in first.json()] == ["POST /tool/chatty", "Saw a"]
    assert first.json()[1]["details"]["location"]["function"] == "chatty"
    assert (again.status_code, outside.read_text()) == (404, "{}")


@pytest.fixture
def files(monkeypatch):
    with FileService().serving() as service:
        monkeypatch.setenv("OPENAI_BASE_URL", service.url)
        monkeypatch.setenv("OPENAI_API_KEY", "none")
        yield service


async def test_a_local_file_is_read_only_from_an_allowed_folder(files, tmp_path):
    (shared := tmp_path / "shared").mkdir()
    (shared / "a b.pdf").write_text("inside")
    (secret := tmp_path / "shared-not.pdf").write_text("outside")
    (shared / "link.pdf").symlink_to(secret)
    allowed = {"allowed_local_file_dirs": [shared]}
    for url in (
        secret,
        shared / "link.pdf",
        shared / ".." / secret.name,
        secret.as_uri(),
        shared,
        "a\0",
    ):
        reply = await ask(
            solo(), allowed, file_urls={"ok.pdf": str(shared / "a b.pdf"), "x.pdf": str(url)}
        )
        assert (reply.status_code, "error" in reply.json()) == (200, True)
    assert (
        "allowed_local_file_dirs"
        in (await ask(solo(), file_urls={"x": str(shared / "a b.pdf")})).text
    )
    assert files.calls == []

    reply = (
        await ask(solo(), allowed, file_urls={"../../report": (shared / "a b.pdf").as_uri()})
    ).json()
    ((id, uploaded),) = files.files.items()
    assert (uploaded["filename"], uploaded["text"]) == ("report.pdf", "inside")
    note, message, _ = reply["new_messages"]
    assert reply["file_ids_map"] == {"../../report": id} and id in note["content"]
    assert message["content"][1] == {"type": "input_file", "file_id": id}


async def test_a_file_url_goes_through_the_guarded_fetcher(files, monkeypatch):
    with Api() as api:
        api.replies["/a"] = (200, {}, b"{}")
        body = HI | {"file_urls": {"a.json": f"http://127.0.0.1:{api.port}/a"}}
        async with in_process(app_of(solo())) as client:
            _, error, _, end = await all_frames(
                await client.post("/agency/get_response_stream", json=body)
            )
            assert ("not a public address" in error[1]["error"], end[0], api.seen) == (
                True,
                "end",
                [],
            )
            monkeypatch.setattr(fetch, "is_public", lambda address: str(address) == "127.0.0.1")
            reply = (await client.post("/agency/get_response", json=body)).json()
    assert list(reply["file_ids_map"].values()) == list(files.files)


async def read_by(app, send, path="/agency/get_response_stream"):
    """Call the app as a server would whose client never hangs up."""
    incoming = asyncio.Queue()
    incoming.put_nowait({"type": "http.request", "body": json.dumps(HI).encode()})
    headers = [(b"host", b"localhost"), (b"content-type", b"application/json")]
    scope = {"type": "http", "method": "POST", "path": path, "query_string": b""}
    await app(scope | {"headers": headers}, incoming.get, send)


async def test_a_reader_that_falls_behind_ends_its_run_and_loses_no_message(caplog):
    sent = []

    async def send(message):
        await until(lambda: "bytes behind" in caplog.text)
        sent.append(message.get("body", b""))

    with Script({"A": lambda request: ["word " * 10, call("again")]}) as script:
        await read_by(app_of(solo(), limits=ServerLimits(unread_bytes=20_000)), send)
    last = json.loads(b"".join(sent).split(b"event: messages\ndata: ")[1].splitlines()[0])
    assert last["cancelled"] and outline(last["new_messages"])[0] == "user: Hi"
    assert len(script.requests) < 6


async def test_an_idle_stream_gets_keepalives_and_a_stalled_reader_is_dropped(monkeypatch):
    monkeypatch.setattr(responses, "KEEPALIVE_SECONDS", 0.02)
    monkeypatch.setattr(responses, "STALL_SECONDS", 0.05)
    desk, comments = Desk(), []

    async def send(message):
        if message.get("body", b"").startswith(b": keepalive ") and desk.started.is_set():
            comments.append(message)
        if len(comments) == 2:
            await asyncio.Event().wait()

    with Script({"Triage": [call("slow")]}):
        async with (app := app_of({"agency": desk.agency})).lifespan():
            await read_by(app, send)
    assert len(comments) == 2
