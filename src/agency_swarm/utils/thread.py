"""A documented import path."""

from agency_swarm.store import ThreadManager

__all__ = ["ThreadManager"]
