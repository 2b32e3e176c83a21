"""Blocking work that a caller may have to stop waiting for."""

import asyncio
import contextlib
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextvars import copy_context
from typing import Any

from agents import RunContextWrapper


def in_own_thread[T](work: Callable[[], T]) -> asyncio.Future[T]:
    """Start `work`. Unlike a pool's thread, one that hangs holds up no other call and no exit."""
    loop = asyncio.get_running_loop()
    outcome: asyncio.Future[T] = loop.create_future()
    finished: Future[T] = Future()

    def settle() -> None:
        if outcome.cancelled():
            return
        if (error := finished.exception()) is None:
            outcome.set_result(finished.result())
        else:
            # A future refuses to hold a StopIteration.
            stopped = isinstance(error, StopIteration)
            outcome.set_exception(RuntimeError(repr(error)) if stopped else error)

    def run() -> None:
        try:
            finished.set_result(work())
        except BaseException as error:
            finished.set_exception(error)
        with contextlib.suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(settle)

    threading.Thread(target=copy_context().run, args=(run,), daemon=True).start()
    return outcome


def still_running(_ctx: RunContextWrapper[Any], timeout: Exception) -> str:
    """Tell the model of a timeout in a thread, which nothing can stop."""
    return (
        f"{timeout} It could not be stopped and may still take effect, "
        "so check before calling it again."
    )
