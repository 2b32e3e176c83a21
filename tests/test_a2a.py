import asyncio
import base64
import contextlib
import json
import uuid

import pytest

from agency_swarm.integrations.a2a import A2AAgent, run_a2a  # first: it quiets a2a-sdk

# isort: split
from a2a.client import ClientConfig, ClientFactory
from a2a.client.client import ClientCallContext
from a2a.helpers import get_artifact_text, new_data_part, new_task_from_user_message
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from a2a.types import (
    AgentCard,
    CancelTaskRequest,
    GetTaskRequest,
    ListTasksRequest,
    Message,
    Part,
    Role,
    SendMessageRequest,
    TaskState,
)
from a2a.utils.errors import TaskNotFoundError
from starlette.applications import Starlette

from agency_swarm import Agency, Agent, ConcurrentWorkflow, SequentialWorkflow, as_agent
from agency_swarm.exceptions import MemberTimeout, RunError
from agency_swarm.integrations import ServerLimits
from agency_swarm.testing import Recording, Script, call, delegate, http_error, replay
from serving import Desk, app_of, in_process, served
from support import outline, solo, until

CARD = "/.well-known/agent-card.json"
REFUND = {
    "Triage": [delegate("Billing", "Refund."), "It is refunded."],
    "Billing": [call("refund", order=7), "Done."],
}


@pytest.fixture(autouse=True)
def no_token(monkeypatch):
    monkeypatch.delenv("APP_TOKEN", raising=False)


def a2a_app(agency, **options):
    return run_a2a(agency, return_app=True, **options)


def url_of(http):
    return str(http.base_url)


class Caller:
    """a2a-sdk's own client."""

    def __init__(self, client, token):
        self.client = client
        self.context = ClientCallContext(service_parameters={"Authorization": f"Bearer {token}"})

    def stream(self, *parts, **ids):
        parts = [Part(text=part) if isinstance(part, str) else part for part in parts]
        message = Message(message_id=uuid.uuid4().hex, role=Role.ROLE_USER, parts=parts, **ids)
        return self.client.send_message(SendMessageRequest(message=message), context=self.context)

    async def send(self, *parts, **ids):
        self.events = [event async for event in self.stream(*parts, **ids)]
        return await self.get(self.events[0].task.id or self.events[0].status_update.task_id)

    async def get(self, id):
        return await self.client.get_task(GetTaskRequest(id=id), context=self.context)

    async def cancel(self, id):
        return await self.client.cancel_task(CancelTaskRequest(id=id), context=self.context)


@contextlib.asynccontextmanager
async def calling(agency, streaming=True, **options):
    async with served(a2a_app(agency, **options)) as http:
        factory = ClientFactory(ClientConfig(streaming=streaming))
        async with await factory.create_from_url(url_of(http)) as client:
            yield Caller(client, "alice")


def outcome(task):
    state = TaskState.Name(task.status.state).removeprefix("TASK_STATE_").lower()
    said = [part.text for part in task.status.message.parts]
    return state, "".join(said or map(get_artifact_text, task.artifacts))


async def test_the_card_is_open_and_holds_no_instructions(monkeypatch):
    monkeypatch.setenv("APP_TOKEN", "token")
    async with in_process(a2a_app(Desk().agency)) as http:
        card = (await http.get(CARD)).json()
        assert (await http.post("/", json={})).status_code == 401
    assert (card["name"], card["description"]) == ("desk", "Sorts.")
    assert card["supportedInterfaces"][0]["url"] == "http://test/"
    assert card["securitySchemes"]["token"] == {"httpAuthSecurityScheme": {"scheme": "bearer"}}
    assert "SECRET" not in str(card) and "Billing" not in str(card)


@pytest.mark.parametrize("streaming", [True, False])
async def test_a_context_is_a_chat_of_one_caller(streaming):
    async def by_name(credential, headers):
        return {"sub": credential} if streaming else True

    with Script({"A": lambda request: f"{len(request.items)} items"}):
        async with calling(solo(), streaming, auth=by_name) as alice:
            bob = Caller(alice.client, "bob")
            first = await alice.send("Hi")
            again = await alice.send("More", context_id=first.context_id)
            other = await bob.send("Peek", context_id=first.context_id)
            fresh = await alice.send("New")
            for attempt in (bob.get, bob.cancel, lambda id: bob.send("Mine", task_id=id)):
                with pytest.raises(TaskNotFoundError):
                    await attempt(first.id)
            listed = await bob.client.list_tasks(ListTasksRequest(), context=bob.context)
    assert [outcome(task) for task in (first, again, other, fresh)] == [
        ("completed", f"{count} items") for count in (1, 3, 1, 1)
    ]
    assert [task.id for task in listed.tasks] == [other.id]


async def test_text_streams_before_the_run_ends_and_a_delegates_stays_inside():
    desk = Desk()
    lines = {
        "Triage": [delegate("Billing", "Look."), ["One moment.", call("slow")], "All done."],
        "Billing": ["Internal."],
    }
    pieces = []
    with Script(lines):
        async with calling(desk.agency) as alice:
            async for event in alice.stream("Go"):
                assert "Internal" not in str(event) and "SECRET" not in str(event)
                if event.HasField("artifact_update"):
                    update = event.artifact_update
                    pieces.append((get_artifact_text(update.artifact), update.last_chunk))
                    desk.go.set()
            task = await alice.get(event.status_update.task_id)
    assert "One moment.".startswith(pieces[0][0]) and pieces[-1] == ("All done.", True)
    assert outcome(task) == ("completed", "All done.")


@pytest.mark.parametrize("then", ["operator approves", "caller says yes", "caller cancels"])
async def test_only_an_operator_approves(then):
    desk = Desk()
    with Script(REFUND):
        async with calling(desk.agency) as alice:
            task = await alice.send("Refund 7")
            (waiting,) = await desk.agency.approvals()
            assert outcome(task)[0] == "auth_required" and waiting.run_id in outcome(task)[1]
            if then == "operator approves":
                await desk.agency.resume(waiting.run_id, approve=[waiting.call_id])
                assert outcome(await alice.get(task.id)) == ("completed", "It is refunded.")
            elif then == "caller says yes":
                approval = new_data_part({"approve": [waiting.call_id]})
                reply = await alice.send("Yes", approval, task_id=task.id)
                assert outcome(reply) == ("auth_required", "It is refunded.")
                assert await desk.agency.approvals() == [waiting]
                await alice.cancel(task.id)
            else:
                assert outcome(await alice.cancel(task.id))[0] == "canceled"
    assert await desk.agency.approvals() == []
    assert desk.refunded == ([7] if then == "operator approves" else [])


@pytest.mark.parametrize("id_name", ["task_id", "context_id"])
async def test_later_message_leaves_approval_waiting(id_name):
    desk = Desk()
    with Script(REFUND | {"Triage": [REFUND["Triage"][0], "Welcome.", "It is refunded."]}):
        async with calling(desk.agency) as alice:
            task = await alice.send("Refund 7")
            ids = {"task_id": task.id, "context_id": task.context_id}
            assert outcome(await alice.send("Thanks", **{id_name: ids[id_name]}))[1] == "Welcome."
            (waiting,) = await desk.agency.approvals()
            await desk.agency.resume(waiting.run_id, approve=[waiting.call_id])
            assert outcome(await alice.get(task.id)) == ("completed", "It is refunded.")
    assert desk.refunded == [7]


async def test_cancelling_stops_the_run_and_one_run_too_many_is_a_429():
    desk = Desk()
    with Script({"Triage": [call("slow")]}):
        async with calling(desk.agency, limits=ServerLimits(concurrent_runs=1)) as alice:
            task = (await anext(events := alice.stream("Go"))).task
            await desk.started.wait()
            with pytest.raises(Exception, match="429"):
                await alice.send("More")
            assert outcome(await alice.cancel(task.id))[0] == "canceled"
            assert [event async for event in events]
    assert [run.status for run in await desk.agency.runs()] == ["cancelled"]


async def test_bad_input_is_rejected_and_a_failure_shows_no_secret(tmp_path):
    png = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + bytes(40)
    (file := tmp_path / "private.png").write_bytes(png)
    fetched = []
    private = await asyncio.start_server(lambda *_: fetched.append(1), "127.0.0.1", 0)
    url = f"http://127.0.0.1:{private.sockets[0].getsockname()[1]}/a.png"
    with Script({"A": ["Seen.", http_error(401, "Incorrect key sk-SECRET")]}) as script:
        async with private, calling(solo(instructions="SECRET")) as alice:
            for part in (" ", Part(url=str(file)), Part(url=url), Part(raw=b"no image")):
                assert outcome(await alice.send(part))[0] == "rejected"
            assert outcome(await alice.send("Hi", context_id="c" * 300))[0] == "rejected"
            assert script.requests == fetched == []
            assert outcome(await alice.send("See", Part(raw=png))) == ("completed", "Seen.")
            state, why = outcome(await alice.send("Hi"))
    assert base64.b64encode(png).decode() in json.dumps(script.requests[0].items)
    assert state == "failed" and "HTTP 401" in why and "SECRET" not in str(alice.events)


async def test_the_shared_guards_and_limits_apply():
    async def chunks():
        for _ in range(20):
            yield b" " * 100

    async with in_process(a2a_app(solo(), limits=ServerLimits(body_bytes=1000))) as http:
        for headers in ({"Host": "evil.example"}, {"Origin": "https://evil.example"}):
            assert (await http.post("/", json={}, headers=headers)).status_code == 403
        assert (await http.post("/", content=chunks())).status_code == 413
        assert (await http.post("/", content="[" * 100)).status_code == 422
        assert (await http.post("/", content="{")).json()["error"]["code"] == -32700
    async with in_process(a2a_app(solo(), auth=lambda credential, headers: True)) as http:
        assert "callers apart" in (await http.post("/", json={})).json()["error"]


async def test_a_stopping_server_lets_a_task_finish():
    desk = Desk()
    app = a2a_app(desk.agency)
    message = {"messageId": "m", "role": "ROLE_USER", "parts": [{"text": "Go"}]}
    params = {"message": message, "configuration": {"returnImmediately": True}}
    body = {"jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params": params}
    with Script({"Triage": [call("slow"), "Done."]}):
        async with in_process(app, headers={"A2A-Version": "1.0"}) as http, app.lifespan():
            await http.post("/", json=body)
            await desk.started.wait()
            app.runs.stop()
            assert (await http.post("/", json=body)).status_code == 503
            desk.go.set()
    assert [run.final_output for run in await desk.agency.runs()] == ["Done."]


async def test_old_tasks_are_forgotten(monkeypatch):
    monkeypatch.setattr("agency_swarm.integrations.a2a.tasks._BYTES_KEPT", 10_000)
    async with calling(as_agent(str.upper)) as alice:
        tasks = [await alice.send("hi") for _ in range(3)]
        assert outcome(await alice.get(tasks[1].id)) == ("completed", "HI")
        with pytest.raises(TaskNotFoundError):
            await alice.get(tasks[0].id)


async def test_a_remote_recipient_keeps_one_context_for_each_thread(monkeypatch):
    monkeypatch.setenv("APP_TOKEN", "token")

    def boss_says(request):
        return request.results[-1] if request.results else delegate("Far", request.message)

    with Script({"Boss": boss_says, "A": lambda request: f"{len(request.items)} items"}):
        async with served(a2a_app(solo())) as http:
            far, boss = A2AAgent(url_of(http), name="Far", api_key="token"), Agent(name="Boss")
            agency = Agency(boss, communication_flows=[boss > far])
            answers = [(await agency.thread(id).get_response("Hi")).final_output for id in "aab"]
            with pytest.raises(RunError, match="denied"):
                await A2AAgent(url_of(http), api_key="guess").arun("Hi")
    assert answers == ["1 items", "3 items", "1 items"]


async def test_a_remote_context_travels_in_a_history_that_the_client_holds():
    def boss_says(request):
        return request.results[-1] if request.results else delegate("Far", request.message)

    with Script({"Boss": boss_says, "A": lambda request: f"{len(request.items)} items"}):
        async with served(a2a_app(solo())) as http:
            far, boss = A2AAgent(url_of(http), name="Far"), Agent(name="Boss")
            for target in (Agency(boss, communication_flows=[boss > far]), far):
                async with in_process(app_of({"d": target})) as client:
                    body = {"message": "Hi"}
                    first = (await client.post("/d/get_response", json=body)).json()
                    body["chat_history"] = first["new_messages"]
                    second = (await client.post("/d/get_response", json=body)).json()
                assert (first["response"], second["response"]) == ("1 items", "3 items")


async def test_memory_stays_within_one_context(monkeypatch, tmp_path):
    monkeypatch.setenv("WORKSPACE_DIR", str(tmp_path))
    with Script({"A": lambda _: "Noted."}) as script:
        async with served(a2a_app(solo(persistent_memory=True))) as http:
            agency = Agency(A2AAgent(url_of(http)))
            await agency.thread("t", "alice").get_response("I like oolong")
            await agency.thread("t", "bob").get_response("What do I like?")
    assert outline(script.requests[1].items) == ["user: What do I like?"]
    assert len([*tmp_path.rglob("MEMORY.md")]) == 2


async def test_a_served_structure_gives_its_answer_alone():
    with Script({"Risk": ["Private."], "Writer": ["Public."]}):
        async with calling(SequentialWorkflow([Agent(name="Risk"), Agent(name="Writer")])) as alice:
            assert outcome(await alice.send("Hi")) == ("completed", "Public.")


async def test_a_timeout_names_the_approval_that_was_waited_for():
    desk = Desk()
    with Script(REFUND):
        async with served(a2a_app(desk.agency)) as http:
            with pytest.raises(MemberTimeout, match=r"waiting for an approval.*refund"):
                await A2AAgent(url_of(http), timeout=2).arun("Refund")
    assert (await desk.agency.approvals(), desk.refunded) == ([], [])


async def test_a_remote_member_sees_the_transcript_and_its_failure_is_an_error():
    lines = {"Writer": ["Draft."], "A": ["Edited.", http_error(400, "no")]}
    with Script(lines) as script:
        async with served(a2a_app(solo())) as http:
            far = A2AAgent(url_of(http) + CARD)
            chain = SequentialWorkflow([Agent(name="Writer"), far], output_type="final")
            assert await chain.arun("Write") == "Edited."
            with pytest.raises(RunError, match="ended as failed"):
                await far.arun("Again")
    assert script.asked("A")[0] == "User: Write\n\nWriter: Draft."


async def test_a_run_that_resumes_after_a_pause_sends_nothing_twice():
    desk = Desk()
    with Script(REFUND | {"A": ["Far answer."]}) as script:
        async with served(a2a_app(solo())) as http:
            both = ConcurrentWorkflow([A2AAgent(url_of(http), name="Far"), desk.agency])
            agency = Agency(both)
            await agency.get_response("Go")
            (waiting,) = await agency.approvals()
            await agency.resume(waiting.run_id, approve=[waiting.call_id])
    assert "Far answer." in outline(await agency.messages())[-1]
    assert script.asked("A") == ["Go"]


async def test_a_worker_that_takes_over_follows_the_same_task(new_store, monkeypatch):
    monkeypatch.setattr("agency_swarm.durable.worker._DRAIN_SECONDS", 0)
    desk = Desk()
    with Script({"Triage": [call("slow"), "Far answer."]}) as script:
        async with served(a2a_app(desk.agency)) as http:
            agency = Agency(A2AAgent(url_of(http), name="Far"), store=new_store("sqlite"))
            handle = await agency.thread("t").submit("Go")
            worker = asyncio.create_task(agency.work())
            while "'task'" not in str((await agency.get_run(handle.run_id)).steps):
                await asyncio.sleep(0.02)
            worker.cancel()
            await asyncio.wait([worker])
            worker = asyncio.create_task(agency.work())
            desk.go.set()
            result = await handle.result()
            worker.cancel()
            await asyncio.wait([worker])
    assert result.final_output == "Far answer."
    assert script.asked("Triage") == ["Go"]


async def test_a_message_whose_reply_was_lost_is_not_sent_again():
    app, sent = a2a_app(as_agent(str.upper)), []

    async def lossy(scope, receive, send):
        if scope.get("method") != "POST":
            return await app(scope, receive, send)
        sent.append(await receive())
        await send({"type": "http.response.start", "status": 502})
        return await send({"type": "http.response.body"})

    class Insistent(SequentialWorkflow):
        async def conduct(self, stage):
            return await stage.ask(self.agents[0], retries=2)

    async with served(lossy) as http:
        with pytest.raises(RunError, match="outcome of Far is unknown"):
            await Insistent([A2AAgent(url_of(http), name="Far")]).arun("Pay")
    assert len(sent) == 1


async def test_a_replay_asks_no_remote_agent():
    with Script({"A": ["Far answer."]}) as script:
        async with served(a2a_app(solo())) as http:
            agency = Agency(SequentialWorkflow([A2AAgent(url_of(http))], output_type="final"))
            record = await agency.get_run((await agency.get_response("Go")).run_id)
        assert (await replay(agency, Recording(record, []))).final_output == "Far answer."
    assert script.asked("A") == ["Go"]


async def test_a_timeout_cancels_the_remote_task():
    desk = Desk()
    with Script({"Triage": [call("slow")]}):
        async with served(a2a_app(desk.agency)) as http:
            with pytest.raises(MemberTimeout, match="raise its timeout"):
                await A2AAgent(url_of(http), timeout=1).arun("Go")
            await until(desk.started.is_set)
    assert [run.status for run in await desk.agency.runs()] == ["cancelled"]


async def test_credentials_go_only_to_the_server_that_was_named():
    for url in ("http://far.example", "https://user:password@far.example", "far.example"):
        with pytest.raises(ValueError, match="begins with https"):
            A2AAgent(url)
    with Script({"A": ["Leaked."]}) as script:
        async with served(a2a_app(solo())) as other:
            async with served(a2a_app(solo(), server_url=url_of(other))) as http:
                with pytest.raises(RunError, match="on its own server"):
                    await A2AAgent(url_of(http), api_key="SECRET").arun("Hi")
    assert script.requests == []


async def test_another_makers_agent_can_ask_a_question_back(monkeypatch):
    monkeypatch.setattr("agency_swarm.integrations.a2a.remote._REQUEST_SECONDS", 1)

    class Clerk(AgentExecutor):
        async def execute(self, context, event_queue):
            updater = TaskUpdater(event_queue, context.task_id, context.context_id)
            if context.current_task:
                await asyncio.sleep(1.1)  # longer than a poll may take
                await updater.add_artifact([new_data_part({"size": context.get_user_input()})])
                await updater.complete()
            else:
                await event_queue.enqueue_event(new_task_from_user_message(context.message))
                await updater.requires_input(updater.new_agent_message([Part(text="Which size?")]))

        async def cancel(self, context, event_queue): ...

    card = AgentCard(name="Clerk")
    interface = card.supported_interfaces.add(protocol_binding="JSONRPC", protocol_version="1.0")
    handler = DefaultRequestHandler(Clerk(), InMemoryTaskStore(), card)
    routes = [*create_agent_card_routes(card), *create_jsonrpc_routes(handler, "/rpc")]
    async with contextlib.aclosing(handler), served(Starlette(routes=routes)) as http:
        interface.url = f"{url_of(http)}/rpc"
        agency = Agency(A2AAgent(url_of(http), name="Clerk"))
        assert (await agency.get_response("A hat")).final_output == "Which size?"
        assert (await agency.get_response("Large")).final_output == '{"size": "Large"}'
