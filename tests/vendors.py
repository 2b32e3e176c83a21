"""Servers that answer in other providers' shapes, and refuse what those are reported to refuse."""

import json
import re
import secrets

from agency_swarm.testing import Provider
from agency_swarm.testing.rendering import Answer


def as_json(body, status=200):
    return Answer(status, {"content-type": "application/json"}, [json.dumps(body).encode()])


def as_events(events):
    frames = [
        f"event: {e.get('type')}\n" * ("type" in e) + f"data: {json.dumps(e)}\n\n" for e in events
    ]
    return Answer(200, {"content-type": "text/event-stream"}, [frame.encode() for frame in frames])


class Canned(Provider):
    """Gives ready-made answers in order."""

    def __init__(self, *answers):
        super().__init__({})
        self.answers = list(answers)
        self.bodies = []

    def answer(self, url, content, headers):
        self.bodies.append(json.loads(content))
        return self.answers.pop(0)


class Refused(Exception):
    pass


def require(condition, message):
    if not condition:
        raise Refused(message)


class Vendor(Provider):
    """Each reply is text, a `call(...)`, a list of those, or a ready-made answer."""

    def __init__(self, *replies):
        super().__init__({})
        self.replies = list(replies)
        self.bodies = []
        self.headers = []
        self.signatures = set()
        self.cut = False

    def answer(self, url, content, headers):
        body = json.loads(content)
        self.bodies.append(body)
        self.headers.append(url + str(headers))
        try:
            self.check(body)
        except Refused as refusal:
            self.refusals.append(str(refusal))
            error = {"type": "invalid_request_error", "code": 400, "message": str(refusal)}
            return as_json({"type": "error", "error": error}, 400)
        reply = self.replies.pop(0)
        if isinstance(reply, Answer):
            return reply
        return self.render(url, body, reply if isinstance(reply, list) else [reply])

    def sign(self):
        signature = f"{type(self).__name__}Sig{secrets.token_hex(8)}"
        self.signatures.add(signature)
        return signature


class Anthropic(Vendor):
    stop_reason = None

    def options(self):
        return {
            "model": "litellm/anthropic/claude-sonnet-4-5",
            "llm_base_url": self.url.removesuffix("/v1"),
            "llm_api_key": "anthropic-key",
            "model_settings": {"reasoning": {"effort": "low"}},
        }

    def check(self, body):
        messages = body["messages"]
        require(messages[0]["role"] == "user", "The first message must use the user role.")
        require(messages[-1]["role"] == "user", "This model does not support prefill.")
        ids, owed, turn = set(), set(), []
        for message in messages:
            blocks = message["content"]
            results = {b["tool_use_id"] for b in blocks if b["type"] == "tool_result"}
            require(results >= owed, "`tool_use` ids were found without `tool_result` blocks.")
            require(results <= owed, "unexpected tool_use_id found in tool_result blocks")
            owed = {b["id"] for b in blocks if b["type"] == "tool_use"}
            require(not owed & ids, "tool_use ids must be unique")
            require(all(re.fullmatch(r"[\w-]+", id) for id in owed), "tool_use.id: no match")
            ids |= owed
            for block in blocks:
                require(block["type"] != "text" or block["text"], "text blocks must be non-empty")
                if block["type"] == "thinking":
                    require(block["signature"] in self.signatures, "Invalid `signature`.")
                    require(block["thinking"] == "Let me think.", "Thinking was modified.")
            turn = [*turn, message] if results or message["role"] == "assistant" else []
        if turn and body.get("thinking", {}).get("type") == "enabled":
            require(turn[0]["content"][0]["type"] == "thinking", "Expected `thinking`.")

    def render(self, url, body, parts):
        last = body["messages"][-1]["content"]
        thinks = "thinking" in body and all(block["type"] != "tool_result" for block in last)
        thought = {"type": "thinking", "thinking": "Let me think.", "signature": self.sign()}
        blocks = [thought] * thinks + [
            {"type": "text", "text": part}
            if isinstance(part, str)
            else {
                "type": "tool_use",
                "id": f"toolu_{secrets.token_hex(8)}",
                "name": part["name"],
                "input": json.loads(part["arguments"]),
            }
            for part in parts
        ]
        stop = self.stop_reason or ("tool_use" if blocks[-1]["type"] == "tool_use" else "end_turn")
        usage = {"input_tokens": 100, "cache_creation_input_tokens": 50, "output_tokens": 10}
        message = {"id": "msg_1", "type": "message", "role": "assistant", "model": body["model"]}
        if not body.get("stream"):
            return as_json(message | {"content": blocks, "stop_reason": stop, "usage": usage})
        events = [{"type": "message_start", "message": message | {"content": [], "usage": usage}}]
        for index, block in enumerate(blocks):
            events += [event | {"index": index} for event in self.events_of(block)]
        ending = {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": usage}
        return as_events(events if self.cut else [*events, ending, {"type": "message_stop"}])

    def events_of(self, block):
        if block["type"] == "thinking":
            blank = {"type": "thinking", "thinking": ""}
            deltas = [{"type": "thinking_delta", "thinking": t} for t in ("Let me ", "think.")]
            deltas.append({"type": "signature_delta", "signature": block["signature"]})
        elif block["type"] == "text":
            blank, deltas = block | {"text": ""}, [block | {"type": "text_delta"}]
        else:
            blank = block | {"input": {}}
            deltas = [{"type": "input_json_delta", "partial_json": json.dumps(block["input"])}]
        yield {"type": "content_block_start", "content_block": blank}
        yield from ({"type": "content_block_delta", "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop"}


class Gemini(Vendor):
    # Google's documented value for calls that another model made, as it is and in base64.
    SKIPS = ("skip_thought_signature_validator", "c2tpcF90aG91Z2h0X3NpZ25hdHVyZV92YWxpZGF0b3I=")

    def options(self):
        model = "litellm/gemini/gemini-3-flash-preview"
        return {"model": model, "llm_base_url": self.url, "llm_api_key": "gemini-key"}

    def check(self, body):
        owed, before = 0, None
        for content in body["contents"]:
            parts = content["parts"]
            results = sum("function_response" in p or "functionResponse" in p for p in parts)
            require(results == owed, "The number of function responses must equal that of calls.")
            calls = [p for p in parts if "function_call" in p or "functionCall" in p]
            if owed := len(calls):
                require(before == "user", "A function call must follow a user turn or response.")
                signature = calls[0].get("thoughtSignature")
                require(signature in (*self.signatures, *self.SKIPS), "Missing thought_signature.")
            before = content.get("role", "user")

    def render(self, url, body, parts):
        parts = [
            {"text": part}
            if isinstance(part, str)
            else {"functionCall": {"name": part["name"], "args": json.loads(part["arguments"])}}
            for part in parts
        ]
        for part in [part for part in parts if "functionCall" in part][:1]:
            part["thoughtSignature"] = self.sign()
        candidate = {"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}
        usage = {"promptTokenCount": 100, "candidatesTokenCount": 10, "totalTokenCount": 110}
        reply = {"candidates": [candidate], "usageMetadata": usage}
        return as_events([reply]) if "streamGenerateContent" in url else as_json(reply)
