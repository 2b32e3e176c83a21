import json
from itertools import combinations

from hypothesis import given, settings, strategies as st

from agency_swarm import Agency, Agent, Handoff, HostedMCPTool, WebSearchTool
from agency_swarm.swarms import GraphWorkflow, SequentialWorkflow
from support import add

HOSTED = {
    "type": "mcp",
    "server_label": "crm",
    "server_url": "http://127.0.0.1:1",
    "headers": {"k": "SECRET"},
}


def places(agency):
    return {node["id"]: node["position"] for node in agency.get_agency_graph()["nodes"]}


def test_the_graph_describes_agents_tools_and_flows():
    tools = [add, WebSearchTool(), HostedMCPTool(HOSTED)]
    a = Agent(name="A", instructions="Own.", tools=tools, conversation_starters=["Hi"])
    b, c = Agent(name="B", model="gpt-4.1", instructions=lambda ctx, agent: ""), Agent(name="C")
    agency = Agency(a, communication_flows=[a > b, (a, c, Handoff)], shared_instructions="Shared.")
    graph = agency.get_metadata()

    nodes = {node["id"]: node["data"] for node in graph["nodes"]}
    assert nodes["A"].pop("tools")[0]["inputSchema"] == add.params_json_schema
    assert nodes["A"] == {
        "label": "A",
        "description": "",
        "isEntryPoint": True,
        "toolCount": 3,
        "instructions": "Shared.\n\n---\n\nOwn.",
        "model": "gpt-6-luna",
        "hasSubagents": True,
        "capabilities": ["tools", "reasoning", "web_search", "hosted_mcp"],
        "conversationStarters": ["Hi"],
    }
    assert (nodes["B"]["capabilities"], nodes["A_tool_2"]["label"]) == ([], "crm")
    assert [edge["id"] for edge in graph["edges"] if edge["type"] != "owns"] == ["A->C", "A->B"]
    assert (graph["metadata"]["totalTools"], graph["metadata"]["agencyName"]) == (
        3,
        "Unnamed Agency",
    )
    assert "SECRET" not in json.dumps(graph)
    assert [node["id"] for node in agency.get_agency_graph(include_tools=False)["nodes"]] == [
        *"ABC"
    ]


def test_a_structure_is_drawn_with_its_members():
    line = SequentialWorkflow(name="Line", agents=[Agent(name="A"), Agent(name="B")])
    edges = Agency(line).get_agency_graph()["edges"]
    assert [edge["id"] for edge in edges] == ["Line->A", "A->B"]


def test_a_graph_workflow_is_drawn_with_its_own_edges():
    graph = GraphWorkflow.from_spec(
        [Agent(name=name) for name in "ABC"], [("A", "C"), ("B", "C")], name="G"
    )
    edges = Agency(graph).get_agency_graph()["edges"]
    assert [edge["id"] for edge in edges] == ["G->A", "G->B", "A->C", "B->C"]


def test_sixty_recipients_of_one_agent_take_several_lines():
    hub = Agent(name="Hub")
    at = places(Agency(hub, communication_flows=[(hub, Agent(name=f"A{n}")) for n in range(60)]))
    width, height = (max(place[k] for place in at.values()) for k in "xy")
    assert 1 < width / height < 2


def test_recipients_lie_below_all_their_senders_and_edges_do_not_cross():
    a, b, c, d, e = (Agent(name=name) for name in "abcde")
    at = places(Agency(a, communication_flows=[a > b, a > c, c > d, b > e, a > e, d > a]))
    assert at["a"]["y"] < at["b"]["y"] == at["c"]["y"] < at["d"]["y"] == at["e"]["y"]
    assert (at["b"]["x"] < at["c"]["x"]) == (at["e"]["x"] < at["d"]["x"])


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.sets(st.tuples(st.integers(0, 6), st.integers(0, 6))))
def test_no_two_nodes_overlap_whatever_the_flows(pairs):
    agents = [Agent(name=f"A{n}", tools=[add, WebSearchTool()][: n % 3]) for n in range(7)]
    flows = [(agents[a], agents[b]) for a, b in sorted(pairs) if a != b]
    at = places(Agency(agents[0], communication_flows=flows))
    size = {id: {"x": 168, "y": 30} if "_tool_" in id else {"x": 208, "y": 64} for id in at}
    for p, q in combinations(at, 2):
        assert any(abs(at[p][k] - at[q][k]) > (size[p][k] + size[q][k]) / 2 for k in "xy")
