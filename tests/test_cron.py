import asyncio
import itertools
import threading
import time

import pytest

from agency_swarm import CronJob, CronJobExecutionError
from agency_swarm.testing import Script
from support import solo, until

EVERY_SECOND = "* * * * * *"


def test_an_agency_is_given_the_task_after_one_interval_until_stopped():
    seen = []

    def callback(output, task, metadata):
        seen.append((output, task, metadata["execution_count"], time.monotonic() - began))
        if len(seen) == 2:
            job.stop()
        raise RuntimeError("The callback's own")

    job, began = CronJob(solo(), "1 second", callback, 1), time.monotonic()
    with Script({"A": ["one", "two"]}):
        job.run("Report")
    assert [each[:3] for each in seen] == [("one", "Report", 1), ("two", "Report", 2)]
    assert seen[0][3] >= 1


def test_only_failures_in_a_row_stop_a_job_and_it_stops_no_other():
    outcomes, ticks = iter([OSError(), None, OSError(), KeyError()]), threading.Semaphore(0)

    def flaky(task):
        if error := next(outcomes):
            raise error

    others = [{"agent": lambda task: ticks.release(), "interval": EVERY_SECOND, "task": "x"}]
    jobs = CronJob.run_many(others, block=False)
    with pytest.raises(CronJobExecutionError, match="2 times") as raised:
        CronJob(flaky, EVERY_SECOND, max_consecutive_errors=2).run("x")
    CronJob.stop_many(jobs)
    assert isinstance(raised.value.__cause__, KeyError)
    assert ticks.acquire(timeout=1) and ticks.acquire(timeout=1)


async def test_with_a_store_each_tick_fires_once_and_a_restart_makes_up_one(database):
    fired = []

    async def report(task):
        fired.append(time.time())

    async def run_until(count, copies):
        jobs = [CronJob(report, EVERY_SECOND, task="x", store=database) for _ in range(copies)]
        running = asyncio.gather(*(job.arun() for job in jobs))
        await until(lambda: len(fired) >= count)
        CronJob.stop_many(jobs)
        await running

    await run_until(2, copies=3)
    await asyncio.sleep(2.1)
    await run_until(3, copies=1)
    assert all(int(a) < int(b) for a, b in itertools.pairwise(fired))


@pytest.mark.parametrize("interval", ["0seconds", "1.5hours", "2days", "61 * * * *", ""])
def test_a_bad_schedule_is_refused(interval):
    with pytest.raises(ValueError, match="10minutes"):
        CronJob(print, interval)
