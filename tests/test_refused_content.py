"""What a guardrail or a provider has refused does not reach a model in a later turn."""

import contextlib
import json

import agents
import pytest
from agents import InputGuardrailTripwireTriggered, OutputGuardrailTripwireTriggered, SQLiteSession

from agency_swarm import (
    Agency,
    Agent,
    AgentLLMError,
    GuardrailFunctionOutput,
    Handoff,
    RunConfig,
    RunError,
    Runner,
    SequentialWorkflow,
    input_guardrail,
    output_guardrail,
)
from agency_swarm.models import substitutes
from agency_swarm.testing import Script, call, http_error, transfer
from support import solo


@input_guardrail
def refuse_passwords(ctx, agent, message):
    if "crash" in str(message):
        raise ConnectionError("The classifier is down.")
    return GuardrailFunctionOutput("Do not send credentials.", "password is" in str(message))


@output_guardrail
def refuse_card_numbers(ctx, agent, answer):
    return GuardrailFunctionOutput("Do not show card numbers.", "4111" in str(answer))


@pytest.mark.parametrize("raises", [False, True])
@pytest.mark.parametrize("message", ["My password is hunter2.", "hunter2 crash"])
async def test_refused_message_is_stored_but_never_sent(talk, store, message, raises):
    agent = Agent(name="A", input_guardrails=[refuse_passwords], raise_input_guardrail_error=raises)
    chat = Agency(agent, store=store).thread("t1")
    with Script({"A": lambda request: "Hello."}) as script:
        with contextlib.suppress(InputGuardrailTripwireTriggered, RunError):
            await talk(chat, message)
        results = [await talk(each, "Hello.") for each in (await chat.fork("t2"), chat)]

    assert "hunter2" in json.dumps(await chat.messages())
    assert "hunter2" not in json.dumps([request.body for request in script.requests])
    assert "hunter2" not in json.dumps(results[0].to_input_list())


async def test_agent_can_keep_refused_message():
    agency = solo(input_guardrails=[refuse_passwords], keep_refused_input=True)
    with Script({"A": ["Hello."]}) as script:
        await agency.get_response("My password is hunter2.")
        await agency.get_response("Hello.")
    assert "hunter2" in json.dumps(script.requests[0].body)


@pytest.mark.parametrize("recipient", [None, "Manager"])
async def test_entry_guardrail_runs_after_sticky_handoff(talk, recipient):
    class StickyHandoff(Handoff):
        sticky = True

    triage = Agent(name="Triage", input_guardrails=[refuse_passwords])
    agency = Agency(triage, communication_flows=[(triage, Agent(name="Manager"), StickyHandoff)])
    with Script({"Triage": [transfer("Manager")], "Manager": ["Hello.", "Still here."]}):
        await talk(agency, "I want a manager.")
        refused = await talk(agency, "My password is hunter2.", recipient_agent=recipient)
        assert refused.final_output == "Do not send credentials."
        assert (await talk(agency, "Hello.")).final_output == "Still here."


@pytest.mark.parametrize("stops_at_tool", [False, True])
@pytest.mark.parametrize("placeholder", [None, "Blocked.", lambda args: args.guardrail_name])
async def test_session_after_blocked_output_equals_the_sdks(stops_at_tool, placeholder):
    @agents.function_tool
    def get_card() -> str:
        """Return the card number."""
        return "4111" if stops_at_tool else "Found."

    agent = Agent(
        name="A",
        tools=[get_card],
        output_guardrails=[refuse_card_numbers],
        tool_use_behavior="stop_on_first_tool" if stops_at_tool else "run_llm_again",
    )
    saved = []
    for runner in (Runner, agents.Runner):
        with (
            contextlib.closing(SQLiteSession("s1")) as session,
            Script({"*": [call("get_card"), "It is 4111."]}),
        ):
            config = RunConfig(output_guardrail_blocked_message=placeholder)
            if runner is agents.Runner:
                config.model_provider = substitutes.current()("A")
            with pytest.raises(OutputGuardrailTripwireTriggered):
                await runner.run(agent, "Which card?", session=session, run_config=config)
            items = await session.get_items()
        saved.append([item.get("output") or item.get("name") or item["content"] for item in items])
    assert saved[0] == saved[1]
    assert "4111" not in json.dumps(saved)


async def test_session_does_not_keep_refused_input():
    agent = Agent(name="A", input_guardrails=[refuse_passwords])
    with contextlib.closing(SQLiteSession("s1")) as session, Script({"A": ["Hello."]}) as script:
        with pytest.raises(InputGuardrailTripwireTriggered):
            await Runner.run(agent, "My password is hunter2.", session=session)
        await Runner.run(agent, "Hello.", session=session)
        assert len(await session.get_items()) == 3
    assert "hunter2" not in json.dumps(script.requests[0].body)


def attach(name):
    part = {
        "type": "input_file",
        "filename": "a.pdf",
        "file_data": f"data:application/pdf;base64,{name}",
    }
    return [{"role": "user", "content": [part]}]


@pytest.mark.parametrize("status", [400, 413, 422])
async def test_only_refused_attachment_is_excluded(talk, status):
    def reply(request):
        body = json.dumps(request.body)
        is_refused = "DAMAGED" in body or request.message == "Unrelated."
        return http_error(status, "Not valid.") if is_refused else str("INTACT" in body)

    agency = solo()
    with Script({"A": reply}):
        await talk(agency, attach("INTACT"))
        with pytest.raises(AgentLLMError):
            await talk(agency, attach("DAMAGED"))
        assert (await talk(agency, "Hello.")).final_output == "True"
        with pytest.raises(AgentLLMError):
            await talk(agency, "Unrelated.")
        assert (await talk(agency, "Hello.")).final_output == "True"


async def test_message_refused_by_member_neither_blocks_thread_nor_is_sent(talk):
    members = [Agent(name="A", input_guardrails=[refuse_passwords]), Agent(name="B")]
    agency = Agency(SequentialWorkflow(members))
    with Script({"*": lambda request: "Hello."}) as script:
        with pytest.raises(InputGuardrailTripwireTriggered):
            await talk(agency, "My password is hunter2.")
        assert (await talk(agency, "Hello.")).answer == "Hello."
    assert "hunter2" not in json.dumps([request.body for request in script.requests])
