"""Names for tools that every provider accepts."""

import hashlib
import re
from collections.abc import Container

from agency_swarm.history.items import TOOL_NAME


def legal_tool_name(wanted: str, *, distinct_from: Container[str] = ()) -> str:
    """Return `wanted` with spaces as `_`, or if providers refuse that, a name only it maps to."""
    name = wanted.replace(" ", "_")
    if TOOL_NAME.fullmatch(name) and name not in distinct_from:
        return name
    digest = hashlib.sha256(wanted.encode(errors="replace")).hexdigest()[:8]
    return f"{re.sub(r'[^a-zA-Z0-9-]+', '_', name)[:55].rstrip('_')}_{digest}"
