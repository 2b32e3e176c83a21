"""It is not given a workload's guardrails, hooks, reminders or callbacks, which favours it."""

import uuid

import aiosqlite
from langchain.agents import create_agent
from langchain.agents.structured_output import ProviderStrategy
from langchain_core.messages import convert_to_messages
from langchain_core.tools import StructuredTool, tool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

from workloads import INSTRUCTIONS, MODEL, Report


def _giver(workload):
    """Return what gives a run its graph: a new one only if that is the workload."""
    model = ChatOpenAI(model=MODEL, use_responses_api=True)
    tools = workload.functions(tool)
    for each in tools:
        each.func = _at_once(each.coroutine)

    def agent(tools, **options):
        return create_agent(model, tools, system_prompt=INSTRUCTIONS, **options)

    def make():
        made = agent(tools, response_format=ProviderStrategy(Report) if workload.rows else None)
        for _ in range(workload.delegates):
            made = agent([_sender(made)])
        for _ in range(workload.bystanders):
            agent([])
        return made

    lasting = None if workload.factory else make()
    return lambda: lasting or make()


def _at_once(function):
    """Return the sync form of an async function that never waits."""

    def finish(**arguments):
        try:
            function(**arguments).send(None)
        except StopIteration as end:
            return end.value

    return finish


def _sender(recipient):
    def send_message(recipient_agent: str, message: str, additional_instructions: str) -> str:
        """Ask a colleague."""
        return _outcome(recipient.invoke({"messages": [("user", message)]}))[0]

    async def send_async(message, **_):
        return _outcome(await recipient.ainvoke({"messages": [("user", message)]}))[0]

    return StructuredTool.from_function(send_message, send_async)


def _state(workload):
    images = [{"type": "image_url", "image_url": {"url": url}} for url in workload.image_urls()]
    content = [{"type": "text", "text": workload.message}, *images] if images else workload.message
    return {"messages": convert_to_messages([*workload.past_messages(), ("user", content)])}


def _outcome(state):
    last = state["messages"][-1]
    return last.text, last.usage_metadata["total_tokens"]


def via_async(workload):
    give, state = _giver(workload), _state(workload)

    async def run():
        return _outcome(await give().ainvoke(state))

    return run


via_runner = via_structure = via_async


def via_chat(workload):
    graph, messages = _giver(workload)(), []

    async def turn():
        state = await graph.ainvoke({"messages": [*messages, ("user", workload.message)]})
        messages[:] = state["messages"]
        return _outcome(state)[0]

    return None if workload.reminders else turn


def via_sync(workload):
    give, state = _giver(workload), _state(workload)
    return lambda: _outcome(give().invoke(state))


def via_streamed(workload):
    give, state = _giver(workload), _state(workload)

    async def run():
        deltas, tokens = [], 0
        async for chunk, _ in give().astream(state, stream_mode="messages"):
            if chunk.type != "tool":
                deltas.append(chunk.text)
                tokens += chunk.usage_metadata["total_tokens"] if chunk.usage_metadata else 0
        return "".join(deltas), tokens

    return run


_saver = None


def via_stored(workload):
    give, state = _giver(workload), _state(workload)

    async def run():
        global _saver
        if _saver is None:
            await (_saver := AsyncSqliteSaver(await aiosqlite.connect("lang_graph.db"))).setup()
            await _saver.conn.execute("PRAGMA synchronous = FULL")
        (graph := give()).checkpointer = _saver
        thread = {"configurable": {"thread_id": uuid.uuid4().hex}}
        return _outcome(await graph.ainvoke(state, thread, durability="sync"))

    return run
