"""Runs in a contender's own environment, and times or serves the workloads that it is sent."""

import asyncio
import dataclasses
import gc
import importlib
import inspect
import json
import logging
import os
import socket
import sys
import threading
import time

from workloads import Workload, check

# A queue is polled, which costs the same however many runs are in it.
AT_ONCE = {"durable": 8}


class Worker:
    def __init__(self, contender):
        self._contender, self._runner = contender, asyncio.Runner()
        self._workload = self._run = self._server = None

    def prepare(self, fields):
        """Return whether it can do the workload, or the URL at which it is served."""
        self._workload = Workload(**fields)
        self.stop()
        build = getattr(self._contender, f"via_{self._workload.via}", None)
        self._run = build and build(self._workload)
        return self._serve(self._run) if hasattr(self._run, "routes") else self._run is not None

    def cpu(self):
        return time.process_time()

    def cpu_per_run(self, seconds):
        """Return milliseconds of this process's CPU, all threads, for each checked run."""
        gc.collect()
        runs, start = 0, time.process_time()

        def goes_on():
            return runs == 0 or time.process_time() - start < seconds

        async def repeat():
            nonlocal runs
            while goes_on():
                check(self._workload, *await self._run())
                runs += 1

        async def together():
            await asyncio.gather(*(repeat() for _ in range(AT_ONCE.get(self._workload.via, 1))))

        if inspect.iscoroutinefunction(self._run):
            self._runner.run(together())
        while goes_on():
            check(self._workload, *self._run())
            runs += 1
        return 1000 * (time.process_time() - start) / runs

    def converse(self, turns):
        for turn in range(turns):
            so_far = dataclasses.replace(self._workload, history=2 * turn)
            # The delegates of some contenders remember nothing.
            alone = dataclasses.replace(self._workload, history=0)
            answer = self._runner.run(self._run())
            check(alone if so_far.delegates and alone.answer in answer else so_far, answer)

    def longest_block(self):
        """Return the most milliseconds of CPU that one run keeps from the event loop at a time."""

        async def watch():
            running, longest = asyncio.ensure_future(self._run()), 0
            while not running.done():
                start = time.thread_time()
                await asyncio.sleep(0)
                longest = max(longest, time.thread_time() - start)
            check(self._workload, *running.result())
            return 1000 * longest

        return self._runner.run(watch())

    def _serve(self, app):
        import uvicorn

        listener = socket.create_server(("127.0.0.1", 0))
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        server = uvicorn.Server(uvicorn.Config(app, log_level="error", timeout_keep_alive=600))
        (thread := threading.Thread(target=server.run, args=([listener],))).start()
        self._server = server, thread
        return f"http://127.0.0.1:{listener.getsockname()[1]}"

    def stop(self):
        """End what would use CPU while other workloads are timed."""
        if close := getattr(self._run, "close", None):
            self._runner.run(close())
        self._run = None
        if self._server:
            (server, thread), self._server = self._server, None
            server.should_exit = True
            thread.join()


if __name__ == "__main__":
    results, sys.stdout = sys.stdout, sys.stderr
    logging.disable(logging.WARNING)
    try:
        worker = Worker(importlib.import_module(f"contenders.{sys.argv[1]}"))
        for line in sys.stdin:
            order, *arguments = json.loads(line)
            try:
                answer = {"value": getattr(worker, order)(*arguments)}
            except Exception as error:
                answer = {"error": repr(error)[:300]}
            print(json.dumps(answer), file=results, flush=True)
    except BaseException as error:
        sys.excepthook(type(error), error, error.__traceback__)
    os._exit(0)  # the peers leave threads behind
