"""An editor asks two colleagues at once, and you watch all three work."""

import asyncio

from agency_swarm import Agency, Agent, Limits

editor = Agent(
    name="Editor",
    instructions="Ask Historian and Chemist at the same time, then write one short paragraph.",
)
historian = Agent(name="Historian", description="Knows where things came from.")
chemist = Agent(name="Chemist", description="Knows what things are made of.")
agency = Agency(
    editor,
    communication_flows=[editor > historian, editor > chemist],
    limits=Limits(cost_usd=0.10),
)


async def main():
    stream = agency.get_response_stream("Why is black tea black?")
    async for event in stream.stream_events():
        if event.type == "agent_updated_stream_event":
            print(f"{event.agent} is working for {event.callerAgent or 'you'}.")
    print(stream.final_output)
    print(f"That cost ${stream.usage['total_cost']:.4f}.")


asyncio.run(main())
