import pytest

from agency_swarm import Agency, Agent, AgentLoader, RunError
from agency_swarm.testing import Script, call, delegate


def write(folder, name, front, body="Body."):
    (folder / name).mkdir(parents=True)
    (folder / name / "SKILL.md").write_text(f"---\n{front}\n---\n{body}\n", "utf-8")
    return folder / name


def results_of(folder, *calls):
    with Script({"A": [list(calls), "Done."]}) as script:
        Agent(name="A", skills_dir=folder).run("Hi")
    return script.requests[1].results


def read(path, page=1):
    return call("read_skill_file", skill="tea", path=path, page=page)


async def test_a_delegate_gets_the_skills_that_match_its_task(tmp_path, talk, caplog):
    old, new = tmp_path / "old", tmp_path / "new"
    write(old, "tea", "description: Brew green tea", "Boil it.")
    write(new, "x", "name: tea\ndescription: Use when: you brew green tea", "Use 80 °C.")
    write(new, "tax", "description: >\n  File a\n  tax return", "Keep receipts.")
    write(new, "broken", "description: [")
    a, b = Agent(name="A"), Agent(name="B", skills_dir=[old, tmp_path / "missing", str(new)])
    replies = {"A": [delegate("B", "How do I brew green tea?"), "a"], "B": ["b"]}
    with Script(replies) as script:
        await talk(Agency(a, communication_flows=[a > b]), "File a tax return")
    told = script.requests_to("B")[0].instructions
    assert told.endswith("- tax: File a tax return\n\n# Skill: tea\n\nUse 80 °C.")
    assert "Boil" not in told
    assert ("missing" in caplog.text, "broken" in caplog.text) == (True, True)


@pytest.mark.parametrize(("others", "matches"), [(10, True), (11, False)])
def test_a_match_needs_a_cosine_of_three_tenths(tmp_path, others, matches):
    write(tmp_path, "tea", "description: Tea")
    with Script({"A": ["a"]}) as script:
        Agent(name="A", skills_dir=tmp_path).run(" ".join(["tea!", *map(str, range(others))]))
    assert ("Body." in script.requests[0].instructions) is matches


def test_the_model_loads_a_skill_by_name_and_reads_the_files_beside_it(tmp_path):
    folder = write(tmp_path, "tea", "description: Brew")
    (folder / "notes").mkdir()
    (folder / "notes" / "long.md").write_text("a" * 50_000 + "end")
    loaded, page, unknown = results_of(
        tmp_path,
        call("load_skill", name="tea"),
        read("notes/long.md", 2),
        call("load_skill", name="brew"),
    )
    assert loaded == "# Skill: tea\n\nBody.\n\nIts files, for read_skill_file: notes/long.md"
    assert page == "end\n[Page 2 of 2]"
    assert unknown.endswith("- tea: Brew")


def test_nothing_outside_the_skills_folder_or_hidden_in_it_is_read(tmp_path):
    folder, secret = write(tmp_path / "skills", "tea", "name: tea"), tmp_path / "secret.txt"
    for file in (secret, folder / ".env"):
        file.write_text("swordfish")
    (folder / "link.txt").symlink_to(secret)
    (folder / "loop").symlink_to(folder / "loop")
    paths = ["../../secret.txt", str(secret), "link.txt", ".env", "loop", "", "a\0b"]
    results = results_of(folder.parent, *map(read, paths))
    assert [result.startswith("Error: tea has no text file") for result in results] == [True] * 7


def test_a_tool_of_the_same_name_is_not_silently_replaced(tmp_path):
    def load_skill() -> None: ...

    write(tmp_path, "tea", "description: Brew")
    with Script({}), pytest.raises(RunError, match="Rename the tool"):
        Agent(name="A", skills_dir=tmp_path, tools=[load_skill]).run("Hi")


def test_many_skills_are_listed_by_name_and_few_are_shown_whole(tmp_path):
    for n in range(120):
        write(tmp_path / "skills", f"s{n}", f"description: {'Brew tea well. ' * 15}")
    (tmp_path / "a.yaml").write_text("agents: [{name: A, skills_dir: skills}]")
    (agent,) = AgentLoader().load_agents_from_yaml(tmp_path / "a.yaml")
    with Script({"A": ["a"]}) as script:
        agent.run("Brew tea")
    told = script.requests[0].instructions
    assert ("s119" in told, told.count("Body."), len(told) < 2000) == (True, 5, True)
