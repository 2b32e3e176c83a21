"""The server that soak.py puts under load."""

import asyncio
import os
import sys

from fastapi import Request

import adder
from agency_swarm import Agency, Agent, MCPConnection, ModelSettings, run_fastapi

STALL_SECONDS = 2
"""A model call that takes longer fails."""


def customer(request: Request):
    return request.headers.get("x-customer")


async def count_tasks():
    return len(asyncio.all_tasks())


def app():
    def agent(name, **options):
        return Agent(name=name, model_settings=ModelSettings(timeout=STALL_SECONDS), **options)

    child = MCPConnection(name="child", command=sys.executable, args=[adder.__file__])
    lead = agent("Lead", tools=[adder.add])
    helpers = [agent("Remote", mcp_url=os.environ["SOAK_MCP"]), agent("Child", mcp_servers=[child])]
    flows = [lead > helper for helper in helpers]
    desk = Agency(lead, communication_flows=flows, name="desk", store=os.environ["SOAK_STORE"])
    served = run_fastapi(desk, return_app=True, user_dependency=customer)
    served.get("/tasks")(count_tasks)
    return served


if __name__ == "__main__":
    app().serve("127.0.0.1", int(sys.argv[1]))
