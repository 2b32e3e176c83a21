"""The agents and tools under test, as one deployment defines them."""

import itertools
from dataclasses import dataclass

from agency_swarm import (
    Agency,
    Agent,
    GraphWorkflow,
    GuardrailFunctionOutput,
    Handoff,
    function_tool,
    input_guardrail,
)

from .history import ToolStart
from .plans import GRAPH_ROLES, ToolCall, find_message_numbers


@dataclass(frozen=True)
class Deployment:
    approval_threshold: int = 10
    billing_name: str = "Billing"
    appended_node_count: int = 0
    has_durable_routes: bool = False

    def get_agent_name(self, role):
        return self.billing_name if role == "billing" else role.title()


def build_guardrail(process):
    @input_guardrail
    async def refuse_forbidden_input(context, agent, text):
        await process.breakpoint.block_task("guardrail")
        return GuardrailFunctionOutput("Refused.", tripwire_triggered="Forbidden" in str(text))

    return refuse_forbidden_input


def build_tools(process):
    """Return a sync and an async tool. Neither is idempotent, and both record their calls."""

    async def needs_approval(context, arguments, call_id):
        return arguments["amount"] > process.deployment.approval_threshold

    def start_call(marker, amount):
        if process.has_crashed:
            raise RuntimeError("The process has crashed.")
        [number] = find_message_numbers(marker)
        message = process.history.messages[number]
        is_over_threshold = amount > process.deployment.approval_threshold
        needed_approval = is_over_threshold or marker in message.waited_markers
        was_approved = message.verdicts.get(marker, False)
        message.tool_starts[marker].append(ToolStart(amount, needed_approval, was_approved))
        return message

    def finish_call(message, marker):
        [planned] = [each for each in message.plan.list_calls(ToolCall) if each.marker == marker]
        if not process.has_crashed:
            message.tool_outcomes[marker] = "failed" if planned.raises else "succeeded"
        if planned.raises:
            raise RuntimeError(f"Payment {marker} failed.")
        return f"Paid {marker}"

    @function_tool(needs_approval=needs_approval)
    def pay_sync(marker: str, amount: int) -> str:
        breakpoint = process.breakpoint
        message = start_call(marker, amount)
        breakpoint.block_thread("tool")
        return finish_call(message, marker)

    @function_tool(needs_approval=needs_approval)
    async def pay_async(marker: str, amount: int) -> str:
        message = start_call(marker, amount)
        await process.breakpoint.block_task("tool")
        return finish_call(message, marker)

    return [pay_sync, pay_async]


def build_agencies(process, names, store_url):
    deployment, tools = process.deployment, build_tools(process)

    def build_agent(role, *extra_tools, **options):
        return Agent(
            name=deployment.get_agent_name(role),
            tools=[*tools, *extra_tools],
            **options,
        )

    guardrail = build_guardrail(process)
    audit = build_agent("auditor").as_tool("audit", "Audit a request.")
    triage = build_agent("triage", audit, input_guardrails=[guardrail])
    billing = build_agent(
        "billing",
        audit,
        input_guardrails=[guardrail],
        raise_input_guardrail_error=True,
    )
    appended_roles = [f"appended{index}" for index in range(deployment.appended_node_count)]
    nodes = [build_agent(role) for role in (*GRAPH_ROLES, *appended_roles)]
    graph = GraphWorkflow.from_spec(nodes, itertools.pairwise(nodes), name="Graph")
    flows = [(triage, billing), (triage, graph), (triage, build_agent("specialist"), Handoff)]
    return {
        name: Agency(triage, billing, graph, communication_flows=flows, name=name, store=store_url)
        for name in names
    }
