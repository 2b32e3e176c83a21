"""The web app: chat, graph and runs, as a page over the routes of kept threads. See docs/web.md."""

from collections.abc import Collection, Sequence
from typing import Any

from agency_swarm.integrations.auth import Access, Check
from agency_swarm.integrations.fastapi import AgencyApp, run_fastapi
from agency_swarm.integrations.fastapi.served import Servable
from agency_swarm.integrations.fastapi.users import Dependency

from .launch import launch
from .page import Page
from .sign_in import SignIn

__all__ = ["start"]


def start(
    agency: Servable,
    host: str = "127.0.0.1",
    port: int = 8000,
    frontend_port: int | None = None,
    cors_origins: Sequence[str] | None = None,
    *,
    open_browser: bool = True,
    return_app: bool = False,
    user_dependency: Dependency | None = None,
    operator_dependency: Dependency | None = None,
    app_token_env: str | None = "APP_TOKEN",
    auth: Check | None = None,
    operators: Collection[str] = (),
    allowed_hosts: Sequence[str] | None = None,
    **options: Any,
) -> AgencyApp | None:
    """Serve until stopped, or with `return_app` return the app. `options` are `run_fastapi`'s.

    The page and its routes share `port`, so `frontend_port` has no effect. `operators` has the
    `sub` of each user of `auth` who may see every user's runs, and decide approvals.
    """
    access = Access.by_token_in(app_token_env, auth=auth)
    unguarded = access.allow_anonymous and not user_dependency
    sign_in = SignIn(access, operators, is_owner_operator=operator_dependency is None)
    if operators and operator_dependency:
        raise ValueError("operators and operator_dependency both name the operators. Remove one.")
    if operators or not (user_dependency or auth):
        operator_dependency = operator_dependency or sign_in.get_operator
    if not user_dependency:
        user_dependency = sign_in.get_user
        options.setdefault("show_steps", auth is None)
        # The routes that trust their client are not for the users whom `auth` admits.
        auth = auth and sign_in.admit_operator
    app = run_fastapi(
        {"api": agency},
        return_app=True,
        app_token_env=app_token_env,
        auth=auth,
        cors_origins=cors_origins,
        allowed_hosts=(allowed_hosts or ()) if unguarded else allowed_hosts,
        user_dependency=user_dependency,
        operator_dependency=operator_dependency,
        **options,
    )
    app.add_middleware(Page, "index.html")
    if return_app:
        return app
    launch(app, host, port, open_browser, authenticated=not unguarded)
    return None
