"""`agency-swarm worker`: execute submitted runs, and the module's scheduled jobs."""

import argparse
import asyncio
import contextlib
import logging
import signal
import sys
from typing import TYPE_CHECKING

from .target import HELP, load_agency, load_module

if TYPE_CHECKING:
    from agency_swarm.agency import Agency
    from agency_swarm.durable.cron import CronJob


def add_to(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("target", help=HELP)
    parser.add_argument(
        "--concurrency", type=int, default=16, help="runs at once in each worker (default: 16)"
    )
    parser.add_argument(
        "--total-concurrency", type=int, help="runs at once in all workers together"
    )
    parser.set_defaults(run=_run)


def _run(arguments: argparse.Namespace) -> None:
    from agency_swarm.durable.cron import CronJob
    from agency_swarm.durable.handle import durable_store

    agency = load_agency(arguments.target)
    members = vars(load_module(arguments.target)).values()
    jobs = [each for each in members if isinstance(each, CronJob) and each.task]
    url = durable_store(agency.store).database.url.render_as_string(hide_password=False)
    for job in jobs:
        job.store = job.store or url  # or each worker would fire it
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("agency_swarm").setLevel(logging.INFO)
    with contextlib.suppress(asyncio.CancelledError):
        asyncio.run(_work(agency, jobs, arguments))


async def _work(agency: Agency, jobs: list[CronJob], arguments: argparse.Namespace) -> None:
    from agency_swarm.durable.cron import CronJob, run_together

    working = asyncio.create_task(agency.work(arguments.concurrency, arguments.total_concurrency))
    if sys.platform != "win32":
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, working.cancel)
    ticking = asyncio.create_task(run_together(jobs))
    try:
        await working
    finally:
        CronJob.stop_many(jobs)
        await ticking
