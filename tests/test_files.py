import asyncio
import os
import shutil
import time

import pytest
from agents import UserError

from agency_swarm import (
    Agency,
    Agent,
    CodeInterpreterTool,
    FileSearchTool,
    FileSyncError,
    Handoff,
    WebSearchTool,
)
from agency_swarm.testing import Provider, Script, transfer
from agency_swarm.utils.citation_extractor import (
    display_citations,
    extract_direct_file_citations_from_history,
    extract_vector_store_citations,
    extract_web_search_sources,
)
from file_service import FileService
from support import solo


@pytest.fixture
def service(monkeypatch):
    with FileService().serving() as service:
        monkeypatch.setenv("OPENAI_BASE_URL", service.url)
        monkeypatch.setenv("OPENAI_API_KEY", "key")
        yield service


@pytest.fixture
def docs(tmp_path):
    folder = tmp_path / "docs"
    (folder / "nested").mkdir(parents=True)
    for name in ("a.md", "b.v2.PDF", "c.txt", "sales.csv", ".DS_Store", "Thumbs.db", "~$d.docx"):
        (folder / name).write_text(name)
    return folder


def local(docs, pattern):
    (path,) = docs.parent.glob(f"docs*/{pattern}")
    return path


def hosted(service):
    return {tool["type"]: tool for tool in service.script.requests[-1].body["tools"]}


async def test_a_folder_is_uploaded_once_at_first_use_however_many_ask(talk, service, docs):
    agencies = [solo(files_folder=docs, include_search_results=True) for _ in range(3)]
    assert service.calls == []

    await asyncio.gather(*(talk(agency, "go") for agency in agencies))

    (store,) = service.stores
    ids = {file["filename"]: id for id, file in service.files.items()}
    assert (len(service.files), service.searchable()) == (4, ["a.md", "b.v2.PDF", "c.txt"])
    assert (docs.with_name(f"docs_{store}") / f"b.v2_{ids['b.v2.pdf']}.PDF").is_file()
    assert hosted(service)["file_search"]["vector_store_ids"] == [store]
    assert hosted(service)["code_interpreter"]["container"]["file_ids"] == [ids["sales.csv"]]
    assert "file_search_call.results" in service.script.requests[-1].body["include"]
    service.calls.clear()
    await talk(solo(files_folder=docs), "again")
    assert service.calls == ["POST /v1/responses"]


def test_changes_are_synced_and_nobody_elses_file_is_touched(service, docs):
    asyncio.run(solo(files_folder=docs).arun("go"))
    (store,) = service.stores.values()
    theirs = service.add_file("theirs.md", b"theirs")
    store[theirs] = {"id": theirs, "status": "completed"}
    unchanged = local(docs, "c_*")

    local(docs, "a_*").write_text("edit")
    local(docs, "sales_*").write_text("more sales")
    local(docs, "b.v2_*").unlink()
    os.utime(unchanged, (time.time() + 60,) * 2)
    asyncio.run(solo(files_folder=docs).arun("go"))

    assert service.searchable() == ["c.txt", "edit", "theirs"]
    assert not [each for each in service.calls if each.startswith("DELETE /v1/files")]
    (code_file,) = hosted(service)["code_interpreter"]["container"]["file_ids"]
    assert service.files[code_file]["text"] == "more sales"
    assert unchanged.exists()


def test_a_folder_from_another_account_is_uploaded_afresh(service, tmp_path):
    folder = tmp_path / f"docs_vs_{'0' * 20}"
    folder.mkdir()
    (folder / f"a_file-{'0' * 20}.md").write_text("a")
    solo(files_folder=tmp_path / "docs").run("go")
    assert service.searchable() == ["a"]
    assert local(folder, "a_*").name == f"a_{next(iter(service.files))}.md"


@pytest.mark.parametrize(("text", "reason"), [("", "is empty"), ("corrupt", "not be parsed")])
def test_a_bad_file_is_named_and_the_rest_are_not_uploaded_again(service, docs, text, reason):
    (docs / "bad.txt").write_text(text)
    agency = solo(files_folder=docs)
    with pytest.raises(FileSyncError, match=f"bad.txt .*{reason}"):
        agency.run("go")
    local(docs, "bad*").unlink()
    service.calls.clear()
    agency.run("go")
    assert service.searchable() == ["a.md", "b.v2.PDF", "c.txt"]
    assert "POST /v1/files" not in service.calls


def test_a_file_of_an_unknown_kind_is_refused_at_construction(docs):
    (docs / "song.mp3").write_text("x")
    with pytest.raises(UserError, match=r"song\.mp3"):
        Agent(name="A", files_folder=docs)


def test_a_dry_run_or_a_script_uploads_and_renames_nothing(service, docs, monkeypatch):
    with Script({"A": ["ok"]}):
        solo(files_folder=docs).run("go")
    monkeypatch.setenv("DRY_RUN", "True")
    solo(files_folder=docs).run("go")
    assert (service.calls, (docs / "a.md").exists()) == (["POST /v1/responses"], True)


def test_shared_files_extend_an_agents_own_tools_without_changing_them(service, docs):
    search = FileSearchTool(["vs_own"], max_num_results=3)
    container = {"type": "auto", "file_ids": ["file-own"]}
    code = CodeInterpreterTool({"type": "code_interpreter", "container": container})
    Agency(Agent(name="A", tools=[search, code]), shared_files_folder=docs).run("go")

    tools = hosted(service)
    assert tools["file_search"]["vector_store_ids"] == ["vs_own", *service.stores]
    assert tools["file_search"]["max_num_results"] == 3
    assert len(tools["code_interpreter"]["container"]["file_ids"]) == 2
    assert (search.vector_store_ids, container["file_ids"]) == (["vs_own"], ["file-own"])


def test_upload_file_adds_to_the_folder_and_replaces_its_namesake(service, tmp_path):
    agent, note = Agent(name="A", files_folder=tmp_path / "docs"), tmp_path / "note.md"
    for text in ("first", "second"):
        note.write_text(text)
        assert service.files[agent.upload_file(note)]["text"] == text
    assert agent.upload_file(note, include_in_vector_store=False) in service.files
    agent.run("go")
    assert service.searchable() == ["second"]
    assert "file_search" in hosted(service)


async def test_file_ids_are_attached_by_kind_and_code_files_last_one_run(talk, service):
    pdf, image, table = map(service.add_file, ("a.PDF", "b.png", "c.csv"))
    agency = solo()

    await talk(agency, "Look", file_ids=[pdf, image, table])
    assert hosted(service)["code_interpreter"]["container"]["file_ids"] == [table]
    await talk(agency, "More")

    first, second = (request.items[0]["content"] for request in service.script.requests)
    assert second == [
        {"type": "input_text", "text": "Look"},
        {"type": "input_file", "file_id": pdf},
        {"type": "input_image", "file_id": image, "detail": "auto"},
    ]
    assert first[:3] == second and "c.csv" in first[3]["text"]
    assert hosted(service) == {}


async def test_a_bad_file_id_is_refused_before_anything_is_stored(talk, service):
    agency = solo()
    with pytest.raises(ValueError, match="no file 'file-gone'"):
        await talk(agency, "Look", file_ids=["file-gone"])
    with pytest.raises(UserError, match=r"main\.go"):
        await talk(agency, "Look", file_ids=[service.add_file("main.go")])
    with pytest.raises(TypeError, match="file_ids"):
        await talk(agency, "Look", message_files=["file-1"])
    assert await agency.messages() == []


async def test_citations_and_sources_can_be_listed(talk, capsys):
    hit = {"file_id": "file-1", "text": "Tea\x1b[2J\nleaves"}
    source = {"type": "url", "url": "https://example.com/tea"}
    note = {"type": "file_citation", "file_id": "file-1", "filename": "tea.md", "index": 3}
    text = {"type": "output_text", "text": "Tea.", "annotations": [note]}
    reply = [
        {"type": "file_search_call", "id": "fs_1", "queries": ["tea"], "results": [hit]},
        {"type": "web_search_call", "action": {"type": "search", "sources": [source, source]}},
        {"type": "message", "role": "assistant", "content": [text]},
    ]
    agency = solo(WebSearchTool(), FileSearchTool(["vs_1"]))
    with Script({"A": [reply]}):
        result = await talk(agency, "Tea?")

    found = extract_vector_store_citations(result)
    assert found == [hit | {"method": "vector_store", "tool_call_id": "fs_1"}]
    assert extract_web_search_sources(result) == [source["url"]]
    cited = extract_direct_file_citations_from_history(await agency.messages())
    assert [citation["filename"] for citation in cited] == ["tea.md"]
    assert (display_citations([*found, *cited]), display_citations([])) == (True, False)
    assert "1. file-1 Tea\ufffd[2J leaves\n2. tea.md\n" in capsys.readouterr().out


def test_a_deployed_copy_uploads_nothing(service, docs, tmp_path):
    solo(files_folder=docs).run("go")
    synced = local(docs, "a_*").parent
    copy = shutil.copytree(synced, tmp_path / "replica" / synced.name)
    for file in copy.iterdir():
        os.utime(file, (time.time() + 60,) * 2)
    service.calls.clear()
    solo(files_folder=tmp_path / "replica" / "docs").run("go")
    assert {each.split()[0] for each in service.calls[:-1]} == {"GET"}


@pytest.mark.parametrize("where", ["the renamed folder", "the old folder name"])
def test_a_file_saved_under_its_old_name_replaces_the_old_version(service, docs, where):
    solo(files_folder=docs).run("go")
    folder = local(docs, "a_*").parent if where == "the renamed folder" else docs
    folder.mkdir(exist_ok=True)
    for name in ("a.md", "new.md"):
        (folder / name).write_text(f"fresh {name}")
    solo(files_folder=docs).run("go")
    assert service.searchable() == ["b.v2.PDF", "c.txt", "fresh a.md", "fresh new.md"]


def test_a_folder_inside_a_renamed_one_is_still_found(service, docs):
    (docs / "nested" / "own.csv").write_text("own")
    for _ in range(2):
        Agency(Agent(name="A", files_folder=docs / "nested"), shared_files_folder=docs).run("go")
        assert len(hosted(service)["code_interpreter"]["container"]["file_ids"]) == 2


@pytest.mark.parametrize("api", ["chat", "responses"])
async def test_shared_files_never_go_to_another_server(service, docs, api):
    with Provider({"*": [transfer("Expert")]}).serving() as other:
        clerk = Agent(name="Clerk", model="m", llm_base_url=other.url, llm_api=api)
        flows = [(clerk, Agent(name="Expert"), Handoff)]
        await Agency(clerk, communication_flows=flows, shared_files_folder=docs).arun("go")
    assert (other.requests[0].tools, other.refusals) == (["transfer_to_Expert"], [])
    assert hosted(service)["file_search"]["vector_store_ids"] == [*service.stores]


def test_a_model_with_no_hosted_tools_cannot_have_a_folder(docs):
    with pytest.raises(ValueError, match="hosted tools"):
        Agent(name="A", llm_base_url="http://127.0.0.1:9/v1", files_folder=docs)


def test_an_empty_folder_needs_no_openai_account(tmp_path):
    with Provider({"*": ["ok"]}).serving() as other:
        agent = Agent(name="A", llm_base_url=other.url, files_folder=tmp_path)
        assert Agency(agent, shared_files_folder=tmp_path).run("go") == "ok"


async def test_a_handoff_target_gets_the_messages_code_files(service):
    service.script = Script({"*": [transfer("B"), "ok"]})
    a, table = Agent(name="A"), service.add_file("c.csv")
    agency = Agency(a, communication_flows=[(a, Agent(name="B"), Handoff)])
    await agency.get_response("Look", file_ids=[table])
    assert hosted(service)["code_interpreter"]["container"]["file_ids"] == [table]
