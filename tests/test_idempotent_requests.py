"""A repeated request runs once, on every route whose client holds the history."""

import asyncio
import contextlib

import httpx2
import openai
import pytest
from fastapi import Header
from mcp import Client
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client

from agency_swarm import Agency, Agent, MCPDeployer, function_tool
from agency_swarm.integrations import ServerLimits, idempotency
from agency_swarm.integrations.a2a import run_a2a
from agency_swarm.store import replies
from agency_swarm.store.sql import SQLReplyStore, leases, open_store
from agency_swarm.testing import Provider, Script, call
from serving import app_of, in_process, served, start_server_process
from support import until

KEY = {"Idempotency-Key": "key-1"}
MESSAGES = [{"role": "user", "content": "Pay."}]
AG_UI_BODY = {"threadId": "t", "runId": "r", "messages": [{"id": "1", **MESSAGES[0]}]}
ROUTES = {
    "plain": ("/desk/get_response", {"message": "Pay."}),
    "stream": ("/desk/get_response_stream", {"message": "Pay."}),
    "ag-ui": ("/desk/get_response_stream", AG_UI_BODY),
    "chat": ("/v1/chat/completions", {"model": "desk", "messages": MESSAGES}),
    "chat stream": (
        "/v1/chat/completions",
        {"model": "desk", "messages": MESSAGES, "stream": True},
    ),
    "responses": ("/v1/responses", {"model": "desk", "input": "Pay."}),
    "responses stream": ("/v1/responses", {"model": "desk", "input": "Pay.", "stream": True}),
    "tool": ("/tool/pay", {"amount": 90}),
}


class Billing:
    """An agency whose `pay` tool records its calls, and blocks while `gate` is clear."""

    def __init__(self, store=None, name="desk"):
        self.payments, self.gate = [], asyncio.Event()
        self.gate.set()

        @function_tool
        async def pay(amount: int) -> str:
            self.payments.append(amount)
            receipt = len(self.payments)
            await self.gate.wait()
            return f"Receipt {receipt}."

        self.tool = pay
        self.agency = Agency(Agent(name="Billing", tools=[pay]), name=name, store=store)

    def build_app(self, route="plain", **options):
        agencies = {"desk": self.agency}
        return app_of(agencies, tools=[self.tool], enable_agui=route == "ag-ui", **options)


@pytest.fixture
def script():
    def pay_then_answer(request):
        return request.results[-1] if request.results else call("pay", amount=90)

    with Script({"Billing": pay_then_answer}):
        yield


def post(client, route, headers=KEY, **changes):
    path, body = ROUTES[route]
    return client.post(path, json=body | changes, headers=headers)


def authenticate(credential, headers):
    return {"sub": credential} if credential else True


@pytest.mark.parametrize("route", ROUTES)
async def test_repeat_gets_first_reply_while_running_and_afterwards(route, store, script):
    billing = Billing(store)
    billing.gate.clear()
    # On a database, a second app shares nothing else with the first.
    first_app = billing.build_app(route)
    second_app = billing.build_app(route) if store else first_app
    async with first_app.lifespan(), in_process(first_app) as one, in_process(second_app) as two:
        first = asyncio.create_task(post(one, route))
        await until(lambda: billing.payments)
        concurrent = asyncio.create_task(post(two, route))
        conflict = await post(two, route, amount=91)
        billing.gate.set()
        responses = [await first, await concurrent, await post(two, route)]
    assert billing.payments == [90]
    assert "Rec" in responses[0].text  # the first delta of "Receipt 1."
    assert len({(r.status_code, r.headers["content-type"], r.text) for r in responses}) == 1
    assert [r.headers.get("idempotent-replayed") for r in responses] == [None, "true", "true"]
    assert conflict.status_code == 422 and "different request" in conflict.text


async def test_simultaneous_repeats_run_once(store, script):
    billing = Billing(store)
    async with served(billing.build_app()) as client:
        responses = await asyncio.gather(*(post(client, "plain") for _ in range(12)))
    assert (billing.payments, len({response.text for response in responses})) == ([90], 1)


async def test_key_is_scoped_to_caller_route_and_agency(new_store, script):
    url = new_store("sqlite")
    billing, other = Billing(url), Billing(url, name="other")
    ann, bob = (KEY | {"authorization": f"Bearer {name}"} for name in ("ann", "bob"))
    async with (
        served(billing.build_app(auth=authenticate)) as client,
        served(other.build_app(auth=authenticate)) as other_client,
    ):
        for headers, route in [(ann, "plain"), (bob, "plain"), (ann, "stream"), (ann, "plain")]:
            response = await post(client, route, headers)
        await post(other_client, "plain", ann)
        unnamed = await post(client, "plain")
    assert (response.json()["response"], len(billing.payments)) == ("Receipt 1.", 3)
    assert other.payments == [90]
    assert unnamed.status_code == 500 and "cannot tell its callers apart" in unnamed.text


async def test_key_is_scoped_to_user_named_by_dependency(script):
    def get_user(x_user: str = Header()):
        return x_user

    billing = Billing()
    async with in_process(billing.build_app(oauth_user_id_dependency=get_user)) as client:
        for user in ("ann", "bob", "ann"):
            await post(client, "plain", KEY | {"x-user": user})
    assert len(billing.payments) == 2


@pytest.mark.parametrize("route", ["stream", "chat stream", "ag-ui"])
async def test_keyed_stream_survives_disconnect(route, script):
    billing = Billing()
    billing.gate.clear()
    path, body = ROUTES[route]
    async with served(billing.build_app(route)) as client:
        async with client.stream("POST", path, json=body, headers=KEY):
            await until(lambda: billing.payments)
        async with client.stream("POST", path, json=body, headers=KEY) as repeat:
            billing.gate.set()
            text = (await repeat.aread()).decode()
    assert billing.payments == [90]
    assert "Rec" in text and "error" not in text.lower() and "cancelled" not in text


async def test_refusal_does_not_use_up_key(store, script):
    billing = Billing(store)
    billing.gate.clear()
    async with served(billing.build_app(limits=ServerLimits(concurrent_runs=1))) as client:
        refusals = [
            await post(client, "plain", recipient_agent="Nobody"),
            await post(client, "plain", {"Idempotency-Key": "k" * 256}),
        ]
        blocking = asyncio.create_task(post(client, "plain", headers={}))
        await until(lambda: billing.payments)
        refusals += [await post(client, route) for route in ("plain", "chat", "tool")]
        billing.gate.set()
        await blocking
        accepted = [await post(client, route) for route in ("plain", "chat", "tool")]
    assert [response.status_code for response in refusals] == [422, 422, 429, 429, 429]
    assert [response.status_code for response in accepted] == [200] * 3
    assert len(billing.payments) == 4


async def test_ag_ui_run_and_message_ids_identify_repeat(script):
    billing = Billing()
    async with in_process(billing.build_app("ag-ui")) as client:
        first, repeat = [await post(client, "ag-ui", headers={}) for _ in range(2)]
        await post(client, "ag-ui", headers={}, runId="r2")
    assert (first.text, len(billing.payments)) == (repeat.text, 2)


@contextlib.asynccontextmanager
async def connect_openai(app, **options):
    async with served(app) as http:
        url = str(http.base_url.join("/v1"))
        async with openai.AsyncOpenAI(base_url=url, api_key="none", **options) as client:
            yield client


async def complete_chat(client):
    completion = await client.chat.completions.create(model="desk", messages=MESSAGES)
    return completion.choices[0].message.content


async def test_openai_client_retries_join_their_own_runs(store, script):
    billing, retry_counts = Billing(store), []

    async def open_gate_on_retry(request):
        retry_counts.append(request.headers["x-stainless-retry-count"])
        if retry_counts.count("1") == 2:
            billing.gate.set()

    http_client = httpx2.AsyncClient(event_hooks={"request": [open_gate_on_retry]})
    async with connect_openai(billing.build_app(), http_client=http_client) as client:
        assert await complete_chat(client) == "Receipt 1."
        billing.gate.clear()
        short_timeout_client = client.with_options(timeout=0.5, max_retries=4)
        answers = await asyncio.gather(*(complete_chat(short_timeout_client) for _ in range(2)))
    assert (sorted(answers), len(billing.payments)) == (["Receipt 2.", "Receipt 3."], 3)


async def test_retry_of_refused_request_does_not_join_identical_run(store, script):
    billing = Billing(store)
    billing.gate.clear()
    first_attempt, retry = ({"x-stainless-retry-count": count} for count in "01")
    async with served(billing.build_app(limits=ServerLimits(concurrent_runs=1))) as client:
        running = asyncio.create_task(post(client, "chat", first_attempt))
        await until(lambda: billing.payments)
        assert (await post(client, "chat", first_attempt)).status_code == 429
        billing.gate.set()
        await running
        assert "Receipt 2." in (await post(client, "chat", retry)).text


async def test_repeat_after_process_death_is_error_and_runs_nothing(new_store, tmp_path):
    database = new_store("sqlite")
    (tmp_path / "hold-a").touch()
    log, request = tmp_path / "done", {"json": {"message": "Go."}}
    headers = KEY | {"authorization": "Bearer token"}
    with Provider({"A": [call("work", name="a")]}).serving() as provider:
        variables = {"DESK_LEASE_SECONDS": "3", "APP_TOKEN": "token"}
        async with (
            start_server_process(database, provider, tmp_path, **variables) as (process, remote),
            served(app_of(Agency(Agent(name="A"), store=database))) as local,
        ):
            path = "/agency/get_response_stream"
            async with (
                remote.stream("POST", path, headers=headers, **request),
                local.stream("POST", path, headers=headers, **request) as joined,
            ):
                await until(log.exists)
                process.kill()
                joined_text = (await joined.aread()).decode()
            repeat = await local.post(path, headers=headers, **request)
    assert "event: meta" in joined_text and "was interrupted" in joined_text
    assert (repeat.status_code, repeat.headers["x-should-retry"]) == (409, "false")
    assert log.read_text() == "a\n"


@pytest.mark.parametrize(
    ("module", "limit"), [(replies, "MAX_MEMORY_BYTES"), (idempotency, "MAX_REPLY_BYTES")]
)
async def test_key_stays_used_when_reply_exceeds_limit(module, limit, monkeypatch, script):
    monkeypatch.setattr(module, limit, 200)
    billing = Billing()
    async with served(billing.build_app()) as client:
        first, repeat = [await post(client, "plain") for _ in range(2)]
    assert (first.status_code, repeat.status_code, billing.payments) == (200, 409, [90])
    assert "has already run" in repeat.text


async def test_reply_with_expired_lease_is_interrupted(database, monkeypatch):
    reply_store = SQLReplyStore(open_store(database).database)
    record = await reply_store.insert(replies.ReplyRecord("id", "key", "body", 60))
    assert await reply_store.read("id", 0) == ("running", b"")
    monkeypatch.setattr(leases, "LEASE_SECONDS", -1)
    await reply_store.save([replies.ReplyUpdate(record, "running", 0, b"partial")])
    assert await reply_store.read("id", 0) == ("interrupted", b"partial")


async def test_expired_key_can_be_reused(store):
    reply_store = SQLReplyStore(open_store(store).database) if store else replies.MemoryReplyStore()
    records = [replies.ReplyRecord(f"id-{n}", "key", "body", 0.3) for n in range(3)]
    await reply_store.insert(records[0])
    await reply_store.save([replies.ReplyUpdate(records[0], "complete", 0, b"reply")])
    assert (await reply_store.insert(records[1])).reply_id == "id-0"
    await asyncio.sleep(0.35)
    assert (await reply_store.insert(records[2])).reply_id == "id-2"
    assert await reply_store.read("id-0", 0) == ("refused", b"")


@pytest.mark.parametrize("method", ["SendMessage", "SendStreamingMessage"])
async def test_repeated_a2a_message_id_gets_first_task(method, new_store, script):
    billing = Billing(new_store("sqlite"))
    billing.gate.clear()

    async def send(client, text="Pay.", caller="ann"):
        message = {"messageId": "m1", "role": "ROLE_USER", "parts": [{"text": text}]}
        body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": {"message": message}}
        headers = {"a2a-version": "1.0", "authorization": f"Bearer {caller}"}
        return (await client.post("/", json=body, headers=headers)).text

    apps = [run_a2a(billing.agency, return_app=True, auth=authenticate) for _ in range(2)]
    async with served(apps[0]) as one, served(apps[1]) as two:
        assert "The message is empty" in await send(one, text=" ")
        first = asyncio.create_task(send(one))
        await until(lambda: billing.payments)
        concurrent = asyncio.create_task(send(two))
        assert "different request" in await send(two, text="Pay twice.")
        billing.gate.set()
        texts = [await first, await concurrent, await send(one)]
        assert "Receipt 2." in await send(two, caller="bob")
    [thread] = await billing.agency.threads("a2a:ann")
    for text in texts:
        assert thread.id in text and "Receipt 1." in text and "TASK_STATE_COMPLETED" in text


@pytest.mark.parametrize("transport", ["streamable-http", "sse"])
async def test_repeated_mcp_call_gets_first_result(transport, script):
    billing = Billing()
    billing.gate.clear()

    async def call_tool(http, task="Pay.", api_key="ann", meta=None, headers=()):
        headers = {"x-api-key": api_key, **dict(headers)}
        async with httpx2.AsyncClient(headers=headers) as http_client:
            url = str(http.base_url.join(deployer.server.path))
            if transport == "sse":
                connection = sse_client(url, headers)
            else:
                connection = streamable_http_client(url, http_client=http_client)
            async with Client(connection) as client:
                result = await client.call_tool("desk", {"task": task}, meta=meta)
        return result.content[0].text

    meta = {"idempotencyKey": "key-1"}
    deployer = MCPDeployer(billing.agency, api_keys=["ann", "bob"], transport=transport)
    async with served(deployer.app()) as http:
        first = asyncio.create_task(call_tool(http, meta=meta))
        await until(lambda: billing.payments)
        first.cancel()
        await asyncio.wait([first])
        assert "different request" in await call_tool(http, task="Pay twice.", meta=meta)
        billing.gate.set()
        assert (
            await call_tool(http, meta=meta) == await call_tool(http, headers=KEY) == "Receipt 1."
        )
        assert await call_tool(http, api_key="bob", meta=meta) == "Receipt 2."
