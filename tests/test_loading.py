import subprocess
import sys
from dataclasses import dataclass

import pytest
from pydantic import ValidationError

from agency_swarm import Agency, Agent, AgentLoader, class_init_to_pydantic_model
from agency_swarm.cli import main
from agency_swarm.testing import Script, call, delegate, transfer
from support import add

CSV = """\
agent_name,system_prompt,model_name,temperature,tools
Écrivain,"Write, briefly.
Be kind.",gpt-4.1,0.5,add
Critic,Find faults.,,,
"""
AGENCY = """\
agents:
  - name: Triage
    instructions: triage.md
  - {name: Billing, description: no, tools: [add]}
  - {name: Human}
agency:
  shared_instructions: Be brief.
  limits: {model_calls: 9}
  communication_flows:
    - Triage > Billing
    - {from: Triage, to: Human, kind: handoff}
"""


@pytest.fixture
def saved(tmp_path):
    def saved(name, content):
        (file := tmp_path / name).parent.mkdir(exist_ok=True)
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
        return file

    return saved


def summary(agents):
    return [
        (a.name, a.instructions, a.model, a.model_settings.temperature, [t.name for t in a.tools])
        for a in agents
    ]


@pytest.mark.parametrize(
    "content",
    [
        CSV,
        CSV.replace("\n", "\r\n").encode("utf-8-sig"),
        CSV.encode("utf-16"),
        f"```csv\n{CSV}```\n",
        CSV.replace("tools\n", "tools,Remarks\n").replace("add\n", "add,new\n"),
        "Our agents\n\n" + CSV + ",,,,\n",
        CSV.replace("agent_name,system_prompt", "Agent Name , System Prompt"),
        CSV.replace(",", ";").replace("Write;", "Write,").replace("0.5", "0,5"),
    ],
)
def test_a_table_gives_an_agent_for_each_row(saved, content):
    agents = AgentLoader(tools=[add]).load_agents_from_csv(saved("team.csv", content))
    assert summary(agents) == [
        ("Écrivain", "Write, briefly.\nBe kind.", "gpt-4.1", 0.5, ["add"]),
        ("Critic", "Find faults.", Agent(name="Plain").model, None, []),
    ]


def test_keywords_override_every_entry(saved):
    file = saved("team.csv", CSV)
    agents = AgentLoader().load_agents_from_csv(file, model_name="gpt-4o", temperature=0, tools=[])
    assert [row[2:] for row in summary(agents)] == [("gpt-4o", 0, [])] * 2


def test_markdown_comes_as_a_file_a_list_or_a_folder(saved):
    poet = saved("team/poet.md", "\ufeff---\r\ndescription: Use when: sad\r\n---\r\nA\r\n---\r\nB")
    critic = saved("team/z.md", "---\nname: Critic # or: Judge\n---\n")
    saved("team/README.md", "About these agents")
    load = AgentLoader().load_agents_from_markdown
    (agent,) = load(poet)
    assert (agent.name, agent.description) == ("poet", "Use when: sad")
    assert agent.instructions == "A\n---\nB"
    assert [a.name for a in load([critic, poet])] == ["Critic", "poet"]
    assert [a.name for a in load(poet.parent)] == ["poet", "Critic"]


async def test_yaml_declares_an_agency_with_its_flows(saved, talk):
    saved("desk/triage.md", "Sort it.")
    agency = AgentLoader(tools=[add]).load_agents_from_yaml(saved("desk/team.yaml", AGENCY))
    assert isinstance(agency, Agency)
    assert (agency.agents["Billing"].description, agency.limits.model_calls) == ("no", 9)
    replies = {
        "Triage": [delegate("Billing", "Sum?"), transfer("Human")],
        "Billing": [call("add", a=1, b=2), "3"],
        "Human": ["It is 3."],
    }
    with Script(replies) as script:
        assert (await talk(agency, "Hi")).final_output == "It is 3."
    assert script.requests[0].instructions == "Be brief.\n\nSort it."
    script.assert_done()


def test_a_number_counts_however_yaml_spells_it(saved):
    options = "{GroupChat: {threshold: 0.50, recency_window: +2}}"
    swarm = f"{{swarm_type: GroupChat, swarm_options: {options}, max_loops: 3}}"
    file = saved("team.yaml", f"agents: [name: A, name: B]\nswarm_architecture: {swarm}")
    with Script(
        {
            "A": ['{"score": 0.6, "message": "Yes."}', '{"score": 0}'],
            "B": ['{"score": 0.5, "message": "No."}'] * 2,
        }
    ):
        said = AgentLoader().load_agents_from_yaml(file).run("Go")
    assert [row["content"] for row in said] == ["Go", "Yes."]


def test_yaml_declares_a_structure(saved):
    swarm = "{swarm_type: AgentRearrange, flow: B -> A, output_type: final}"
    file = saved("team.yaml", f"agents: [name: A, name: B]\nswarm_architecture: {swarm}")
    with Script({"B": ["First."], "A": ["Second."]}):
        assert AgentLoader().load_agents_from_yaml(file).run("Go") == "Second."


@pytest.mark.parametrize(
    ("name", "content", "problem"),
    [
        ("a.csv", "name,temperature\nA,\n\nB,hot\n", r"a.csv, line 4: temperature is 'hot'"),
        ("a.csv", "name;max_tokens\nA;4.000\n", "digits alone"),
        ("a.csv", "name,modle\nA,x\n", r"line 2: .*Did you mean 'model'"),
        ("a.csv", "name,model\n,x\n", r"line 2: It needs 'name'"),
        ("a.csv", "name\nA\nA\n", r"line 3: An earlier agent"),
        ("a.csv", "name,agent_name\nA,B\n", "a second time"),
        ("a.csv", "name,tools\nA,nuke\n", "no tool 'nuke'"),
        ("a.csv", "name\nÉ\n".encode("cp1252"), r"AgentLoader\(encoding="),
        ("a.md", "Just text", "a.md: It has no front matter"),
        ("a.md", "---\nname: A\ntools: [\n---\n", "a.md: The YAML is broken on line"),
        ("a.yaml", "", "It needs 'agents'"),
        ("a.yaml", "agents:\n- name: A\n  name: B\n", "line 3: 'name' is repeated"),
        ("a.yaml", "agents:\n- name: A\n- B\n", "a.yaml, agent 2"),
        ("a.yaml", "agents:\n- {name: A, model_settings: {top: 1}}", "Did you mean 'top_p'"),
        ("a.yaml", "agents: !!python/object/apply:os.getcwd []", "broken on line 1"),
        ("a.yaml", "agents: [name: A]\nagency: {flows: [A > B]}", "flow 1: There is no agent 'B'"),
        ("a.yaml", "agents: [name: A, name: B]\nagency: {}", "Nobody can reach B"),
    ],
)
def test_a_bad_entry_names_its_file_and_place(saved, name, content, problem):
    kind = {"md": "markdown"}.get(suffix := name.partition(".")[2], suffix)
    with pytest.raises(ValueError, match=problem):
        getattr(AgentLoader(), f"load_agents_from_{kind}")(saved(name, content))


def test_a_yaml_file_is_a_commands_target(saved, tmp_path):
    team, rows = saved("team.yml", "agents: [name: A]"), saved("in.csv", "text\nHi\n")
    with Script({"A": ["Hello."]}):
        for _ in range(2):
            main(["batch", str(team), str(rows), "--out", str(tmp_path / "out.csv")])
    assert "Hello." in (tmp_path / "out.csv").read_text("utf-8")


class Kettle:
    """Boils water.

    Args:
        litres (float): How much it
            holds.
    """

    def __init__(
        self,
        litres: float,
        brand,
        tags: list[str] = [],  # noqa: B006
        *rest,
        json: "Unknown" = None,  # noqa: F821, UP037
        **more,
    ):
        pass


def test_a_constructor_becomes_a_model():
    schema = class_init_to_pydantic_model(Kettle)
    assert schema.__name__ == "KettleSchema"
    assert schema.model_fields["litres"].description == "How much it holds."
    schema(litres=1, brand="A").tags.append("mine")
    made = schema(litres="1.5", brand=7, json=1).model_dump()
    assert made == {"litres": 1.5, "brand": 7, "tags": [], "json": 1}
    with pytest.raises(ValidationError):
        schema(litres="lots", brand="A")


def test_fields_can_be_chosen():
    @dataclass
    class Cup:
        size: int
        colour: str = "white"

    chosen = class_init_to_pydantic_model(Cup, "Mug", ["size", "colour"], ["size"])
    assert (chosen.__name__, chosen().model_dump()) == ("Mug", {"colour": "white"})
    assert class_init_to_pydantic_model(Agent)(name="A").validation_attempts == 1
    with pytest.raises(ValueError, match="no constructor parameter"):
        class_init_to_pydantic_model(Cup, include=[])
    with pytest.raises(TypeError, match="Did you mean 'colour'"):
        class_init_to_pydantic_model(Cup, exclude=["color"])


def test_an_agent_that_uses_none_of_them_loads_no_loader_decision_model_or_ability():
    code = "import sys, agency_swarm as a; a.Agency(a.Agent(name='A')); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    packages = ("agency_swarm.loading", "agency_swarm.decisions", "agency_swarm.abilities")
    assert [name for name in loaded if name.startswith(packages)] == []


def test_a_number_where_text_is_wanted_stays_as_it_was_written(saved):
    fields = "name: 1e3, description: 1.10, quick_replies: [+441], temperature: 0.50"
    fields += ", model: gpt-4.1"
    file = saved("a.yaml", f"agents: [{{{fields}, model_settings: {{extra_body: {{k: 0.10}}}}}}]")
    (agent,) = AgentLoader().load_agents_from_yaml(file)
    assert (agent.name, agent.description, agent.quick_replies) == ("1e3", "1.10", ["+441"])
    with Script({"1e3": ["Ok."]}) as script:
        agent.run("Hi")
    assert script.requests[0].body.items() >= {"temperature": 0.5, "k": 0.1}.items()


def test_annotation_that_is_undefined_at_runtime_becomes_any():
    class Kettle:
        def __init__(self, litres: float, lid: Undefined | None, cups: list[Undefined]): ...  # noqa: F821

    schema = class_init_to_pydantic_model(Kettle)
    assert schema(litres="1.5", lid=1, cups=2).model_dump() == {"litres": 1.5, "lid": 1, "cups": 2}
