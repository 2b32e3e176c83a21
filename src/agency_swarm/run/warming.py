"""Load what a process's first run needs in a thread, or it would hold up the loop for a second."""

import asyncio
import os
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from importlib import import_module

from agents import get_current_trace
from agents.models.openai_provider import shared_http_client

from agency_swarm.models.settings import DEFAULT_MODEL
from agency_swarm.models.wire import prepare_stream_events
from agency_swarm.prices import price


async def warm_up(streamed: bool) -> None:
    if not (loading := _loading(os.getpid(), streamed)).done():
        await asyncio.shield(asyncio.wrap_future(loading))


@cache
def _loading(_process: int, streamed: bool) -> Future[None]:
    pool = ThreadPoolExecutor(1)
    loading = pool.submit(_load, streamed)
    pool.shutdown(wait=False)
    return loading


def _load(streamed: bool) -> None:
    import_module("agency_swarm.models.direct")
    # Each of these reads the certificate store.
    import_module("agency_swarm.connections").tls()
    shared_http_client()
    get_current_trace()
    price(DEFAULT_MODEL, 0, 0, 0, 0)
    if streamed:
        prepare_stream_events()
