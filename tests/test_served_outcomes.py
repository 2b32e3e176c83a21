"""Kept threads: repeated requests, interleaved runs, and the status of each step."""

import asyncio

import pytest
from fastapi import Header

from agency_swarm import Agency, Agent, SequentialWorkflow, function_tool
from agency_swarm.testing import Script, call, cut, delegate, http_error
from agency_swarm.ui.web import start
from serving import PausingScript, ag_ui_client, all_frames, app_of, frames, in_process, served
from support import add, solo, until

KEY = {"Idempotency-Key": "key-1"}


def get_user(x_user: str = Header("ann")):
    return x_user


def get_operator(x_staff: str = Header("maria")):
    return x_staff


def build_app(agency, **options):
    dependencies = {"user_dependency": get_user, "operator_dependency": get_operator}
    return app_of({"api": agency}, **dependencies, **options)


async def create_thread(client, **options):
    return f"/api/threads/{(await client.post('/api/threads', **options)).json()['id']}"


def post_message(client, thread, message, stream=False, **options):
    return client.post(f"{thread}/messages", json={"message": message, "stream": stream}, **options)


def post_decision(client, run, verdict="approve", **options):
    body = {verdict: [approval["call_id"] for approval in run["approvals"]]}
    return client.post(f"/api/approvals/{run['run_id']}", json=body, **options)


class Refunds:
    """An agency whose `refund` tool records its calls, and blocks while `gate` is clear."""

    def __init__(self, store=None, needs_approval=False):
        self.orders, self.gate = [], asyncio.Event()
        self.gate.set()

        @function_tool(needs_approval=needs_approval)
        async def refund(order: int) -> str:
            self.orders.append(order)
            await self.gate.wait()
            return f"Refunded {order}."

        self.agency = Agency(Agent(name="A", tools=[refund]), store=store)


@pytest.mark.parametrize("stream", [False, True])
async def test_repeated_message_joins_first_run(store, stream):
    refunds = Refunds(store)
    refunds.gate.clear()
    first_app = build_app(refunds.agency)
    second_app = build_app(refunds.agency) if store else first_app
    with Script({"A": [call("refund", order=7), "Done."]}):
        async with in_process(first_app) as one, in_process(second_app) as two:
            thread = await create_thread(one)

            def send(client, message="Refund 7."):
                return asyncio.create_task(
                    post_message(client, thread, message, stream, headers=KEY)
                )

            requests = [send(one), send(two)]
            await until(lambda: refunds.orders)
            requests.append(send(two))
            conflict = await send(two, "Refund 8.")
            refunds.gate.set()
            responses = [*await asyncio.gather(*requests), await send(one)]
            history = (await one.get(thread)).json()
    assert (refunds.orders, conflict.status_code, len(history["runs"])) == ([7], 422, 1)
    assert len({response.text for response in responses}) == 1 and "Done." in responses[0].text


async def test_key_is_scoped_to_user_and_thread():
    with Script({"A": lambda request: "Hello."}):
        async with in_process(build_app(solo())) as client:
            run_ids = set()
            for user in ("ann", "ann", "bob"):
                thread = await create_thread(client, headers={"x-user": user})
                response = await post_message(client, thread, "Hi", headers=KEY | {"x-user": user})
                run_ids.add(response.json()["run_id"])
    assert len(run_ids) == 3


async def test_ag_ui_run_and_message_ids_are_idempotency_key():
    def build_body(run_id, text="Hi"):
        messages = [{"id": "m1", "role": "user", "content": text}]
        return {"threadId": "t", "runId": run_id, "messages": messages}

    with Script({"A": ["One.", "Two."]}) as script:
        async with in_process(build_app(solo())) as client:
            path = f"{await create_thread(client)}/ag-ui"
            bodies = [build_body("r1"), build_body("r1"), build_body("r1", "No"), build_body("r2")]
            responses = [await client.post(path, json=body) for body in bodies]
    assert [response.status_code for response in responses] == [200, 200, 422, 200]
    assert (responses[0].text, len(script.requests)) == (responses[1].text, 2)


async def test_repeated_decision_gets_run_and_other_decision_conflicts(store):
    refunds = Refunds(store, needs_approval=True)
    with Script({"A": [call("refund", order=7), "Done."]}):
        async with in_process(build_app(refunds.agency)) as client:
            run = (await post_message(client, await create_thread(client), "Refund 7.")).json()
            repeats = await asyncio.gather(*(post_decision(client, run) for _ in range(2)))
            rejection = await post_decision(client, run, "reject")
            other_operator = await post_decision(client, run, headers={"x-staff": "li"})
    assert [response.json()["answer"] for response in repeats] == ["Done.", "Done."]
    assert (rejection.status_code, other_operator.status_code, refunds.orders) == (409, 409, [7])


async def test_customer_message_leaves_runs_waiting_and_history_attributes_them(store):
    refunds = Refunds(store, needs_approval=True)
    replies = [call("refund", order=7), call("refund", order=8), "Welcome.", "Paid 7.", "Not 8."]
    with Script({"A": replies}):
        async with in_process(build_app(refunds.agency)) as client:
            thread = await create_thread(client)
            messages = ("Refund 7.", "Refund 8.", "Thanks")
            runs = [(await post_message(client, thread, each)).json() for each in messages]
            await post_decision(client, runs[0])
            await post_decision(client, runs[1], "reject")
            history = (await client.get(thread)).json()
    assert [run["status"] for run in runs] == ["waiting", "waiting", "completed"]
    assert refunds.orders == [7]
    entries_by_run = [
        [
            entry.get("text") or entry.get("tool") or entry["status"]
            for entry in history["messages"]
            if entry["run_id"] == run["run_id"]
        ]
        for run in runs
    ]
    assert entries_by_run == [
        ["Refund 7.", "refund", "succeeded", "Paid 7."],
        ["Refund 8.", "refund", "rejected", "Not 8."],
        ["Thanks", "Welcome."],
    ]


async def test_message_of_user_who_is_operator_declines_waiting_run():
    with Script({"A": [call("refund", order=7), "Fine."]}):
        app = start(Refunds(needs_approval=True).agency, return_app=True)
        async with in_process(app) as client:
            thread = await create_thread(client)
            for message in ("Refund 7.", "Never mind."):
                await post_message(client, thread, message)
            history = (await client.get(thread)).json()
    assert [run["status"] for run in history["runs"]] == ["cancelled", "completed"]
    [result] = [entry for entry in history["messages"] if entry["type"] == "result"]
    assert (result["status"], result["run_id"]) == ("rejected", history["runs"][0]["run_id"])


async def test_decision_after_deploy_removed_tool_is_conflict_that_names_it(new_store):
    url = new_store("sqlite")
    refunds = Refunds(url, needs_approval=True)
    with Script({"A": [call("refund", order=7), "Done."]}):
        async with (
            in_process(build_app(refunds.agency)) as old,
            in_process(build_app(Agency(Agent(name="A"), store=url))) as new,
        ):
            run = (await post_message(old, await create_thread(old), "Refund 7.")).json()
            refusal = await post_decision(new, run)
            assert (await post_decision(old, run)).json()["status"] == "completed"
    assert refusal.status_code == 409 and "refund" in refusal.json()["error"]


async def test_decision_after_deploy_changed_structure_is_conflict(new_store):
    url, refunds = new_store("sqlite"), Refunds(needs_approval=True)

    def build_client(first_member):
        members = [Agent(name=first_member), refunds.agency.agents["A"]]
        return in_process(build_app(Agency(SequentialWorkflow(members, name="Line"), store=url)))

    with Script({"A": [call("refund", order=7), "Done."], "Intake": ["Noted."]}):
        async with build_client("Intake") as old, build_client("Screening") as new:
            run = (await post_message(old, await create_thread(old), "Refund 7.")).json()
            refusal = await post_decision(new, run)
            assert (await post_decision(old, run)).json()["status"] == "completed"
    assert refusal.status_code == 409 and "Intake" in refusal.json()["error"]
    assert refunds.orders == [7]


@pytest.mark.parametrize("recipient_kind", ["delegate", "as_tool"])
async def test_failure_has_status_and_its_cause_reaches_only_operators(recipient_kind, monkeypatch):
    monkeypatch.setenv("APP_TOKEN", "token")
    ordinary_text = "Error: the warehouse could not answer. Use the depot."

    def check_stock() -> str:
        return ordinary_text

    a, b = Agent(name="A", tools=[check_stock]), Agent(name="B")
    if recipient_kind == "delegate":
        agency, ask = Agency(a, communication_flows=[a > b]), delegate("B", "Go")
    else:
        a = Agent(name="A", tools=[check_stock, b.as_tool("ask_b", "Asks B.")])
        agency, ask = Agency(a), call("ask_b", input="Go")
    replies = {"A": [call("check_stock"), ask, "Sorry."] * 5, "B": [http_error(400, "SECRET")] * 5}
    ag_ui_body = {"threadId": "t", "runId": "r"}
    ag_ui_body["messages"] = [{"id": "1", "role": "user", "content": "Hi"}]
    headers = {"x-api-key": "token"}
    with Script(replies):
        async with (
            in_process(build_app(agency, show_steps=True), headers=headers) as client,
            in_process(build_app(agency, enable_agui=True), headers=headers) as ag_ui,
        ):
            thread = await create_thread(client)
            responses = [
                await post_message(client, thread, "Hi", stream=True),
                await client.get(thread),
                await client.post("/api/get_response", json={"message": "Hi"}),
                await client.post("/api/get_response_stream", json={"message": "Hi"}),
                await client.post(f"{thread}/ag-ui", json=ag_ui_body),
                await ag_ui.post("/api/get_response_stream", json=ag_ui_body),
            ]
            record = await client.get(f"/api/runs/{responses[0].headers['x-run-id']}")
    for response in responses:
        assert "SECRET" not in response.text and ordinary_text in response.text
        assert 'status":"failed"' in response.text
    assert all(response.text.count("SUBAGENT_ERROR") == 1 for response in responses[-2:])
    results = [entry for entry in responses[1].json()["messages"] if entry["type"] == "result"]
    steps = [step for step in record.json()["steps"] if step["kind"] == "tool"]
    for each in (results, steps):
        assert [entry["status"] for entry in each] == ["succeeded", "failed"]
    assert "SECRET" in record.text


@pytest.mark.parametrize(
    ("kind", "durable"), [("memory", False), ("sqlite", False), ("postgres", True)]
)
async def test_stopped_answer_is_incomplete_in_stream_and_history(new_store, kind, durable):
    app = build_app(Agency(Agent(name="A"), store=new_store(kind)), durable_runs=durable)
    with PausingScript({"A": ["First this. Then that."]}):
        async with served(app) as client:
            thread = await create_thread(client)
            body = {"message": "Hi"}
            async with client.stream("POST", f"{thread}/messages", json=body) as response:
                events = []
                async for _, event, _ in frames(response):
                    events.append(event)
                    text = "".join(each.get("text", "") for each in events)
                    if event["type"] == "text" and text.strip() == "First this.":
                        await client.post(f"{thread}/runs/{response.headers['x-run-id']}/cancel")
            answer = (await client.get(thread)).json()["messages"][-1]
    assert [event["status"] for event in events if event["type"] == "said"] == ["incomplete"]
    assert (answer["text"].strip(), answer["status"]) == ("First this.", "incomplete")


async def test_client_config_applies_to_as_tool_agent():
    helper = Agent(name="B").as_tool("ask_b", "Asks B.")
    body = {"message": "Hi", "client_config": {"model": "gpt-4.1"}}
    with Script({"A": [call("ask_b", input="Go"), "Done."], "B": ["Here."]}) as script:
        await in_process(app_of(solo(helper))).post("/agency/get_response", json=body)
    assert [request.body["model"] for request in script.requests] == ["gpt-4.1"] * 3


async def test_retry_event_reaches_customer_without_provider_text():
    with Script({"A": [http_error(500, "SECRET"), "Hello."]}):
        async with in_process(build_app(solo())) as client:
            response = await post_message(client, await create_thread(client), "Hi", stream=True)
    assert "model_call_retry" in [event["type"] for _, event, _ in await all_frames(response)]
    assert "SECRET" not in response.text


async def test_stock_ag_ui_client_drops_withdrawn_message_on_kept_thread():
    replies = [["Adding.", call("add", a=1, b=2)], cut("It is thirty"), "It is 3."]
    with Script({"A": replies}):
        app = build_app(solo(add, fallback_models=["gpt-4.1"], retry_attempts=1), show_steps=True)
        async with served(app) as client:
            url = client.base_url.join(f"{await create_thread(client)}/ag-ui")
            [run] = await ag_ui_client(url, {"say": "Add"})
    contents = [each.get("content") or each["toolCalls"][0]["function"] for each in run["messages"]]
    function = {"name": "add", "arguments": '{"a": 1, "b": 2}'}
    assert contents == ["Add", "Adding.", function, "3", "It is 3."]
