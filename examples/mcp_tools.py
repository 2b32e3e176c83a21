"""An agent uses the tools of an MCP server, and one of them waits for you."""

import sys
from pathlib import Path

from agency_swarm import Agency, Agent, MCPConnection

stockroom = MCPConnection(
    name="stockroom",
    command=sys.executable,
    args=[Path(__file__).parent / "servers" / "stockroom.py"],
    require_approval={"take": "always"},
)
agency = Agency(Agent(name="Shop", instructions="Keep the stock.", mcp_servers=[stockroom]))

result = agency.get_response_sync("Take seven tea for the cafe.")
while result.interruptions:
    state = result.to_state()
    for item in state.get_interruptions():
        if input(f"Allow {item.name} {item.arguments}? [y/n] ") == "y":
            state.approve(item)
        else:
            state.reject(item)
    result = agency.get_response_sync(state)
print(result.final_output)
