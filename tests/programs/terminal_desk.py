"""An agency for the terminal's tests. Its model is whatever OPENAI_BASE_URL leads to."""

import asyncio
from pathlib import Path

from agency_swarm import Agency, Agent, function_tool


@function_tool(needs_approval=True)
def pay(amount: int) -> str:
    """Pay."""
    with Path("paid").open("a") as file:
        file.write(f"{amount} ")
    return f"Paid {amount}."


@function_tool
async def wait_for(file: str) -> str:
    """Wait until a file is there."""
    while not Path(file).exists():
        await asyncio.sleep(0.02)
    return f"{file} is there."


@function_tool
def echo(text: str) -> str:
    """Print, and return."""
    print(f"printed {text}")
    return text


lead = Agent(name="Lead", instructions="Be first.", tools=[echo], conversation_starters=["Tea?"])
clerk = Agent(name="Head Clerk", description="Pays bills.", tools=[pay, wait_for])
agency = Agency(lead, communication_flows=[lead > clerk], name="Desk")

if __name__ == "__main__":
    agency.tui()
