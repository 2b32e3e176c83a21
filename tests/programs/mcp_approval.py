"""Pauses at an MCP tool two delegations down, or resumes from state.json. Never shuts down."""

import asyncio
import json
import sys
from pathlib import Path

from agents.mcp import MCPServerStdio

from agency_swarm import Agency, Agent, run_state_from_json, run_state_to_json
from agency_swarm.testing import Script, call, delegate

params = {"command": sys.executable, "args": [str(Path(__file__).with_name("mcp_server.py"))]}
params["env"] = {"FASTMCP_CHECK_FOR_UPDATES": "off"}


def model(request):
    if request.results:
        return json.dumps(request.results)
    first = {"A": delegate("B", "x"), "B": delegate("C", "x")}
    return first.get(request.agent, [call("about"), call("pay", log="log")])


async def main(stage, mode):
    server = MCPServerStdio(params, name="shop", require_approval={"pay": "always"})
    a, b, c = Agent(name="A"), Agent(name="B"), Agent(name="C", mcp_servers=[server])
    agency = Agency(a, communication_flows=[a > b > c])
    message = "go"
    if stage == "resume":
        message = await run_state_from_json(agency, json.loads(Path("state.json").read_text()))
        message.approve(message.get_interruptions()[0])
    with Script({"*": model}):
        if mode == "plain":
            result = await agency.get_response(message)
        else:
            result = await agency.get_response_stream(message).wait_final_result()
    if stage == "pause":
        Path("state.json").write_text(json.dumps(run_state_to_json(result.to_state())))
    else:
        print(result.final_output)


asyncio.run(main(*sys.argv[1:]))
