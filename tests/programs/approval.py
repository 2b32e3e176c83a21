"""Pauses two delegations down, or resumes from state.json. Logs every model and tool call."""

import asyncio
import json
import sys
from pathlib import Path

from agency_swarm import Agency, Agent, BaseTool, run_state_from_json, run_state_to_json
from agency_swarm.testing import Provider, call, delegate, reasoning


def log(line):
    with Path("log").open("a") as file:
        print(line, file=file)


class Lookup(BaseTool):
    """Find the order."""

    def run(self):
        log("lookup")
        self.context.set("order", "order-7")


class Pay(BaseTool):
    """Refund the order."""

    class ToolConfig:
        needs_approval = True

    def run(self):
        log(f"pay:{self.context.get('order')}")


def model(request):
    log(f"model:{request.agent}")
    first = {
        "A": [delegate("B", "x")],
        "B": [delegate("C", "x")],
        "C": [call("Lookup"), call("Pay")],
    }
    return "done" if request.results else [reasoning(), *first[request.agent]]


async def main(stage, mode):
    a, b, c = Agent(name="A"), Agent(name="B"), Agent(name="C", tools=[Lookup, Pay])
    agency = Agency(a, communication_flows=[a > b > c])
    message = "go"
    if stage == "resume":
        message = await run_state_from_json(agency, json.loads(Path("state.json").read_text()))
        message.approve(message.get_interruptions()[0])
    with Provider({"*": model}):
        if mode == "plain":
            result = await agency.get_response(message)
        else:
            result = await agency.get_response_stream(message).wait_final_result()
    if stage == "pause":
        Path("state.json").write_text(json.dumps(run_state_to_json(result.to_state())))
    else:
        log(result.final_output)


asyncio.run(main(*sys.argv[1:]))
