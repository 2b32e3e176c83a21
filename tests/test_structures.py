"""What each structure does, apart from graphs and the tree of thoughts."""

import asyncio
import json
import threading

import pytest
import yaml
from agents import ModelBehaviorError

import agency_swarm as swarm
from agency_swarm import Agent, AgentLLMError, MemberTimeout, function_tool
from agency_swarm.testing import Reply, Script, call, http_error
from ensemble import fields_wanted, orders, play, spec, task, team, text_of, turns
from support import add

DOWN = http_error(401, "Down.")


def named(request):
    return f"{request.agent.lower()} said"


def roles(rows):
    return [row["role"] for row in rows]


def js(**fields):
    return json.dumps(fields)


async def test_a_flow_shows_each_step_what_came_before_it():
    flow = swarm.AgentRearrange(team(), flow="A -> B, C -> A", output_type="dict")
    with Script({"*": named}) as script:
        rows = await flow.arun("Go")
    assert roles(rows) == ["User", "A", "B", "C", "A"]
    assert turns(script.requests_to("C")[0]) == [("user", "Go"), ("user", "A: a said")]
    last = script.requests[-1]
    assert turns(last)[1:] == [
        ("assistant", "a said"),
        ("user", "B: b said"),
        ("user", "C: c said"),
    ]
    assert last.instructions.endswith("Before you in this workflow: B, C.")
    assert script.requests_to("C")[0].instructions == "You are C."


async def test_a_member_that_follows_itself_is_not_left_to_continue_its_own_turn():
    with Script({"*": named}) as script:
        await swarm.SequentialWorkflow(team("A"), max_loops=2).arun("Go")
    assert [role for role, _ in turns(script.requests[1])] == ["user", "assistant", "user"]


@pytest.mark.parametrize("flow", ["A -> D", "A -> -> B", "", "A, "])
def test_a_flow_is_checked_at_construction(flow):
    with pytest.raises(ValueError, match="with: A, B, C"):
        swarm.AgentRearrange(team(), flow=flow)


ROWS = [{"role": "User", "content": "Gö"}, {"role": "A", "content": "a said"}]


@pytest.mark.parametrize(
    ("output_type", "read", "expected"),
    [
        *((name, list, ROWS) for name in ("dict", "list")),
        *((name, str, "User: Gö\n\nA: a said") for name in ("str", "all")),
        *((name, str, "a said") for name in ("final", "last")),
        ("json", json.loads, ROWS),
        ("yaml", yaml.safe_load, ROWS),
        ("dict-all-except-first", list, ROWS[1:]),
        ("str-all-except-first", str, "A: a said"),
    ],
)
def test_output_types(output_type, read, expected):
    with Script({"*": named}):
        assert (
            read(swarm.ConcurrentWorkflow(team("A"), output_type=output_type).run("Gö")) == expected
        )


@pytest.mark.parametrize(
    ("scores", "runs"),
    [([0.1] * 9, 3), ([0.2, 0.75], 2), ([0.9], 1), ([DOWN], 1)],
    ids=["always low", "recovers", "on course", "judge fails"],
)
async def test_a_drifting_answer_is_redone_from_scratch(scores, runs):
    pipeline = swarm.SequentialWorkflow(team("AB"), drift_detection=True, drift_max_retries=2)
    verdicts = [each if each is DOWN else js(score=each) for each in scores]
    with Script({"Drift judge": verdicts, "*": named}) as script:
        assert roles(await pipeline.arun("Go")) == ["User", "A", "B"]
    assert [turns(request) for request in script.requests_to("A")] == [[("user", "Go")]] * runs
    assert script.asked("Drift judge")[0] == "Task:\nGo\n\nAnswer:\nb said"


async def test_a_concurrent_failure_is_a_row_or_stops_the_rest():
    with Script({"C": lambda _: DOWN, "*": named}):
        rows = await swarm.ConcurrentWorkflow(team()).arun("Go")
        assert await swarm.ConcurrentWorkflow(team(), output_type="final").arun("Go") == "b said"
    assert roles(rows) == ["A", "B", "C (failed)"]
    assert rows[2]["content"].startswith("Error: The model call for C failed")
    with Script({"C": [DOWN], "*": lambda _: Reply("late", delay=600)}):
        with pytest.raises(AgentLLMError, match="Down"):
            await swarm.ConcurrentWorkflow(team(), on_error="raise").arun("Go")


@pytest.mark.parametrize(("given", "most"), [(None, 32), (3, 3)])
async def test_no_more_than_max_workers_run_at_once(given, most):
    running, seen = set(), []

    def member(number):
        async def work(_):
            running.add(number)
            seen.append(len(running))
            await asyncio.sleep(0.01)
            running.remove(number)

        return swarm.as_agent(work, name=str(number))

    await swarm.ConcurrentWorkflow([member(n) for n in range(40)], max_workers=given).arun("Go")
    assert (len(seen), max(seen)) == (40, most)


async def test_a_mixture_passes_on_one_layer_and_aggregates_them_all():
    lines = {"A": ["a1", "a2", "a3"], "B": ["b1", DOWN, "b3"], "Aggregator": ["Best."]}
    with Script(lines) as script:
        assert await swarm.MixtureOfAgents(team("AB")).arun("Go") == "Best."
    first, second, third = script.asked("A")
    assert (first, second.endswith("A: a1\n\nB: b1"), third.endswith("them.\n\nA: a2")) == (
        "Go",
        1,
        1,
    )
    shown = [text for _, text in turns(script.requests[-1])]
    assert shown == ["Go", "A: a1", "B: b1", "A: a2", "A: a3", "B: b3"]
    with Script({"Aggregator": [DOWN], "*": named}), pytest.raises(AgentLLMError):
        await swarm.MixtureOfAgents(team("AB")).arun("Go")


async def test_voters_see_the_last_verdict():
    voting = swarm.MajorityVoting(team("AB"), max_loops=2, consensus_agent_prompt="Count.")
    with Script({"*": named}) as script:
        assert roles(await voting.arun("Go")) == ["User", *["A", "B", "Consensus"] * 2]
    assert turns(script.requests_to("B")[1])[-1] == ("user", "Consensus: consensus said")
    assert script.requests[-1].instructions == "Count."


def test_a_helper_never_takes_a_members_name():
    voting = swarm.MajorityVoting([Agent(name="Consensus")])
    assert voting.consensus_agent.name != "Consensus"


@pytest.mark.parametrize(("variant", "workers"), [("default", 4), ("medium", 3), ("heavy", 15)])
async def test_a_heavy_swarm_asks_each_specialist_its_own_question(variant, workers):
    def questions(request):
        return json.dumps({role: f"{role}?" for role in fields_wanted(request)})

    heavy = swarm.HeavySwarm(variant=variant, worker_tools=[add], max_loops=2)
    with Script({"Questioner": questions, "*": named}) as script:
        rows = await heavy.arun("Go")
    assert len(rows) == 2 * (workers + 2)
    for request in script.requests[1 : workers + 1]:
        assert (turns(request), request.tools) == ([("user", f"{request.agent.lower()}?")], ["add"])
    assert script.asked("Questioner")[1] == "Go\n\nThe answer so far:\nsynthesiser said"
    assert script.requests[-1].tools == []


async def test_a_timeout_does_not_wait_for_a_tool_that_blocks():
    release = threading.Event()

    @function_tool
    def dig() -> str:
        release.wait()
        return "Late."

    heavy = swarm.HeavySwarm(variant="medium", worker_tools=[dig], timeout=0.3)
    with Script({"Facts": [call("dig")], "*": play}) as script:
        async with asyncio.timeout(4):
            rows = await heavy.arun("Go")
    release.set()
    assert rows[1] == {"role": "Facts (failed)", "content": "Error: Facts ran out of time."}
    assert "Late" not in text_of(script.requests[-1])


async def test_the_keenest_speaks_and_a_recent_speaker_yields():
    def drafts(*pairs):
        return [each if each is DOWN else js(score=each[0], message=each[1]) for each in pairs]

    lines = {
        "A": drafts((7, "a1"), (0.9, "a2"), (0.6, "a3"), (0.8, "a4")),
        "B": drafts((1, "b1"), (0.7, "b2"), (1, " "), (0.5, "b4")),
        "C": drafts(DOWN, (0.2, "c2"), (0.6, "c3"), (-1, "c4")),
    }
    with Script(lines) as script:
        assert await swarm.GroupChat(team()).arun("Go") == "A: a1\n\nB: b2\n\nA: a3"
    script.assert_done()
    assert [text for _, text in turns(script.requests_to("C")[3])[:-1]] == [
        *("Go", "A: a1", "B: b2", "A: a3")
    ]


@pytest.mark.parametrize("auto_equip", [True, False])
async def test_only_the_speaker_of_a_chat_can_call_tools(auto_equip):
    def reply(request):
        if not request.tools:
            return js(score=0.9 if request.agent == "B" else 0.6, message="I will add.")
        return f"It is {request.results[0]}." if request.results else call("add", a=1, b=2)

    chat = swarm.GroupChat(team(tools=[add]), max_loops=2, auto_equip=auto_equip)
    with Script({"*": reply}) as script:
        assert await chat.arun("Go") == "B: It is 3."
    assert [request.agent for request in script.requests if request.tools] == ["B", "B"]


async def test_a_chat_ends_at_max_loops_and_needs_two():
    with Script({"*": play}):
        assert len(await swarm.GroupChat(team(), max_loops=3, output_type="dict").arun("Go")) == 3
    with pytest.raises(ValueError, match="at least 2"):
        swarm.GroupChat(team("A"))


async def test_the_best_bidders_work_with_no_memory_of_bidding():
    lines = {
        "A": [js(confidence=0.9, estimated_cost=3), "a"],
        "B": [js(confidence=5, estimated_cost=0), DOWN],
        "C": ["No.", '{"confidence": NaN, "estimated_cost": 1}'],
        "D": [js(confidence=0.6, estimated_cost=1), "d"],
    }
    with Script(lines) as script:
        rows = await swarm.AuctionSwarm(team("ABCD", tools=[add]), top_k=3).arun("Go")
    assert roles(rows) == ["User", "Auction", "A", "D"]
    assert json.loads(rows[1]["content"]) == {"A": 0.3, "B": 1e6, "C": 0, "D": 0.6}
    bid, work = script.requests_to("D")
    assert (bid.tools, work.tools, turns(work)) == ([], ["add"], [("user", "Go")])


async def test_an_auction_takes_its_own_scoring_and_ties_keep_their_order():
    with Script({"*": play}):
        rows = await swarm.AuctionSwarm(team(), scoring=lambda _, cost: -cost).arun("Go")
    assert rows[-1]["role"] == "A"


async def test_a_director_orders_until_it_has_no_more():
    boss = swarm.HierarchicalSwarm(team(), max_loops=5, director_feedback_on=True)
    with Script(
        {"Director": [orders("a", "B"), "More.", orders("C"), "Ok.", orders()], "*": named}
    ) as script:
        rows = await boss.arun("Go")
    assert roles(rows) == ["Director", "A", "B", "Director", "Director", "C", "Director"]
    assert turns(script.requests_to("B")[0]) == [
        *(("user", "Go"), ("user", "Your order from Director: order for B"))
    ]
    assert ("user", "A: a said") in turns(script.requests_to("C")[0])
    assert "- C: No description." in script.requests[0].message


async def test_orders_can_run_in_turn():
    with Script({"Director": [orders("A", "B")], "*": named}) as script:
        await swarm.HierarchicalSwarm(team(), parallel_execution=False).arun("Go")
    assert ("user", "A: a said") in turns(script.requests[-1])


async def test_a_failed_order_is_retried_and_is_reassigned_only_if_it_called_no_tool():
    lines = {
        "Director": [orders("A", "Nobody", "B", "D"), orders("A", "Ghost", "C")],
        "A": [call("add", a=1, b=2), DOWN, DOWN],
        "D": [DOWN, DOWN],
        "*": named,
    }
    with Script(lines) as script:
        rows = await swarm.HierarchicalSwarm(team("ABCD", tools=[add])).arun("Go")
    assert [request.results for request in script.requests_to("A")] == [[], ["3"], ["3"]]
    assert roles(rows) == ["Director", "B", "Director", "C", "A (failed)"]
    asked = script.asked("Director")[1]
    assert ("order for A" in asked, "order for D" in asked) == (False, True)
    assert ("- A:" in asked, "- C:" in asked, "Down." in asked, "'Nobody'" in asked) == (0, 1, 0, 1)


async def test_a_retry_reaches_into_a_member_structure():
    pair = swarm.SequentialWorkflow(team("AB"), name="Pair")
    with Script({"Director": [orders("Pair")], "A": ["a"], "B": [DOWN, "b"]}):
        assert await swarm.HierarchicalSwarm([pair], output_type="final").arun("Go") == "b"


async def test_leftover_failures_and_failed_loops_are_recorded():
    lines = {"Director": [DOWN, orders("A", "B"), orders()], "A": [DOWN] * 2, "B": ["b"]}
    with Script(lines):
        rows = await swarm.HierarchicalSwarm(team("AB"), max_loops=2).arun("Go")
    assert roles(rows) == ["Loop 1 (failed)", "Director", "B", "A (failed)"]


async def test_director_settings_win_and_a_given_director_is_used_as_it_is():
    options = {"director_model_name": "gpt-4.1", "director_temperature": 0.2}
    boss = swarm.HierarchicalSwarm(team(), **options, director_settings={"model": "gpt-4o"})
    assert (boss.director.model, boss.director.model_settings.temperature) == ("gpt-4o", 0.2)
    chief = Agent(name="Chief", tools=[add])
    with Script({"Chief": [orders("A")], "A": ["a"]}) as script:
        await swarm.HierarchicalSwarm(team(), director=chief, **options).arun("Go")
    assert (script.requests[0].body["model"], script.requests[0].tools) == (chief.model, ["add"])


def plan(*tasks):
    return js(plan="", tasks=tasks)


def doing(request):
    return DOWN if request.message.startswith("bad") else f"did {request.message.split(':')[0]}"


async def test_tasks_run_by_priority_once_what_they_need_has_succeeded():
    tasks = [
        *(task("low", priority=0), task("after", "low", "unknown", priority=3), task("mid")),
        *(task("bad", priority=2), task("never", "bad")),
    ]
    with Script({"Planner": [plan(*tasks)], "Judge": ["?", "?"], "A": doing}) as script:
        rows = await swarm.PlannerWorkerSwarm(team("A")).arun("Go")
    assert [text.split(":")[0] for text in script.asked("A")] == [
        *["bad"] * 3,
        "mid",
        "low",
        "after",
    ]
    assert turns(script.requests_to("A")[-1]) == [
        ("user", "after: do after\n\nResults to build on:\n\nlow: did low")
    ]
    assert roles(rows)[-2:] == ["A (failed)", "Judge (failed)"]
    assert "never: Not run" in script.asked("Judge")[0]


@pytest.mark.parametrize("bad", [[task("x", "y"), task("y", "x")], [task("x"), task("x")]])
async def test_a_plan_that_would_lose_work_is_repaired(bad):
    with Script({"Planner": [plan(*bad), plan(task("z"))], "Judge": play, "*": doing}):
        assert await swarm.PlannerWorkerSwarm(team(), output_type="final").arun("Go") == "did z"


async def test_a_task_whose_tool_has_run_stays_with_its_worker():
    lines = {"Planner": lambda _: plan(task("x")), "A": [call("add", a=1, b=2), *[DOWN] * 3]}
    with Script(lines) as script, pytest.raises(AgentLLMError):
        await swarm.PlannerWorkerSwarm(team(tools=[add])).arun("Go")
    assert [request.results for request in script.requests[1:]] == [[], *[["3"]] * 3]
    with Script(lines | {"A": [call("add", a=1, b=2), Reply("late", delay=600)]}):
        with pytest.raises(MemberTimeout):
            await swarm.PlannerWorkerSwarm(team(tools=[add]), task_timeout=0.3).arun("Go")


@pytest.mark.parametrize("fresh", [False, True])
async def test_an_incomplete_goal_is_planned_again(fresh):
    lines = {
        "Planner": [plan(task("one")), plan(task("two", "one"))],
        "Judge": [
            js(is_complete=False, gaps=["A gap"], needs_fresh_start=fresh),
            js(is_complete=True),
        ],
        "*": doing,
    }
    with Script(lines) as script:
        await swarm.PlannerWorkerSwarm(team(), max_loops=9).arun("Go")
    assert "- A gap" in script.asked("Planner")[1]
    assert ("did one" in script.asked("A")[-1], "did one" in script.asked("Judge")[1]) == (
        not fresh,
    ) * 2


async def test_a_critical_task_becomes_a_plan_that_its_dependants_wait_for():
    plans = [
        plan(task("big", priority=3), task("end", "big")),
        plan(task("p"), task("q", priority=3)),
    ]
    with Script({"Planner": plans, "Judge": play, "*": doing}) as script:
        await swarm.PlannerWorkerSwarm(team(), max_planner_depth=2).arun("Go")
    assert script.requests[-2].message.endswith("p: did p\n\nq: did q")


async def test_a_slow_task_goes_to_another_worker_and_a_slow_phase_ends():
    slow = {
        "Planner": lambda _: plan(task("x")),
        "Judge": play,
        "A": lambda _: Reply("late", delay=600),
    }
    with Script(slow | {"B": doing}) as script:
        rows = await swarm.PlannerWorkerSwarm(team("AB"), task_timeout=0.2).arun("Go")
        assert rows[1] == {"role": "B", "content": "did x"}
        with pytest.raises(MemberTimeout):
            await swarm.PlannerWorkerSwarm(team("AB"), worker_timeout=0.05).arun("Go")
    assert len(script.requests_to("B")) == 1


def routed(**options):
    return swarm.SwarmRouter(team("AB"), fallback_swarms=["ConcurrentWorkflow"], **options)


def picky(request):
    return DOWN if request.agent == "B" and "fail" in text_of(request) else named(request)


async def test_a_router_falls_back_with_the_original_task_and_tells_each_caller():
    router = routed()

    async def caller(task, delay):
        rows = await router.arun(task)
        await asyncio.sleep(delay)
        return (
            roles(rows),
            router.active_swarm_type,
            [a["swarm_type"] for a in router.fallback_attempts],
        )

    with Script({"*": picky}):
        failed, fine = await asyncio.gather(caller("fail", 0.1), caller("fine", 0.1))
        result = await router.run_stream("fail").wait_final_result()
    assert failed == (["User", "A", "B (failed)"], "ConcurrentWorkflow", ["SequentialWorkflow"])
    assert fine == (["User", "A", "B"], "SequentialWorkflow", [])
    assert result.report["active_swarm_type"] == router.active_swarm_type == "ConcurrentWorkflow"


async def test_a_router_tells_each_thread():
    router, both = routed(), threading.Barrier(2)

    def caller(task):
        router.run(task)
        both.wait()
        return router.active_swarm_type

    with Script({"*": picky}):
        told = await asyncio.gather(*(asyncio.to_thread(caller, task) for task in ("fail", "fine")))
    assert told == ["ConcurrentWorkflow", "SequentialWorkflow"]


async def test_a_router_that_runs_out_says_what_it_tried():
    router = swarm.SwarmRouter(
        team("A"), swarm_type="GroupChat", fallback_swarms=["MajorityVoting"]
    )
    with Script({"*": lambda _: DOWN}), pytest.raises(swarm.SwarmRouterRunError) as caught:
        await router.arun("Go")
    assert "GroupChat: GroupChat needs at least 2" in str(caught.value)
    assert isinstance(caught.value.__cause__, AgentLLMError)


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ("MixtureOfAgents", "ABABC"),
        ("AgentRearrange", "CACA"),
        ("GroupChat", "AB"),
        ("HierarchicalSwarm", "DABCDABC"),
        ("PlannerWorkerSwarm", "PABCJ"),
        ("HeavySwarm", "QRAAVS" * 2),
    ],
)
async def test_a_router_builds_each_kind(kind, expected):
    router = swarm.SwarmRouter(team(), swarm_type=kind, max_loops=2, rearrange_flow="C -> A")
    with Script({"*": play}):
        assert "".join(role[0] for role in roles(await router.arun("Go"))[1:]) == expected


@pytest.mark.parametrize(
    "options",
    [
        {"swarm_type": "Nope"},
        {"fallback_swarms": ["GraphWorkflow"]},
        {"fallback_swarms": ["AgentRearrange"]},
    ],
)
def test_a_router_is_checked_at_construction(options):
    with pytest.raises(ValueError, match=r"must be one of|needs a flow"):
        swarm.SwarmRouter(team(), **options)


def test_a_router_refuses_options_that_it_would_not_apply():
    with pytest.raises(TypeError, match="no option 'limits'"):
        routed(swarm_options={"ConcurrentWorkflow": {"limits": swarm.Limits()}})


async def test_a_builder_keeps_the_usable_agents_and_reads_no_file_for_a_model(tmp_path):
    (secret := tmp_path / "secret.txt").write_text("hidden")
    specs = [
        spec("P", system_prompt=str(secret)),
        spec("P"),
        spec("X", description=""),
        spec("Q"),
        spec("R"),
    ]
    builder = swarm.AutoAgentBuilder(max_agents=2, agent_kwargs={"tools": [add], "name": "Mine"})
    with Script({"*": lambda _: js(agents=specs)}):
        first, second = await builder.arun("Go")
        with pytest.raises(ModelBehaviorError, match="3 usable agents"):
            await swarm.AutoAgentBuilder(num_agents=4).arun("Go")
    assert (first.name, first.instructions, second.name) == ("P", str(secret), "Q")
    assert [tool.name for tool in second.tools] == ["add"]


def test_a_builders_agents_keep_to_the_available_models():
    agents = [spec("P", model_name="small"), spec("Q", model_name="dear")]
    design = js(name="T", description="D", swarm_type="SequentialWorkflow", agents=agents)
    models = {"available_models": ["cheap", "small"]}
    with Script({"Designer": lambda _: design, "*": lambda _: "Done."}) as script:
        built = swarm.AutoAgentBuilder(**models).run("Go")
        done = swarm.AutoSwarmBuilder(**models).run("Go", execute=True)
    assert [agent.model for agent in built] == ["small", "cheap"]
    assert [each["model_name"] for each in done["agents"]] == ["small", "cheap"]
    assert script.requests_to("Q")[0].body["model"] == "cheap"


def test_a_swarm_builder_returns_specs_agents_a_design_or_the_work():
    def built(kind="return-agents", **options):
        return swarm.AutoSwarmBuilder(swarm_type=kind).run("Go", **options)

    with Script({"*": play}):
        assert built() == [spec("P"), spec("Q")]
        assert [agent.instructions for agent in built("return-agents-objects")] == [
            "You are P.",
            "You are Q.",
        ]
        assert built("return-swarm-router-config")["swarm_type"] == "SequentialWorkflow"
        done = built(execute=True)
    assert set(done) == {"name", "description", "agents", "swarm_type", "task", "output"}
    assert roles(done["output"]) == ["User", "P", "Q"]


def test_a_design_that_cannot_be_built_gets_one_repair():
    twins = js(name="T", description="D", swarm_type="GroupChat", agents=[spec("P"), spec("P")])
    with (
        Script({"*": [twins, twins]}) as script,
        pytest.raises(ModelBehaviorError, match="named 'P'"),
    ):
        swarm.AutoSwarmBuilder().run("Go")
    assert "named 'P'" in script.requests[1].message
