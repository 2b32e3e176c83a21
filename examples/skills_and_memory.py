"""An agent with a skill, which remembers each guest from one chat to the next."""

from agency_swarm import Agency, Agent
from agency_swarm.abilities import folder_for

host = Agent(name="Host", skills_dir="skills", persistent_memory=True, autosave=True)
agency = Agency(host)

agency.thread("monday", user="alice").get_response_sync("I only drink sencha.")
friday = agency.thread("friday", user="alice")
print(friday.get_response_sync("How do I brew my green tea?").final_output)
print(f"Alice's memory and transcripts are in {folder_for('Host', 'alice')}.")
