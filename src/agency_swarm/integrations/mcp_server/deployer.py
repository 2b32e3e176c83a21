"""The two ways to start an MCP server. See docs/mcp-server.md."""

import inspect
import os
import threading
from collections.abc import Collection, Mapping, Sequence
from typing import Any, Self

from starlette.applications import Starlette

from agency_swarm.integrations.auth import Access, Check, TokenVerifier
from agency_swarm.integrations.limits import ServerLimits
from agency_swarm.integrations.loopback import local_url
from agency_swarm.keywords import checked_seconds, reject_unknown
from agency_swarm.paths import Location, caller_folder, located
from agency_swarm.tools.declared import DeclaredTool

from .server import Listener, ToolServer
from .targets import targets_in
from .tools import ServedTool, tools_under


def run_mcp(
    tools: Sequence[DeclaredTool] | Location,
    host: str | None = None,
    port: int = 8000,
    app_token_env: str | None = "APP_TOKEN",
    server_name: str = "mcp-tools-server",
    return_app: bool = False,
    transport: str = "streamable-http",
    uvicorn_config: Mapping[str, Any] | None = None,
    *,
    auth: Check | None = None,
    timeout: float | None = None,
    cors_origins: Collection[str] | None = None,
    allowed_hosts: Collection[str] | None = None,
    limits: ServerLimits | None = None,
    **unknown: object,
) -> ToolServer | None:
    """Serve tools, or those in a folder, until stopped. `return_app` returns the `FastMCP`."""
    reject_unknown("run_mcp", unknown, inspect.signature(run_mcp).parameters)
    if isinstance(tools, str | os.PathLike):
        tools = tools_under(located(tools, folder := caller_folder()) or folder)
    access = Access.by_token_in(app_token_env, auth=auth, public_paths=["/health"])
    server = ToolServer(server_name, transport, access, limits, cors_origins, allowed_hosts)
    server.offer(
        [ServedTool(tool) for tool in tools], checked_seconds("timeout", timeout, or_none=True)
    )
    if return_app:
        return server
    server.serve(host, port, **uvicorn_config or {})
    return None


class MCPDeployer:
    """Serves each agent, agency, structure or function as a tool `(task, img=None)`."""

    def __init__(
        self,
        targets: object,
        *,
        name: str = "agency-swarm",
        host: str = "127.0.0.1",
        port: int = 8000,
        transport: str = "streamable-http",
        timeout: float | None = None,
        public_paths: Collection[str] = ("/health",),
        allow_anonymous: bool = False,
        auth: Check | None = None,
        token_verifier: TokenVerifier | None = None,
        required_scopes: Collection[str] = (),
        api_keys: Collection[str] = (),
        api_key_env: str | None = None,
        cors_origins: Collection[str] | None = None,
        allowed_hosts: Collection[str] | None = None,
        limits: ServerLimits | None = None,
        **unknown: object,
    ) -> None:
        reject_unknown("MCPDeployer", unknown, MCPDeployer.__init__.__kwdefaults__ or ())
        served = targets_in(targets)
        if api_key_env and not isinstance(api_keys, str):
            api_keys = [*api_keys, *_keys_in(api_key_env)]
        if not (allow_anonymous or auth or token_verifier or api_keys or transport == "stdio"):
            raise ValueError(
                "Say who may call: give MCPDeployer api_keys, api_key_env, token_verifier or "
                "auth, or set allow_anonymous=True."
            )
        if required_scopes and (auth or not token_verifier):
            raise ValueError("required_scopes applies only when token_verifier decides.")
        access = Access(
            public_paths=public_paths,
            allow_anonymous=allow_anonymous,
            auth=auth,
            token_verifier=token_verifier,
            required_scopes=required_scopes,
            api_keys=api_keys,
        )
        self.host, self.port = host, port
        self.server = ToolServer(name, transport, access, limits, cors_origins, allowed_hosts)
        self.server.offer(served, checked_seconds("timeout", timeout, or_none=True))
        self.tool_names = [each.name for each in served]
        self._running: tuple[Listener, threading.Thread] | None = None

    @property
    def url(self) -> str:
        """Where a client on this machine connects."""
        return local_url(self.host, self.port) + self.server.path

    def app(self) -> Starlette:
        """Return the ASGI app. One that mounts it takes its `lifespan` too."""
        return self.server.http_app()

    def run(self) -> None:
        """Serve until the process is told to stop."""
        self.server.serve(self.host, self.port)

    def start(self) -> Self:
        """Serve in the background, and return once clients can connect."""
        if self.server.transport == "stdio":
            raise ValueError("A stdio server lasts as long as its process. Call run().")
        if self._running:
            raise RuntimeError(f"This server is running at {self.url}. Call stop() first.")
        listener = self.server.listener(self.host, self.port, log_config=None)
        self._running = listener, listener.run_in_thread()
        self.port = listener.servers[0].sockets[0].getsockname()[1]
        return self

    def stop(self) -> None:
        """Let the calls under way finish, and return once the port is free."""
        if self._running:
            (listener, thread), self._running = self._running, None
            listener.stop()
            thread.join()

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.stop()


def _keys_in(variable: str) -> list[str]:
    keys = [key.strip() for key in os.environ.get(variable, "").split(",") if key.strip()]
    if not keys:
        raise ValueError(f"{variable} holds no keys. Set it to one, or several with commas.")
    return keys
