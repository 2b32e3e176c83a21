"""`run_fastapi`'s options as types, for the functions that pass them on."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any, TypedDict

from agency_swarm.integrations.auth import Check
from agency_swarm.integrations.limits import ServerLimits
from agency_swarm.tools.declared import DeclaredTool

from .sign_in import OAuthStateRegistry
from .users import Dependency


class RouteOptions(TypedDict, total=False):
    server_url: str | None
    enable_logging: bool
    logs_dir: str | Path
    allowed_local_file_dirs: Sequence[str | Path] | None
    enable_realtime: bool
    realtime_options: dict[str, Any] | None
    oauth_registry: OAuthStateRegistry | None
    oauth_user_id_dependency: Dependency | None
    verify_oauth_callback_user: bool
    user_dependency: Dependency | None
    operator_dependency: Dependency | None
    show_steps: bool
    durable_runs: bool
    auth: Check | None
    allowed_hosts: Sequence[str] | None
    limits: ServerLimits | None


class AgencyOptions(RouteOptions, total=False):
    tools: Sequence[DeclaredTool] | None
    return_app: bool


class ServerOptions(RouteOptions, total=False):
    app_token_env: str | None
    cors_origins: Sequence[str] | None
    enable_agui: bool


class WebOptions(ServerOptions, AgencyOptions, total=False):
    frontend_port: int | None
    open_browser: bool
    operators: Collection[str]
