"""Call a tool's own code, whatever kind of function it is."""

import asyncio
import inspect
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import Future
from typing import Any, cast

from .scope import unstoppable
from .threads import in_own_thread


async def call_tool_body(body: Callable[[], Any], call_id: str | None, *, has_timeout: bool) -> Any:
    """Call `body`, which is not a coroutine function, in a thread, and return its result.

    A generator's result is the list of its values. An awaitable, such as a sync decorator returns
    for an async function, is awaited.
    """

    thread_outcome = Future[Any]()

    def call() -> Any:
        try:
            result = body()
            result = list(cast(Iterator[Any], result)) if inspect.isgenerator(result) else result
        except Exception as error:
            thread_outcome.set_exception(error)
            raise
        thread_outcome.set_result(result)
        return result

    # A call that has timed out may hang, and must not occupy a thread of the pool.
    start = in_own_thread if has_timeout else asyncio.to_thread
    result = await unstoppable(call_id, start(call), thread_outcome)
    if inspect.isasyncgen(result):
        return [value async for value in cast(AsyncIterator[Any], result)]
    return await result if inspect.isawaitable(result) else result
