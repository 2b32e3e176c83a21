"""Whether there is anywhere to send telemetry."""

import os
import sys

_PROVIDERS = (
    ("opentelemetry.trace", "get_tracer_provider"),
    ("opentelemetry.metrics", "get_meter_provider"),
)
_IDLE = ("Proxy", "_Proxy", "NoOp")


def has_backend() -> bool:
    for name, getter in _PROVIDERS:
        # Nobody can have set a provider without importing the module that holds it.
        get = getattr(sys.modules.get(name), getter, None)
        if get and not type(get()).__name__.startswith(_IDLE):
            return os.environ.get("SWARMS_TELEMETRY_ON", "").strip().lower() not in ("false", "0")
    return False
