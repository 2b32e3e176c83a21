"""Submit runs to three workers on PostgreSQL, kill them at random, and restart the database.

It fails if a run is lost, or a finished model or tool call is made again.
"""

import argparse
import asyncio
import contextlib
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from itertools import pairwise
from pathlib import Path

from agency_swarm import Agency, Agent
from agency_swarm.store.sql import leases
from agency_swarm.testing import Provider, Reply, call, delegate

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from postgres import Postgres

WORKERS = 3
CONCURRENCY = 4
PATIENCE_SECONDS = 90
RUNS_PER_THREAD = 2
# The model calls of a run: whether each is the lead's, and whether it has results.
STAGES = [(True, False), (False, False), (False, True), (True, True)]
STEPS = ["input", "model", "input", "model", "tool", "tool", "model", "end", "tool", "model"]


async def pay(order: str) -> str:
    """Pay for an order."""
    with Path(os.environ["CHAOS_LEDGER"]).open("a") as ledger:
        ledger.write(f"{order}\n")
    await asyncio.sleep(0.2)
    return f"paid {order}"


def agency():
    leases.LEASE_SECONDS = float(os.environ["CHAOS_LEASE"])
    server = {"llm_base_url": os.environ["CHAOS_MODEL"], "llm_api": "responses"}
    lead, clerk = Agent(name="Lead", **server), Agent(name="Clerk", tools=[pay], **server)
    return Agency(lead, communication_flows=[lead > clerk], store=os.environ["CHAOS_STORE"])


class Model:
    """Every reply says when it was made, so the record shows which attempt was kept."""

    def __init__(self):
        self.asked = Counter()
        self.reached = Counter()
        self.went_back = 0

    def __call__(self, request):
        order, leads = request.message, "send_message" in request.tools
        stage = STAGES.index((leads, bool(request.results)))
        self.went_back += stage < self.reached[order]
        self.reached[order] = max(stage, self.reached[order])
        self.asked[order, leads, bool(request.results)] += 1
        attempt = f"attempt {self.asked[order, leads, bool(request.results)]}"
        if request.results:
            return Reply(attempt, delay=0.1)
        calls = (
            [delegate("Clerk", order)] if leads else [call("pay", order=order + x) for x in "ab"]
        )
        return Reply([attempt, *calls], delay=0.1)


async def cause_havoc(workers, start_worker, postgres, desk, options):
    """Go on until the runs have ended, or none has for a long time."""

    async def count(*statuses):
        query = "SELECT count(*) FROM agency_runs WHERE status = ANY(%s)"
        given = (list(statuses),)
        return await desk.store.database.read(lambda db: db.exec_driver_sql(query, given).scalar())

    rng, kills, restarted = random.Random(options.seed), 0, False
    left, moved = options.runs, time.monotonic()
    while await count("running") <= (WORKERS - 1) * CONCURRENCY and await count("queued"):
        if time.monotonic() > moved + PATIENCE_SECONDS:
            sys.exit("The workers did not start.")
        await asyncio.sleep(0.05)
    while left and time.monotonic() < moved + PATIENCE_SECONDS:
        victim = rng.randrange(WORKERS)
        workers[victim].kill()
        workers[victim], kills = start_worker(), kills + 1
        next_kill = time.monotonic() + rng.uniform(0.5, 1.5) * options.kill_every
        while left and time.monotonic() < next_kill:
            await asyncio.sleep(0.2)
            if (now := await count("queued", "running")) < left:
                left, moved = now, time.monotonic()
            if left < options.runs * 2 / 3 and not restarted:
                await asyncio.to_thread(postgres.control, "restart")
                restarted = True
    return kills, restarted


async def check(desk, handles, model, ledger, lease):
    payments, said, unknown, stalls = Counter(ledger.read_text().split()), Counter(), 0, []
    faults = Counter({"finished model calls repeated": model.went_back})
    for order, handle in handles.items():
        run = await desk.get_run(handle.run_id)
        steps = [step for step in run.steps if step.kind != "failure"]
        faults["runs lost"] += run.status != "completed"
        faults["runs with steps doubled or missing"] += [step.kind for step in steps] != STEPS
        if run.status != "completed":
            print(f"{order} is {run.status} after {len(steps)} steps: {run.error}")
        said[run.thread_id] += sum(len(step.items) for step in steps)
        stalls += [gap for a, b in pairwise(steps) if (gap := b.at - a.at) > lease / 2]
        for step in steps:
            if step.kind == "model":
                kept = int(step.items[0]["content"][0]["text"].split()[1])
                made = model.asked[order, step.agent == "Lead", len(step.items) == 1]
                faults["finished model calls repeated"] += made > kept
            elif step.kind == "tool" and step.agent == "Clerk":
                word, _, what = step.items[0]["output"].partition(" ")
                unknown += "unknown" in what
                faults["payments claimed and not made"] += word == "paid" and not payments[what]
        faults["tool calls repeated"] += sum(payments[order + x] > 1 for x in "ab")
    for thread, count in said.items():
        found = len(await desk.thread(thread).messages())
        faults["threads with items doubled or lost"] += found != count
    return faults, unknown, stalls


async def main(options):
    with contextlib.ExitStack() as stack:
        postgres, model = stack.enter_context(Postgres()), Model()
        ledger = Path(stack.enter_context(tempfile.TemporaryDirectory()), "ledger")
        os.environ["CHAOS_MODEL"] = stack.enter_context(Provider({"*": model}).serving()).url
        os.environ.update(CHAOS_STORE=postgres.new_database(), CHAOS_LEDGER=str(ledger))

        def start_worker():
            command = [sys.executable, "-m", "agency_swarm", "worker", f"{__file__}:agency"]
            worker = subprocess.Popen(
                [*command, f"--concurrency={CONCURRENCY}"], stderr=subprocess.DEVNULL
            )
            stack.enter_context(worker)
            stack.callback(worker.kill)
            return worker

        os.environ["CHAOS_LEASE"] = str(options.lease)
        ledger.touch()
        desk, began = agency(), time.monotonic()
        handles = {
            f"order{n}": await desk.thread(str(n // RUNS_PER_THREAD)).submit(f"order{n}")
            for n in range(options.runs)
        }
        workers = [start_worker() for _ in range(WORKERS)]
        kills, restarted = await cause_havoc(workers, start_worker, postgres, desk, options)
        seconds = time.monotonic() - began
        faults, unknown, stalls = await check(desk, handles, model, ledger, options.lease)
        desk.store.database.close()

    print(f"{options.runs} runs in {seconds:.0f} s, {kills} kills, database restarted: {restarted}")
    asked_again = sum(model.asked.values()) - len(model.asked)
    print(f"In flight at a kill: {unknown} tool calls, {asked_again} model calls")
    if stalls:
        typical, longest = statistics.median(stalls), max(stalls)
        print(f"{len(stalls)} runs held up: median {typical:.1f} s, longest {longest:.1f} s")
    print(*(f"{fault}: {count}" for fault, count in faults.items()), sep="\n")
    return 1 if any(faults.values()) or not (restarted and stalls) else 0


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--kill-every", type=float, default=5, help="seconds, on average")
    parser.add_argument("--lease", type=float, default=leases.LEASE_SECONDS, help="seconds")
    sys.exit(asyncio.run(main(parser.parse_args())))
