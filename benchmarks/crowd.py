"""Many streams at once from a slow provider, which shares a clock with their clients."""

import asyncio
import contextlib
import json
import time

import aiohttp
from aiohttp import web

from agency_swarm.models.events import events_of
from clients import delta_in

WORDS = 35
SECONDS_PER_WORD = 1


def answer_to(message):
    return f"{message} " * WORDS


class SlowProvider:
    def __init__(self):
        self.open = self.most_open = 0
        self.own_delay = {}
        """For each message, how long this took to send its first word."""

    @contextlib.asynccontextmanager
    async def serving(self):
        runner = web.ServerRunner(web.Server(self.respond, access_log=None))
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0, backlog=4096).start()
        self.url = f"http://127.0.0.1:{runner.addresses[0][1]}/v1"
        try:
            yield self
        finally:
            await runner.cleanup()

    async def respond(self, request):
        began = time.monotonic()
        message = (await request.json())["input"][-1]["content"]
        self.open += 1
        self.most_open = max(self.most_open, self.open)
        response = web.StreamResponse(headers={"content-type": "text/event-stream"})
        await response.prepare(request)
        part = {"type": "output_text", "text": answer_to(message), "annotations": []}
        said = {"id": "msg_1", "type": "message", "role": "assistant", "status": "completed"}
        reply = {
            "id": "resp_1",
            "object": "response",
            "created_at": 0,
            "model": "slow",
            "tools": [],
        }
        reply |= {"status": "completed", "tool_choice": "auto", "parallel_tool_calls": True}
        for event in events_of(reply | {"output": [said | {"content": [part]}]}, len(message) + 1):
            if "delta" in event:
                await asyncio.sleep(SECONDS_PER_WORD)
                self.own_delay.setdefault(message, time.monotonic() - began)
            await response.write(f"data: {json.dumps(event)}\n\n".encode())
        self.open -= 1
        return response


async def measure(url, provider, process, streams, ramp):
    """Return the milliseconds added to each first token, and the server's peak megabytes."""

    async def stream(session, number, wait):
        await asyncio.sleep(wait)
        message, text, first, began = f"n{number}", "", None, time.monotonic()
        async with session.post(url, json={"message": message}) as response:
            async for line in response.content:
                if line.startswith(b"data: {") and (delta := delta_in(json.loads(line[6:]))):
                    first, text = first or time.monotonic(), text + delta
        if text != answer_to(message):
            raise SystemExit(f"Stream {number} got {text[:80]!r}, with HTTP {response.status}.")
        return 1000 * (first - began - provider.own_delay[message])

    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
        await stream(session, "warm", 0)
        everyone = asyncio.gather(*(stream(session, n, ramp * n / streams) for n in range(streams)))
        peak = 0
        while not (await asyncio.wait([everyone], timeout=0.2))[0]:
            peak = max(peak, process.memory_info().rss)
        return everyone.result(), peak / 1e6
