"""A structure keeps exception text out of answers and prompts, and fails if it has no answer."""

import json

import pytest
from agents import AgentsException, ModelBehaviorError

import agency_swarm as swarm
from agency_swarm import Agency, Agent, AgentLLMError
from agency_swarm.exceptions import RunError
from agency_swarm.testing import Recording, Script, delegate, http_error, replay
from ensemble import WITH_MEMBERS, graph_of, orders, play, task, team, text_of

SECRET = "billing_rw:hunter2"


def raise_database_error(text):
    raise ConnectionError(f"Cannot connect as {SECRET}")


def make_failing_function(name):
    return swarm.as_agent(raise_database_error, name=name)


def list_errors(record):
    return [step.error for step in record.steps if step.error and step.kind != "failure"]


@pytest.mark.parametrize("make", WITH_MEMBERS.values(), ids=WITH_MEMBERS)
@pytest.mark.parametrize("source", ["function", "provider"])
@pytest.mark.parametrize("index", [0, 2])
async def test_exception_text_is_only_in_the_journal(make, source, index, talk):
    members = team()
    name = members[index].name
    if source == "function":
        members[index] = make_failing_function(name)
    agency, outputs = Agency(make(members)), []
    with Script({name: lambda _: http_error(401, SECRET), "*": play}) as script:
        try:
            result = await talk(agency, "Go")
            outputs = [result.final_output, result.answer]
        except AgentsException:
            assert [record.status for record in await agency.runs()] == ["failed"]
    visible = [outputs, await agency.messages(), [text_of(each) for each in script.requests]]
    assert SECRET not in json.dumps(visible)
    [summary] = await agency.runs()
    record = await agency.get_run(summary.run_id)
    if any(step.agent == name for step in record.steps):
        assert any(SECRET in error for error in list_errors(record))


async def test_graph_fails_when_its_only_end_node_fails(talk, store):
    agency = Agency(graph_of([*team("A"), make_failing_function("B")]), store=store)
    with Script({"*": play}), pytest.raises(RunError, match="ConnectionError"):
        await talk(agency, "Go")
    assert [record.status for record in await agency.runs()] == ["failed"]
    origins = [(item["role"], item.get("message_origin")) for item in await agency.messages()]
    assert origins == [("user", None), ("system", "call_report")]
    assert SECRET not in str(await agency.messages())


async def test_graph_completes_when_another_end_node_answers():
    members = [*team("AB"), make_failing_function("C")]
    with Script({"A": ["a"], "B": ["b"]}):
        outputs = await swarm.GraphWorkflow.from_spec(members, [("A", ["B", "C"])]).arun("Go")
    assert outputs == {"A": "a", "B": "b", "C": "Error: C failed."}


async def test_caller_of_a_failed_structure_gets_no_exception_text(talk):
    lead = Agent(name="Lead")
    pipeline = swarm.SequentialWorkflow([raise_database_error], name="Pipeline")
    agency = Agency(lead, communication_flows=[lead > pipeline])
    with Script({"Lead": [delegate("Pipeline", "Go"), lambda request: request.results[0]]}):
        result = await talk(agency, "Go")
    assert "Pipeline failed." in result.final_output
    assert SECRET not in result.final_output
    assert any(SECRET in error for error in list_errors(await agency.get_run(result.run_id)))


class ReturnsOutcome(swarm.Structure):
    async def conduct(self, stage):
        async def raise_error():
            raise_database_error(stage.task)

        outcome = await stage.attempt(raise_error())
        return outcome if stage.task == "bare" else {"outcome": outcome, "repr": repr(outcome)}


async def test_failure_returned_by_a_custom_structure_is_never_exception_text():
    agency = Agency(ReturnsOutcome(team("A"), name="Custom"))
    with pytest.raises(RunError, match="ConnectionError"):
        await agency.get_response("bare")
    record = await agency.get_run((await agency.get_response("nested")).run_id)
    assert record.final_output["outcome"] == "Error: A step of Custom failed."
    assert SECRET not in json.dumps([record.final_output, record.answer])
    assert list_errors(record) == [f"Cannot connect as {SECRET}"]


@pytest.mark.parametrize(
    ("make", "reply", "message"),
    [
        (swarm.HierarchicalSwarm, orders(), "gave no orders"),
        (swarm.GroupChat, '{"score": 0.1, "message": "Hm."}', "threshold=0.5"),
        (swarm.PlannerWorkerSwarm, '{"tasks": [], "is_complete": true}', "planned no tasks"),
    ],
)
async def test_structure_without_an_answer_fails(make, reply, message):
    agency = Agency(make(team()))
    with Script({"*": lambda _: reply}), pytest.raises(ModelBehaviorError, match=message):
        await agency.get_response("Go")
    assert [record.status for record in await agency.runs()] == ["failed"]


async def test_plan_fails_when_its_only_final_task_fails():
    replies = {
        "Planner": [json.dumps({"tasks": [task("draft"), task("send", "draft")]})],
        "A": ["Drafted.", *[http_error(401)] * 3],
        "Judge": ['{"is_complete": false}'],
    }
    with Script(replies), pytest.raises(AgentLLMError):
        await swarm.PlannerWorkerSwarm(team("A")).arun("Go")


async def test_replay_of_a_function_that_failed_fails_too():
    agency = Agency(swarm.SequentialWorkflow([raise_database_error]))
    with pytest.raises(RunError) as raised:
        await agency.get_response("Go")
    replayed = await replay(agency, await Recording.of(agency, raised.value.run_id))
    assert (replayed.record.status, replayed.final_output) == ("failed", None)
