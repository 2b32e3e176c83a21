import asyncio

import pytest

from agency_swarm import (
    Agency,
    Agent,
    GuardrailFunctionOutput,
    Handoff,
    InputGuardrailTripwireTriggered,
    OutputGuardrailTripwireTriggered,
    RunConfig,
    Runner,
    input_guardrail,
    output_guardrail,
)
from agency_swarm.testing import Script, delegate, transfer
from support import outline, solo


@input_guardrail
async def polite(ctx, agent, text):
    await asyncio.sleep(0.01)
    return GuardrailFunctionOutput("Be polite.", "rude" in str(text))


@output_guardrail
def short(ctx, agent, output):
    return GuardrailFunctionOutput("Shorter.", len(output) > 3)


def origins(items):
    return [(item["role"], item.get("message_origin")) for item in items]


async def test_feedback_is_the_answer_and_no_model_or_tool_runs(talk):
    agency = solo(input_guardrails=[polite])
    with Script({"A": ["ok"]}) as script:
        assert (await talk(agency, "rude")).final_output == "Be polite."
        assert script.requests == []
        assert origins(await agency.messages()) == [
            ("user", None),
            ("assistant", "input_guardrail_message"),
        ]
        if talk.streamed:
            assert talk.events[-1].name == "message_output_created"
            assert talk.events[-1].item.raw_item.id == "msg_input_guardrail_guidance"
        assert (await talk(agency, "kind")).final_output == "ok"


async def test_raising_mode(talk):
    agency = solo(input_guardrails=[polite], raise_input_guardrail_error=True)
    with Script({}), pytest.raises(InputGuardrailTripwireTriggered):
        await talk(agency, "rude")
    assert origins(await agency.messages())[1] == ("system", "input_guardrail_error")
    if talk.streamed:
        assert talk.events[-1] == {"type": "error", "content": "Be polite."}


@pytest.mark.parametrize(
    ("raises", "expected"), [(False, "Be polite."), (True, "Error: B could not answer. Be polite.")]
)
async def test_delegated_messages_are_checked(talk, raises, expected):
    a = Agent(name="A")
    b = Agent(name="B", input_guardrails=[polite], raise_input_guardrail_error=raises)
    with Script({"A": [delegate("B", "rude"), lambda request: request.results[0]]}):
        assert (await talk(Agency(a, communication_flows=[a > b]), "go")).final_output == expected


def user(*texts):
    return {"role": "user", "content": [{"type": "input_text", "text": text} for text in texts]}


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("one", ["one"]),
        (
            [user("example"), {"role": "assistant", "content": "x"}, user("a"), user("b")],
            [["a", "b"]],
        ),
        ([{"role": "system", "content": "x"}], []),
    ],
)
async def test_only_the_trailing_user_texts_are_checked(talk, message, expected):
    seen = []

    @input_guardrail
    def spy(ctx, agent, text):
        seen.append(text)
        return GuardrailFunctionOutput(None, False)

    with Script({"A": ["ok"]}):
        await talk(solo(input_guardrails=[spy]), message)
    assert seen == expected


async def test_a_rejected_answer_is_retried_with_the_feedback(talk):
    agency = solo(output_guardrails=[short])
    with Script({"A": ["too long", "ok"]}) as script:
        result = await talk(agency, "go")
    assert (result.final_output, result.usage["request_count"]) == ("ok", 2)
    assert [item.raw_item.content[0].text for item in result.new_items] == ["ok"]
    assert outline(script.requests[1].items) == [
        "user: go",
        "assistant: too long",
        "system: Shorter.",
    ]


@pytest.mark.parametrize("attempts", [0, 1, 2])
async def test_every_trip_is_stored_until_the_attempts_run_out(talk, attempts):
    agency = solo(output_guardrails=[short], validation_attempts=attempts)
    with Script({"A": lambda request: "too long"}), pytest.raises(OutputGuardrailTripwireTriggered):
        await talk(agency, "go")
    rounds = [("assistant", None), ("system", "output_guardrail_error")] * (attempts + 1)
    assert origins(await agency.messages()) == [("user", None), *rounds]


async def test_a_handoff_target_retries_its_own_answer_and_can_check_the_input(talk):
    a, b = Agent(name="A"), Agent(name="B", output_guardrails=[short], input_guardrails=[polite])
    agency = Agency(a, communication_flows=[(a, b, Handoff)])
    with Script({"A": [transfer("B")] * 2, "B": ["too long", "ok"]}):
        assert (await talk(agency, "rude")).final_output == "ok"
        with pytest.raises(InputGuardrailTripwireTriggered):
            await talk(agency, "rude", run_config=RunConfig(run_handoff_input_guardrails=True))


async def test_runner_raises_at_once_as_the_sdk_does():
    config = RunConfig(input_guardrails=[polite], output_guardrails=[short])
    with Script({"A": ["too long"]}):
        with pytest.raises(InputGuardrailTripwireTriggered):
            await Runner.run(Agent(name="A"), "rude", run_config=config)
        with pytest.raises(OutputGuardrailTripwireTriggered):
            await Runner.run(Agent(name="A"), "kind", run_config=config)


async def test_a_trailing_developer_message_does_not_hide_the_users(talk):
    guard = input_guardrail(lambda ctx, agent, text: GuardrailFunctionOutput(f"No: {text}", True))
    items = [{"role": "user", "content": "bad"}, {"role": "developer", "content": "Be brief."}]
    with Script({}):
        result = await talk(Agency(Agent(name="A", input_guardrails=[guard])), items)
    assert result.final_output == "No: bad"
