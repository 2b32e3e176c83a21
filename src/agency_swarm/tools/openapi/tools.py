"""One tool for each operation."""

import logging
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from http import HTTPStatus
from pathlib import Path
from typing import Any

from agents import FunctionTool, UserError
from agents.strict_schema import ensure_strict_json_schema
from agents.tool_context import ToolContext

from agency_swarm.blocking import detached, settled
from agency_swarm.tools.failures import ToolFailure, failure_text
from agency_swarm.tools.functions import as_tool_context
from agency_swarm.tools.scope import mark_call_failed

from .arguments import Arguments
from .document import Source, parse
from .exchange import exchange
from .operations import Operation, operations_of
from .request import Template
from .strict import NotStrict, strict_form

logger = logging.getLogger(__name__)

Headers = Mapping[str, str | Callable[[ToolContext[Any]], Any] | None]
Params = Mapping[str, Any]

TIMEOUT = 90


def tools_in_document(
    schema: Source,
    *,
    headers: Headers | None = None,
    params: Params | None = None,
    strict: bool = False,
    timeout: float | None = TIMEOUT,
    server_url: str | None = None,
) -> list[FunctionTool]:
    """Return a tool for each operation of an OpenAPI 3 document: JSON, YAML or a dict.

    `headers` and `params` go with every call. The model neither sees nor changes them. A value
    may be a function of the call's context, such as `lambda ctx: ctx.context.user`.
    """
    return _tools(operations_of(parse(schema), server_url), headers, params, strict, timeout)


def tools_in_schemas_folder(
    path: Path, api_headers: Mapping[str, Headers], api_params: Mapping[str, Params]
) -> list[FunctionTool]:
    if not path.is_dir():
        logger.warning("There is no folder %s, so it gives no tools.", path)
        return []
    files = {f.name: f for f in sorted(path.iterdir()) if f.is_file() and f.name[0] != "."}
    for name in {*api_headers, *api_params} - files.keys():
        logger.warning("api_headers or api_params names %r, which is not in %s.", name, path)
    tools: list[FunctionTool] = []
    for name, file in files.items():
        try:
            operations = _operations_in(file.read_bytes())
        except ValueError as error:
            raise ValueError(f"{file}: {error}") from error
        tools += _tools(operations, api_headers.get(name), api_params.get(name), False, TIMEOUT)
    return tools


@lru_cache(maxsize=32)
def _operations_in(content: bytes) -> Sequence[Operation]:
    """Cached, since a server may build its agency for each request."""
    return operations_of(parse(content))


def _tools(
    operations: Sequence[Operation],
    headers: Headers | None,
    params: Params | None,
    strict: bool,
    timeout: float | None,
) -> list[FunctionTool]:
    sent = {name: value for name, value in (headers or {}).items() if value is not None}
    fixed = {name: value for name, value in (params or {}).items() if value is not None}
    return [_tool(each, sent, fixed, strict, timeout) for each in operations]


def _tool(
    operation: Operation, headers: Params, params: Params, strict: bool, timeout: float | None
) -> FunctionTool:
    name = operation.name
    varies = any(map(callable, [*headers.values(), *params.values()]))
    template = Template(operation, _blanked(headers), _blanked(params))
    arguments = Arguments(operation, template.hidden)
    schema = arguments.schema
    if strict:
        try:
            schema, arguments.strict = ensure_strict_json_schema(strict_form(schema)), True
        except (NotStrict, UserError) as reason:
            logger.warning("%s is not strict: %s.", name, reason)

    async def on_invoke_tool(ctx: Any, text: str) -> object:
        ctx, filled = as_tool_context(ctx, name, text), template
        try:
            if varies:
                filled = Template(operation, await _given(headers, ctx), await _given(params, ctx))
            try:
                request = filled.request(arguments.checked(text))
            except ValueError as error:
                reason = f"invalid arguments for {name}, so nothing was sent. {error}"
                mark_call_failed(ctx.tool_call_id, ToolFailure(reason))
                return f"Error: {reason}"
            status, result = await detached(exchange(request, timeout))
            if status >= HTTPStatus.BAD_REQUEST:
                mark_call_failed(ctx.tool_call_id, ToolFailure(f"HTTP {status}"))
            return result
        except Exception as error:
            return await failure_text(ctx, error)

    tool = FunctionTool(name, operation.description, schema, on_invoke_tool, arguments.strict)
    vars(tool)["idempotent"] = operation.method in ("GET", "HEAD")
    return tool


def _blanked(values: Params) -> Params:
    return {name: "" if callable(value) else value for name, value in values.items()}


async def _given(values: Params, ctx: ToolContext[Any]) -> Params:
    given: dict[str, Any] = {}
    for name, value in values.items():
        given[name] = await settled(value(ctx) if callable(value) else value)
        if given[name] is None:
            # Left out, a customer's id could open every customer's records.
            raise ToolFailure(f"{name} has no value in this run, so nothing was sent.")
    return given
