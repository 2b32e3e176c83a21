"""Print CPU per run for this package and its peers, side by side. See docs/performance.md."""

import argparse
import re
import statistics
import subprocess
import time

from entrants import AGNO, OURS, PEERS, SDK, SWARM, started
from model import reply
from workloads import MAIN, OUTSIDE_TOOLS, OVER_CHAT


def time_workload(entrants, workload, options):
    """Return each contender's median over rounds that take turns, so drift hits all alike."""
    for entrant in entrants.values():
        entrant.prepare(workload)
    rounds = [
        [entrant.ask("cpu_per_run", options.seconds) for entrant in entrants.values()]
        for _ in range(options.rounds + 1)
    ]
    # The first round warms up.
    return dict(zip(entrants, map(statistics.median, zip(*rounds[1:], strict=True)), strict=True))


def print_table(workloads, entrants, options):
    peers = [contender for contender in entrants if contender not in (OURS, SDK)]
    peer_title = peers[0].name if len(peers) == 1 else "fastest peer"
    ratios = {f"vs {peer_title}": peers, "vs bare SDK": [SDK]}
    ratios = {title: rivals for title, rivals in ratios.items() if rivals}
    titles = ["CPU ms per run", *(contender.name for contender in entrants), *ratios]
    print(f"\n| {' | '.join(titles)} |\n|{'-|' * len(titles)}")
    gains = {title: [] for title in ratios}
    for workload in workloads:
        times = time_workload(entrants, workload, options)
        for title, rivals in ratios.items():
            gains[title].append(min(times[rival] for rival in rivals) / times[OURS])
        cells = [
            *(f"{ms:,.1f}" for ms in times.values()),
            *(f"{g[-1]:.2f}x" for g in gains.values()),
        ]
        print(f"| {workload.name} | {' | '.join(cells)} |", flush=True)
    means = (f"{statistics.geometric_mean(each):.2f}x" for each in gains.values())
    print(f"| Geometric mean |{' |' * len(entrants)} {' | '.join(means)} |")


def print_import_cost(python, rounds):
    samples = {"from agency_swarm import Agency, Agent": [], "import agents": []}
    for _ in range(rounds):
        for statement, times in samples.items():
            start = time.perf_counter()
            subprocess.run([python, "-c", statement], check=True)
            times.append(time.perf_counter() - start)
    ratio = statistics.median(a / b for a, b in zip(*samples.values(), strict=True))
    print("\n`{}` takes {ratio:.2f}x the time of `{}`.".format(*samples, ratio=ratio))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--seconds", type=float, default=0.25, help="CPU time for each sample")
    parser.add_argument(
        "--only", default="", help="run the workloads whose name matches this pattern"
    )
    parser.add_argument("--no-peers", action="store_true", help="compare with the bare SDK alone")
    options = parser.parse_args()

    contenders = [OURS, *([] if options.no_peers else [AGNO, *PEERS]), SDK]
    with started(contenders, reply) as (entrants, _):
        on_sdk = {each: entrants[each] for each in entrants if each in (OURS, SWARM, SDK)}
        for group, taking_part in [(MAIN, entrants), (OVER_CHAT, on_sdk), (OUTSIDE_TOOLS, on_sdk)]:
            if chosen := [each for each in group if re.search(options.only, each.name)]:
                print_table(chosen, taking_part, options)
        if not options.only:
            print_import_cost(entrants[OURS].python, options.rounds)


if __name__ == "__main__":
    main()
