"""A documented import path."""

from agency_swarm.agent import Agent

__all__ = ["Agent"]
