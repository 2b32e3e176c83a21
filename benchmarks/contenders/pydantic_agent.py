"""It is not given a workload's guardrails, hooks, reminders or callbacks, which favours it."""

import asyncio
from functools import partial

from dbos import DBOS
from pydantic_ai import Agent, BinaryContent, NativeOutput, Tool, UsageLimits
from pydantic_ai.durable_exec.dbos import DBOSDurability
from pydantic_ai.messages import (
    ModelRequest,
    ModelResponse,
    PartDeltaEvent,
    PartStartEvent,
    TextPart,
    TextPartDelta,
    UserPromptPart,
)
from pydantic_ai.models.openai import OpenAIResponsesModel

from workloads import INSTRUCTIONS, MODEL, Report

UNLIMITED = UsageLimits(request_limit=None)


def _giver(workload, capabilities=list):
    """Return what gives a run its agent: a new one only if that is the workload."""
    model, tools = OpenAIResponsesModel(MODEL), workload.functions(Tool)

    def agent(name, tools, **options):
        options |= {"name": name, "tools": tools, "capabilities": capabilities()}
        return Agent(model, instructions=INSTRUCTIONS, **options)

    def make():
        made = agent("Math0", tools, output_type=NativeOutput(Report) if workload.rows else str)
        for number in range(workload.delegates):
            made = agent(f"Math{number + 1}", [_sender(made)])
        for number in range(workload.bystanders):
            agent(f"Other{number}", [])
        return made

    lasting = None if workload.factory else make()
    return lambda: lasting or make()


def _sender(recipient):
    async def send_message(recipient_agent: str, message: str, additional_instructions: str) -> str:
        """Ask a colleague."""
        return (await recipient.run(message)).output

    return send_message


def _arguments(workload):
    images = [BinaryContent.from_data_uri(url) for url in workload.image_urls()]
    return {
        "user_prompt": [workload.message, *images] if images else workload.message,
        "usage_limits": UNLIMITED,
        "message_history": [
            ModelRequest([UserPromptPart(message["content"])])
            if message["role"] == "user"
            else ModelResponse([TextPart(message["content"])])
            for message in workload.past_messages()
        ],
    }


def _outcome(result):
    return result.output, result.usage.total_tokens


def via_async(workload):
    give, arguments = _giver(workload), _arguments(workload)

    async def run():
        return _outcome(await give().run(**arguments))

    return run


via_runner = via_structure = via_async


def via_chat(workload):
    agent, messages = _giver(workload)(), []

    async def turn():
        result = await agent.run(workload.message, message_history=messages)
        messages[:] = result.all_messages()
        return result.output

    return None if workload.reminders else turn


def via_sync(workload):
    give, arguments = _giver(workload), _arguments(workload)
    return lambda: _outcome(give().run_sync(**arguments))


def via_streamed(workload):
    give, arguments = _giver(workload), _arguments(workload)

    async def run():
        deltas = []

        async def collect(_ctx, events):
            async for event in events:
                if isinstance(event, PartStartEvent) and isinstance(event.part, TextPart):
                    deltas.append(event.part.content)
                elif isinstance(event, PartDeltaEvent) and isinstance(event.delta, TextPartDelta):
                    deltas.append(event.delta.content_delta)

        result = await give().run(**arguments, event_stream_handler=collect)
        return "".join(deltas), result.usage.total_tokens

    return run


def via_durable(workload):
    """On a DBOS queue, as ours is."""
    DBOS(config={"name": "peer", "system_database_url": "sqlite:///peer.db", "log_level": "ERROR"})
    agent = _giver(workload, lambda: [DBOSDurability()])()
    arguments = _arguments(workload)

    @DBOS.workflow(name="turn")
    async def turn(given):
        return _outcome(await agent.run(**given))

    DBOS.launch()
    DBOS.register_queue("turns", polling_interval_sec=0.1)

    async def run():
        handle = await asyncio.to_thread(DBOS.enqueue_workflow, "turns", turn, arguments)
        return await asyncio.to_thread(handle.get_result, polling_interval_sec=0.1)

    run.close = partial(asyncio.to_thread, DBOS.destroy, destroy_registry=True)
    return run
