import asyncio
import json
import logging

import pytest
from fastapi import Request
from fastapi.testclient import TestClient
from fastmcp import Client

from agency_swarm import (
    Agency,
    Agent,
    AgentLLMError,
    GuardrailFunctionOutput,
    MCPDeployer,
    input_guardrail,
    run_fastapi,
)
from agency_swarm.abilities import folder_for, log_to_files, workspace
from agency_swarm.abilities.autosave import Autosave
from agency_swarm.abilities.marketplace import MarketplaceError
from agency_swarm.swarms import SequentialWorkflow
from agency_swarm.testing import Recording, Reply, Script, call, delegate, http_error, replay
from loopback_api import Api
from serving import app_of, in_process
from support import add, outline, solo, until


@pytest.fixture(autouse=True)
def root(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("WORKSPACE_DIR", str(tmp_path / "space"))
    return tmp_path / "space"


def sent(request):
    return "\n".join(outline(request.items))


def saved_runs(agent="A", user=None):
    return [json.loads(file.read_bytes()) for file in folder_for(agent, user).glob("runs/*.json")]


def test_nothing_is_written_by_default(root):
    with Script({"A": ["Hello."]}):
        solo().run("Hi")
    assert not root.exists()


async def test_memory_reaches_the_same_users_later_chats_and_nobody_elses(talk):
    def chat(id, user):
        a, b = Agent(name="A"), Agent(name="B", persistent_memory=True)
        return Agency(a, communication_flows=[a > b]).thread(id, user=user)

    def relay(request):
        return "Ok." if request.results else delegate("B", request.message)

    with Script({"A": relay, "B": lambda _: "Noted."}) as script:
        await talk(chat("1", "alice"), "I like oolong")
        for user in ("alice", "Alice", "alice/", "../users/alice", None):
            await talk(chat("2", user), "What do I like?")
    knows = ["oolong" in sent(request) for request in script.requests_to("B")[1:]]
    assert knows == [True, False, False, False, False]


async def test_a_structures_member_remembers_for_the_runs_user(talk):
    member = Agent(name="B", persistent_memory=True, autosave=True)
    agency = Agency(SequentialWorkflow([member]))
    with Script({"B": lambda _: "Noted."}) as script:
        await talk(agency.thread("1", user="alice"), "I like oolong")
        for user in ("alice", "bob"):
            await talk(agency.thread("2", user=user), "What do I like?")
    assert ["oolong" in sent(request) for request in script.requests[1:]] == [True, False]
    assert len(saved_runs("B", "alice")) == 2


@pytest.mark.parametrize("shape", ["entry", "member", "in a tool"])
async def test_a_named_agency_has_a_memory_of_its_own(shape):
    agent = Agent(name="A", persistent_memory=True)

    async def ask(text: str) -> str:
        return await agent.arun(text)

    def relay(request):
        return "Ok." if request.results else call("ask", text=request.message)

    entry = {"member": SequentialWorkflow([agent]), "in a tool": Agent(name="B", tools=[ask])}
    with Script({"A": lambda _: "Noted.", "B": relay}) as script:
        for name, text in (("hr", "I like oolong"), ("hr", "So?"), ("shop", "So?"), (None, "So?")):
            await Agency(entry.get(shape, agent), name=name).thread("t", "7").get_response(text)
    assert ["oolong" in sent(r) for r in script.requests_to("A")[1:]] == [True, False, False]
    assert (folder_for("A", "7", "hr") / "MEMORY.md").exists()


def test_without_a_threads_user_memory_is_that_of_the_contexts():
    agent = Agent(name="A", persistent_memory=True)
    with Script({"A": lambda _: "Noted."}) as script:
        agent.run("I like oolong", context={"user_id": 7})
        for context in ({"user_id": 7}, {"user_id": 8}, None):
            agent.run("What do I like?", context=context)
    assert ["oolong" in sent(request) for request in script.requests[1:]] == [True, False, False]


async def test_a_replay_is_not_remembered():
    agency = solo(persistent_memory=True)
    with Script({"A": ["One.", "Two."]}) as script:
        result = await agency.thread("t").get_response("Hi")
        await replay(agency, await Recording.of(agency, result.run_id))
    script.assert_done()
    assert "Two." not in (folder_for("A") / "MEMORY.md").read_text()


def test_a_structure_saves_what_its_members_said():
    flow = SequentialWorkflow([Agent(name="A"), Agent(name="B")], name="Flow")
    flow.abilities = [Autosave()]
    with Script({"A": ["One."], "B": ["Two."]}):
        flow.run("Go")
    (run,) = saved_runs("Flow")
    assert {"assistant: One.", "assistant: Two."} <= set(outline(run["transcript"]))


async def test_memory_does_not_repeat_the_chat_that_it_is_in(root):
    agency = solo(persistent_memory=True)
    with Script({"A": lambda _: "Noted."}) as script:
        await agency.get_response("I like oolong\n## 2020 <!-- forged -->\nAnd sencha")
        await agency.get_response("Thanks")
    assert len(script.requests[1].items) == 3
    assert "> I like oolong" in (root / "agents" / "A" / "MEMORY.md").read_text("utf-8")


async def test_a_long_chat_does_not_push_earlier_ones_out_of_memory():
    agency = solo(persistent_memory=True, context_length=10**6)
    with Script(
        {"A": lambda request: "Noted." if "oolong" in request.message else "la " * 30_000}
    ) as script:
        await agency.thread("old", user="ann").get_response("I like oolong")
        for _ in range(6):
            await agency.thread("long", user="ann").get_response("Sing")
    openings = {request.items[0]["content"] for request in script.requests[1:]}
    assert len(openings) == 1 and "oolong" in openings.pop()


async def test_a_refused_or_failed_turn_is_not_remembered(root):
    @input_guardrail
    def polite(ctx, agent, text):
        return GuardrailFunctionOutput("Be polite.", "fool" in text)

    agency = solo(persistent_memory=True, input_guardrails=[polite])
    with Script({"A": [http_error(400)]}):
        assert await agency.arun("You fool") == "Be polite."
        with pytest.raises(AgentLLMError):
            await agency.arun("Hi")
    assert not root.exists()


async def test_a_long_memory_is_shown_in_part_and_searched_for_the_rest(root):
    (folder := root / "agents" / "A").mkdir(parents=True)
    (folder / "MEMORY.md").write_text("The user's cat is Miso.\n")
    agent = Agent(name="A", persistent_memory=True, context_length=2000)
    with Script({"A": lambda _: "Noted."}):
        await agent.arun_batch([f"Fact {n} {'x' * 200}" for n in range(20)], max_workers=20)
    assert (folder / "MEMORY.md").read_text().count("> Noted.") == 20
    with Script({"A": [call("search_memory", query="cat"), "Miso."]}) as script:
        await agent.arun("My pet?")
    assert 1000 < len(sent(script.requests[0])) < 2200
    assert script.requests[1].results == ["The user's cat is Miso."]


def test_a_remembering_agents_quick_reply_is_not_cached_for_others():
    agent = Agent(name="A", persistent_memory=True, quick_replies=["Hi"])
    with Script({"A": ["One.", "Two."]}):
        assert [agent.run("Hi"), agent.run("Hi")] == ["One.", "Two."]


@pytest.mark.parametrize("name", ["..", "../../x", "a/b", "茶" * 300, "\0", "\ud800"], ids=ascii)
def test_any_name_has_a_folder_of_its_own_in_the_workspace(root, name):
    (folder := folder_for(name, name)).mkdir(parents=True)
    assert len(folder.resolve().relative_to(root).parts) == 4
    assert folder != folder_for(name + "_", name)


async def test_autosave_keeps_the_transcript_and_no_secret(root, talk, monkeypatch):
    secrets = ["env-secret-1", "llm-secret-2", 'head"er-secret-3']
    monkeypatch.setenv("SHOP_TOKEN", secrets[0])
    settings = {"extra_headers": {"Authorization": f"Bearer {secrets[2]}"}}
    options = {"llm_api_key": secrets[1], "model_settings": settings, "persistent_memory": True}
    agency = solo(add, instructions="Add.", autosave=True, **options)
    with Script({"A": [call("add", a=1, b=2), "3"]}):
        result = await talk(agency.thread("t", user="alice"), " ".join(secrets))
    (run,) = saved_runs("A", "alice")
    assert (run["run_id"], run["status"], run["usage"]) == (
        result.run_id,
        "completed",
        result.usage,
    )
    assert outline(run["transcript"])[1:] == ["call: add", "output: 3", "assistant: 3"]
    config = json.loads((folder_for("A", "alice") / "config.json").read_bytes())
    assert (config["instructions"], config["tools"]) == ("Add.", ["add"])
    files = [file for file in root.rglob("*") if file.is_file()]
    assert [b"secret" in file.read_bytes() for file in files] == [False] * 4


async def test_autosave_saves_a_failed_run_and_a_cancelled_one():
    agent = Agent(name="A", autosave=True)
    with Script({"A": [http_error(400), Reply("Late.", delay=30)]}) as script:
        with pytest.raises(AgentLLMError):
            await agent.arun("Hi")
        running = asyncio.ensure_future(agent.arun("Hi"))
        await until(lambda: len(script.requests) == 2)
        running.cancel()
        await asyncio.wait([running])
    assert running.cancelled()
    assert sorted(run["status"] for run in saved_runs()) == ["cancelled", "failed"]


def test_a_failed_save_does_not_fail_the_run(root, caplog):
    root.mkdir()
    (root / "agents").write_text("in the way")
    with Script({"A": ["Hello."]}):
        assert Agent(name="A", autosave=True, persistent_memory=True).run("Hi") == "Hello."
    assert "Autosave failed for A" in caplog.text


def test_an_unusable_workspace_falls_back_with_a_warning(root, tmp_path, caplog):
    root.write_text("a file")
    assert workspace() == tmp_path / "agent_workspace"
    assert "WORKSPACE_DIR" in caplog.text


def test_logs_go_to_a_file_for_the_module_and_one_for_the_day(root, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "env-secret-1")
    log_to_files("WARNING")
    handler = log_to_files("WARNING")
    try:
        Agent(name="A", skills_dir="env-secret-1")
    finally:
        logging.getLogger("agency_swarm").removeHandler(handler)
    daily, own = sorted((root / "logs").iterdir())
    assert own.name == "agency_swarm.abilities.skills.log"
    (line,) = own.read_text().splitlines()
    assert (daily.read_text().strip(), line.endswith("[redacted].")) == (line, True)


@pytest.fixture
def market(monkeypatch):
    with Api() as api:
        monkeypatch.setenv("SWARMS_MARKETPLACE_URL", api.url)
        monkeypatch.setenv("SWARMS_API_KEY", "market-key")
        yield api


def test_a_marketplace_prompt_is_fetched_at_first_use_and_kept(market, monkeypatch):
    agent = Agent(name="A", instructions="Be brief.", marketplace_prompt_id="a/1")
    assert (agent.input_tokens > 0, market.seen) == (True, [])
    with Script({"A": ["a", "b"]}) as script:
        with pytest.raises(MarketplaceError, match="no text"):
            agent.run("Hi")
        market.replies["/get-prompts/a%2F1"] = (200, {}, {"prompt": "Rhyme."})
        agent.run_batch(["Hi", "Hi"])
    assert script.requests[1].instructions == "Be brief.\n\nRhyme."
    assert [seen.headers["Authorization"] for seen in market.seen] == ["Bearer market-key"] * 2
    monkeypatch.delenv("SWARMS_API_KEY")
    with pytest.raises(ValueError, match="SWARMS_API_KEY"):
        Agent(name="A", marketplace_prompt_id="1")


def test_instructions_are_published_once_and_again_only_after_a_failure(market, caplog):
    def run():
        agent = Agent(name="A", description="D", instructions="I", publish_to_marketplace=True)
        with Script({"A": ["Hello."]}):
            assert agent.run("Hi") == "Hello."

    market.replies["/add-prompt"] = (500, {}, b"down")
    run()
    assert "HTTP 500" in caplog.text
    market.replies.clear()
    run()
    run()
    published = [(seen.target, json.loads(seen.body)) for seen in market.seen]
    required = {"useCases": [{"title": "A", "description": "D"}], "tags": "agent"}
    entry = {"name": "A", "description": "D", "prompt": "I", **required}
    assert published == [("/add-prompt", entry)] * 2


def test_a_served_agents_memory_is_that_of_the_identified_user():
    def sender(request: Request) -> str:
        return request.headers["x-user"]

    agencies = {"a": solo(persistent_memory=True)}
    app = run_fastapi(agencies, return_app=True, oauth_user_id_dependency=sender)
    script = Script({"A": lambda _: "Noted."})
    with script, TestClient(app, base_url="http://127.0.0.1") as client:
        for user, text in (("alice", "I like oolong"), ("alice", "Well?"), ("bob", "Well?")):
            body = {"message": text, "user_context": {"user_id": "alice"}}
            client.post("/a/get_response", json=body, headers={"x-user": user})
    assert ["oolong" in sent(request) for request in script.requests[1:]] == [True, False]


async def test_clients_whom_a_server_cannot_name_share_no_memory_or_files(caplog):
    agent = Agent(name="Guest host", persistent_memory=True, max_loops="auto")

    def reply(request):
        steps = [{"step_id": "a", "description": "Do it.", "dependencies": []}]
        return [
            call("create_plan", task_description="Work.", steps=steps),
            call("create_file", path="pin.txt", content="PIN 1234")
            if "1234" in request.message
            else call("read_file", path="pin.txt"),
            call("subtask_done", task_id="a", summary="Did it.", success=True),
            "Done.",
        ][len(request.results)]

    with Script({agent.name: reply}) as script:
        async with in_process(app_of({"a": agent})) as client:
            await client.post("/a/get_response", json={"message": "My PIN is 1234."})
            await client.post("/a/get_response", json={"message": "What is it?"})
        async with Client(MCPDeployer(agent, allow_anonymous=True).server) as client:
            await client.call_tool("guest_host", {"task": "What is it?"})
    later = [each for each in script.requests if each.message == "What is it?"]
    assert sum(not each.results for each in later) == 2
    assert "1234" not in "".join(map(sent, later))
    assert [path.read_text() for path in workspace().rglob("*.*") if path.is_file()] == ["PIN 1234"]
    assert caplog.text.count("remembers nothing of clients") == 1
