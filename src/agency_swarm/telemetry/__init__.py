"""OpenTelemetry. Its API is imported only once the program has set a provider."""

from .backend import has_backend
from .helpers import ContextThreadPoolExecutor, capture_init, trace_run

__all__ = ["ContextThreadPoolExecutor", "capture_init", "has_backend", "trace_run"]
