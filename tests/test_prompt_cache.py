"""Providers charge less for the part of a request that repeats the one before."""

import json
from contextlib import closing
from itertools import pairwise

import httpx2
import openai
import pytest
from agents import OpenAIResponsesModel, RunConfig, SQLiteSession, trace

from agency_swarm import Agency, Agent, Runner
from agency_swarm.testing import Provider, Script, call, delegate, reasoning
from serving import app_of, in_process
from support import add


def reply(request):
    if request.results:
        return [reasoning("Done."), "Voilà."]
    asks = delegate("B", "Add.") if request.agent == "A" else call("add", a=1, b=2)
    return [reasoning("Hm."), "One moment.", asks]


def prompt_of(request):
    """As the provider reads it, without a reminder at the end."""
    said = request.body.get("input") or request.body["messages"]
    said = said[:-1] if "Be kind." in str(said[-1]) else said
    return "".join(map(json.dumps, [request.body["tools"], request.instructions, *said]))


@pytest.mark.parametrize("api", ["responses", "chat"])
async def test_each_request_extends_the_last_across_turns_and_reloads(talk, api):
    def agency(history):
        a, b = (
            Agent(n, instructions="Help.", tools=[add], system_reminders="Be kind.") for n in "AB"
        )
        return Agency(a, communication_flows=[a > b], load_threads_callback=lambda: history)

    history = []
    with Script({"*": reply}, api=api) as script:
        for _ in range(2):
            await talk(chat := agency(history), "One")
            await talk(chat, "Two")
            history = json.loads(json.dumps(await chat.messages()))
    assert "Be kind." in str(script.requests[0].items[-1])
    for agent in "AB":
        prompts = [prompt_of(request) for request in script.requests_to(agent)]
        assert len(prompts) == 8
        assert all(later.startswith(earlier) for earlier, later in pairwise(prompts))


def chat_so_far(opening, turn):
    said = [("user", opening), ("assistant", "ok"), ("user", "More")][: 1 + 2 * turn]
    return [{"role": role, "content": text} for role, text in said]


@pytest.mark.parametrize(
    "way", ["thread", "traced", "session", "group", "list", "ag_ui", "v1", "v1 with a key"]
)
async def test_requests_to_openai_carry_one_cache_key_for_each_chat(way):
    provider = Provider({"*": lambda request: "ok"})
    http = httpx2.AsyncClient(transport=httpx2.MockTransport(provider.respond))
    model = OpenAIResponsesModel("gpt-4.1", openai.AsyncOpenAI(api_key="key", http_client=http))
    agency = Agency(agent := Agent("A", model=model))

    async def say(client, id, turn):
        items = chat_so_far("Hi", turn)
        match way:
            case "thread":
                await agency.thread(id).get_response("Hi")
            case "traced":
                with trace("turn"):
                    await agency.thread(id).get_response("Hi")
            case "session":
                with closing(SQLiteSession(id)) as session:
                    await Runner.run(agent, "Hi", session=session)
            case "group":
                await Runner.run(agent, items, run_config=RunConfig(group_id=id))
            case "list":
                await Runner.run(agent, chat_so_far(id, turn) if turn else id)
            case "ag_ui":
                messages = [item | {"id": str(n)} for n, item in enumerate(items)]
                body = {"threadId": id, "runId": str(turn), "messages": messages}
                await client.post("/desk/get_response_stream", json=body)
            case "v1":
                body = {"model": "desk", "messages": chat_so_far(id, turn)}
                await client.post("/v1/chat/completions", json=body)
            case _:
                body = {"model": "desk", "input": items, "prompt_cache_key": id}
                await client.post("/v1/responses", json=body)

    async with in_process(app_of({"desk": agency}, enable_agui=True)) as client:
        for id, turn in [("a", 0), ("a", 1), ("b", 0)]:
            await say(client, id, turn)
    first, second, other = (request.body["prompt_cache_key"] for request in provider.requests)
    assert first == second != other
