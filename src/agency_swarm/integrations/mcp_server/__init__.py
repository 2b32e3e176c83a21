"""Serve tools, agents, agencies, structures and functions to MCP clients."""

from .deployer import MCPDeployer, run_mcp

__all__ = ["MCPDeployer", "run_mcp"]
