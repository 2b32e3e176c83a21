"""An import path that programs use."""

from agency_swarm.mcp import default_mcp_manager

__all__ = ["default_mcp_manager"]
