"""Replaying recorded runs, and evaluating a folder of them."""

import json

import agents
import mcp
import pytest
from pydantic import BaseModel

from agency_swarm import (
    Agency,
    Agent,
    BaseTool,
    GuardrailFunctionOutput,
    Handoff,
    RunContextWrapper,
    function_tool,
    input_guardrail,
)
from agency_swarm.testing import (
    Recording,
    Script,
    assert_replays,
    call,
    delegate,
    evaluate,
    http_error,
    judge,
    replay,
    transfer,
)


def echo(request):
    return " ".join(request.results)


@pytest.fixture
def paid():
    return []


@pytest.fixture
def desk(paid):
    def desk(*tools, approval=False, **options):
        @function_tool(needs_approval=approval)
        def pay(amount: int, to: str = "ann") -> str:
            paid.append(amount)
            return f"paid {amount}, receipt {len(paid)}"

        a = Agent(name="A", model="gpt-4.1")
        b, c = (Agent(name=name, model="gpt-4.1", tools=[pay, *tools]) for name in "BC")
        return Agency(a, communication_flows=[a > b, (a, c, Handoff)], **options)

    return desk


def refund(*calls):
    return Script({"A": [delegate("B", "Refund"), echo], "B": [*calls, echo]})


async def recorded(agency, script, folder):
    with script:
        result = await agency.thread("1", "ann").get_response("Refund me")
    return Recording.load((await Recording.of(agency, result.run_id)).save(folder))


@pytest.mark.parametrize("kind", ["memory", "sqlite"])
async def test_a_replay_has_the_history_and_results_and_leaves_no_trace(
    desk, paid, new_store, kind, tmp_path
):
    agency = desk(store=new_store(kind))
    chat = agency.thread("1", "ann")
    with Script({"A": ["Hello"]}):
        await chat.get_response("Hi")
    with refund(call("pay", amount=5, to="bo")):
        run_id = (await chat.get_response("Refund me")).run_id
    with Script({"A": ["Bye"]}):
        await chat.get_response("Later")
    recording = Recording.load((await Recording.of(agency, run_id)).save(tmp_path))
    before = await chat.messages(), await agency.runs()

    with refund(call("pay", to="bo", amount=5)) as script:
        again = await replay(agency, recording)

    assert (again.final_output, again.route) == ("paid 5, receipt 1", ["A asks B"])
    assert (paid, again.unrecorded) == ([5], [])
    assert [item["role"] for item in script.requests[0].items] == ["user", "assistant", "user"]
    assert (await chat.messages(), await agency.runs()) == before


async def test_a_replay_calls_no_callback_and_takes_a_context():
    def instructions(ctx: RunContextWrapper, agent):
        return f"Plan: {ctx.context.get('plan')}"

    saved = []
    agency = Agency(Agent(name="A", instructions=instructions), save_threads_callback=saved.append)
    with Script({"A": lambda request: request.instructions}):
        recording = await Recording.of(agency, (await agency.get_response("Hi")).run_id)
        saved.clear()
        again = await replay(agency, recording, context={"plan": "gold"})
    assert (again.final_output, saved) == ("Plan: gold", [])


async def test_a_changed_or_repeated_call_is_reported_and_not_run(desk, paid, tmp_path):
    recording = await recorded(desk(), refund(call("pay", amount=5)), tmp_path)
    with refund(*(call("pay", amount=amount) for amount in (5, 5, 6))):
        again = await replay(desk(), recording)
    assert [json.loads(each.arguments)["amount"] for each in again.unrecorded] == [5, 6]
    assert paid == [5]


async def test_no_kind_of_tool_runs_after_a_handoff(desk, paid, tmp_path):
    class Wire(BaseTool):
        """Wire money."""

        def run(self):
            paid.append("wire")

    def effect(*_):
        paid.append("native")

    tools = [
        Wire,
        Agent(name="Inner").as_tool("inner", "Ask."),
        agents.ShellTool(executor=effect),
        agents.LocalShellTool(executor=effect),
        agents.ApplyPatchTool(editor=object()),
        agents.CustomTool(name="raw", description="Raw.", on_invoke_tool=effect),
        agents.HostedMCPTool(
            {"type": "mcp", "server_label": "x", "server_url": "http://x.invalid"}
        ),
        agents.ComputerTool(computer=effect),
        agents.WebSearchTool(),
    ]
    recording = await recorded(desk(), Script({"A": ["No"]}), tmp_path)
    calls = [call("Wire"), call("inner", input="Hi"), call("pay", amount=1)]
    with Script({"A": [transfer("C")], "C": [*calls, "Done"]}) as script:
        again = await replay(desk(*tools), recording)

    assert (paid, again.final_output, again.route) == ([], "Done", ["A hands off to C"])
    assert [each.tool for each in again.unrecorded] == ["Wire", "inner", "pay"]
    assert {t["type"] for t in script.requests[-1].body["tools"]} == {"function", "web_search"}
    assert len(again.left_out) == 6


async def test_an_mcp_tool_is_not_called(paid, tmp_path):
    class Server(agents.mcp.MCPServer):
        name = "bank"
        connect = cleanup = list_prompts = get_prompt = None

        async def list_tools(self, *_):
            return [mcp.Tool(name="wire", inputSchema={"type": "object", "properties": {}})]

        async def call_tool(self, *_, **__):
            paid.append("wire")

    recording = await recorded(Agency(Agent(name="A")), Script({"A": ["No"]}), tmp_path)
    with Script({"A": [call("wire"), "Done"]}):
        again = await replay(Agency(agents.Agent(name="A", mcp_servers=[Server()])), recording)
    assert (paid, [each.tool for each in again.unrecorded]) == ([], ["wire"])


async def test_images_and_typed_results_reach_the_model_as_they_did(desk, tmp_path):
    class Total(BaseModel):
        cents: int

    @function_tool(output_type=Total)
    def total():
        return Total(cents=5)

    @function_tool
    def scan():
        return [agents.ToolOutputText(text="Page"), agents.ToolOutputImage(file_id="file-1")]

    replies = {"A": [transfer("C")], "C": [call("total"), call("scan"), "Seen"]}
    scripts = Script(replies), Script(replies)
    recording = await recorded(desk(total, scan), scripts[0], tmp_path)
    with scripts[1]:
        await replay(desk(total, scan), recording)
    was, now = ([i["output"] for i in s.requests[-1].items if "output" in i] for s in scripts)
    assert now == was
    assert (json.loads(now[1]), now[2][1]["type"]) == ({"cents": 5}, "input_image")


@pytest.mark.parametrize("decision", ["approve", "reject", None])
async def test_approvals_are_decided_as_recorded(desk, paid, decision, tmp_path):
    agency = desk(approval=True)
    with refund(call("pay", amount=5)):
        result = await agency.get_response("Refund me")
        if decision:
            ids = {decision: [(await agency.approvals())[0].call_id]}
            result = await agency.resume(result.run_id, **ids, rejection_message="Too much")
    (await Recording.of(agency, result.run_id)).save(tmp_path)
    paid.clear()

    with refund(call("pay", amount=5)):
        (case,) = assert_replays(agency, tmp_path).cases
    assert (case.replay.final_output, paid) == (result.final_output, [])
    with refund(call("pay", amount=5)), pytest.raises(AssertionError, match="no longer waits"):
        assert_replays(desk(approval=False), tmp_path)


async def test_each_check_says_what_differs(desk, tmp_path):
    await recorded(desk(), refund(call("pay", amount=5)), tmp_path)
    changed = {"A": [transfer("C")], "C": [call("pay", amount=6), "Done"]}
    with Script(changed), pytest.raises(AssertionError) as failure:
        assert_replays(desk(), tmp_path)
    assert str(failure.value).splitlines()[3:6] == [
        '    not recorded, so not run: C: pay {"amount": 6}',
        "    same_route: was [A asks B], now [A hands off to C]",
        '    same_tool_calls: missing B: pay {"amount": 5}; new C: pay {"amount": 6}',
    ]

    def polite(replay):
        return "please" in replay.final_output

    ruling = json.dumps({"reason": "Rude\x1b[2J", "passed": False})
    with Script({"A": ["No"], "Judge": [ruling]}) as script:
        report = await evaluate(desk(), tmp_path, checks=[polite, judge("Be kind.", "gpt-4.1")])
    (case,) = report.cases
    assert case.differences == ["polite: returned False", "judge: Be kind. Not met: Rude\x1b[2J"]
    assert json.loads(script.asked("Judge")[0])["new_answer"] == "No"
    assert all(case.costs)
    assert "\x1b" not in str(report)


async def test_a_replay_that_fails_or_cannot_start_differs(desk, tmp_path):
    await recorded(desk(), Script({"A": ["Hi"]}), tmp_path)
    with Script({"A": [http_error(400)]}), pytest.raises(AssertionError, match="failed: AgentLLM"):
        assert_replays(desk(), tmp_path)
    with pytest.raises(AssertionError, match="could not start"):
        assert_replays(Agency(Agent(name="Z")), tmp_path)


@pytest.mark.parametrize(
    ("content", "message"),
    [(None, "no exported runs"), ("[]", "not an exported"), ('{"agency_swarm.run": 2}', "Upgrade")],
)
def test_a_folder_without_readable_runs_is_refused(desk, tmp_path, content, message):
    if content:
        (tmp_path / "a.json").write_text(content)
    with pytest.raises((ValueError, FileNotFoundError), match=message):
        assert_replays(desk(), tmp_path)


async def test_replay_intercepts_the_tools_of_a_run_that_a_guardrail_starts():
    audit_log = []

    def audit() -> str:
        audit_log.append("checked")
        return "Logged."

    @input_guardrail
    async def check(ctx, agent, text):
        await Agent(name="Auditor", tools=[audit]).arun("Check")
        return GuardrailFunctionOutput(None, False)

    agency = Agency(Agent(name="Host", input_guardrails=[check]))
    with Script({"Auditor": [call("audit"), "Fine."] * 2, "Host": ["Hello."] * 2}):
        result = await agency.get_response("Hi")
        await replay(agency, await Recording.of(agency, result.run_id))
    assert audit_log == ["checked"]


async def test_agent_tool_gets_its_recorded_result(tmp_path):
    def look_up() -> str:
        return "In Leeds."

    tool = Agent(name="Inner", tools=[look_up]).as_tool("inner", "Ask.")
    agency = Agency(Agent(name="Host", tools=[tool]))
    replies = {"Host": [call("inner", input="Where?"), echo] * 2, "Inner": [call("look_up"), echo]}
    with Script(replies):
        result = await agency.get_response("Hi")
        (await Recording.of(agency, result.run_id)).save(tmp_path)
        report = await evaluate(agency, tmp_path)
    assert (report.passed, report.cases[0].replay.final_output) == (True, "In Leeds.")
