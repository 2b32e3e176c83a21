import json
import time
from email.utils import formatdate

import pytest
from typesafe_sdk import Choice, Noul, Score, TypeSafeClient

from agency_swarm import (
    Agency,
    Agent,
    DecisionModel,
    LimitExceeded,
    Limits,
    function_tool,
    get_decision_models,
)
from agency_swarm.decisions import DecisionModelError, DecisionRouter, decision_guardrail
from agency_swarm.testing import Script, call, delegate
from agency_swarm.testing.decisions import ScriptedDecisionModel
from loopback_api import Api

ASK = "/v1/systemone"
KEY = "sk-very-secret"
YES = {"type": "noul", "noul": 0.9}
USAGE = {"input_tokens": 1000, "output_tokens": 2}
QUESTIONS = {
    "topic": {"type": "choice", "instructions": "Topic?", "criteria": {"a": "Café", "b": None}},
    "anger": {"type": "score", "instructions": {"rate": "anger"}, "criteria": ["low", "high"]},
    "spam": {"type": "noul", "instructions": "Spam?"},
}
ANSWERS = {
    "topic": {
        "type": "choice",
        "choice": "a",
        "confidence": 0.8,
        "probabilities": {"a": 0.9, "b": 0.1},
    },
    "anger": {
        "type": "score",
        "score": 0.25,
        "confidence": 0.5,
        "legend": {"0": "low", "1": "high"},
        "probabilities": {"0": 0.75, "1": 0.25},
    },
    "spam": YES,
}


def reply(**answers):
    return {"model": "jev-1.13.0", "answers": answers, "usage": USAGE}


@pytest.fixture
def api(monkeypatch):
    """Both vendors are at this server, and neither has credentials yet."""
    for name in ("TYPESAFE_API_KEY", "CLOUDFLARE_AUTH_TOKEN", "CLOUDFLARE_API_TOKEN"):
        monkeypatch.delenv(name, raising=False)
    with Api() as api:
        monkeypatch.setenv("TYPESAFE_BASE_URL", api.url)
        monkeypatch.setenv("CLOUDFLARE_BASE_URL", api.url)
        monkeypatch.setenv("CLOUDFLARE_ACCOUNT_ID", "acct")
        api.replies[ASK] = (200, {}, reply(noul=YES))
        yield api


def test_requests_and_answers_equal_those_of_the_official_sdk(api):
    api.replies[ASK] = (200, {"Content-Type": "application/json"}, reply(**ANSWERS))
    state, kinds = {"ticket": "Déjà vu"}, {"choice": Choice, "score": Score, "noul": Noul}
    objects = {id: kinds[each["type"]](**each) for id, each in QUESTIONS.items()}
    with TypeSafeClient(api_key=KEY) as client:
        theirs = client.system_one(state=state, questions=objects, extra_body={"seed": 1})
    model = DecisionModel(api_key=KEY, extra_body={"seed": 1})
    ours = model.run(state, QUESTIONS)
    model.run(state, objects)

    headers = "Authorization", "Content-Type"
    official, *others = [
        (s.method, s.target, json.loads(s.body), *map(s.headers.get, headers)) for s in api.seen
    ]
    assert others == [official, official]
    assert ours == theirs.model_dump(mode="json", include={"model", "answers", "usage"})
    assert (model.usage["request_count"], model.usage["total_tokens"]) == (2, 2004)


def test_the_helpers_return_one_answer(api):
    api.replies[ASK] = (200, {}, reply(choice=ANSWERS["topic"], score=ANSWERS["anger"], noul=YES))
    model = DecisionModel(api_key=KEY)
    assert model.choice("Hi", "Topic?", {"a": None, "b": None})["choice"] == "a"
    assert model.score("Hi", "Anger?", ["low", "high"])["score"] == 0.25
    assert model.noul("Hi", "Spam?") == 0.9


def test_cloudflare_has_its_own_address_key_and_envelope(api, monkeypatch):
    with pytest.raises(ValueError, match="CLOUDFLARE_AUTH_TOKEN"):
        DecisionModel("clef")
    monkeypatch.setenv("CLOUDFLARE_API_TOKEN", KEY)
    path = "/accounts/acct/ai/run/@cf/cloudflare/clef-flash"
    api.replies[path] = (200, {}, {"success": True, "result": reply(noul=YES), "errors": []})
    model = DecisionModel("clef-flash")
    assert model.noul("Hi", "Spam?") == 0.9
    assert api.seen[0].headers["Authorization"] == f"Bearer {KEY}"
    assert json.loads(api.seen[0].body)["model"] == "clef-flash"

    api.replies[path] = (200, {}, {"success": False, "result": {}, "errors": ["overloaded"]})
    with pytest.raises(DecisionModelError, match="overloaded"):
        model.noul("Hi", "Spam?")


@pytest.mark.parametrize(
    ("name", "state", "questions", "problem"),
    [
        ("jev-latest", None, QUESTIONS, "state is None"),
        ("jev-latest", "Hi", {}, "at least one question"),
        ("jev-latest", "Hi", {"q": {"type": "essay"}}, "'essay'"),
        ("jev-latest", "Hi", {"q": {"type": "choice", "criteria": {}}}, "its options"),
        ("jev-latest", "Hi", {"q": {"type": "score", "criteria": ["one"]}}, "two or more"),
        ("jev-latest", "Hi", {"q": {"type": "noul"}}, "needs instructions"),
        ("jev-latest", "Hi", {"q": {"type": "noul", "criteria": {"true": None}}}, "needs instr"),
        ("clef", "Hi", {"a b": QUESTIONS["spam"]}, "Rename"),
        ("clef", "Hi", {f"q{n}": QUESTIONS["spam"] for n in range(65)}, "64"),
        ("clef", "Hi", {"q": QUESTIONS["anger"] | {"criteria": ["x"] * 11}}, "2 to 10"),
    ],
)
def test_a_bad_question_is_not_sent(api, name, state, questions, problem):
    with pytest.raises(ValueError, match=problem):
        DecisionModel(name, api_key=KEY).run(state, questions)
    assert api.seen == []


@pytest.mark.parametrize(
    "body",
    [reply(), reply(choice=YES), reply(choice=ANSWERS["topic"] | {"choice": "z"}), [], b"<html>"],
)
def test_an_answer_that_does_not_fit_is_an_error(api, body):
    api.replies[ASK] = (200, {}, body)
    with pytest.raises(DecisionModelError):
        DecisionModel(api_key=KEY).choice("Hi", "Topic?", {"a": None, "b": None})


@pytest.mark.parametrize(
    ("status", "wait", "code", "requests"),
    [
        (429, {"retry-after-ms": "1", "retry-after": "60"}, 3040, 3),
        (408, {"retry-after": "0"}, 0, 3),
        (503, {"retry-after": formatdate(time.time(), usegmt=True)}, 0, 3),
        (429, {}, 3036, 1),
        (401, {}, 0, 1),
        (307, {"location": "/elsewhere"}, 0, 1),
    ],
)
def test_only_passing_failures_are_retried_and_none_shows_the_key(
    api, status, wait, code, requests
):
    body = {"errors": [{"code": code, "message": f"Bad key {KEY}"}]}
    api.replies[ASK] = (status, wait | {"x-typesafe-request-id": "r1"}, body)
    with pytest.raises(DecisionModelError, match="Bad key") as raised:
        DecisionModel(api_key=KEY, max_retries=2).noul("Hi", "Spam?")
    error = raised.value
    assert (error.status, error.request_id, len(api.seen)) == (status, "r1", requests)
    assert KEY not in f"{error} {error.body}"


def test_a_reply_that_never_ends_times_out_and_is_tried_again(api):
    api.replies[ASK] = (200, {}, api.trickle)
    with pytest.raises(DecisionModelError, match="did not answer"):
        DecisionModel(api_key=KEY, timeout=0.2, max_retries=1).noul("Hi", "Spam?")
    assert len(api.seen) == 2


def test_the_list_adds_live_names_where_there_are_credentials(api, monkeypatch):
    known = ["jev-latest", "jev-preview", "jev-1.13.0", "clef", "clef-flash"]
    assert (get_decision_models(), api.seen) == (known, [])

    monkeypatch.setenv("TYPESAFE_API_KEY", KEY)
    monkeypatch.setenv("CLOUDFLARE_AUTH_TOKEN", KEY)
    api.replies["/v1/models"] = (200, {}, {"models": [{"name": "jev-latest"}, {"name": "jev-2"}]})
    listed = {"result": [{"name": "@cf/cloudflare/clef-omni"}, {"name": "@cf/other/treble-clef"}]}
    api.replies["/accounts/acct/ai/models/search"] = (200, {}, listed)
    assert get_decision_models() == [*known, "jev-2", "clef-omni"]

    api.replies["/v1/models"] = (500, {}, b"down")
    assert get_decision_models() == [*known, "clef-omni"]


async def test_the_guardrail_stops_a_message_and_its_usage_is_the_runs(api, talk):
    guardrail = decision_guardrail(DecisionModel(api_key=KEY), "Spam?", feedback="No spam.")
    agency = Agency(Agent(name="A", input_guardrails=[guardrail]))
    with Script({"A": ["Hello."]}):
        stopped = await talk(agency, "Buy pills")
        api.replies[ASK] = (200, {}, reply(noul=YES | {"noul": 0.1}))
        passed = await talk(agency, "Hi")
    assert (stopped.final_output, passed.final_output) == ("No spam.", "Hello.")
    assert (stopped.usage["total_tokens"], passed.usage["request_count"]) == (1002, 2)
    assert stopped.usage["total_cost"] > 0
    assert (await agency.get_run(stopped.run_id)).usage == stopped.usage


def test_the_guardrail_reads_all_of_a_long_message():
    model = ScriptedDecisionModel({"true": 0})
    agent = Agent(name="A", input_guardrails=[decision_guardrail(model, "Spam?")])
    with Script({"A": ["Hello."]}):
        agent.run("茶" * 20_000 + "Buy pills")
    pieces = [request["state"] for request in model.requests]
    assert max(len(piece.encode()) for piece in pieces) < 24_576
    assert pieces[-1].endswith("Buy pills")


def test_a_guardrail_whose_model_is_down_lets_nothing_through(api):
    api.replies[ASK] = (403, {}, b"")
    guardrail = decision_guardrail(DecisionModel(api_key=KEY), "Spam?")
    with Script({}), pytest.raises(DecisionModelError):
        Agent(name="A", input_guardrails=[guardrail]).run("Hi")


async def test_a_sync_tools_decision_counts_against_the_runs_limits(api):
    def is_spam() -> float:
        return DecisionModel(api_key=KEY).noul("Hi", "Spam?")

    agent = Agent(name="A", tools=[is_spam])
    with Script({"A": [call("is_spam")]}), pytest.raises(LimitExceeded, match="total_tokens"):
        await agent.arun("Hi", limits=Limits(total_tokens=900))


def router(model, *tools):
    members = [Agent(name="Billing", description="Money", tools=tools), Agent(name="Shipping")]
    return DecisionRouter(members, decision_model=model, fallback=Agent(name="Rest"), threshold=0.7)


@pytest.mark.parametrize(("confidence", "recipient"), [(0.7, "Billing"), (0.69, "Rest")])
async def test_the_router_falls_back_below_its_threshold(talk, confidence, recipient):
    model = ScriptedDecisionModel({"Billing": confidence})
    agency = Agency(desk := router(model))
    with Script({recipient: ["One.", "Two."]}) as script:
        await talk(agency, "Refund me")
        result = await talk(agency, "Please")
    assert (result.final_output, result.report["recipient"]) == ("Two.", recipient)
    assert (result.usage["request_count"], desk.usage["request_count"]) == (2, 4)
    assert script.asked(recipient) == ["Refund me", "Please"]
    assert "Refund me" in str(script.requests[1].items)
    assert model.requests[0]["state"] == "Refund me"
    assert model.requests[0]["questions"]["choice"]["criteria"] == {
        "Billing": "Money",
        "Shipping": None,
    }


def test_the_router_falls_back_when_its_model_fails(api):
    api.replies[ASK] = (403, {}, b"")
    with Script({"Rest": ["Hello."]}):
        assert router(DecisionModel(api_key=KEY)).run("Hi") == "Hello."


async def test_a_resumed_run_keeps_the_routers_choice():
    model = ScriptedDecisionModel({"Billing": 1})
    pay = function_tool(lambda: "paid", name_override="pay", needs_approval=True)
    front, desk = Agent(name="Front"), router(model, pay)
    agency = Agency(front, communication_flows=[front > desk])
    replies = {
        "Front": [delegate("DecisionRouter", "Refund"), lambda request: request.results[0]],
        "Billing": [call("pay"), "Refunded."],
    }
    with Script(replies):
        paused = await agency.get_response("Refund me")
        model.probabilities = {"Shipping": 1}
        result = await agency.resume(paused.run_id, approve=[paused.interruptions[0].call_id])
    assert (result.final_output, len(model.requests)) == ("Refunded.", 1)
