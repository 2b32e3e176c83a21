"""Memory and autosaved runs follow a thread's deletion, its forks and replays of its runs."""

import asyncio
import re

import pytest

from agency_swarm import Agency, Agent, GuardrailFunctionOutput, SequentialWorkflow, input_guardrail
from agency_swarm.abilities import folder_for
from agency_swarm.testing import Recording, Reply, Script, call, delegate, replay
from ensemble import text_of
from support import until

SHAPES = ["entry", "delegate", "member", "nested run"]


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.setenv("WORKSPACE_DIR", str(tmp_path / "workspace"))
    return tmp_path / "workspace"


def build_agency(shape="entry", agent_options=None, **options):
    agent = Agent(name="A", persistent_memory=True, autosave=True, **agent_options or {})

    async def ask(text: str) -> str:
        return await agent.arun(text)

    lead = Agent(name="Lead", tools=[ask] if shape == "nested run" else [])
    if shape == "delegate":
        return Agency(lead, communication_flows=[lead > agent], **options)
    return Agency(
        {"entry": agent, "member": SequentialWorkflow([agent])}.get(shape, lead), **options
    )


def reply(request):
    if request.agent == "A" or request.results:
        return "Noted."
    if "ask" in request.tools:
        return call("ask", text=request.message)
    return delegate("A", request.message)


def read_workspace(workspace):
    return "".join(path.read_text() for path in workspace.rglob("*") if path.is_file())


def get_last_request_text(script):
    return text_of(script.requests_to("A")[-1])


def convert_to_version_1(workspace):
    """Version 1 wrote the same files, without the sources."""
    for path in [*workspace.rglob("MEMORY.md"), *workspace.rglob("runs/*.json")]:
        path.write_text(re.sub(r' <!-- at .*? -->|"source_ids":\[.*?\],', "", path.read_text()))


@pytest.mark.parametrize("shape", SHAPES)
async def test_delete_removes_only_that_threads_data(shape, store, workspace, talk):
    agency = build_agency(shape, store=store, name="desk")
    with Script({"*": reply}) as script:
        await talk(agency.thread("t1", user="u1"), "code-1234")
        await talk(agency.thread("t2", user="u1"), "oolong")
        await talk(agency.thread("t1", user="u2"), "sencha")
        await agency.thread("t1", user="u1").delete()
        await talk(agency.thread("t3", user="u1"), "Hello")
    assert "oolong" in get_last_request_text(script)
    stored_text = read_workspace(workspace)
    assert ("code-1234" in stored_text, "sencha" in stored_text) == (False, True)
    assert len([*folder_for("A", "u1", "desk").glob("runs/*.json")]) == 2


async def test_delete_finds_the_user_that_the_context_named(workspace):
    chat = build_agency().thread("t1")
    with Script({"*": reply}):
        await chat.get_response("code-1234", context_override={"user_id": "u1"})
    assert "code-1234" in (folder_for("A", "u1") / "MEMORY.md").read_text()
    await chat.delete()
    assert "code-1234" not in read_workspace(workspace)


async def test_delete_covers_the_turn_that_is_running(workspace):
    chat = build_agency().thread("t1", user="u1")
    with Script({"A": [Reply("Noted.", delay=0.05)]}) as script:
        turn = asyncio.create_task(chat.get_response("code-1234"))
        await until(lambda: script.requests)
        await asyncio.gather(chat.delete(), turn)
    assert "code-1234" not in read_workspace(workspace)


async def test_delete_keeps_another_unnamed_agencys_thread_of_the_same_id(workspace):
    with Script({"*": reply}):
        await build_agency("member").thread("t1", user="u1").get_response("oolong")
    await build_agency().thread("t1", user="u1").delete()
    assert "oolong" in (folder_for("A", "u1") / "MEMORY.md").read_text()


@pytest.mark.parametrize("shape", SHAPES[:3])
@pytest.mark.parametrize("operation", ["delete", "fork"])
async def test_version_1_entries_are_matched(shape, operation, store, workspace):
    agency = build_agency(shape, store=store)
    chat = agency.thread("t1", user="u1")
    with Script({"*": reply}) as script:
        await agency.thread("t0", user="u1").get_response("oolong")
        await chat.get_response("code-1234")
        convert_to_version_1(workspace)
        if operation == "fork":
            chat = await chat.fork("t2", at=0)
        else:
            await chat.delete()
            assert "code-1234" not in read_workspace(workspace)
        await chat.get_response("Hello")
    request_text = get_last_request_text(script)
    assert ("oolong" in request_text, "code-1234" in request_text) == (True, False)


@pytest.mark.parametrize("newline", [b"\n", b"\r\n"])
@pytest.mark.parametrize("has_ids", [True, False])
async def test_delete_keeps_what_was_written_by_hand(newline, has_ids, workspace):
    chat, path = build_agency().thread("t1", user="u1"), folder_for("A", "u1") / "MEMORY.md"
    with Script({"A": ["Noted.\n\nThanks.", "Hello."]}) as script:
        await chat.get_response("code-1234\n\nAnswered:\nmore")
        convert_to_version_1(workspace)
        entry = path.read_bytes() if has_ids else re.sub(rb" <!--.*-->", b"", path.read_bytes())
        before, after = b"\xef\xbb\xbf# Notes\nCaf\xe9 owner\n", b"\nNo nuts.\n\n## Diet\nVegan"
        path.write_bytes((before + entry + after).replace(b"\n", newline))
        await chat.delete()
        assert path.read_bytes() == (before + b"\n" + after).replace(b"\n", newline)
        await chat.get_response("Hi")
    assert all(text in get_last_request_text(script) for text in ("owner", "No nuts.", "Vegan"))


@pytest.mark.parametrize("shape", SHAPES)
async def test_fork_never_sees_discarded_turns(shape, new_store, talk):
    url = new_store("sqlite")
    chat = build_agency(shape, store=url).thread("t1", user="u1")
    with Script({"*": reply}) as script:
        await talk(chat, "oolong")
        fork_index = len(await chat.messages())
        await talk(chat, "code-1234")
        await (await chat.fork("t2", at=fork_index)).fork("t3")
        await (await chat.fork("t4")).fork("t5", at=fork_index)
        sees_code = {}
        for thread_id in ("t2", "t3", "t5", "t6"):
            await talk(build_agency(shape, store=url).thread(thread_id, user="u1"), "Hello")
            assert "oolong" in get_last_request_text(script)
            sees_code[thread_id] = "code-1234" in get_last_request_text(script)
    assert sees_code == {"t2": False, "t3": False, "t5": False, "t6": True}


async def test_deleting_a_fork_keeps_the_originals_entries(workspace):
    chat = build_agency().thread("t1", user="u1")
    with Script({"*": reply}):
        await chat.get_response("oolong")
        await (fork := await chat.fork("t2")).get_response("code-1234")
    await fork.delete()
    stored_text = (folder_for("A", "u1") / "MEMORY.md").read_text()
    assert ("oolong" in stored_text, "code-1234" in stored_text) == (True, False)
    assert [*workspace.glob("forks/*")] == []


async def test_fork_and_delete_write_nothing_by_default(workspace):
    chat = Agency(Agent(name="A")).thread("t1", user="u1")
    with Script({"*": reply}):
        await chat.get_response("Hello")
    await (await chat.fork("t2", at=0)).delete()
    assert not workspace.exists()


@pytest.mark.parametrize("shape", SHAPES[:3])
async def test_replay_sees_only_earlier_entries(shape):
    agency = build_agency(shape)
    with Script({"A": ["earlier-1", "recorded-2", "later-3", "Again."], "*": reply}) as script:
        results = [await agency.thread(f"t{n}", user="u1").get_response("Hi") for n in range(3)]
        await replay(agency, await Recording.of(agency, results[1].run_id))
    assert re.findall(r"(?:earlier|recorded|later)-\d", get_last_request_text(script)) == [
        "earlier-1"
    ]


async def test_search_memory_hides_what_the_preload_hides(workspace):
    agency = build_agency()
    chat = agency.thread("t1", user="u1")
    search = [call("search_memory", query="locker"), lambda request: request.results[0]]
    with Script({"A": ["Noted.", "locker code-1234", *search, *search]}):
        await agency.thread("t0", user="u1").get_response("My locker is blue. " + "x " * 9000)
        result = await chat.get_response("Which locker?")
        forked = await (await chat.fork("t2", at=0)).get_response("Which locker?")
        replayed = await replay(agency, await Recording.of(agency, result.run_id))
    assert ("blue" in forked.final_output, "code-1234" in forked.final_output) == (True, False)
    assert "code-1234" not in replayed.final_output


@pytest.mark.parametrize("shape", SHAPES[:3])
@pytest.mark.parametrize("raises", [False, True])
async def test_refused_message_is_never_remembered(shape, raises, talk):
    @input_guardrail
    def refuse_passwords(ctx, agent, text):
        return GuardrailFunctionOutput("No passwords.", "hunter2" in str(text))

    options = {"input_guardrails": [refuse_passwords], "raise_input_guardrail_error": raises}
    agency = build_agency(shape, options)
    with Script({"*": reply}) as script:
        await asyncio.gather(
            talk(agency.thread("t1", user="u1"), "hunter2"), return_exceptions=True
        )
        await talk(agency.thread("t2", user="u1"), "Hello")
    assert "hunter2" not in get_last_request_text(script)
    assert (folder_for("A", "u1") / "MEMORY.md").read_text().count("Asked:") == 1
