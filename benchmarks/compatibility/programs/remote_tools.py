"""One service as an OpenAPI tool for one agent, and as an MCP server for another."""

import os
from urllib.request import urlopen

from agents.mcp import MCPServerStreamableHttp

from agency_swarm import Agency, Agent
from agency_swarm.tools import ToolFactory


def build(**options):
    url = os.environ["ADDER_URL"]
    with urlopen(f"{url}/openapi.json") as document:
        tools = ToolFactory.from_openapi_schema(document.read().decode())
    server = MCPServerStreamableHttp({"url": f"{url}/mcp"}, name="adder")
    over_http = Agent(name="Api", instructions="Add.", model="gpt-4.1", tools=tools)
    over_mcp = Agent(name="Mcp", instructions="Add.", model="gpt-4.1", mcp_servers=[server])
    return Agency(over_http, over_mcp, **options)


async def main(agency):
    return [await agency.get_response("2 + 3?"), await agency.get_response("4 + 5?", "Mcp")]


def replies(t):
    return [t.call("add", parameters={"a": 2, "b": 3}), "5.", t.call("add", a=4, b=5), "9."]
