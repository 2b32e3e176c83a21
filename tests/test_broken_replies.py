"""What a server's clients get when a reply breaks off and a fallback model answers."""

import openai
import pytest

from agency_swarm import Agency, Agent
from agency_swarm.testing import Script, call, cut, delegate
from serving import all_frames, app_of, in_process
from support import add

ASKED = {"model": "d", "messages": [{"role": "user", "content": "Add"}]}
GOOD = ["Adding.", "It is 3."]


@pytest.fixture(params=["first", "later", "two messages", "a delegate's"])
def http(request):
    fallback = {"fallback_models": ["gpt-4.1"], "retry_attempts": 1}
    a, b = Agent(name="A", tools=[add], **fallback), Agent(name="B", **fallback)
    adding, broken = ["Adding.", call("add", a=1, b=2)], cut("Broken thirty")
    lines = {
        "first": {"A": [broken, adding, "It is 3."]},
        "later": {"A": [adding, broken, "It is 3."]},
        "two messages": {"A": [adding, cut(["Broken once", "Broken twice"]), "It is 3."]},
        "a delegate's": {"A": [["Adding.", delegate("B", "Add")], "It is 3."], "B": [broken, "3"]},
    }
    with Script(lines[request.param]):
        yield in_process(app_of({"d": Agency(a, communication_flows=[a > b])}))


@pytest.fixture
def client(http):
    return openai.AsyncOpenAI(base_url="http://test/v1", api_key="none", http_client=http)


async def test_a_whole_completion_has_only_the_good_reply(client):
    assert (await client.chat.completions.create(**ASKED)).choices[0].message.content == "It is 3."


async def test_a_whole_response_has_only_the_good_reply(client):
    assert (await client.responses.create(model="d", input="Add")).output_text == "It is 3."


async def test_streamed_completion_never_joins_two_replies(client, request):
    text, error = "", None
    try:
        async for chunk in await client.chat.completions.create(**ASKED, stream=True):
            text += chunk.choices[0].delta.content or ""
    except openai.APIError as raised:
        error = raised
    if request.node.callspec.params["http"] == "a delegate's":
        assert (text, error) == ("\n\n".join(GOOD), None)
    else:
        assert "Broken" in text and "It is 3." not in text
        assert "Discard the partial text" in error.message


async def test_streamed_response_never_joins_two_replies(client, request):
    events = [e async for e in await client.responses.create(model="d", input="Add", stream=True)]
    text = "".join(event.delta for event in events if event.type.endswith("delta"))
    final = events[-1].response
    if request.node.callspec.params["http"] == "a delegate's":
        assert (text, final.status) == ("".join(GOOD), "completed")
    else:
        assert "It is 3." not in text
        assert (final.status, final.output[-1].status) == ("failed", "incomplete")


@pytest.mark.parametrize("path", ["/v1/chat/completions", "/v1/responses"])
async def test_run_stops_when_its_stream_ends_with_error(path):
    payments = []

    async def pay() -> str:
        payments.append(90)
        return "Paid."

    agent = Agent(name="A", tools=[pay], fallback_models=["gpt-4.1"], retry_attempts=1)
    app = app_of({"d": Agency(agent)})
    with Script({"A": [cut("Broken thirty"), call("pay")]}):
        async with app.lifespan():
            response = await in_process(app).post(
                path, json=ASKED | {"input": "Pay", "stream": True}
            )
    assert ("was interrupted" in response.text, payments) == (True, [])


async def test_the_event_stream_withdraws_the_broken_reply(http):
    sent = await all_frames(await http.post("/d/get_response_stream", json={"message": "Add"}))
    replies, withdrawn = {}, []
    for event in (data["data"] for name, data, _ in sent if name == "message"):
        own, raw = replies.setdefault(event["agent_run_id"], []), event.get("data", {})
        if event["type"] == "withdrawn":
            withdrawn.append(own.pop())
        elif raw.get("type") == "response.created":
            own.append("")
        elif raw.get("type") == "response.output_text.delta":
            own[-1] += raw["delta"]
    assert [text[:6] for text in withdrawn] == ["Broken"]
    assert next(iter(replies.values())) == GOOD
    assert sent[-2][0] == "messages" and "Broken" not in str(sent[-2][1])
