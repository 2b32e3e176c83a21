"""Three reviewers read a plan at once, and an editor sums them up, streamed."""

import asyncio

from agency_swarm import Agent, ConcurrentWorkflow, SequentialWorkflow

reviewers = [
    Agent(name=topic, instructions=f"Name the plan's biggest {topic.lower()} risk in a sentence.")
    for topic in ("Legal", "Financial", "Technical")
]
editor = Agent(name="Editor", instructions="Say in two sentences whether to go ahead.")
review = SequentialWorkflow([ConcurrentWorkflow(reviewers, name="Reviewers"), editor])


async def main():
    stream = review.run_stream("Plan: deliver groceries by drone in Lisbon.")
    async for event in stream.stream_events():
        if event.type == "agent_updated_stream_event":
            print(f"{event.agent} starts")
    print(stream.final_output[-1]["content"])
    print(f"{review.usage['request_count']} model calls")


asyncio.run(main())
