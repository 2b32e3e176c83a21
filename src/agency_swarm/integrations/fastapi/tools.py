"""Each tool as `POST /tool/<name>`."""

import json
from collections.abc import Iterable
from typing import Annotated, Any

from fastapi import Body, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError

from agency_swarm.history.items import Item
from agency_swarm.integrations.direct_calls import DirectTool, OutputBlockedError
from agency_swarm.integrations.errors import Refused, public_text
from agency_swarm.integrations.runs import Runs
from agency_swarm.store import Store
from agency_swarm.tools.declared import DeclaredTool
from agency_swarm.tools.failures import ToolFailure
from agency_swarm.tools.openapi.export import document_for

from .idempotency import IdempotentRoutes
from .responses import json_response


def add_tools(
    app: FastAPI, declared: Iterable[DeclaredTool], runs: Runs, store: Store | None
) -> Item:
    """Add the routes, and return the schemas that their descriptions refer to.

    `store` holds the replies to requests that have an idempotency key.
    """
    idempotent = IdempotentRoutes(None, store, runs)
    routes = [_ToolRoute(each, runs, idempotent) for each in declared]
    document = json.loads(document_for([route.tool for route in routes], "/"))
    for route, (path, described) in zip(routes, document["paths"].items(), strict=True):
        operation = {key: described["post"][key] for key in ("description", "requestBody")}
        name = route.tool.name
        app.post(path, tags=["tools"], name=name, operation_id=name, openapi_extra=operation)(
            route.call
        )
    return document["components"]["schemas"]


class _ToolRoute(DirectTool):
    def __init__(self, declared: DeclaredTool, runs: Runs, idempotent: IdempotentRoutes) -> None:
        super().__init__(declared)
        self._runs, self._idempotent = runs, idempotent

    async def call(self, request: Request, arguments: Annotated[Any, Body()] = None) -> Response:
        arguments = Item() if arguments is None else arguments
        if isinstance(arguments, bytes):
            raise Refused(422, "Send the arguments as application/json.")
        if problems := self.problems(arguments):
            raise RequestValidationError([p | {"loc": ("body", *p["loc"])} for p in problems])
        return await self._idempotent.respond(request, lambda: self._respond(arguments))

    async def _respond(self, arguments: Item) -> Response:
        running = self._runs.start(lambda: self.invoke(arguments))
        try:
            return json_response({"response": await running})
        except OutputBlockedError as error:
            return json_response({"error": str(error)}, error.status)
        except Refused:
            raise
        except Exception as error:
            shown = str(error) if isinstance(error, ToolFailure) else public_text(error)
            return json_response({"Error": shown}, 500)
