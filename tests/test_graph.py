import asyncio
import json
import shutil
from pathlib import Path

import pytest
from hypothesis import given, settings, strategies as st

from agency_swarm import AgentLLMError, GraphWorkflow, as_agent, function_tool
from agency_swarm.exceptions import RunError
from agency_swarm.testing import Script, call, http_error
from ensemble import graph_of, team, turns


def named(request):
    return request.agent.lower()


def shown(script, name, nth=0):
    return [text for _, text in turns(script.requests_to(name)[nth])]


def is_urgent(answer):
    return answer == "urgent"


async def test_a_node_sees_the_task_and_its_direct_predecessors():
    done = []
    graph = graph_of(team("ABCD"), on_node_complete=lambda *told: done.append(told))
    with Script({"*": named}) as script:
        assert await graph.arun("Go") == {"A": "a", "B": "b", "C": "c", "D": "d"}
    assert shown(script, "D") == ["Go", "B: b", "C: c"]
    assert sorted(done) == [(name, name.lower()) for name in "ABCD"]
    assert (graph.compile(), graph.entry_points, graph.end_points) == (
        [["A"], ["B", "C"], ["D"]],
        ["A"],
        ["D"],
    )


async def test_a_node_does_not_wait_for_its_layer():
    reached = asyncio.Event()

    async def slow(_):
        await reached.wait()

    async def quick(_):
        pass

    async def later(_):
        reached.set()

    assert (
        len(await GraphWorkflow.from_spec([slow, quick, later], [(quick, later)]).arun("Go")) == 3
    )


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    st.sets(st.tuples(st.integers(0, 7), st.integers(0, 7)).filter(lambda e: e[0] < e[1])),
    st.sets(st.integers(1, 7), max_size=2),
    st.lists(st.integers(0, 20), min_size=8, max_size=8),
)
def test_a_node_runs_once_after_its_predecessors_unless_one_above_it_failed(edges, broken, delays):
    ended = []

    def node(number):
        async def work(_):
            assert {a for a, b in edges if b == number} <= set(ended)
            for _ in range(delays[number]):
                await asyncio.sleep(0)
            ended.append(number)
            return 1 / (number not in broken)

        return as_agent(work, name=str(number))

    pairs = [(str(a), str(b)) for a, b in sorted(edges)]
    graph = GraphWorkflow.from_spec([node(n) for n in range(8)], pairs, max_parallel_nodes=3)
    skipped = set()
    for a, b in sorted(edges):
        skipped |= {b} if a in broken | skipped else set()
    if set(map(int, graph.end_points)) <= broken | skipped:
        with pytest.raises(RunError, match="ZeroDivisionError"):
            graph.run("Go")
        assert sorted(ended) == sorted(set(range(8)) - skipped)
        return
    outputs = graph.run("Go")
    assert sorted(ended) == sorted(map(int, outputs)) == sorted(set(range(8)) - skipped)
    assert {int(id) for id, text in outputs.items() if text.startswith("Error")} == broken - skipped


@pytest.mark.parametrize(("answer", "ran"), [("urgent", "ABE"), ("calm", "ACDE")])
async def test_conditions_choose_a_branch_and_a_join_takes_either(answer, ran):
    edges = [
        ("A", "B", is_urgent),
        ("A", "C", lambda text: text != "urgent"),
        "CD",
        (["B", "D"], "E"),
    ]
    graph = GraphWorkflow.from_spec(team("ABCDE"), map(tuple, edges))
    with Script({"A": [answer], "*": named}) as script:
        assert "".join(await graph.arun("Go")) == ran
    assert len(shown(script, "E")) == 2


async def test_a_later_loop_starts_from_the_last_ones_end():
    with Script({"A": ["a1", "a2"], "B": ["b1", "b2"]}) as script:
        outputs = await graph_of(team("AB"), max_loops=2).arun("Go")
    assert (outputs["B"], outputs["B_loop_1"], outputs["A_loop_2"], len(outputs)) == (
        "b2",
        "b1",
        "a2",
        6,
    )
    assert (shown(script, "A", 1), shown(script, "B", 1)) == (["Go", "B: b1"], ["Go", "A: a2"])


def nested(agents):
    inner = graph_of(agents[1:3], name="Inner")
    graph = GraphWorkflow(name="Outer", description="Both.")
    graph.add_node(agents[0], metadata={"colour": "red"})
    graph.add_node(inner)
    graph.add_node(agents[3], "last")
    graph.add_edge("A", inner, is_urgent, {"weight": 2})
    graph.add_edges_to_target([inner], "last")
    return graph


async def test_a_graph_with_a_subgraph_is_saved_without_settings_and_runs_again(tmp_path):
    agents = team("ABCD", llm_api_key="sk-secret")
    nested(agents).save(file := tmp_path / "graph.json")
    assert "secret" not in file.read_text()
    assert "You are" not in file.read_text()
    registry = {agent.name: agent for agent in team("ABCD")}
    graph = GraphWorkflow.load(file, registry, conditions={"is_urgent": is_urgent})
    assert graph.to_json() == file.read_text()
    assert json.loads(graph.to_json())["nodes"][0] == {
        "id": "A",
        "agent_name": "A",
        "metadata": {"colour": "red"},
    }
    with Script({"A": ["urgent"], "*": named}) as script:
        assert await graph.arun("Go") == {"A": "urgent", "Inner": "B: b\n\nC: c", "last": "d"}
    assert shown(script, "B") == ["Go\n\nA: urgent"]
    with pytest.raises(ValueError, match="needs 'A'"):
        GraphWorkflow.load(file, {})
    with pytest.raises(ValueError, match="not a graph"):
        GraphWorkflow.from_json('{"nodes": 1}', {})


def test_mistakes_are_named_and_an_edit_is_noticed():
    graph = graph_of(team("ABC"))
    assert graph.validate() == {"is_valid": True, "errors": [], "warnings": []}
    for edge, problem in [("AZ", "'Z' is not a node"), ("AA", "cycle"), ("AB", "already")]:
        with pytest.raises(ValueError, match=problem):
            graph.add_edge(*edge)
    with pytest.raises(ValueError, match="inside itself"):
        graph.add_node(GraphWorkflow([graph], name="Around"))
    graph.add_node(team("D")[0])
    assert graph.validate()["warnings"] == ["'D' has no edge."]
    graph.add_edge("C", "A")
    assert not graph.validate()["is_valid"]
    with pytest.raises(ValueError, match="cycle: A -> B -> C -> A"):
        graph.run("Go")
    with pytest.raises(ValueError, match="no nodes"):
        GraphWorkflow().run("Go")


def test_a_picture_stays_in_its_folder_and_names_stay_text(tmp_path):
    names = ['a"]-->x', "<b>\\N"]
    graph = GraphWorkflow.from_spec(team(names), [(*names, is_urgent)], name="../../up/x")
    assert graph.to_mermaid().split("\n    ") == [
        *("flowchart TD", 'n0["a#34;#93;--#62;x"]', 'n1["#60;b#62;#92;N"]', "n0 -.-> n1\n")
    ]
    assert Path(graph.visualize("mermaid", tmp_path)) == tmp_path / "______up_x.mmd"
    if not shutil.which("dot"):
        pytest.skip("Graphviz is not installed.")
    assert "&lt;b&gt;\\N" in Path(graph.visualize("svg", tmp_path)).read_text()
    assert Path(graph.visualize(directory=tmp_path)).read_bytes().startswith(b"\x89PNG")


async def test_a_rerun_with_checkpoints_does_only_what_is_left(tmp_path, new_store):
    paid = []

    @function_tool
    def pay() -> str:
        paid.append(1)
        return "Paid."

    def build():
        a, b, c, d = team("ABCD", tools=[pay])
        return graph_of([a, graph_of([b, c], name="Inner"), d], checkpoint_dir=tmp_path / "saved")

    lines = {"C": [call("pay"), http_error(401), "c", "c"], "*": named}
    with Script(lines) as script:
        with pytest.raises(AgentLLMError):
            await build().arun("Go")
        second, third = await (graph := build()).arun("Go"), await build().arun("Go")
        assert [request.agent for request in script.requests] == [*"ABCCCD"]
        await build().arun("Go", context={"customer": 2})
    assert second["Inner"] == third["Inner"] == "B: b\n\nC: c"
    assert (paid, graph.usage["request_count"], len(script.requests)) == ([1], 2, 10)
    assert shown(script, "C", 2) == ["Go\n\nA: a", "B: b"]


async def test_a_checkpoint_needs_a_context_that_it_can_tell_apart(tmp_path):
    with pytest.raises(ValueError, match="must be JSON"):
        await graph_of(team(), checkpoint_dir=tmp_path).arun("Go", context={"user": object()})


async def test_half_a_graph_never_passes_for_its_answer():
    with Script({"A": named, "B": lambda _: http_error(401)}):
        with pytest.raises(AgentLLMError):
            await graph_of(team("AB"), output_type="final").arun("Go")
        with pytest.raises(AgentLLMError):
            await graph_of(team("AB")).arun("Go")


async def test_a_failed_entry_is_tried_again_from_a_checkpoint(tmp_path):
    def build():
        return graph_of(team("AB"), checkpoint_dir=tmp_path)

    with Script({"A": [http_error(401), "a"], "B": ["b"]}):
        with pytest.raises(AgentLLMError):
            await build().arun("Go")
        assert await build().arun("Go") == {"A": "a", "B": "b"}
