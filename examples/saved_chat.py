"""A chat that is kept in a file. Run this twice, and the agent remembers the first time."""

import json
from pathlib import Path

from agency_swarm import Agency, Agent

FILE = Path("chat.json")


def load():
    return json.loads(FILE.read_bytes()) if FILE.exists() else []


def save(items):
    draft = FILE.with_suffix(".part")
    draft.write_text(json.dumps(items))
    draft.replace(FILE)


agency = Agency(Agent(name="Host"), load_threads_callback=load, save_threads_callback=save)
print(agency.get_response_sync("Name a tea that you have not named yet.").final_output)
