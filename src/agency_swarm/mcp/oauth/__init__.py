"""Servers that each user signs in to, with the OAuth authorization-code flow."""

from mcp.shared.auth import AuthorizationCodeResult

from .browser import default_callback_handler, default_redirect_handler
from .config import MCPServerOAuth
from .hosted import enable_hosted_mcp_tool_oauth
from .provider import MCPServerOAuthClient, create_oauth_provider, signing_in_with
from .storage import FileTokenStorage, get_default_cache_dir
from .users import get_oauth_user_id, set_oauth_user_id

__all__ = [
    "AuthorizationCodeResult",
    "FileTokenStorage",
    "MCPServerOAuth",
    "MCPServerOAuthClient",
    "create_oauth_provider",
    "default_callback_handler",
    "default_redirect_handler",
    "enable_hosted_mcp_tool_oauth",
    "get_default_cache_dir",
    "get_oauth_user_id",
    "set_oauth_user_id",
    "signing_in_with",
]
