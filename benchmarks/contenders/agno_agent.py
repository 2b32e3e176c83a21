"""Agno, for the main workloads. With `store=False` it sends the whole history, as the others do."""

from agno.agent import Agent
from agno.models.message import Message
from agno.models.openai import OpenAIResponses
from agno.run.agent import RunContentEvent, RunOutput
from agno.tools import tool

from workloads import INSTRUCTIONS, MODEL


def _build_agent(workload):
    model = OpenAIResponses(id=MODEL, store=False)
    options = {"model": model, "instructions": INSTRUCTIONS, "telemetry": False}
    agent = Agent(tools=workload.functions(tool), **options)
    for _ in range(workload.delegates):
        agent = Agent(tools=[_build_delegation_tool(agent)], **options)
    return agent


def _build_delegation_tool(recipient):
    @tool
    async def send_message(recipient_agent: str, message: str, additional_instructions: str) -> str:
        """Ask a colleague."""
        return (await recipient.arun(message)).content

    return send_message


def _build_messages(workload):
    return [Message(**item) for item in workload.items()]


def via_async(workload):
    agent, messages = _build_agent(workload), _build_messages(workload)

    async def run():
        result = await agent.arun(messages)
        return result.content, result.metrics.total_tokens

    return run


def via_streamed(workload):
    agent, messages = _build_agent(workload), _build_messages(workload)

    async def run():
        deltas, token_count = [], 0
        async for event in agent.arun(messages, stream=True, yield_run_output=True):
            if isinstance(event, RunContentEvent):
                deltas.append(event.content or "")
            elif isinstance(event, RunOutput):
                token_count = event.metrics.total_tokens
        return "".join(deltas), token_count

    return run
