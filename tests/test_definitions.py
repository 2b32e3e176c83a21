import runpy

import pytest
from agents import WebSearchTool

from agency_swarm import (
    AfterEveryUserMessage,
    Agency,
    Agent,
    DecisionModel,
    EveryNToolCalls,
    Handoff,
    Limits,
    MixtureOfAgents,
    ModelSettings,
    Reasoning,
    RunConfig,
    SendMessage,
    SystemReminder,
)
from agency_swarm.testing import Script
from support import add, solo


def links(agency):
    found = set()
    for name in agency.agents:
        state = agency.get_agent_runtime_state(name)
        for tool in state.send_message_tools.values():
            found |= {f"{name}>{other}" for other in tool.recipients}
        found |= {f"{name}~{handoff.agent_name}" for handoff in state.handoffs}
    return " ".join(sorted(found))


class Custom(SendMessage):
    """Custom."""


@pytest.fixture
def abcd():
    return [Agent(name=name) for name in "abcd"]


@pytest.mark.parametrize(
    ("flows", "expected"),
    [
        (lambda a, b, c, d: [(a, b)], "a>b"),
        (lambda a, b, c, d: [a > b, c < b], "a>b b>c"),
        (lambda a, b, c, d: [a > b > c > d], "a>b b>c c>d"),
        (lambda a, b, c, d: [c < b < a], "a>b b>c"),
        (lambda a, b, c, d: [a > b < c], "a>b c>b"),
        (lambda a, b, c, d: [(a > b) > c], "a>b b>c"),
        (lambda a, b, c, d: [a > d, (a > b > c, Handoff)], "a>d a~b b~c"),
        (lambda a, b, c, d: [(a > b > c, Handoff), b > d > a], "a~b b>d b~c d>a"),
        (lambda a, b, c, d: [(a, b, [Custom, Handoff])], "a>b a~b"),
        (lambda a, b, c, d: [a > x > d for x in (b, c)], "a>b a>c b>d c>d"),
    ],
)
def test_every_flow_syntax(abcd, flows, expected):
    assert links(Agency(communication_flows=flows(*abcd))) == expected


def test_a_flow_that_was_only_tested_or_dropped_leaks_into_no_other(abcd):
    a, b, c, d = abcd
    _unused = a > b > c
    assert bool(a > b)
    assert links(Agency(communication_flows=[b > d])) == "b>d"
    for sender in (a, b):
        flow = sender > c
        assert flow
    assert links(Agency(communication_flows=[flow])) == "b>c"


def test_one_agent_serves_two_agencies_without_sharing_flows(abcd):
    a, b, c, _ = abcd
    first, second = Agency(a, communication_flows=[a > b]), Agency(a, communication_flows=[a > c])
    assert (links(first), links(second), a.tools, a.handoffs) == ("a>b", "a>c", [], [])


class Misnamed(SendMessage):
    tool_name = "ask"


@pytest.mark.parametrize(
    ("build", "error", "says"),
    [
        (lambda a, b: Agency(), ValueError, "at least one"),
        (lambda a, b: Agency([a, b]), TypeError, "communication_flows"),
        (lambda a, b: Agency(a, Agent(name="a")), ValueError, "Two agents"),
        (lambda a, b: Agency(a, comunication_flows=[]), TypeError, "'communication_flows'"),
        (lambda a, b: Agency(a, communication_flows=a > b), TypeError, "list"),
        (lambda a, b: Agency(a, communication_flows=[a > b, (a, b, Custom)]), ValueError, "twice"),
        (lambda a, b: Agency(a, communication_flows=[(a, b, [Handoff] * 2)]), ValueError, "twice"),
        (lambda a, b: Agency(a, communication_flows=[(a, b, [])]), ValueError, "empty"),
        (lambda a, b: Agency(a, communication_flows=[(a,)]), ValueError, "two or three"),
        (lambda a, b: Agency(a, communication_flows=[(a, "b")]), TypeError, "two agents"),
        (lambda a, b: Agency(a, communication_flows=[(a, b, str)]), TypeError, "SendMessage"),
        (lambda a, b: Agency(a, communication_flows=[(a, b, Misnamed)]), ValueError, "start with"),
        (lambda a, b: Agency(a, communication_flows=[a]), TypeError, "not a flow"),
        (lambda a, b: a > "b", TypeError, "two agents"),
        (
            lambda a, b: Agency(
                communication_flows=[a.clone(supports_outbound_communication=False) > b]
            ),
            ValueError,
            "cannot be the sender",
        ),
        (lambda a, b: Agency(a, save_threads_callback="file"), TypeError, "function"),
        (lambda a, b: Agency(a, limits={"depth": 1}), TypeError, "Limits"),
        (lambda a, b: Agency(a).thread(7), TypeError, "text"),
        (lambda a, b: Agency(a).get_response_sync("x", "z"), ValueError, "one of: a"),
        (lambda a, b: Agency(a).get_response_sync("x", b), ValueError, "one of: a"),
        (lambda a, b: Agency(a).get_response_sync(" "), ValueError, "empty"),
        (lambda a, b: Agency(a).get_response_sync(["x"]), TypeError, r"message\[0\]"),
        (lambda a, b: Agency(a).get_response_sync("x", max_turn=1), TypeError, "'max_turns'"),
        (
            lambda a, b: Agency(communication_flows=[a > b]).get_response_sync("x"),
            ValueError,
            "entry",
        ),
        (lambda a, b: Limits(depth=-1), ValueError, "depth"),
        (lambda a, b: Agent(name=" "), ValueError, "blank"),
        (lambda a, b: Agent(name="x", instruction="y"), TypeError, "'instructions'"),
        (lambda a, b: Agent(name="x", temperature=1), TypeError, "ModelSettings"),
        (lambda a, b: Agent(name="x", model_settings={"top_p": 1}), ValueError, "effort='none'"),
        (lambda a, b: a.clone(model_settings={"temperature": 0}), ValueError, "temperature"),
        (lambda a, b: Agent(name="x", quick_replies=[" "]), ValueError, "non-blank"),
        (lambda a, b: Agent(name="x", tools=[WebSearchTool]), TypeError, "instance"),
        (lambda a, b: Agent(name="x", tools=["add"]), TypeError, "not a tool"),
        (lambda a, b: Agent(name="x", instructions="./gone.md"), FileNotFoundError, "gone.md"),
        (lambda a, b: Agent(name="x", model="openrouter/a/b"), ValueError, "OPENROUTER_API_KEY"),
        (lambda a, b: Agent(name="x", system_reminders=" "), ValueError, "blank"),
        (lambda a, b: Agent(name="x", system_reminders=[3]), TypeError, "reminder"),
        (lambda a, b: Agent(name="x", system_reminders=SystemReminder()), TypeError, "supported"),
        (lambda a, b: EveryNToolCalls(0, "x"), ValueError, "at least 1"),
        (lambda a, b: AfterEveryUserMessage(solo().arun), TypeError, "sync"),
    ],
)
def test_mistakes_name_the_cause(abcd, build, error, says):
    with pytest.raises(error, match=says):
        build(*abcd[:2])


def sent(agent, **options):
    with Script({"*": ["ok"]}) as script:
        agent.get_response_sync("hi", **options)
    return script.requests[0].body


def compaction(threshold):
    return [{"type": "compaction", "compact_threshold": threshold}]


def test_the_default_model():
    body = sent(solo())
    assert (body["model"], body["reasoning"], body["text"], body["truncation"]) == (
        "gpt-6-luna",
        {"effort": "medium"},
        {"verbosity": "low"},
        "auto",
    )


@pytest.mark.parametrize(
    ("model", "own", "of_run", "expected"),
    [
        ("gpt-6-luna", {}, {}, compaction(945_000)),
        ("o3", {}, {}, compaction(180_000)),
        ("gpt-99", {}, {}, compaction(240_000)),
        ("other", {}, {}, None),
        ("o3", {"context_management": []}, {}, None),
        ("o3", {}, {"context_management": []}, None),
        ("o3", {"extra_args": {"context_management": compaction(5000)}}, {}, compaction(5000)),
        ("o3", {}, {"extra_args": {"context_management": compaction(6000)}}, compaction(6000)),
    ],
)
def test_the_compaction_threshold(model, own, of_run, expected):
    body = sent(solo(model=model, model_settings=own), run_config=RunConfig(model_settings=of_run))
    assert body.get("context_management") == expected


def test_another_model_brings_its_own_defaults_and_keeps_the_users_settings():
    agent = Agent(name="A", model_settings={"max_tokens": 50})
    reassigned = agent.clone()
    reassigned.model = "gpt-4o"
    for body in (
        sent(Agency(agent), run_config=RunConfig(model="gpt-4o")),
        sent(Agency(agent.clone(model="gpt-4o"))),
        sent(Agency(reassigned)),
    ):
        assert "reasoning" not in body and "text" not in body
        assert (body["max_output_tokens"], body["context_management"]) == (50, compaction(115_200))


def test_sampling_is_allowed_without_reasoning():
    settings = ModelSettings(temperature=0.5, reasoning=Reasoning(effort="none"))
    assert sent(solo(model_settings=settings))["temperature"] == 0.5
    assert settings.truncation is None


def test_includes_follow_from_storage_and_web_search():
    assert sent(solo(WebSearchTool(), model_settings={"store": False}))["include"] == [
        "reasoning.encrypted_content",
        "web_search_call.action.sources",
    ]
    assert sent(solo(WebSearchTool(), include_web_search_sources=False))["include"] == []


def test_edits_between_runs_take_effect():
    agency = solo(instructions="Old.")
    sent(agency)
    agency.agents["A"].instructions = "New."
    agency.agents["A"].add_tool(add)
    agency.shared_instructions = "Shared."
    body = sent(agency)
    assert (body["instructions"], body["tools"][0]["name"]) == ("Shared.\n\nNew.", "add")


@pytest.mark.parametrize(
    ("kind", "given", "option"),
    [
        (Agent, {"name": "A"}, "tool_retry_attempts"),
        (Agent, {"name": "A"}, "validation_attempts"),
        (MixtureOfAgents, {"agents": [str.upper]}, "layers"),
        (MixtureOfAgents, {"agents": [str.upper]}, "max_loops"),
        (DecisionModel, {"api_key": "key"}, "max_retries"),
        (DecisionModel, {"api_key": "key"}, "timeout"),
    ],
)
@pytest.mark.parametrize("value", [None, True, "2", -1])
def test_a_number_that_a_run_needs_is_checked_at_construction(kind, given, option, value):
    with pytest.raises(ValueError, match=f"{option} must be a .*, not {value!r}"):
        kind(**given, **{option: value})


def test_a_clone_on_another_server_has_a_sync_client_of_its_own():
    agent = Agent(name="A", llm_base_url="http://127.0.0.1:1/v1", llm_api_key="first")
    assert agent.client_sync is agent.client_sync
    client = agent.clone(llm_base_url="http://127.0.0.1:2/v1", llm_api_key="second").client_sync
    assert (client.base_url.port, client.api_key) == (2, "second")


def test_a_subclass_with_its_own_init_can_be_cloned():
    class Ceo(Agent):
        def __init__(self):
            super().__init__(name="CEO", tools=[add], description="Leads.")

    original = Ceo()
    clone = original.clone(name="Deputy")
    clone.tools.clear()
    assert (type(clone), clone.description, original.tools) == (Ceo, "Leads.", [add])


def test_instruction_files_are_found_beside_the_calling_file(tmp_path):
    (tmp_path / "own.md").write_bytes("Café\r\nrules".encode("utf-8-sig"))
    (tmp_path / "shared.md").write_text("Shared.")
    (tmp_path / "wide.md").write_text("Wide.", encoding="utf-16")
    (tmp_path / "app.py").write_text(
        "from agency_swarm import Agency, Agent\n"
        "agency = Agency(Agent(name='A', instructions='./own.md'), shared_instructions='shared.md')"
    )
    agency = runpy.run_path(tmp_path / "app.py")["agency"]
    assert sent(agency)["instructions"] == "Shared.\n\nCafé\nrules"
    assert agency.agents["A"].get_class_folder_path() == str(tmp_path)
    with pytest.raises(ValueError, match="not UTF-8"):
        Agent(name="A", instructions=tmp_path / "wide.md")


def test_shared_tools_reach_agents_that_accept_them():
    a, b = Agent(name="A"), Agent(name="B", supports_framework_tool_wiring=False)
    agency = Agency(a, b, shared_tools=[add])
    assert [len(sent(agency, recipient_agent=name)["tools"]) for name in "AB"] == [1, 0]
