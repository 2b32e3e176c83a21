"""A graph for other processes to run. Its last node waits while the file `hold` exists."""

import asyncio
import os
from pathlib import Path

from agency_swarm import Agency, Agent, GraphWorkflow, as_agent
from agency_swarm.store.sql import leases

leases.LEASE_SECONDS = float(os.environ.get("LEASE_SECONDS", leases.LEASE_SECONDS))


def build(url, folder, **options):
    def note(text):
        with Path(folder, "done").open("a") as log:
            log.write(f"{text}\n")

    async def pay() -> str:
        note("pay")
        return "Paid."

    def publish(text):
        note("publish")
        return f"published {text}"

    async def wait(text):
        note("wait")
        while Path(folder, "hold").exists():
            await asyncio.sleep(0.01)
        return text

    a, b = (Agent(name=n, llm_base_url=url, llm_api="responses", tools=[pay]) for n in "AB")
    members = [a, publish, as_agent(wait, idempotent=True), b]
    edges = [("A", "publish"), ("publish", "wait"), ("wait", "B")]
    return GraphWorkflow.from_spec(members, edges, **options)


def agency():
    return Agency(build(os.environ["URL"], Path.cwd()), store="sqlite:///runs.db")


if __name__ == "__main__":
    build(os.environ["URL"], Path.cwd(), checkpoint_dir="saved").run("Go")
