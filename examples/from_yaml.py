"""An agency that is declared in a YAML file."""

from agency_swarm import AgentLoader

agency = AgentLoader().load_agents_from_yaml("teams/newsroom.yaml")
print(agency.run("Why is black tea black?"))
