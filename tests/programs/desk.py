"""An agency for other processes to run. Its tools write to a file, and can be held up."""

import asyncio
import os
import sys
from pathlib import Path

from agency_swarm import Agency, Agent, function_tool
from agency_swarm.store.sql import leases

leases.LEASE_SECONDS = float(os.environ.get("DESK_LEASE_SECONDS", leases.LEASE_SECONDS))


def build(store, url, folder):
    async def work(name: str) -> str:
        with Path(folder, "done").open("a") as log:
            log.write(f"{name}\n")
        while Path(folder, f"hold-{name}").exists():
            await asyncio.sleep(0.01)
        return f"did {name}"

    tools = [
        work,
        function_tool(work, name_override="look", idempotent=True),
        function_tool(work, name_override="pay", needs_approval=True),
    ]
    a, b = (
        Agent(name=n, llm_base_url=url.replace("NAME", n), llm_api="responses", tools=tools)
        for n in "AB"
    )
    return Agency(a, communication_flows=[a > b], store=store)


def agency():
    return build(os.environ["DESK_STORE"], os.environ["DESK_URL"], os.environ["DESK_FOLDER"])


if __name__ == "__main__":
    chat = agency().thread("t")
    for message in sys.argv[1:]:
        chat.get_response_sync(message)
