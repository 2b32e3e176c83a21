import asyncio
import contextlib
import json

from agency_swarm import Agency, Agent, function_tool

REJECTED = "This call was rejected and did not run. Reason: No."
"""The result of a call that was rejected with the message "No."."""


class Talk:
    def __init__(self, streamed):
        self.streamed = streamed
        self.events = []

    async def __call__(self, chat, message, **options):
        if not self.streamed:
            return await chat.get_response(message, **options)
        stream = chat.get_response_stream(message, **options)
        async for event in stream:
            self.events.append(event)
        return await stream.wait_final_result()


@function_tool
async def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


def solo(*tools, **options):
    """An agency of one agent, named A."""
    return Agency(Agent(name="A", tools=list(tools), **options))


def outline(items):
    """One short line for each item, to compare whole histories at a glance."""

    def line(item):
        if "role" in item:
            content = item["content"]
            text = content if isinstance(content, str) else "".join(p["text"] for p in content)
            return f"{item['role']}: {text}"
        if item["type"] == "function_call":
            return f"call: {item['name']}"
        return f"output: {item['output']}" if "output" in item else item["type"]

    return [line(item) for item in items]


async def until(condition):
    async with asyncio.timeout(10):
        while not condition():
            await asyncio.sleep(0.002)


async def wait_for_text(chat, text):
    """Wait until `text` is somewhere in the stored thread."""
    async with asyncio.timeout(10):
        while text not in json.dumps(await chat.messages()):
            await asyncio.sleep(0.01)


async def cancel_task(task):
    task.cancel()
    await asyncio.wait([task])


@contextlib.asynccontextmanager
async def run_worker(agency):
    worker = asyncio.create_task(agency.work())
    try:
        yield
    finally:
        await cancel_task(worker)


def list_tool_statuses(record):
    return [(step.data["tool"], step.status) for step in record.steps if step.kind == "tool"]
