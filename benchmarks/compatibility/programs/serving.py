"""`run_fastapi`: a turn, a streamed turn, a tool, the metadata, and requests that are refused."""

import json
import os

import httpx2

from agency_swarm import Agency, Agent, BaseTool, run_fastapi


class Stock(BaseTool):
    """Count what is left."""

    item: str

    def run(self):
        return f"12 {self.item} in {self.context.get('shop')}"


def build(**options):
    desk = Agent(name="Desk", description="Greets.", instructions="Help.", model="gpt-4.1")
    depot = Agent(name="Depot", instructions="Count.", model="gpt-4.1", tools=[Stock])
    return Agency(desk, communication_flows=[desk > depot], name="Shop", **options)


def frames_of(text):
    for frame in text.strip().split("\n\n"):
        fields = dict(line.split(": ", 1) for line in frame.splitlines())
        data = fields["data"]
        yield {"event": fields.get("event"), "data": data if data == "[DONE]" else json.loads(data)}


async def main(_):
    os.environ["SHOP_TOKEN"] = "secret"
    app = run_fastapi({"shop": build}, [Stock], app_token_env="SHOP_TOKEN", return_app=True)
    seen = {}
    async with httpx2.AsyncClient(
        transport=httpx2.ASGITransport(app), base_url="http://localhost"
    ) as client:

        async def ask(label, path, body=None, token="secret"):
            headers = {"authorization": f"Bearer {token}"}
            reply = await client.request(
                "POST" if body else "GET", path, json=body, headers=headers
            )
            kind = reply.headers["content-type"]
            content = reply.json() if "json" in kind else list(frames_of(reply.text))
            seen[label] = {"status": reply.status_code, "content-type": kind, "body": content}
            return content

        first = await ask(
            "turn", "/shop/get_response", {"message": "Any tea?", "user_context": {"shop": "Leeds"}}
        )
        second = {"message": "And cups?", "chat_history": first["new_messages"]}
        await ask("stream", "/shop/get_response_stream", second)
        await ask("tool", "/tool/Stock", {"item": "tea"})
        await ask("metadata", "/shop/get_metadata")
        await ask("wrong token", "/shop/get_response", {"message": "Hi"}, token="wrong")
        await ask("no message", "/shop/get_response", {"chat_history": []})
        await ask("no such agent", "/shop/get_response", {"message": "Hi", "recipient_agent": "X"})
        await ask("no such run", "/shop/cancel_response_stream", {"run_id": "none"})
    return seen


def replies(t):
    first = [t.delegate("Depot", "Tea?"), t.call("Stock", item="tea"), "12.", "Twelve."]
    return [*first, t.delegate("Depot", "Cups?"), "None.", "No cups."]
