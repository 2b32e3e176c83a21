import asyncio
import json
import subprocess
import sys
from pathlib import Path

import pytest
from agents import HostedMCPTool, ShellTool, handoff

from agency_swarm import (
    Agency,
    Agent,
    AgentHooks,
    ApprovalRequired,
    BaseTool,
    EveryNToolCalls,
    Handoff,
    RunConfig,
    Runner,
    SDKAgent,
    StaleStateError,
    function_tool,
    run_state_from_json,
    run_state_to_json,
)
from agency_swarm.testing import Script, call, delegate, http_error, transfer
from support import REJECTED, add, outline, solo


@pytest.fixture
def paid():
    return []


@pytest.fixture
def pay(paid):
    @function_tool(needs_approval=True)
    def pay(amount: int) -> str:
        paid.append(amount)
        return f"paid {amount}"

    return pay


async def carried(result, owner, approve=lambda item: True):
    """Take the pause through JSON text, and decide each call: True, False, or None to wait."""
    data = json.loads(json.dumps(run_state_to_json(result.to_state())))
    state = await run_state_from_json(owner, data)
    for item in state.get_interruptions():
        if (verdict := approve(item)) is not None:
            state.approve(item) if verdict else state.reject(item, rejection_message="No.")
    return state


def echo(request):
    return " ".join(request.results)


async def test_two_delegations_down_and_on_to_a_new_agency(talk, pay, paid):
    def build():
        a, b, c = Agent(name="A"), Agent(name="B"), Agent(name="C", tools=[pay, add])
        return Agency(a, communication_flows=[a > b > c])

    replies = {
        "A": [delegate("B", "pay"), echo],
        "B": [delegate("C", "pay", "Be careful."), echo],
        "C": [[call("add", a=1, b=1), call("pay", amount=5)], echo],
    }
    with Script(replies) as script:
        first = build()
        paused = await talk(first.thread("t", user="u"), "go")
        (waiting,) = paused.interruptions
        assert (waiting.agent, waiting.name) == (first.agents["C"], "pay")
        assert (paused.final_output, paid) == (None, [])

        second = build()
        result = await talk(second, await carried(paused, second))

    assert (result.final_output, paid, result.interruptions) == ("2 paid 5", [5], [])
    assert (result.run_id, result.usage["request_count"]) == (paused.run_id, 6)
    assert len(script.requests) == 6
    assert script.requests_to("C")[1].instructions == "Be careful."
    assert [item.type for item in result.new_items] == [
        "tool_call_item",
        "tool_call_output_item",
        "message_output_item",
    ]
    lines = outline(await second.thread("t", user="u").messages())
    assert len(lines) == 14 and lines.count("output: 2") == 1
    assert await second.messages() == []


@pytest.mark.parametrize("mode", ["plain", "streamed"])
def test_a_new_process_finishes_the_run(tmp_path, mode):
    program = Path(__file__).parent / "programs" / "approval.py"
    for stage in ("pause", "resume"):
        subprocess.run([sys.executable, program, stage, mode], cwd=tmp_path, check=True)
    assert (tmp_path / "log").read_text().split() == [
        *("model:A", "model:B", "model:C", "lookup"),
        *("pay:order-7", "model:C", "model:B", "model:A", "done"),
    ]


async def test_parallel_and_repeated_pauses_decided_one_at_a_time(talk, pay, paid):
    a, b, c = (
        Agent(name="A", tools=[pay]),
        Agent(name="B", tools=[pay]),
        Agent(name="C", tools=[pay]),
    )
    agency = Agency(a, communication_flows=[a > b, a > c])
    replies = {
        "A": [[delegate("B", "x"), delegate("C", "x"), call("pay", amount=1)], echo],
        "B": [call("pay", amount=2), call("pay", amount=4), echo],
        "C": [call("pay", amount=3), echo],
    }

    def amount(item):
        return json.loads(item.arguments)["amount"]

    with Script(replies) as script:
        result = await talk(agency, "go")
        waiting = []
        for number in (2, 3, 1, 4):
            waiting.append(sorted(map(amount, result.interruptions)))
            verdicts = {number: number != 3}
            state = await carried(result, agency, lambda item, v=verdicts: v.get(amount(item)))
            result = await talk(agency, state)
        script.assert_done()

    assert waiting == [[1, 2, 3], [1, 3, 4], [1, 4], [4]]
    assert paid == [2, 1, 4]
    assert result.final_output == f"paid 2 paid 4 {REJECTED} paid 1"


async def test_pauses_before_and_after_a_handoff(talk, pay, paid):
    a, b, c = Agent(name="A"), Agent(name="B", tools=[pay]), Agent(name="C", tools=[pay])
    agency = Agency(a, communication_flows=[a > b, (a, c, Handoff)])
    replies = {
        "A": [[delegate("B", "x"), transfer("C")]],
        "B": [call("pay", amount=1), "b"],
        "C": [call("pay", amount=2), "c"],
    }
    with Script(replies):
        result = await talk(agency, "go")
        assert result.last_agent is a
        while result.interruptions:
            result = await talk(agency, await carried(result, agency))
    assert (result.final_output, result.last_agent, paid) == ("c", c, [1, 2])


async def test_a_pause_inside_a_cycle(talk, pay, paid):
    a, b = Agent(name="A", tools=[pay]), Agent(name="B")
    agency = Agency(a, communication_flows=[a > b, b > a])
    replies = {
        "A": [delegate("B", "1"), call("pay", amount=1), "inner", "outer"],
        "B": [delegate("A", "2"), "b"],
    }
    with Script(replies) as script:
        result = await talk(agency, await carried(await talk(agency, "go"), agency))
    assert (result.final_output, paid, script.refusals) == ("outer", [1], [])


async def test_a_second_message_to_a_paused_recipient_waits_for_the_first(talk, pay):
    a, b = Agent(name="A"), Agent(name="B", tools=[pay])
    agency = Agency(a, communication_flows=[a > b])
    replies = {
        "A": [[delegate("B", "one"), delegate("B", "two")], echo],
        "B": [call("pay", amount=1), "first", "second"],
    }
    with Script(replies) as script:
        paused = await talk(agency, "go")
        assert script.asked("B") == ["one"]
        assert (await talk(agency, await carried(paused, agency))).final_output == "first second"


@pytest.mark.parametrize("reloaded", [False, True])
async def test_a_new_message_declines_what_waits(talk, pay, paid, reloaded):
    def build(history=()):
        a, b = Agent(name="A"), Agent(name="B", tools=[pay])
        return Agency(a, communication_flows=[a > b], load_threads_callback=lambda: [*history])

    replies = {
        "A": [delegate("B", "pay"), delegate("B", "status?"), "ok"],
        "B": [call("pay", amount=1), "not paid"],
    }
    with Script(replies) as script:
        agency = build()
        paused = await talk(agency, "go")
        agency = build(await agency.messages()) if reloaded else agency
        assert (await talk(agency, "never mind")).final_output == "ok"
        with pytest.raises(StaleStateError):
            await talk(agency, await carried(paused, agency))
    assert paid == []
    assert ("declined" if reloaded else "Not done") in script.requests_to("B")[1].items[2]["output"]


async def test_two_approvers_pay_once(pay, paid):
    agency = solo(pay)
    with Script({"A": [call("pay", amount=1), "done"]}):
        paused = await agency.get_response("go")
        states = [await carried(paused, agency) for _ in range(2)]
        outcomes = await asyncio.gather(*map(agency.get_response, states), return_exceptions=True)
    assert paid == [1]
    assert outcomes[0].final_output == "done" and isinstance(outcomes[1], StaleStateError)


async def test_a_failure_after_the_payment_cannot_repeat_it(talk, pay, paid):
    agency = solo(pay)
    with Script({"A": [call("pay", amount=1), http_error(400), "It was paid."]}) as script:
        state = await carried(await talk(agency, "go"), agency)
        with pytest.raises(Exception, match="400"):
            await talk(agency, state)
        with pytest.raises(StaleStateError):
            await talk(agency, state)
        await talk(agency, "status?")
    assert paid == [1] and "output: paid 1" in outline(script.requests[-1].items)


async def test_a_standing_decision_covers_later_calls(talk, pay, paid):
    agency = solo(pay)
    with Script({"A": [call("pay", amount=1), call("pay", amount=2), "done"]}):
        paused = await talk(agency, "go")
        state = paused.to_state()
        state.approve(paused.interruptions[0], always_approve=True)
        assert (await talk(agency, state)).final_output == "done"
    assert paid == [1, 2]


async def test_a_rejection_holds_even_if_the_policy_has_relaxed(talk, paid):
    strict = [True]

    @function_tool(needs_approval=lambda ctx, arguments, call_id: strict[0])
    def pay(amount: int) -> None:
        paid.append(amount)

    agency = solo(pay)
    with Script({"A": [call("pay", amount=1), echo]}):
        paused = await talk(agency, "go")
        strict[0] = False
        result = await talk(agency, await carried(paused, agency, lambda item: False))
    assert (result.final_output, paid) == (REJECTED, [])


async def large(ctx, arguments, call_id):
    return arguments["amount"] > 100


@function_tool(needs_approval=large, strict_mode=False, name_override="Pay")
def pay_function(amount: int = 500) -> str:
    return "paid"


class Pay(BaseTool):
    """Pay."""

    amount: int = 500

    class ToolConfig:
        needs_approval = large

    def run(self):
        return "paid"


@pytest.mark.parametrize("tool", [pay_function, Pay])
@pytest.mark.parametrize(
    ("arguments", "waits"), [({"amount": 5}, False), ({"amount": "500"}, True), ({}, True)]
)
async def test_a_policy_judges_the_arguments_the_tool_would_get(tool, arguments, waits):
    with Script({"A": [call("Pay", **arguments), "done"]}):
        assert bool((await solo(tool).get_response("go")).interruptions) is waits


async def test_context_reminders_and_hooks_carry_on_without_repeating(talk, pay):
    fired = []

    class Hooks(AgentHooks):
        async def on_start(self, context, agent):
            fired.append("start")

        async def on_llm_end(self, context, agent, response):
            fired.append("reply")

        async def on_tool_end(self, context, agent, tool, result):
            fired.append(tool.name)

    class Note(BaseTool):
        """Note."""

        def run(self):
            self.context.set("noted", 1)

    def build():
        return solo(pay, Note, hooks=Hooks(), system_reminders=EveryNToolCalls(2, "Two."))

    with Script({"A": [call("Note"), call("pay", amount=1), "done"]}) as script:
        paused = await talk(build(), "go", context_override={"user": "u"})
        agency = build()
        result = await talk(agency, await carried(paused, agency))
    assert result.context_wrapper.context.user_context == {"user": "u", "noted": 1}
    assert fired == ["start", "reply", "Note", "reply", "pay", "reply"]
    assert outline(script.requests[-1].items)[-1] == "system: Two."


async def test_what_a_handoff_filter_removed_stays_removed_after_a_pause(talk, pay):
    a, b = Agent(name="A"), Agent(name="B", tools=[pay])
    agency = Agency(a, communication_flows=[(a, b, Handoff)])
    config = RunConfig(handoff_input_filter=lambda data: data.clone(input_history="clean"))
    with Script({"A": [transfer("B")], "B": [call("pay", amount=1), "b"]}) as script:
        paused = await talk(agency, "secret", run_config=config)
        await talk(agency, await carried(paused, agency))
    assert script.requests[-1].message == "clean"
    assert "secret" not in json.dumps(script.requests[-1].body)


async def test_runner_resumes_behind_an_sdk_handoff_with_its_context(pay, paid):
    b = SDKAgent(name="b", tools=[pay])
    a = SDKAgent(name="a", handoffs=[handoff(b)])
    with Script({"a": [call("transfer_to_b")], "b": [call("pay", amount=1), "done"]}):
        paused = await Runner.run(a, "go", context={"user": "u"})
        result = await Runner.run(a, await carried(paused, a))
    assert (result.final_output, paid) == ("done", [1])
    assert result.context_wrapper.context == {"user": "u"}


@pytest.mark.parametrize("approved", [True, False])
async def test_hosted_mcp_and_shell_calls_pause_too(talk, approved):
    ran = []
    shell = ShellTool(executor=lambda request: ran.append(1) or "ok", needs_approval=True)
    config = {
        "type": "mcp",
        "server_label": "s",
        "server_url": "http://127.0.0.1/",
        "require_approval": "always",
    }
    asks = [
        {"type": "mcp_approval_request", "server_label": "s", "name": "t", "arguments": "{}"},
        {"type": "shell_call", "action": {"commands": ["true"]}},
    ]
    agency = solo(shell, HostedMCPTool(tool_config=config))
    with Script({"A": [asks, "done"]}) as script:
        paused = await talk(agency, "go")
        assert len(paused.interruptions) == 2
        result = await talk(agency, await carried(paused, agency, lambda item: approved))
    sent = {item["type"]: item for item in script.requests[-1].items}
    assert sent["mcp_approval_response"]["approve"] is approved and "shell_call_output" in sent
    assert (result.final_output, len(ran)) == ("done", approved)


async def test_run_raises_with_the_result_to_resume_from(pay):
    agency = solo(pay)
    with Script({"A": [call("pay", amount=1), "done"]}):
        with pytest.raises(ApprovalRequired, match="pay") as raised:
            await agency.arun("go")
        assert await agency.arun(await carried(raised.value.result, agency)) == "done"


async def test_bad_states_name_the_cause(pay, caplog):
    agency = solo(pay)
    with Script({"A": [call("pay", amount=1), "plain"]}):
        paused = await agency.thread("t").get_response("go", context_override={"db": object()})
        with pytest.raises(ValueError, match="not paused"):
            (await agency.get_response("hi")).to_state()
    data = run_state_to_json(paused.to_state())
    assert "'db' is not JSON" in caplog.text and data["context"] == {}
    with pytest.raises(ValueError, match="context_serializer"):
        run_state_to_json(paused.to_state(), strict_context=True)
    with pytest.raises(ValueError, match="not paused on thread"):
        await agency.thread("t", user="other").get_response(paused.to_state())
    for owner, broken, says in [
        (agency, {}, "not a run state"),
        (agency, data | {"agency_swarm.run_state": 99}, "format 99"),
        (agency, data | {"steps": [1]}, "damaged"),
        (Agency(Agent(name="Z")), data, "agent named 'A'"),
    ]:
        with pytest.raises(ValueError, match=says):
            await run_state_from_json(owner, broken)


async def test_an_undecided_resume_with_a_queued_message_can_still_be_finished(talk, pay, paid):
    a, b = Agent(name="A"), Agent(name="B", tools=[pay])
    agency = Agency(a, communication_flows=[a > b])
    replies = {
        "A": [[delegate("B", "one"), delegate("B", "two")], echo],
        "B": [call("pay", amount=1), "1", "2"],
    }
    with Script(replies):
        result = await talk(agency, "go")
        result = await talk(agency, await carried(result, agency, lambda item: None))
        result = await talk(agency, await carried(result, agency))
    assert (result.final_output, paid) == ("1 2", [1])


def stored(agent, disk, dropping=()):
    def save(items):
        disk[:] = [{k: v for k, v in item.items() if k not in dropping} for item in items]

    return Agency(agent, load_threads_callback=lambda: list(disk), save_threads_callback=save)


async def test_a_double_click_on_two_agencies_pays_once(talk, pay, paid):
    agent, disk = Agent(name="A", tools=[pay]), []
    with Script({"A": [call("pay", amount=1), "done"]}):
        result = await talk(stored(agent, disk), "go")
        agencies = [stored(agent, disk), stored(agent, disk)]
        clicks = [talk(agency, await carried(result, agency)) for agency in agencies]
        outcomes = await asyncio.gather(*clicks, return_exceptions=True)
    assert sorted(type(each).__name__ for each in outcomes) == ["AgencyResult", "StaleStateError"]
    assert (paid, outline(disk)[2:]) == ([1], ["output: paid 1", "assistant: done"])


@pytest.mark.parametrize("dropping", [(), ("timestamp",), ("timestamp", "agent_run_id")])
async def test_the_stored_history_shows_that_a_state_was_used(talk, pay, paid, dropping):
    agent, disk = Agent(name="A", tools=[pay]), []
    with Script({"A": [call("pay", amount=1), "done"]}):
        result = await talk(stored(agent, disk, dropping), "go")
        agency = stored(agent, disk, dropping)
        await talk(agency, await carried(result, agency, lambda item: False))
        agency = stored(agent, disk, dropping)
        with pytest.raises(StaleStateError):
            await talk(agency, await carried(result, agency))
    assert outline(disk) == ["user: go", "call: pay", f"output: {REJECTED}", "assistant: done"]
    assert paid == []


@pytest.mark.parametrize("target", ["another chat", "a deleted chat", "a cleared chat"])
async def test_a_state_is_refused_by(talk, pay, paid, target):
    agent = Agent(name="A", tools=[pay])
    agency, disk = Agency(agent), [{"role": "user", "content": "Bob's"}]
    with Script({"A": [call("pay", amount=1)]}):
        result = await talk(agency, "Alice's secret")
        if target == "a cleared chat":
            agency.thread_manager.clear()
        else:
            agency = stored(agent, disk if target == "another chat" else [])
        with pytest.raises(StaleStateError):
            await talk(agency, await carried(result, agency))
    assert "secret" not in str(await agency.messages())
    assert paid == []
