"""For each server protocol, a request and how to read its answer."""

import json

from workloads import check


def _events(response):
    lines = response.raise_for_status().text.splitlines()
    return [json.loads(line[6:]) for line in lines if line.startswith("data: {")]


def delta_in(frame):
    event = frame.get("data", {}).get("data", {})
    return event["delta"] if event.get("type") == "response.output_text.delta" else ""


def _texts(pieces):
    """Join each message's deltas. Those of different agents can come mixed."""
    return "".join(delta for _, delta in sorted(pieces, key=lambda piece: str(piece[0])))


def _chat_body(workload):
    return {"message": workload.input(), "chat_history": workload.past_messages()}


def http(client, workload):
    reply = client.post("/w/get_response", json=_chat_body(workload)).raise_for_status().json()
    check(workload, reply["response"], reply["usage"]["total_tokens"])


def sse(client, workload):
    *events, last = _events(client.post("/w/get_response_stream", json=_chat_body(workload)))
    pieces = [(each["data"].get("item_id"), delta_in(each)) for each in events if "data" in each]
    check(workload, _texts(pieces), last["usage"]["total_tokens"])


def ag_ui(client, workload):
    # The input is the history's last item: given in `messages`, 1.11 would send it twice.
    body = {"threadId": "t", "runId": "r", "state": {}, "tools": [], "context": [], "messages": []}
    body |= {"forwardedProps": {}, "chat_history": workload.items()}
    events = _events(client.post("/w/get_response_stream", json=body))
    pieces = [(e["messageId"], e["delta"]) for e in events if e["type"] == "TEXT_MESSAGE_CONTENT"]
    check(workload, _texts(pieces))


def openai(client, workload):
    reply = client.post("/v1/responses", json={"model": "w", "input": workload.items()})
    body = reply.raise_for_status().json()
    check(workload, body["output"][-1]["content"][0]["text"], body["usage"]["total_tokens"])


def mcp(client, workload):
    call = {"name": "ask", "arguments": {"task": workload.message}}
    response = client.post(
        "/mcp",
        json={"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call},
        headers={"accept": "application/json, text/event-stream"},
    )
    check(workload, _events(response)[-1]["result"]["content"][0]["text"])
