"""The agency whose streams served.py measures."""

from agency_swarm import Agency, Agent
from workloads import INSTRUCTIONS, MODEL

agency = Agency(Agent(name="Lead", instructions=INSTRUCTIONS, model=MODEL))
