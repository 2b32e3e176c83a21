"""Offer an agent to MCP clients, and call it as one."""

import asyncio

from mcp import Client

from agency_swarm import Agent, MCPDeployer

writer = Agent(name="Copy Writer", description="Writes slogans.", instructions="Be brief.")


async def ask(url: str) -> None:
    async with Client(url) as client:
        result = await client.call_tool("copy_writer", {"task": "A slogan for tea"})
    print(result.content[0].text)


with MCPDeployer(writer, allow_anonymous=True, port=0, timeout=60) as server:
    asyncio.run(ask(server.url))
