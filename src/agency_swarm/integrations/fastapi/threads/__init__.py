"""Threads that the server keeps: routes for their customers, and others for operators."""

import re

from fastapi import FastAPI

from agency_swarm.integrations.fastapi.users import Dependency, identified_by

from .customers import CustomerRoutes
from .operators import OperatorRoutes
from .turns import Turns

__all__ = ["Turns", "add_thread_routes", "own_paths"]


def own_paths(name: str) -> re.Pattern[str]:
    """Return the paths that these routes' dependencies guard, in place of the token."""
    return re.compile(rf"/{re.escape(name)}/(about|threads|approvals|runs|usage|graph)(/.*)?")


def add_thread_routes(
    app: FastAPI, prefix: str, turns: Turns, user: Dependency | None, operator: Dependency | None
) -> None:
    for routes, dependency in ((CustomerRoutes, user), (OperatorRoutes, operator)):
        if dependency:
            guards = [identified_by(dependency)]
            app.include_router(routes(turns).router(), prefix=prefix, dependencies=guards)
