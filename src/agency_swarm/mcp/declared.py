"""From the ways to list a server to one form, checked at construction."""

import dataclasses
import os
import re
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, cast, get_args
from urllib.parse import urlsplit

from agents.mcp import MCPServer, MCPServerSse, MCPServerStdio, MCPServerStreamableHttp
from mcp.client.oauth import ClientCredentialsAuth

from agency_swarm.keywords import checked_seconds

from .oauth.config import MCPServerOAuth, checked_url
from .oauth.provider import MCPServerOAuthClient
from .options import Grant, MCPConnection, MCPOAuthConfig, Transport

DeclaredServer = MCPServer | MCPServerOAuth | MCPConnection | str

_SDK_DEFAULT_SECONDS = 5
_VARIABLE = re.compile(r"^env:(\w+)$|\$\{(\w+)\}")
_SECRETS_IN_URL = re.compile(r"(?<=://)[^/]*@|[?#].*")


class Server(NamedTuple):
    name: str
    definition: MCPServer
    """Says how to connect, and has the options for its tools."""
    connect_seconds: float
    call_seconds: float | None
    oauth: MCPServerOAuth | None = None
    """Set if each user signs in."""


def servers_from(declared: Iterable[object], shared: MCPConnection) -> list[Server]:
    """`shared` has the options for the connections that lack their own."""
    servers: dict[str, Server] = {}
    for each in declared:
        each = MCPConnection(each) if isinstance(each, str) else each
        if isinstance(each, MCPConnection) and each.name is None:
            each = dataclasses.replace(each, name=_made_up_name(each, servers))
        server = _server(each, shared)
        if not server.name.strip():
            raise ValueError("An MCP server has no name. Give it one with name=...")
        if servers.setdefault(server.definition.name, server) is not server:
            raise ValueError(
                f"Two MCP servers are named {server.name!r}. Give each its own with name=..."
            )
    return list(servers.values())


def _server(declared: object, shared: MCPConnection) -> Server:
    seconds = cast(float, checked_seconds("mcp_timeout", shared.timeout))
    if isinstance(declared, MCPConnection):
        return _described(declared, shared, seconds)
    if isinstance(declared, MCPServerOAuthClient):
        # As one client, it would give every user the same tokens.
        declared = declared.oauth_config
    if isinstance(declared, MCPServerOAuth):
        definition = MCPServerStreamableHttp({"url": declared.url}, name=declared.name)
        return Server(declared.name, definition, seconds, shared.tool_timeout, declared)
    if not isinstance(declared, MCPServer):
        raise TypeError(
            f"A {type(declared).__name__} is not an MCP server. Pass a URL, an MCPConnection, an "
            "MCPServerOAuth or a server from agents.mcp. A HostedMCPTool belongs in tools=[...]."
        )
    name = declared.name or ""
    name = _SECRETS_IN_URL.sub("", name) if "://" in name else name
    # The SDK's default is too short for most servers to start in.
    own = getattr(declared, "client_session_timeout_seconds", _SDK_DEFAULT_SECONDS)
    if own == _SDK_DEFAULT_SECONDS:
        return Server(name, declared, seconds, shared.tool_timeout)
    return Server(name, declared, max(seconds, own or 0), own or None)


def _described(own: MCPConnection, shared: MCPConnection, seconds: float) -> Server:
    name, transport, oauth = own.name or "", _transport(own), None
    params: dict[str, Any]
    if transport == "stdio":
        if isinstance(own.args, str):
            raise TypeError(f"args is a list of strings, such as {own.args.split()!r}.")
        env = {variable: _resolved(value) for variable, value in (own.env or {}).items()}
        params = {"command": own.command, "args": [*map(str, own.args)], "env": env, "cwd": own.cwd}
        kind = MCPServerStdio
    else:
        params, oauth = _http_params(own, shared)
        kind = MCPServerSse if transport == "sse" else MCPServerStreamableHttp
    definition = kind(
        cast(Any, params),
        name=name,
        require_approval=own.require_approval,
        tool_filter=own.tool_filter,
    )
    connect = checked_seconds("timeout", own.timeout, or_none=True) or seconds
    call = checked_seconds("tool_timeout", own.tool_timeout, or_none=True)
    return Server(name, definition, connect, call, oauth)


def _transport(own: MCPConnection) -> str:
    transport = own.transport.replace("-", "_")
    if transport not in get_args(Transport):
        raise ValueError(f"transport is one of {get_args(Transport)}, not {own.transport!r}.")
    if bool(own.url) == bool(own.command):
        raise ValueError("An MCPConnection takes either a url or a command.")
    if transport != "auto" and (transport == "stdio") != bool(own.command):
        needed = "url" if own.command else "command"
        raise ValueError(f"transport={own.transport!r} needs a {needed}.")
    if transport != "auto":
        return transport
    if own.command:
        return "stdio"
    is_sse = urlsplit(own.url or "").path.rstrip("/").endswith("/sse")
    return "sse" if is_sse else "streamable_http"


def _http_params(
    own: MCPConnection, shared: MCPConnection
) -> tuple[dict[str, Any], MCPServerOAuth | None]:
    url = checked_url(own.url or "")
    own_headers = _lowered(own.headers)
    headers = {key: _resolved(v) for key, v in (_lowered(shared.headers) | own_headers).items()}
    params: dict[str, Any] = {"url": url, "headers": headers}
    has_own = own.oauth or own.api_key or own.authorization_token or "authorization" in own_headers
    source = own if has_own else shared
    oauth = _oauth_config(source.oauth)
    token = oauth.access_token if oauth else source.api_key or source.authorization_token
    if token:
        headers["authorization"] = f"Bearer {_resolved(token).removeprefix('Bearer ').strip()}"
    if token or oauth is None:
        return params, None

    headers.pop("authorization", None)
    options: dict[str, Any] = {
        key: _resolved(value) if isinstance(value, str) else value
        for key, value in vars(oauth).items()
    }
    del options["grant_type"], options["access_token"]
    config = MCPServerOAuth(url, own.name or "", use_env_credentials=False, **options)
    if oauth.grant_type == "authorization_code":
        return params, config
    if not (config.client_id and config.client_secret):
        raise ValueError("The client_credentials grant needs a client_id and a client_secret.")
    params["auth"] = _client_credentials(
        url,
        issuer=config.auth_server_url or urlsplit(url)._replace(path="", query="").geturl(),
        client_id=config.client_id,
        client_secret=config.client_secret,
        scopes=tuple(config.scopes or ()),
    )
    return params, None


# Equal credentials give one object, and so one token and one pooled connection.
_client_credentials = cache(ClientCredentialsAuth)


def _oauth_config(given: object) -> MCPOAuthConfig | None:
    if isinstance(given, Mapping):
        given = MCPOAuthConfig(**cast(Mapping[str, Any], given))
    if not isinstance(given, MCPOAuthConfig | None):
        raise TypeError(f"oauth is an MCPOAuthConfig or a dict, not {type(given).__name__}.")
    if given and given.grant_type not in get_args(Grant):
        raise ValueError(f"grant_type is one of {get_args(Grant)}, not {given.grant_type!r}.")
    return given


def _lowered(headers: Mapping[str, str] | None) -> dict[str, str]:
    return {name.lower(): value for name, value in (headers or {}).items()}


def _resolved(text: str) -> str:
    def value(match: re.Match[str]) -> str:
        name = match[1] or match[2]
        if not os.environ.get(name):
            raise ValueError(f"An MCP option refers to the environment variable {name}. Set it.")
        return os.environ[name]

    return _VARIABLE.sub(value, text)


def _made_up_name(own: MCPConnection, taken: Mapping[str, object]) -> str:
    name = Path(own.command).stem if own.command else urlsplit(own.url or "").hostname or "server"
    return f"{name}_{len(taken) + 1}" if name in taken else name
