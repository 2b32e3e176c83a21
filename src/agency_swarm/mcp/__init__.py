"""Tools from MCP servers."""

from .errors import MCPConnectionError, MCPToolError
from .manager import MCPManager
from .oauth import (
    AuthorizationCodeResult,
    FileTokenStorage,
    MCPServerOAuth,
    MCPServerOAuthClient,
    create_oauth_provider,
    default_callback_handler,
    default_redirect_handler,
    enable_hosted_mcp_tool_oauth,
    get_default_cache_dir,
    get_oauth_user_id,
    set_oauth_user_id,
    signing_in_with,
)
from .options import MCPConnection, MCPOAuthConfig
from .pool import default_mcp_manager

__all__ = [
    "AuthorizationCodeResult",
    "FileTokenStorage",
    "MCPConnection",
    "MCPConnectionError",
    "MCPManager",
    "MCPOAuthConfig",
    "MCPServerOAuth",
    "MCPServerOAuthClient",
    "MCPToolError",
    "create_oauth_provider",
    "default_callback_handler",
    "default_mcp_manager",
    "default_redirect_handler",
    "enable_hosted_mcp_tool_oauth",
    "get_default_cache_dir",
    "get_oauth_user_id",
    "set_oauth_user_id",
    "signing_in_with",
]
