"""Input guardrails that answer and that raise, and an output guardrail with one retry."""

from agency_swarm import (
    Agency,
    Agent,
    GuardrailFunctionOutput,
    InputGuardrailTripwireTriggered,
    OutputGuardrailTripwireTriggered,
    input_guardrail,
    output_guardrail,
)


@input_guardrail(run_in_parallel=False)
async def no_spam(ctx, agent, message):
    return GuardrailFunctionOutput("No adverts, please.", "pills" in message)


@output_guardrail
async def no_addresses(ctx, agent, answer):
    return GuardrailFunctionOutput("Leave addresses out.", "@" in answer)


def build(**options):
    checks = {"model": "gpt-4.1", "input_guardrails": [no_spam]}
    host = Agent(name="Host", instructions="Help.", output_guardrails=[no_addresses], **checks)
    clerk = Agent(name="Clerk", instructions="File.", raise_input_guardrail_error=True, **checks)
    return Agency(host, clerk, **options)


async def main(agency):
    seen = [await agency.get_response("Buy pills!"), await agency.get_response("Who is in charge?")]
    for message, recipient in [("More pills!", "Clerk"), ("Their address?", "Host")]:
        try:
            await agency.get_response(message, recipient)
        except (InputGuardrailTripwireTriggered, OutputGuardrailTripwireTriggered) as error:
            seen.append([type(error).__name__, error.guardrail_result.output.output_info])
    return seen


def replies(t):
    return ["ann@example.com", "Ann is.", "ann@example.com", "It is ann@example.com"]
