"""A server, and its credentials, described without the SDK's classes."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import Any, Literal

from agents.mcp import ToolFilter

from .oauth.config import CallbackHandler, RedirectHandler

Transport = Literal["auto", "stdio", "sse", "streamable_http"]
Grant = Literal["authorization_code", "client_credentials"]


@dataclass(frozen=True, kw_only=True)
class MCPOAuthConfig:
    """A ready `access_token`, or how to get one. The other options are `MCPServerOAuth`'s."""

    grant_type: Grant = "authorization_code"
    access_token: str | None = field(default=None, repr=False)
    client_id: str | None = None
    client_secret: str | None = field(default=None, repr=False)
    scopes: Sequence[str] | None = None
    auth_server_url: str | None = None
    redirect_uri: str | None = None
    cache_dir: str | Path | None = None
    redirect_handler: RedirectHandler | None = None
    callback_handler: CallbackHandler | None = None


@dataclass(frozen=True)
class MCPConnection:
    """A server at a `url`, or one that a `command` starts.

    In credentials, headers and `env`, `env:NAME` and `${NAME}` stand for environment variables.
    """

    url: str | None = None
    _: KW_ONLY
    name: str | None = None
    transport: Transport = "auto"
    command: str | None = None
    args: Sequence[str | Path] = ()
    env: Mapping[str, str] | None = field(default=None, repr=False)
    cwd: str | Path | None = None
    headers: Mapping[str, str] | None = field(default=None, repr=False)
    oauth: MCPOAuthConfig | Mapping[str, Any] | None = field(default=None, repr=False)
    api_key: str | None = field(default=None, repr=False)
    authorization_token: str | None = field(default=None, repr=False)
    timeout: float | None = None
    """Seconds to connect and list the tools, in place of the agent's `mcp_timeout`."""
    tool_timeout: float | None = 120
    require_approval: Any = None
    tool_filter: ToolFilter = None
