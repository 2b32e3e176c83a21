"""Runs in a contender's own environment, and times the stored turns that it is asked for."""

import asyncio
import contextlib
import dataclasses
import importlib
import json
import sys
import time

from workloads import BY_NAME


async def timed(contender, workload, url, threads, turns=1, at_once=1):
    """Return the seconds and CPU seconds of a checked turn. Further threads warm up first."""
    async with contextlib.AsyncExitStack() as stack:
        turn = await contender.build(BY_NAME[workload], url, stack)

        async def chat(names):
            for name in names:
                for number in range(turns):
                    past = dataclasses.replace(BY_NAME[workload], history=2 * number)
                    if (answer := await turn(name)) != past.answer:
                        raise SystemExit(f"{workload}: got {answer[:80]!r}, not {past.answer!r}")

        await asyncio.gather(*(chat([f"{threads[0]}-warm-{n}"]) for n in range(at_once)))
        left, start, cpu = iter(threads), time.perf_counter(), time.process_time()
        await asyncio.gather(*(chat(left) for _ in range(at_once)))
        spent = time.perf_counter() - start, time.process_time() - cpu
        return [each / (len(threads) * turns) for each in spent]


async def serve(contender, orders, results):
    for line in orders:
        print(await timed(contender, **json.loads(line)), file=results, flush=True)


if __name__ == "__main__":
    results, sys.stdout = sys.stdout, sys.stderr
    asyncio.run(serve(importlib.import_module(f"contenders.{sys.argv[1]}"), sys.stdin, results))
