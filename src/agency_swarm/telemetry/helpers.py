"""Put a program's own objects, functions and threads into the same trace."""

import functools
import inspect
from annotationlib import Format
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from contextvars import copy_context
from typing import Any, cast

from .backend import has_backend


def capture_init(component: object) -> None:
    """Record a `{Class}.init` span with the object's name and id, and none of its settings."""
    with _span(f"{type(component).__name__}.init", component):
        pass


def trace_run(name: str | Callable[..., Any] | None = None) -> Any:
    """Give each call of a function a span, named after the function unless given a `name`."""

    def decorate[Function: Callable[..., Any]](function: Function) -> Function:
        title = name if isinstance(name, str) else function.__qualname__
        signature = inspect.signature(function, annotation_format=Format.FORWARDREF)
        is_method = next(iter(signature.parameters), None) == "self"

        def span(args: tuple[Any, ...]) -> AbstractContextManager[object]:
            return _span(title, args[0] if is_method and args else None)

        def plain(*args: Any, **kwargs: Any) -> Any:
            with span(args):
                return function(*args, **kwargs)

        async def awaited(*args: Any, **kwargs: Any) -> Any:
            with span(args):
                return await function(*args, **kwargs)

        traced = awaited if inspect.iscoroutinefunction(function) else plain
        return cast(Function, functools.wraps(function)(traced))

    return decorate(name) if callable(name) else decorate


class ContextThreadPoolExecutor(ThreadPoolExecutor):
    """Its jobs run in the context that submitted them: in the same trace, and the same run."""

    def submit[**P, T](self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        return super().submit(copy_context().run, functools.partial(fn, *args, **kwargs))


def _span(name: str, component: object) -> AbstractContextManager[object]:
    if not has_backend():
        return nullcontext()
    from .spans import Span, described

    return Span(name, described(component) if component is not None else {})
