"""Keep a server on PostgreSQL busy while its provider, clients and MCP servers misbehave.

It fails if a message is lost or doubled, a thread takes no more turns, or a resource grows.
"""

import argparse
import asyncio
import contextlib
import itertools
import json
import os
import random
import statistics
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

import aiohttp
import psutil

from agency_swarm.testing import Provider, Reply, call, cut, delegate, http_error
from entrants import HERE, NO_TELEMETRY
from served import free_port
from soak_app import STALL_SECONDS

sys.path.insert(0, str(HERE.parent / "tests"))
from postgres import Postgres

CUSTOMERS = 24
TURNS_PER_THREAD = 12
WARM_UP_ROUNDS = 3
JOBS = {"chat": 80, "add": 14, "Remote": 3, "Child": 3}
FAULTS = {
    "429": (2, http_error(429)),
    "500": (2, http_error(500)),
    "cut stream": (1, cut("Half of an")),
    "dropped stream": (1, cut("Half of an", cleanly=False)),
    "stall": (0.2, Reply("Too late.", delay=STALL_SECONDS + 1)),
    None: (93.8, None),
}
MANNERS = {"reads": 85, "leaves early": 5, "leaves mid-stream": 5, "cancels": 5}
# How far each may rise between the first and the last third of the rounds.
SLACK = {"MB": 15, "tasks": 2, "threads": 2, "sockets": 8, "children": 0}


def pick(chance, weights):
    return chance.choices(list(weights), list(weights.values()))[0]


class Model:
    """A message is `<job> <id>`, and its answer `done <id>`. The job `calm` meets no fault."""

    def __init__(self, seed, seen):
        self._chance, self._seen = random.Random(seed), seen

    def __call__(self, request):
        job, id = request.message.split()
        fault = job != "calm" and pick(self._chance, {k: v[0] for k, v in FAULTS.items()})
        if fault:
            self._seen[fault] += 1
            return FAULTS[fault][1]
        if request.results or job in ("chat", "calm"):
            return f"done {id}"
        return call("add", a=1, b=2) if job == "add" else delegate(job, f"add {id}")


class Customer:
    def __init__(self, session, name, seed, seen, faults):
        self._session, self._name, self._seen, self._faults = session, name, seen, faults
        self._chance, self._ids = random.Random(f"{seed} {name}"), itertools.count()

    def _ask(self, method, path, body=None):
        return self._session.request(method, path, json=body, headers={"x-customer": self._name})

    async def _json(self, *request):
        async with self._ask(*request) as response:
            response.raise_for_status()
            return await response.json()

    async def chat_until(self, deadline):
        while time.monotonic() < deadline:
            thread = f"/desk/threads/{(await self._json('POST', '/desk/threads'))['id']}"
            turns = [await self._turn(thread) for _ in range(TURNS_PER_THREAD - 1)]
            last = {"message": "calm last", "stream": False}
            run = await self._json("POST", f"{thread}/messages", last)
            self._faults["threads that took no further turn"] += run["answer"] != "done last"
            self._check(await self._json("GET", thread), turns)

    async def _turn(self, thread):
        """Return the message, and whether the server is known to have accepted it."""
        message = f"{pick(self._chance, JOBS)} {self._name}-{next(self._ids)}"
        manner, accepted = pick(self._chance, MANNERS), False
        self._seen[f"client {manner}"] += 1
        patience = self._chance.uniform(0, 0.1) if manner == "leaves early" else None
        with contextlib.suppress(TimeoutError):
            async with (
                asyncio.timeout(patience),
                self._ask("POST", f"{thread}/messages", {"message": message}) as response,
            ):
                response.raise_for_status()
                accepted = True
                if manner == "cancels":
                    await self._json("POST", f"{thread}/runs/{response.headers['x-run-id']}/cancel")
                if manner == "leaves mid-stream":
                    response.close()
                else:
                    end = json.loads((await response.text()).rpartition("data: ")[2])
                    self._faults["streams with no end"] += end["type"] != "end"
        return message, accepted

    def _check(self, thread, turns):
        said = [each for each in thread["messages"] if each.get("role") == "user"]
        counts, faults = Counter(each["text"] for each in said), self._faults
        faults["messages lost"] += sum(accepted and not counts[text] for text, accepted in turns)
        faults["messages doubled"] += sum(count > 1 for count in counts.values())
        asked = {each["run_id"]: each["text"] for each in said}
        for run in thread["runs"]:
            self._seen.update(["runs", f"runs {run['status']}"])
            if run["status"] == "completed":
                _, id = asked[run["run_id"]].split()
                faults["wrong answers"] += run["answer"] != f"done {id}"
            # A message whose sender left early may have arrived after the thread's last.
            elif (asked.get(run["run_id"]), True) in turns:
                faults["runs that never ended"] += run["status"] == "running"


async def vitals(session, server):
    async with session.get("/tasks", headers={"x-api-key": "soak"}) as response:
        tasks = await response.json()
    return {
        "MB": round(server.memory_info().rss / 1e6),
        "tasks": tasks,
        "threads": server.num_threads(),
        "sockets": len(server.net_connections("all")),
        "children": len(server.children(recursive=True)),
    }


async def soak(url, server, restart_mcp, provider, seen, options):
    """Load the server in rounds, and return its vitals at rest after each, and the faults."""
    samples, faults, began = [], Counter(), time.monotonic()
    async with aiohttp.ClientSession(url) as session:
        while server.poll() is None and not server.net_connections():
            await asyncio.sleep(0.2)
        people = [Customer(session, f"c{n}", options.seed, seen, faults) for n in range(CUSTOMERS)]
        while (minutes := (time.monotonic() - began) / 60) < options.minutes or (
            seen["runs"] < options.runs and minutes < 3 * options.minutes
        ):
            deadline = time.monotonic() + options.round
            load = asyncio.gather(*(each.chat_until(deadline) for each in people))
            await asyncio.sleep(options.round / 4)
            restart_mcp()
            while not (await asyncio.wait([load], timeout=1))[0]:
                provider.requests.clear()
            load.result()
            await asyncio.sleep(1)
            samples.append(await vitals(session, server))
            print(f"{seen['runs']:,} runs", samples[-1], file=sys.stderr)
    faults["requests that the provider refused"] = len(provider.refusals)
    print(f"{seen['runs']:,} runs in {minutes:.0f} minutes, {len(samples)} MCP restarts")
    return samples[WARM_UP_ROUNDS:], faults


def main(options):
    seen, port, mcp_port = Counter(), free_port(), free_port()
    with contextlib.ExitStack() as stack:
        provider = stack.enter_context(Provider({"*": Model(options.seed, seen)}).serving())
        settings = {
            "OPENAI_BASE_URL": provider.url,
            "OPENAI_API_KEY": "none",
            "APP_TOKEN": "soak",
            "SOAK_STORE": stack.enter_context(Postgres()).new_database(),
            "SOAK_MCP": f"http://127.0.0.1:{mcp_port}/mcp",
        }
        file = options.log or Path(stack.enter_context(TemporaryDirectory()), "log")
        log = stack.enter_context(file.open("w+"))

        def start(*arguments):
            launch = {"cwd": HERE, "stdout": subprocess.DEVNULL, "stderr": log}
            launch["env"] = os.environ | settings | NO_TELEMETRY
            process = stack.enter_context(psutil.Popen([sys.executable, *arguments], **launch))
            stack.callback(lambda: process.poll() is None and process.terminate())
            return process

        remote = start("adder.py", str(mcp_port))
        server = start("soak_app.py", str(port))

        def restart_mcp():
            nonlocal remote
            for process in (remote, *server.children()):
                process.kill()
            remote.wait()
            remote = start("adder.py", str(mcp_port))

        url = f"http://127.0.0.1:{port}"
        samples, faults = asyncio.run(soak(url, server, restart_mcp, provider, seen, options))
        log.seek(0)
        saves_failed = sum("PersistenceError: " in line for line in log)

    faults["failed saves"] = saves_failed
    print(", ".join(f"{what}: {count:,}" for what, count in sorted(seen.items())))
    third = max(len(samples) // 3, 1)
    for name, slack in SLACK.items():
        first, last = (
            statistics.median(sample[name] for sample in part)
            for part in (samples[:third], samples[-third:])
        )
        print(f"{name}: {first:g} in the first third, {last:g} in the last")
        faults["resources that grew"] += last > first + slack
    print(*(f"{fault}: {count}" for fault, count in faults.items()), sep="\n")
    return any(faults.values()) or seen["runs"] < options.runs


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=30, help="the least; at most three times")
    parser.add_argument("--runs", type=int, default=100_000, help="the least")
    parser.add_argument("--round", type=float, default=60, help="seconds between measurements")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--log", type=Path, help="a file for the servers' errors")
    sys.exit(main(parser.parse_args()))
