"""The FastAPI app that the routes are added to."""

import asyncio
import gc
from collections.abc import Collection, Sequence
from importlib.metadata import version
from typing import Any, cast

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.middleware import Middleware

from agency_swarm.exceptions import PersistenceError
from agency_swarm.history.items import Item
from agency_swarm.integrations.auth import Access
from agency_swarm.integrations.errors import Refused, logger
from agency_swarm.integrations.runs import Runs
from agency_swarm.integrations.serving import Server
from agency_swarm.store import Store

from .responses import json_response

VERSION = version("agency-swarm")
OPEN_PATHS = ("/health", "/ready", "/docs", "/docs/oauth2-redirect", "/redoc", "/openapi.json")
_STORE_SECONDS = 2


class AgencyApp(FastAPI):
    """An app that mounts it takes its `lifespan` too, so that runs can finish as it stops."""

    def __init__(
        self,
        access: Access,
        runs: Runs,
        stores: Collection[Store],
        middleware: Sequence[Middleware],
        server_url: str | None,
    ) -> None:
        super().__init__(
            title="Agency Swarm",
            version=VERSION,
            servers=[{"url": server_url}] if server_url else None,
            middleware=middleware,
            lifespan=runs.lifespan,
            exception_handlers={Refused: _refused, RequestValidationError: _invalid},
        )
        self.access, self.runs, self.lifespan = access, runs, runs.lifespan
        self.schemas: Item = {}
        self._stores = stores

    def serve(self, host: str | None = None, port: int = 8000) -> None:
        """Listen until the process is told to stop."""
        # By default the collector walks every open run many times a second, which with a
        # thousand streams is a third of the CPU.
        thresholds = gc.get_threshold()
        gc.set_threshold(50_000)
        try:
            Server(self, host, port, self.access, self.runs).run()
        finally:
            gc.set_threshold(*thresholds)

    async def health(self) -> Response:
        """Answers for as long as the process does."""
        return json_response({"status": "ok"})

    async def ready(self) -> Response:
        """Answers 503 while the server is stopping, or a store does not answer."""
        if self.runs.stopping:
            raise Refused(503, "The server is shutting down.")
        try:
            async with asyncio.timeout(_STORE_SECONDS):
                for store in self._stores:
                    await store.threads(None, 1, 0)
        except (PersistenceError, TimeoutError) as error:
            logger.warning("Not ready: %r", error)
            raise Refused(503, "The store does not answer.") from error
        return json_response({"status": "ok"})

    def openapi(self) -> dict[str, Any]:
        document = super().openapi()
        components: Item = document.setdefault("components", {})
        components["schemas"] = components.get("schemas", {}) | self.schemas
        if not self.access.allow_anonymous:
            components.setdefault("securitySchemes", {})["token"] = {
                "type": "http",
                "scheme": "bearer",
            }
            document["security"] = [{"token": []}]
        return document


async def _refused(_: Request, error: Exception) -> Response:
    refusal = cast(Refused, error)
    return json_response({"error": str(refusal)}, refusal.status, refusal.headers)


async def _invalid(_: Request, error: Exception) -> Response:
    """FastAPI's own answer repeats the input, with any key that is in it."""
    problems = cast(RequestValidationError, error).errors()[:20]
    return json_response(
        {"detail": [{k: p[k] for k in ("type", "loc", "msg")} for p in problems]}, 422
    )
