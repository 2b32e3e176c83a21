"""A workload as an agency. This package and Agency Swarm 1.11 run the same program."""

import json
from urllib.request import urlopen

import agents
from agents.mcp import MCPServerStreamableHttp

import agency_swarm
from agency_swarm import Agency, Agent, function_tool
from agency_swarm.tools import ToolFactory
from workloads import INSTRUCTIONS, MODEL, Report, adder_url

IS_OURS = hasattr(agency_swarm, "Limits")


class Hooks(agents.AgentHooks):
    async def note(self, *_):
        self.noted = True

    on_start = on_end = on_llm_start = on_llm_end = on_tool_start = on_tool_end = note


async def passes(*_):
    return agents.GuardrailFunctionOutput(None, tripwire_triggered=False)


def _tools(workload):
    if workload.source == "mcp":
        server = MCPServerStreamableHttp({"url": f"{adder_url()}/mcp"}, name="add")
        return {"mcp_servers": [server]}
    if workload.source == "openapi":
        with urlopen(f"{adder_url()}/openapi.json") as document:
            return {"tools": ToolFactory.from_openapi_schema(document.read().decode())}
    return {"tools": workload.functions(function_tool)}


def maker(workload):
    """Return the workload's factory. It takes `Agency`'s options."""
    agents.set_default_openai_api("chat_completions" if workload.chat else "responses")
    common = {"instructions": INSTRUCTIONS, "model": MODEL}
    last = _tools(workload) | {
        "output_type": Report if workload.rows else None,
        "input_guardrails": [agents.input_guardrail(passes)] * workload.guardrails,
        "output_guardrails": [agents.output_guardrail(passes)] * workload.guardrails,
        "hooks": Hooks() if workload.hooks else None,
        "system_reminders": [f"Mind rule {n}." for n in range(workload.reminders)] or None,
    }
    extra = {"save_threads_callback": json.dumps} if workload.saves else {}
    if IS_OURS and workload.delegates > 5:
        extra["limits"] = agency_swarm.Limits(depth=workload.delegates + 1)

    def cast():
        chain = [Agent(name="Math0", **common, **last)]
        chain += [Agent(name=f"Math{n + 1}", **common) for n in range(workload.delegates)]
        others = [Agent(name=f"Other{n}", **common) for n in range(workload.bystanders)]
        flows = [*zip(chain[1:], chain, strict=False), *((chain[-1], each) for each in others)]
        return chain[-1], flows

    lasting = None if workload.factory else cast()

    def make(**options):
        lead, flows = lasting or cast()
        agency = Agency(lead, communication_flows=flows, **extra, **options)
        agents.set_trace_processors([])
        return agency

    return make


def giver(workload, **options):
    """Return what gives a run its agency: a new one only if that is the workload."""
    make = maker(workload)
    lasting = None if workload.factory else make(**options)
    return lambda: lasting or make(**options)
