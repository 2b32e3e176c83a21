"""One MCP call: its place among the server's runs, its deadline, its progress and its errors."""

import asyncio
import contextlib
import itertools
from collections.abc import Callable, Coroutine
from functools import partial
from typing import Any, Protocol

from fastmcp.server.dependencies import get_context
from fastmcp.tools import Tool, ToolResult

from agency_swarm.agency import Agency
from agency_swarm.history.items import Item
from agency_swarm.integrations.errors import Refused, public_text
from agency_swarm.integrations.idempotency import Deduplicator, ReplyReader, ReplyWriter
from agency_swarm.integrations.runs import Runs
from agency_swarm.tools.failures import ToolFailure

from .idempotency import decode_result, encode_result, identify_call

Tell = Callable[[str], None]

# Clients restart their own timeout at each notification.
_HEARTBEAT_SECONDS = 10
_MOST_UNSENT = 100


class Offer(Protocol):
    name: str
    description: str
    parameters: Item
    agency: Agency | None
    """Its store holds the results of calls that have an idempotency key."""

    async def call(self, arguments: Item, tell: Tell) -> ToolResult: ...


def as_mcp_tool(offer: Offer, runs: Runs, timeout: float | None) -> Tool:
    agency = offer.agency
    deduplicator = Deduplicator(agency.store if agency else None, runs)

    async def call_once(arguments: Item) -> ToolResult:
        identity = identify_call(agency.name if agency else None, offer.name, arguments)
        claim = await deduplicator.claim(identity) if identity else None
        if isinstance(claim, ReplyReader):
            return decode_result(await claim.read_all())
        return await _watched(runs, partial(_call, offer, arguments, claim), claim, timeout)

    class Offered(Tool):
        async def run(self, arguments: dict[str, Any]) -> ToolResult:
            deadline = asyncio.timeout(timeout)
            try:
                async with deadline:
                    return await call_once(arguments)
            except Exception as error:
                if not deadline.expired():
                    return _failure(public_text(error))
                return _failure(
                    f"{offer.name} timed out after {timeout:g} seconds. What it had begun may "
                    "still take effect, so check before calling it again."
                )

    return Offered(name=offer.name, description=offer.description, parameters=offer.parameters)


async def _call(
    offer: Offer, arguments: Item, writer: ReplyWriter | None, tell: Tell
) -> ToolResult:
    try:
        result = await offer.call(arguments, tell)
    except ToolFailure as error:
        result = _failure(str(error))
    except Exception as error:
        if writer and isinstance(error, Refused) and error.status == 422:
            await writer.release()
        result = _failure(public_text(error))
    if writer:
        writer.write(encode_result(result))
        writer.close()
    return result


async def _watched(
    runs: Runs,
    work: Callable[[Tell], Coroutine[Any, Any, ToolResult]],
    writer: ReplyWriter | None,
    timeout: float | None,
) -> ToolResult:
    """With a `writer`, the call outlives its request until `timeout`, so that a repeat joins it."""
    unsent = asyncio.Queue[str | None]()

    def tell(news: str) -> None:
        if unsent.qsize() < _MOST_UNSENT:
            unsent.put_nowait(news)

    try:
        task = runs.start(lambda: work(tell))
    except Refused:
        if writer:
            await writer.release()
        raise
    task.add_done_callback(lambda _: unsent.put_nowait(None))
    if writer:
        task.add_done_callback(lambda _: writer.close("interrupted"))
        if timeout is not None:
            timer = asyncio.get_running_loop().call_later(timeout, task.cancel)
            task.add_done_callback(lambda _: timer.cancel())
    try:
        await _report(unsent)
    finally:
        # Not awaited: a run waits for its blocking tools as it stops, and the caller should not.
        if writer is None:
            task.cancel()
    return _failure("The server stopped during the call.") if task.cancelled() else task.result()


async def _report(unsent: asyncio.Queue[str | None]) -> None:
    ctx = get_context()
    for count in itertools.count(1):
        news = "Working."
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_HEARTBEAT_SECONDS):
                news = await unsent.get()
        if news is None:
            return
        await ctx.report_progress(count, message=news)


def _failure(text: str) -> ToolResult:
    return ToolResult(text, is_error=True)
