"""An agent plans and does a task in its own folder, and its plan is shown as it changes."""

import asyncio

from agency_swarm import Agent

writer = Agent(name="Writer", max_loops="auto", max_subtask_iterations=15)


async def main():
    stream = writer.run_stream("Write two haiku in two files, then an index that lists them.")
    async for event in stream.stream_events():
        if event.type == "plan_updated":
            print(", ".join(f"{step['description']} ({step['status']})" for step in event.data))
    print(stream.final_output)


asyncio.run(main())
