from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest

from agency_swarm import Agency, Agent
from agency_swarm.testing import Provider, Script, delegate
from support import solo

USER = {"role": "user", "content": "Hi"}
CALL = {"type": "function_call", "call_id": "c", "name": "add", "arguments": "{}"}
OUTPUT = {"type": "function_call_output", "call_id": "c", "output": "3"}
REASONING = {"type": "reasoning", "id": "rs_1", "summary": []}
ANSWER = {"type": "message", "role": "assistant", "id": "msg_1", "content": "Hello"}
TOOL = {"type": "function", "name": "add", "parameters": {"type": "object", "properties": {}}}
CHAT_CALL = {"id": "c", "type": "function", "function": {"name": "add", "arguments": "{}"}}


@pytest.fixture
def post():
    with Provider({"*": lambda _: "Fine."}).serving() as provider, httpx2.Client() as client:
        yield lambda path, body: client.post(provider.url + path, json={"model": "m", **body})


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ({"input": [USER, CALL]}, "No tool output found"),
        ({"input": [USER, OUTPUT]}, "No tool call found"),
        ({"input": [REASONING, USER]}, "without its required following item"),
        ({"input": [ANSWER, ANSWER]}, "Duplicate item"),
        ({"input": [USER | {"agent": "A"}]}, "Unknown parameter: 'input[0].agent'"),
        ({"input": [ANSWER | {"id": "__fake_id__"}]}, "begins with 'msg'"),
        ({"input": [CALL | {"call_id": "c" * 65}]}, "string too long"),
        ({"input": [ANSWER | {"content": [{"type": "input_text"}]}]}, "Invalid value"),
        ({"input": [REASONING, ANSWER], "store": False}, "not persisted"),
        ({"input": [REASONING | {"encrypted_content": "x"}, ANSWER]}, "could not be verified"),
        ({"tools": [TOOL | {"name": "два"}]}, "does not match pattern"),
        ({"tools": [TOOL | {"parameters": {"type": "object"}}]}, "missing properties"),
        ({"tools": [TOOL | {"strict": True}]}, "'additionalProperties' is required"),
        ({"context_management": [{"compact_threshold": 999}]}, "below minimum"),
        ({"messages": [{"role": "assistant", "tool_calls": [CHAT_CALL]}]}, "followed by tool"),
        ({"messages": [{"role": "tool", "tool_call_id": "c"}]}, "must be a response"),
    ],
)
def test_the_provider_refuses_what_real_ones_refuse(post, body, reason):
    response = post("/chat/completions" if "messages" in body else "/responses", body)
    assert response.is_client_error
    assert reason in response.json()["error"]["message"]


def test_the_provider_accepts_a_sound_history(post):
    body = {"input": [USER, REASONING, CALL, OUTPUT, ANSWER, USER], "tools": [TOOL]}
    assert post("/responses", body).json()["output"][0]["content"][0]["text"] == "Fine."


def test_a_delegate_that_runs_out_of_replies_fails_the_test():
    lead, aide = Agent(name="Lead"), Agent(name="Aide")
    with pytest.raises(AssertionError, match="no reply left for Aide"):
        with Script({"Lead": [delegate("Aide", "Help"), "Done"]}):
            Agency(lead, communication_flows=[lead > aide]).run("Go")


def test_unused_replies_are_reported():
    with Script({"A": ["One", "Two"]}) as script:
        solo().run("Go")
    with pytest.raises(AssertionError, match="'A': 1"):
        script.assert_done()


def test_a_script_holds_in_other_threads_too():
    with Script({"A": ["Scripted"]}), ThreadPoolExecutor(1) as pool:
        assert pool.submit(solo().run, "Go").result() == "Scripted"
