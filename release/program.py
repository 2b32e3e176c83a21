"""A user's program, which is only type-checked. Each ignore marks a mistake that must be caught."""

from typing import assert_type

from fastapi import FastAPI
from pydantic import BaseModel

from agency_swarm import (
    Agency,
    AgencyResult,
    Agent,
    BaseTool,
    GuardrailFunctionOutput,
    Handoff,
    Limits,
    MasterContext,
    ModelSettings,
    RunContextWrapper,
    SequentialWorkflow,
    function_tool,
    output_guardrail,
    run_fastapi,
)
from agency_swarm.integrations import ServerLimits
from agency_swarm.mcp import MCPConnection
from agency_swarm.testing import Script, call, delegate


class Ticket(BaseModel):
    subject: str


class Reserve(BaseTool):
    """Put a product aside."""

    product: str

    def run(self) -> str:
        return f"Reserved {self.product}."


def stock_of(product: str) -> int:
    return len(product)


@function_tool
def track(order_id: int) -> str:
    return f"Order {order_id} is in Leeds."


@function_tool(needs_approval=True, idempotent=True)
async def refund(ctx: RunContextWrapper[MasterContext], order_id: int) -> str:
    return f"Order {order_id} is refunded to {ctx.context.user}."


@output_guardrail
def brief(
    ctx: RunContextWrapper[MasterContext], agent: object, answer: str
) -> GuardrailFunctionOutput:
    return GuardrailFunctionOutput("Be brief.", len(answer) > 500)


triage = Agent(name="Triage", output_guardrails=[brief], persistent_memory=True)
billing = Agent(
    name="Billing",
    model_settings=ModelSettings(max_tokens=500),
    tools=[Reserve, stock_of, track, refund],
    mcp_servers=[MCPConnection("http://127.0.0.1:9000/mcp")],
    max_loops="auto",
)
clerk = Agent(name="Clerk", output_type=Ticket, skills_dir="skills")
agency = Agency(
    triage,
    communication_flows=[triage > billing, (triage, clerk, Handoff)],
    store="sqlite:///desk.db",
    limits=Limits(cost_usd=0.5),
)


async def talk() -> None:
    result = await agency.thread("c1", user="alice").get_response("Refund order 7.")
    assert_type(result, AgencyResult)
    assert_type(result.usage["total_cost"], float | None)
    for request in await agency.approvals():
        await agency.resume(request.run_id, approve=[request.call_id], by="maria")
    async for event in agency.get_response_stream("Hello").stream_events():
        print(event.type)
    with Script({"Triage": [delegate("Billing", "Hi")], "Billing": [call("track", order_id=7)]}):
        await SequentialWorkflow([triage, clerk], output_type="final").arun("Hello")


FastAPI().mount("/ai", run_fastapi(agency, return_app=True, limits=ServerLimits(nesting=8)))
agency.run_fastapi(port=9000, durable_runs=True, return_app=True)
agency.copilot_demo(open_browser=False, show_steps=True)

Agent(name="A", instruction="Help.")  # pyright: ignore[reportCallIssue]
Agent(name="A", retry_attempts="3")  # pyright: ignore[reportArgumentType]
Agent(name="A", dynamic_tools="yes")  # pyright: ignore[reportArgumentType]
Agent(name="A", output_guardrails=[track])  # pyright: ignore[reportArgumentType]
Agency(triage, stor="sqlite:///desk.db")  # pyright: ignore[reportArgumentType]
agency.run_fastapi(durable=True)  # pyright: ignore[reportCallIssue]
agency.copilot_demo(open_browser="no")  # pyright: ignore[reportArgumentType]
