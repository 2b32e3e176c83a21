"""The A2A protocol, both ways: serve an agency, and ask a remote agent. See docs/a2a.md."""

import warnings

from agency_swarm.extras import require_extra

require_extra("a2a", "A2A")

with warnings.catch_warnings():
    # a2a-sdk warns of its own default, whatever its importer does.
    warnings.filterwarnings("ignore", "Legacy A2A tracing", DeprecationWarning)
    from .remote import A2AAgent
    from .server import run_a2a

__all__ = ["A2AAgent", "run_a2a"]
