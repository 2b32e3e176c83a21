"""Run jobs side by side, each as soon as those that it needs have ended."""

import asyncio
import heapq
from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection, Hashable, Mapping
from contextvars import copy_context

from agency_swarm.run.approvals import Paused


async def schedule[Key: Hashable](
    needs: Mapping[Key, Collection[Key]], work: Callable[[Key], Awaitable[None]], limit: int
) -> None:
    """Of the jobs that are ready, the one listed first in `needs` starts first.

    An error stops them all. A job that waits for an approval holds up only those that need it.
    """
    keys = list(needs)
    missing = [len(needs[key]) for key in keys]
    followers = defaultdict[Key, list[int]](list)
    for index, key in enumerate(keys):
        for needed in needs[key]:
            followers[needed].append(index)
    ready = [index for index, count in enumerate(missing) if not count]
    running: set[asyncio.Task[None]] = set()
    ended = asyncio.Queue[tuple[asyncio.Task[None], Key]]()
    context, paused = copy_context(), False

    async def job(key: Key) -> None:
        await work(key)

    def start(key: Key) -> None:
        task = asyncio.create_task(job(key), context=context.copy())
        task.add_done_callback(lambda done: ended.put_nowait((done, key)))
        running.add(task)

    try:
        while ready or running:
            while ready and len(running) < limit:
                start(keys[heapq.heappop(ready)])
            task, key = await ended.get()
            running.remove(task)
            try:
                task.result()
            except Paused:
                paused = True
                continue
            for index in followers[key]:
                missing[index] -= 1
                if not missing[index]:
                    heapq.heappush(ready, index)
    finally:
        for task in running:
            task.cancel()
        await asyncio.gather(*running, return_exceptions=True)
    if paused:
        raise Paused
