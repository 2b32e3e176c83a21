"""Runs programs on whichever `agency_swarm` is installed, and tells what each one saw.

Each line of input is `[program, saved]`. With a saved chat, that chat goes on for one turn.
"""

import asyncio
import copy
import importlib
import json
import sys

import agents
from pydantic import BaseModel

import agency_swarm  # noqa: F401  It may set up tracing, which main() then switches off.


def as_json(value):
    if isinstance(value, BaseModel):
        return value.model_dump(mode="json")
    items = [item.type for item in value.new_items]
    return {"final_output": value.final_output, "last_agent": value.last_agent.name, "new": items}


async def observe(name, saved):
    program = importlib.import_module(f"programs.{name}")
    saves = [[]]
    agency = program.build(
        load_threads_callback=lambda: saved or [],
        save_threads_callback=lambda messages: saves.append(copy.deepcopy(messages)),
    )
    seen = await (agency.get_response("Go on.") if saved else program.main(agency))
    return {"seen": seen, "history": saves[-1]}


def main():
    agents.set_trace_processors([])
    answers, sys.stdout = sys.stdout, sys.stderr
    with asyncio.Runner() as runner:
        for line in sys.stdin:
            observed = runner.run(observe(*json.loads(line)))
            print(json.dumps(observed, default=as_json), file=answers, flush=True)


if __name__ == "__main__":
    main()
