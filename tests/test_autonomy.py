import asyncio
import os

import pytest
from agents import ModelBehaviorError
from pydantic import BaseModel

import agency_swarm as swarm
from agency_swarm import Agency, Agent, function_tool
from agency_swarm.testing import Script, call, delegate
from ensemble import play
from support import add, solo


@pytest.fixture(autouse=True)
def folder(monkeypatch, tmp_path):
    monkeypatch.setenv("WORKSPACE_DIR", str(tmp_path))
    (files := tmp_path / "agents" / "A" / "files").mkdir(parents=True)
    return files


def plan(*steps):
    """Each step is its id, then the ids that it depends on."""
    listed = [
        {"step_id": s[0], "description": f"Do {s[0]}.", "dependencies": [*s[1:]]} for s in steps
    ]
    return call("create_plan", task_description="Work.", steps=listed)


def done(id, success=True):
    return call("subtask_done", task_id=id, summary=f"Did {id}.", success=success)


def auto(*tools, **options):
    return solo(*tools, max_loops="auto", **options)


def statuses(steps):
    return " ".join(f"{step['step_id']}:{step['status']}" for step in steps)


def told(request):
    last = request.items[-1]
    return last.get("output") or last["content"]


async def test_steps_run_in_the_order_of_their_dependencies(talk):
    lines = [
        plan("ba", "aa?", "cb"),
        call("add", a=1, b=2),
        done("c"),
        done("a"),
        done("b"),
        done("c"),
        "All done.",
    ]
    with Script({"A": lines}) as script:
        result = await talk(auto(add), "Go")
    heard = [told(request) for request in script.requests[1:]]
    assert [text.split("step ")[-1][0] for text in heard[:5]] == [*"a3abc"]
    assert heard[2].startswith("Error")
    assert "- b (Do b.): completed. Did b." in heard[-1]
    assert (result.final_output, statuses(result.report["plan"])) == (
        "All done.",
        "b:completed a:completed c:completed",
    )
    assert script.requests[-1].tools == []
    assert "run_bash" not in script.requests[0].tools
    for earlier, later in zip(script.requests, script.requests[1:], strict=False):
        assert (later.items[: len(earlier.items)], later.instructions) == (
            earlier.items,
            earlier.instructions,
        )
    if talk.streamed:
        plans = [statuses(event.data) for event in talk.events if event.type == "plan_updated"]
        assert (len(plans), plans[0]) == (4, "b:pending a:running c:pending")


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        (
            [plan("a", "ba", "cb", "d"), done("a", False), done("d")],
            "a:failed b:skipped c:skipped d:completed",
        ),
        ([plan("a", "b"), done("a"), plan("a", "ca"), done("c")], "a:completed c:completed"),
        ([plan("ab", "ba", "c"), plan("a"), done("a")], "a:completed"),
        ([plan("a"), plan("ab", "ba"), done("a")], "a:completed"),
        (
            [plan("a", "ba", "z"), done("a", False), plan("c", "bc"), done("c"), done("b")],
            "a:failed c:completed b:completed",
        ),
        (
            [plan("a", "ba"), done("a", False), plan("a"), plan("c", "bc"), done("c"), done("b")],
            "a:failed c:completed b:completed",
        ),
        (
            [plan("a", "b"), call("complete_task", summary="Early.", success=True)],
            "a:completed b:skipped",
        ),
        ([plan("a", "b"), [done("a"), done("b")]], "a:completed b:completed"),
        ([plan("a", "b"), "Hm.", plan("a", "b"), "Hm.", done("b")], "a:failed b:completed"),
        (
            [plan(*"abcd"), done("a"), "Hm.", "Hm.", done("b"), "Hm."],
            "a:completed b:completed c:failed d:skipped",
        ),
        (["No.", done("a"), call("create_plan", steps=[]), plan("a"), done("a")], "a:completed"),
    ],
    ids=[
        "failure",
        "revision",
        "cycle",
        "cycle in a revision",
        "skipped step planned again",
        "way around a last failure",
        "early end",
        "two at once",
        "stuck step",
        "out of turns",
        "late plan",
    ],
)
async def test_how_a_plan_ends(talk, lines, expected):
    with Script({"A": [*lines, "Summary."]}, api="chat") as script:
        result = await talk(auto(max_subtask_loops=3, max_subtask_iterations=5), "Go")
    assert (result.final_output, statuses(result.report["plan"])) == ("Summary.", expected)
    script.assert_done()


async def test_with_no_plan_it_raises(talk):
    with (
        Script({"A": lambda _: "No."}) as script,
        pytest.raises(ModelBehaviorError, match="no plan in 5"),
    ):
        await talk(auto(), "Go")
    assert len(script.requests) == 5


async def test_a_cycle_is_named_and_counts_as_an_attempt(talk):
    with (
        Script({"A": lambda _: plan("ab", "ba")}) as script,
        pytest.raises(ModelBehaviorError, match="no plan in 5"),
    ):
        await talk(auto(), "Go")
    assert "cycle: a > b > a" in script.requests[1].results[0]


async def test_planning_around_failures_has_an_end(talk):
    lines = [plan("a"), done("a", False), plan("b"), done("b", False), "It failed."]
    with Script({"A": lines}) as script:
        assert (await talk(auto(max_planning_attempts=2), "Go")).final_output == "It failed."
    assert [script.requests[at].tools for at in (2, 4)] == [["create_plan"], []]


async def test_thinking_twice_draws_an_instruction_to_act():
    think = call("think", thought="Hm.")
    with Script(
        {"A": [plan("a"), think, call("add", a=1, b=1), think, think, done("a"), "Ok."]}
    ) as script:
        await auto(add, think_tool=True).get_response("Go")
    assert [text[:6] for text in script.requests[-1].results[1:5]] == [
        "Noted.",
        "2",
        "Noted.",
        "Enough",
    ]


async def test_it_sees_a_tools_error_without_its_keys():
    def fetch() -> str:
        raise ConnectionError("private-0123456789 db://u:p@ss@h:1/x?password=pw&a=b")

    with Script({"A": [plan("a"), call("fetch"), done("a", False), "Failed."]}) as script:
        await auto(fetch, llm_api_key="private-0123456789").get_response("Go")
    assert told(script.requests[2]) == (
        "Error: the tool failed. ConnectionError: "
        "[redacted] db://u:[redacted]@h:1/x?password=[redacted]&a=b"
    )


async def test_it_resumes_in_the_middle_of_a_step(store):
    paid = []

    @function_tool(needs_approval=True)
    def pay() -> str:
        paid.append(1)
        return "Paid."

    agency = Agency(Agent(name="A", tools=[pay], max_loops="auto"), store=store)
    with Script(
        {"A": [plan("a", "b"), done("a"), "Hm.", [call("pay"), done("b")], "Ok."]}
    ) as script:
        result = await agency.get_response("Go")
        if store:
            agency = Agency(Agent(name="A", tools=[pay], max_loops="auto"), store=store)
        result = await agency.resume(result.run_id, approve=[(await agency.approvals())[0].call_id])
    assert (paid, result.final_output, statuses(result.report["plan"])) == (
        [1],
        "Ok.",
        "a:completed b:completed",
    )
    assert [item.get("role") for item in script.requests[-1].items].count("system") == 2


class Total(BaseModel):
    total: int


async def test_it_works_as_a_delegate_and_a_member_but_bids_plainly():
    def worker(request):
        if "create_plan" in request.tools:
            return done("a") if request.results else plan("a")
        return play(request) if "JSON Schema" in request.instructions else Total(total=3)

    lead, a = (
        Agent(name="Lead"),
        Agent(name="A", max_loops="auto", output_type=Total, dynamic_tools=True, tools=[add]),
    )
    with Script({"Lead": [delegate("A", "Go"), lambda r: r.results[0]], "A": worker}) as script:
        assert await Agency(lead, communication_flows=[lead > a]).arun("Go") == '{"total":3}'
        assert await swarm.AuctionSwarm([a], output_type="final").arun("Go") == '{"total":3}'
    assert len(script.requests_to("A")) == 7


def test_options_are_checked_and_cloned():
    for options, problem in [
        ({"max_loops": 3}, "SequentialWorkflow"),
        ({"think_tool": True}, "think_tool needs max_loops='auto'"),
        ({"max_loops": "auto", "selected_tools": ["rm"]}, "one of: respond_to_user"),
        ({"max_loops": "auto", "max_subtask_loops": 0}, "1 or more"),
    ]:
        with pytest.raises(ValueError, match=problem):
            Agent(name="A", **options)
    clone = Agent(name="A", max_loops="auto", selected_tools=[]).clone(think_tool=True)
    with Script({"A": [plan("a"), done("a"), "Ok.", "Plain."]}) as script:
        assert (clone.run("Go"), clone.clone(max_loops=1).run("Go")) == ("Ok.", "Plain.")
    assert script.requests[0].tools == ["create_plan", "subtask_done", "complete_task", "think"]


async def using(*calls, user=None, **options):
    """Return each call's result."""
    with Script({"A": [plan("a"), *calls, done("a"), "Ok."]}) as script:
        await auto(**options).thread("t", user).get_response("Go")
    return script.requests[-1].results[1:-1]


async def test_files_are_written_read_searched_and_deleted(folder):
    (folder / "old.txt").write_bytes(b"\xef\xbb\xbftea \r\n")
    (folder / "blob.txt").write_bytes(b"\0tea")
    os.utime(folder / "old.txt", (0, 0))
    os.utime(folder / "blob.txt", (9, 9))
    results = await using(
        call("create_file", path="d/a.txt", content="one\n"),
        call("create_file", path="d/a.txt", content="lost"),
        call("update_file", path="d/a.txt", content="téa\ntea\n", mode="append"),
        call("read_file", path="d/a.txt", start_line=2),
        call("grep", pattern="^t.a"),
        call("glob", pattern="*.txt"),
        call("list_directory"),
        call("delete_file", path="d"),
        call("update_file", path="d/a.txt", content="new"),
        call("delete_file", path="old.txt"),
        call("grep", pattern="("),
    )
    assert "exists" in results[1]
    assert results[3:7] == [
        *("téa\ntea\n", "d/a.txt:2:téa\nd/a.txt:3:tea\nold.txt:1:tea\n"),
        *("d/a.txt\nblob.txt\nold.txt\n", "blob.txt\nd/\nold.txt\n"),
    ]
    assert ("not a file" in results[7], "missing )" in results[10]) == (True, True)
    assert ((folder / "d/a.txt").read_text(), (folder / "old.txt").exists()) == ("new", False)


async def test_a_file_in_another_encoding_is_read_or_refused_and_never_corrupted(folder):
    saved = {name: "café\r\n".encode(name) for name in ("cp1252", "utf-16", "utf-16-be")}
    saved["z.png"] = b"\x89PNG\r\n\0"
    for name, content in saved.items():
        (folder / name).write_bytes(content)
    *appended, found, refused, wide, big_endian, _ = await using(
        *(call("update_file", path=name, content="more", mode="append") for name in saved),
        call("grep", pattern="café"),
        *(call("read_file", path=name) for name in saved),
    )
    assert all(text.startswith("Error") and "utf-" in text for text in [*appended, refused])
    assert {name: (folder / name).read_bytes() for name in saved} == saved
    assert wide == big_endian == "café\n"
    assert found.splitlines() == [
        "cp1252: not searched to its end, since it is not UTF-8.",
        *("utf-16:1:café", "utf-16-be:1:café"),
    ]


async def test_no_path_or_link_leads_outside(folder, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    (secret := outside / "s.txt").write_text("hidden")
    (folder / "door").symlink_to(outside)
    (folder / "s.txt").symlink_to(secret)
    (folder / "new.txt").symlink_to(outside / "new.txt")
    paths = ["door/s.txt", "s.txt", str(secret), "../../../outside/s.txt"]
    refused = [
        *(call(tool, path=path) for tool in ("read_file", "delete_file") for path in paths),
        *(call("update_file", path=path, content="x") for path in paths),
        *(
            call("create_file", path=path, content="x")
            for path in ("new.txt", "door/n", "../MEMORY.md")
        ),
        *(call("list_directory", path="door"), call("grep", pattern="h", path="door")),
        *(call("glob", pattern="../*"), call("glob", pattern=f"{outside}/*")),
    ]
    blind = [
        call("grep", pattern="hidden"),
        call("glob", pattern="*"),
        call("glob", pattern="door/*"),
    ]
    results = await using([*refused, *blind])
    assert ["outside the folder" in text for text in results[:-3]] == [True] * len(refused)
    assert [text[:3] for text in results[-3:]] == ["No "] * 3
    assert ([*outside.iterdir()], secret.read_text()) == ([secret], "hidden")


async def test_each_user_has_files_of_their_own():
    await using(call("create_file", path="mine", content="x"), user="alice")
    seen = [await using(call("glob", pattern="*"), user=user) for user in ("alice", "bob", None)]
    assert seen == [["mine\n"], ["No file matches."], ["No file matches."]]


async def test_long_output_is_cut_and_the_shell_is_opt_in(folder):
    (folder / "big").write_text("x" * 50_000)
    options = {"context_length": 20_000, "selected_tools": ["read_file", "run_bash"]}
    async with asyncio.timeout(20):
        big, failed, slow = await using(
            call("read_file", path="big"),
            call("run_bash", command="ls; echo no >&2; exit 3"),
            call("run_bash", command="sleep 600", timeout_seconds=0.05),
            **options,
        )
    assert (big.count("x"), "Cut at 20,000" in big) == (20_000, True)
    assert failed == "exit code: 3\nstdout:\nbig\nstderr:\nno"
    assert slow.startswith("exit code: killed after 0.05 s")
