"""Print the speed-up over the peers in INTERFACES for every interface and shape, at two sizes."""

import argparse
import contextlib
import dataclasses
import re
import statistics
import sys

import httpx2

import clients
from entrants import LANG_GRAPH, OURS, PEERS, PYDANTIC, SWARM, Failed, started
from model import reply
from workloads import SHAPES, TENFOLD

SIZES = {1: SHAPES, 10: TENFOLD}
# Each interface's rivals. Where no peer has the interface, they do the same job without it.
INTERFACES = {
    "async": PEERS,
    "sync": PEERS,
    "streamed": PEERS,
    "runner": [LANG_GRAPH, PYDANTIC],
    "structure": [LANG_GRAPH, PYDANTIC],
    "stored": [LANG_GRAPH],
    "durable": [PYDANTIC],
    "http": [SWARM],
    "sse": [SWARM],
    "ag_ui": [SWARM],
    "openai": [SWARM],
    "mcp": [SWARM],
}


def sampler(entrant, workload, stack):
    """Return what measures CPU ms per run for some seconds, or None if the cell makes no sense."""
    stack.callback(entrant.ask, "stop")
    if workload.via == "openai" and entrant.name != OURS.name:
        workload = dataclasses.replace(workload, via="http")
    if not isinstance(url := entrant.prepare(workload), str):
        return (lambda seconds: entrant.ask("cpu_per_run", seconds)) if url else None
    client = stack.enter_context(httpx2.Client(base_url=url, timeout=300, verify=False))

    def sample(seconds):
        requests, start, spent = 0, entrant.ask("cpu"), 0
        while spent <= seconds:
            # Asking for the time costs some too, so it is asked ever less often.
            for _ in range(batch := requests or 1):
                try:
                    getattr(clients, workload.via)(client, workload)
                except (httpx2.HTTPError, LookupError, ValueError) as error:
                    raise Failed(f"{entrant.name}: {error!r:.300}") from error
            requests, spent = requests + batch, entrant.ask("cpu") - start
        return 1000 * spent / requests

    return sample


def measure(entrants, workload, options):
    """Return our CPU ms per run and the lowest of the interface's peers that succeed."""
    with contextlib.ExitStack() as stack:
        if not (ours := sampler(entrants[OURS], workload, stack)):
            return None, None
        ours(options.seconds / 2)
        trials = {}
        for peer in INTERFACES[workload.via]:
            try:
                rival = sampler(entrants[peer], workload, stack)
                first = rival(0)
                trials[rival] = first if first > 2000 else rival(options.seconds)
            except Failed as failure:
                print(f"{workload.via}, {workload.name}: {failure}", file=sys.stderr)
        best = min(trials, key=trials.get, default=None)
        # Where a single run takes seconds, one is enough.
        if best is None or trials[best] > 1000:
            return ours(options.seconds), trials.get(best)
        rounds = [(ours(options.seconds), best(options.seconds)) for _ in range(options.rounds)]
        return tuple(map(statistics.median, zip(*rounds, strict=True)))


def print_table(entrants, interfaces, shapes, title, options):
    print(f"\n| {title} | {' | '.join(interfaces)} | Longest block, ms |")
    print("|" + "-|" * (len(interfaces) + 2))
    for shape in shapes:
        cells, blocks = [], []
        for via in interfaces:
            ours, peer = measure(entrants, dataclasses.replace(shape, via=via), options)
            cells.append("" if ours is None else f"{peer / ours:.1f}" if peer else "alone")
            if ours and options.times:
                cells[-1] += f" ({ours:.1f})"
            if ours and via in ("async", "streamed", "stored"):
                entrants[OURS].prepare(dataclasses.replace(shape, via=via))
                blocks.append(statistics.median(entrants[OURS].ask("longest_block") for _ in "123"))
        print(f"| {shape.name} | {' | '.join(cells)} | {max(blocks, default=0):.0f} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=0.1, help="CPU time for each sample")
    parser.add_argument("--via", nargs="+", choices=INTERFACES, default=list(INTERFACES))
    parser.add_argument("--only", default="", help="the shapes whose name matches this pattern")
    parser.add_argument("--sizes", nargs="+", type=int, choices=SIZES, default=list(SIZES))
    parser.add_argument("--times", action="store_true", help="also print our CPU ms per run")
    options = parser.parse_args()

    rivals = dict.fromkeys(peer for via in options.via for peer in INTERFACES[via])
    with started([OURS, *rivals], reply) as (entrants, _):
        for size in options.sizes:
            shapes = [shape for shape in SIZES[size] if re.search(options.only, shape.name)]
            print_table(entrants, options.via, shapes, f"At {size}x the size", options)


if __name__ == "__main__":
    main()
