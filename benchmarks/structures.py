"""Print CPU and wall time of structures beside Swarms 16. See docs/performance.md."""

import argparse
import contextlib
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile

from agency_swarm.testing import Provider, Reply
from entrants import HERE, NO_TELEMETRY, OURS, Contender

SWARMS = Contender("Swarms 16", "swarms", ("swarms==16.*",), python_version="3.14")
# A title, a job in contenders/structures.py, its size, and the model calls that it must make.
JOBS = [
    ("Sequence of 10", "sequence", 10, 10),
    ("32 concurrent members", "concurrent", 32, 32),
    ("500 concurrent members", "concurrent", 500, 500),
    ("Mixture of 4, 3 layers", "mixture", 4, 13),
    ("Graph of 200, uneven delays", "uneven_graph", 200, 200),
    ("Build 200 agents", "building", 200, 0),
    ("Compile 200 nodes", "compiling", 200, 0),
    ("Compile 20,000 nodes", "compiling", 20_000, 0),
]


def reply(request):
    name, delay = re.search(r"name=(\w+) delay=([\d.]+)", request.instructions).groups()
    return Reply(f"<{name}>", delay=float(delay))


def sample(worker, provider, title, job, size, calls):
    provider.requests.clear()
    print(json.dumps([job, size]), file=worker.stdin, flush=True)
    if not (line := worker.stdout.readline()) or len(provider.requests) != calls:
        sys.exit(f"{title} failed after {len(provider.requests)} calls. {provider.refusals[:1]}")
    return json.loads(line)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--only", default="", help="run the jobs whose title matches this pattern")
    options = parser.parse_args()

    with contextlib.ExitStack() as stack:
        provider = stack.enter_context(Provider({"*": reply}).serving())
        settings = {"OPENAI_BASE_URL": provider.url, "OPENAI_API_KEY": "none", **NO_TELEMETRY}
        launch = {
            "cwd": stack.enter_context(tempfile.TemporaryDirectory()),
            "env": os.environ | settings | {"SWARMS_TELEMETRY_ON": "false"},
            "stdin": subprocess.PIPE,
            "stdout": subprocess.PIPE,
            "text": True,
        }
        program = HERE / "contenders" / "structures.py"
        workers = [
            stack.enter_context(subprocess.Popen([each.install(), program, each.module], **launch))
            for each in (OURS, SWARMS)
        ]
        print("| ms | CPU, ours | CPU, Swarms | ratio | Wall, ours | Wall, Swarms | ratio |")
        print("|-|-|-|-|-|-|-|")
        for job in (job for job in JOBS if re.search(options.only, job[0])):
            rounds = [
                [sample(worker, provider, *job) for worker in workers]
                for _ in range(options.rounds + 1)
            ][1:]
            cells = []
            for clock in (0, 1):
                ours, theirs = (statistics.median(r[n][clock] for r in rounds) for n in (0, 1))
                digits = 2 if ours < 10 else 0
                cells += [f"{ours:,.{digits}f}", f"{theirs:,.{digits}f}", f"{theirs / ours:.1f}x"]
            print(f"| {job[0]} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
