"""Spans and metrics that can neither fail a run nor leak from one."""

import asyncio
import logging
import os
import time
from collections.abc import Callable, Generator, Mapping
from contextlib import contextmanager
from typing import Any, Self, cast

from opentelemetry import context, metrics, trace

from agency_swarm.abilities.redaction import redacted
from agency_swarm.history.items import encode
from agency_swarm.usage import UsageTotals

logger = logging.getLogger(__name__)

_LONGEST_TEXT = 16_000
_CAPTURE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
_USAGE = {
    "input_tokens": "gen_ai.usage.input_tokens",
    "output_tokens": "gen_ai.usage.output_tokens",
    "cached_tokens": "gen_ai.usage.cache_read.input_tokens",
    "cache_write_tokens": "gen_ai.usage.cache_creation.input_tokens",
    "reasoning_tokens": "gen_ai.usage.reasoning.output_tokens",
    "total_cost": "agency_swarm.usage.cost_usd",
}
# Metrics take only attributes with few values.
_DIMENSIONS = (
    *("gen_ai.operation.name", "gen_ai.provider.name", "gen_ai.request.model"),
    *("gen_ai.agent.name", "gen_ai.workflow.name", "gen_ai.tool.name", "error.type"),
)

_tracer = trace.get_tracer("agency_swarm")
_meter = metrics.get_meter("agency_swarm")
_duration = _meter.create_histogram(
    "gen_ai.client.operation.duration",
    "s",
    explicit_bucket_boundaries_advisory=[0.01 * 2**power for power in range(14)],
)
_tokens = _meter.create_histogram(
    "gen_ai.client.token.usage",
    "{token}",
    explicit_bucket_boundaries_advisory=[4**power for power in range(14)],
)


def described(component: object) -> dict[str, Any]:
    named = {key: getattr(component, key, None) for key in ("name", "id")}
    return {
        "agency_swarm.component": type(component).__name__,
        **{f"agency_swarm.{key}": text for key, text in named.items() if isinstance(text, str)},
    }


class Span:
    """It is the current span inside its `with`. `owner`'s secrets are kept out of its text."""

    def __init__(
        self, name: str, attributes: Mapping[str, Any], owner: object = None, remote: bool = False
    ) -> None:
        self._attributes = {key: value for key, value in attributes.items() if value is not None}
        self._owner = owner
        self._began = time.monotonic()
        self._span: trace.Span = trace.INVALID_SPAN
        self._captures = os.environ.get(_CAPTURE, "").lower() in ("true", "span_only")
        self.status: str | None = None
        """Set it where an exception is no failure."""
        with _harmless():
            kind = trace.SpanKind.CLIENT if remote else trace.SpanKind.INTERNAL
            self._span = _tracer.start_span(name, kind=kind, attributes=self._attributes)

    def __enter__(self) -> Self:
        self._token = context.attach(trace.set_span_in_context(self._span))
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        context.detach(self._token)
        if self.status is None and isinstance(error, asyncio.CancelledError):
            self.status = "cancelled"
        elif self.status is None and error:
            self.fail(type(error).__name__, str(error))
        with _harmless():
            self._span.set_attribute("agency_swarm.status", self.status or "completed")
            if "gen_ai.operation.name" in self._attributes:
                _duration.record(time.monotonic() - self._began, self._dimensions())
            self._span.end()

    def fail(self, kind: str, reason: str) -> None:
        """An error can quote a prompt, so its text goes only where prompts do."""
        self.status, self._attributes["error.type"] = "failed", kind
        self._span.set_attribute("error.type", kind)
        self._span.set_status(
            trace.StatusCode.ERROR, self._safe(reason) if self._captures else kind
        )

    def set(self, name: str, value: str | None) -> None:
        if value is not None:
            self._span.set_attribute(name, value)

    def used(self, usage: UsageTotals, *, counted: bool = False) -> None:
        """Only a model's own span is `counted` in the metrics, so that nothing counts twice."""
        figures = cast(Mapping[str, Any], usage)
        self._span.set_attributes(
            {to: figures[k] for k, to in _USAGE.items() if figures[k] is not None}
        )
        for kind in ("input", "output") if counted else ():
            with _harmless():
                dimensions = self._dimensions() | {"gen_ai.token.type": kind}
                _tokens.record(figures[f"{kind}_tokens"], dimensions)

    def content(self, name: str, make: Callable[[], object]) -> None:
        if self._captures and self._span.is_recording():
            with _harmless():
                if value := make():
                    text = value if isinstance(value, str) else encode(value).decode()
                    self._span.set_attribute(name, self._safe(text))

    def _safe(self, text: str) -> str:
        # Cut twice: a secret across the limit must be whole when it is looked for.
        return redacted(text[: 2 * _LONGEST_TEXT], self._owner)[:_LONGEST_TEXT]

    def _dimensions(self) -> dict[str, Any]:
        return {key: self._attributes[key] for key in _DIMENSIONS if key in self._attributes}


@contextmanager
def _harmless() -> Generator[None]:
    try:
        yield
    except Exception as error:
        logger.warning("Telemetry failed: %r", error)
