"""An agent on any OpenAI-compatible server asks one on OpenAI, which has a fallback model."""

import os

from agency_swarm import Agency, Agent

clerk = Agent(
    name="Clerk",
    instructions="Ask Expert anything that you are not sure of.",
    model=os.environ.get("LOCAL_MODEL", "qwen3-8b"),
    llm_base_url=os.environ.get("LOCAL_URL", "http://localhost:8080/v1"),
    context_length=8000,
)
expert = Agent(name="Expert", description="Knows tea.", fallback_models=["gpt-4.1"])

agency = Agency(clerk, communication_flows=[clerk > expert])
print(agency.run("Which tea has the least caffeine?"))
print(
    f"Clerk used {clerk.usage['total_tokens']} tokens, and Expert {expert.usage['total_tokens']}."
)
