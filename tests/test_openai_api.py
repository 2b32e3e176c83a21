"""Agencies as models, through the official client."""

import openai
import pytest
from openai.types.chat import ChatCompletion
from openai.types.responses import Response

from agency_swarm import Agency, Agent, GuardrailFunctionOutput, input_guardrail, output_guardrail
from agency_swarm.history.conversation import REFUSED_INPUT
from agency_swarm.testing import Script, call, delegate, http_error
from serving import Desk, app_of, in_process
from support import add, outline, solo

CHAT = [
    {"role": "system", "content": "Use French."},
    {"role": "user", "content": "Hi"},
    {"role": "assistant", "content": "Salut"},
    {"role": "user", "content": "Add 1 and 2"},
]


def client_of(*agencies, key="none"):
    http = in_process(app_of(agencies))
    return openai.AsyncOpenAI(base_url="http://test/v1", api_key=key, http_client=http)


@pytest.fixture(params=["chat", "chat stream", "responses", "responses stream"])
def ask(request):
    """Returns the answer's text and its total of tokens."""

    async def ask(client, model, messages=CHAT):
        if request.param == "chat":
            reply = await client.chat.completions.create(
                model=model, messages=messages, temperature=1
            )
            ChatCompletion.model_validate(reply.to_dict())
        elif request.param == "chat stream":
            usage = {"include_usage": True}
            async with client.chat.completions.stream(
                model=model, messages=messages, stream_options=usage
            ) as stream:
                reply = await stream.get_final_completion()
        else:
            if request.param == "responses":
                reply = await client.responses.create(model=model, input=messages)
                Response.model_validate(reply.to_dict())
            else:
                async with client.responses.stream(model=model, input=messages) as stream:
                    events = [event async for event in stream]
                    if (reply := events[-1].response).error:
                        raise openai.OpenAIError(reply.error.message)
                assert (
                    "".join(e.delta for e in events if e.type.endswith("delta"))
                    == reply.output_text
                )
            return reply.output_text, reply.usage.total_tokens
        return reply.choices[0].message.content, reply.usage.total_tokens

    return ask


async def test_each_agency_is_a_model_behind_the_token(monkeypatch):
    monkeypatch.setenv("APP_TOKEN", "t0ken")
    client = client_of(Desk().agency, solo(), key="t0ken")
    assert [model.id async for model in client.models.list()] == ["desk", "agency"]
    assert (await client.models.retrieve("desk")).object == "model"
    with pytest.raises(openai.NotFoundError, match="one of: desk, agency"):
        await client.chat.completions.create(model="gpt-4.1", messages=CHAT)
    with pytest.raises(openai.AuthenticationError):
        await client.with_options(api_key="wrong").models.list()


async def test_the_client_gets_the_answer_and_the_whole_run_s_usage(ask):
    agency = Desk().agency
    lines = {
        "Triage": [delegate("Billing", "Add"), "It is three."],
        "Billing": [call("add", a=1, b=2), "3"],
    }
    with Script(lines) as script:
        assert await ask(client_of(agency), "desk") == (
            "It is three.",
            agency.usage["total_tokens"],
        )
    assert outline(script.requests[0].items) == [f"{m['role']}: {m['content']}" for m in CHAT]


async def test_an_answer_that_a_guardrail_rejects_is_never_sent(ask):
    @output_guardrail
    async def discreet(ctx, agent, text):
        return GuardrailFunctionOutput("No numbers.", "4242" in text)

    with Script({"A": ["Card 4242.", "Your card."]}):
        assert (await ask(client_of(solo(output_guardrails=[discreet])), "agency"))[
            0
        ] == "Your card."


async def test_a_failed_run_is_an_error_that_the_client_does_not_repeat(ask):
    with Script({"A": [call("add", a=1, b=2), http_error(400)]}):
        with pytest.raises(openai.OpenAIError, match="HTTP 400"):
            await ask(client_of(solo(add)), "agency")
    with Script({"Triage": [delegate("Billing", "Go")], "Billing": [call("refund", order=7)]}):
        with pytest.raises(openai.OpenAIError, match="refund needs an approval"):
            await ask(client_of(Desk().agency), "desk")


async def test_images_and_earlier_outputs_carry_over():
    client, url = client_of(solo()), "data:image/png;base64,AAAA"
    parts = [{"type": "text", "text": "What?"}, {"type": "image_url", "image_url": {"url": url}}]
    with Script({"A": ["A cat.", "One.", "Two."]}) as script:
        await client.chat.completions.create(
            model="agency", messages=[{"role": "user", "content": parts}]
        )
        first = await client.responses.create(model="agency", input="Hi", instructions="Count.")
        await client.responses.create(model="agency", input=[*first.output, CHAT[1]])
    assert script.requests[0].items[0]["content"][1]["image_url"] == url
    assert script.requests[1].instructions == "Count."
    assert outline(script.requests[2].items) == ["assistant: One.", "user: Hi"]


@pytest.mark.parametrize(
    "options",
    [
        {"n": 2},
        {"tool_choice": "required"},
        {"response_format": {"type": "json_object"}},
        {"messages": CHAT[:3]},
    ],
)
async def test_what_cannot_be_honoured_is_refused(options):
    with pytest.raises(openai.BadRequestError):
        await client_of(solo()).chat.completions.create(
            **{"model": "agency", "messages": CHAT} | options
        )


async def test_refused_message_in_client_history_is_not_sent_to_model(ask, store):
    @input_guardrail
    def refuse_passwords(ctx, agent, message):
        return GuardrailFunctionOutput("Do not send credentials.", "password" in message)

    def create_client():
        agent = Agent(name="A", input_guardrails=[refuse_passwords])
        return client_of(Agency(agent, name="desk", store=store))

    client = create_client()
    messages = [*CHAT[:3], {"role": "user", "content": "My password is hunter2."}]
    with Script({"A": ["Hello."]}) as script:
        feedback, _ = await ask(client, "desk", messages)
        messages += [{"role": "assistant", "content": feedback}, {"role": "user", "content": "Hi"}]
        await ask(create_client() if store else client, "desk", messages)

    user_texts = [line for line in outline(script.requests[0].items) if line.startswith("user")]
    assert user_texts == ["user: Hi", f"user: {REFUSED_INPUT}", "user: Hi"]
