"""Hosted MCP tools whose token is to come from the user's sign-in."""

from typing import cast

from agents import HostedMCPTool


def enable_hosted_mcp_tool_oauth(tool: HostedMCPTool) -> HostedMCPTool:
    """Have an agency hide `tool` from each user until they have signed in, and return it."""
    if not isinstance(cast(object, tool), HostedMCPTool):
        raise TypeError(
            f"enable_hosted_mcp_tool_oauth takes a HostedMCPTool, not {type(tool).__name__}. "
            "For a server that this program connects to, use MCPServerOAuth."
        )
    vars(tool)["oauth_enabled"] = True
    return tool
