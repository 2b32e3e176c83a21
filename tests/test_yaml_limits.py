"""Every YAML entry point rejects documents that expand or nest past the limits."""

from pathlib import Path

import pytest

from agency_swarm import Agent, AgentLoader, ToolFactory


def build_nested_aliases(leaf, level_count):
    value = f"&a0 {leaf}"
    for level in range(level_count):
        value = f"&a{level + 1} [{value}{f', *a{level}' * 9}]"
    return value


MERGES = ", ".join(f"&m{n + 1} {{<<: [*m{n}, *m{n}]}}" for n in range(20))
CHAIN = ", ".join(f"&c{n + 1} [*c{n}]" for n in range(250))
INVALID_VALUES = {
    "text": (build_nested_aliases("x" * 100, 5), "aliases expand to more than 1,000,000"),
    "empty lists": (build_nested_aliases("[]", 6), "aliases expand"),
    "merge keys": (f"[&m0 {{a: 1}}, {MERGES}]", "aliases expand"),
    "recursion": ("&a [*a]", "inside its own anchor"),
    "nesting": ("[" * 500 + "]" * 500, "more than 200 levels"),
    "nesting by aliases": (f"[&c0 [], {CHAIN}]", "more than 200 levels"),
}
each_invalid_value = pytest.mark.parametrize(
    ("value", "message"), INVALID_VALUES.values(), ids=INVALID_VALUES
)


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@each_invalid_value
def test_agent_files_are_rejected(value, message):
    Path("agents.yaml").write_text(f"agents:\n  - name: A\n    description: {value}\n")
    Path("agent.md").write_text(f"---\ndescription: {value}\n---\nHelp.\n")
    with pytest.raises(ValueError, match=f"agents.yaml.*{message}"):
        AgentLoader().load_agents_from_yaml("agents.yaml")
    with pytest.raises(ValueError, match=f"agent.md.*{message}"):
        AgentLoader().load_agents_from_markdown("agent.md")


@each_invalid_value
def test_openapi_document_is_rejected(value, message):
    with pytest.raises(ValueError, match=message):
        ToolFactory.from_openapi_schema(f"openapi: 3.1.0\npaths: {value}\n")


def test_deeply_nested_json_openapi_document_is_rejected():
    with pytest.raises(ValueError, match="nested too deeply"):
        ToolFactory.from_openapi_schema("[" * 1_000_000)


@each_invalid_value
def test_skill_is_skipped_with_a_warning(value, message, tmp_path, caplog):
    Path("tea").mkdir()
    Path("tea/SKILL.md").write_text(f"---\ndescription: {value}\n---\nBrew it.\n")
    Agent(name="A", skills_dir=tmp_path)
    assert "SKILL.md is skipped" in caplog.text and message in caplog.text


def test_agents_can_share_a_long_value_through_an_alias():
    instructions = "Be brief. " * 2000 + "End."
    entries = [f"  - {{name: A{n}, instructions: *shared}}\n" for n in range(60)]
    first_entry = f"  - {{name: First, instructions: &shared {instructions}}}\n"
    Path("agents.yaml").write_text("".join(["agents:\n", first_entry, *entries]))
    agents = AgentLoader().load_agents_from_yaml("agents.yaml")
    assert [agent.instructions for agent in agents] == [instructions] * 61
