"""Idempotency keys on MCP tool calls, from the call's `_meta` or the request's header."""

from fastmcp.server.dependencies import get_context
from fastmcp.tools import ToolResult
from mcp.types import CallToolResult

from agency_swarm.history.items import Item
from agency_swarm.integrations.auth import get_principal, named
from agency_swarm.integrations.idempotency import RequestIdentity, compute_digest, validate_key


def identify_call(namespace: str | None, tool_name: str, arguments: Item) -> RequestIdentity | None:
    """Return None if the current call has no idempotency key."""
    if (context := get_context().request_context) is None:
        return None
    request = context.request  # None on stdio
    key = (context.meta or {}).get("idempotencyKey")
    if key is None and request is not None:
        key = request.headers.get("idempotency-key")
    if key is None:
        return None
    caller = None if request is None else named(get_principal(request.scope))
    scope = (namespace, "mcp", tool_name, caller)
    return RequestIdentity(compute_digest(scope, validate_key(key)), compute_digest(arguments))


def encode_result(result: ToolResult) -> bytes:
    fields = {name: getattr(result, name) for name in ("content", "structured_content", "is_error")}
    return CallToolResult(**fields).model_dump_json(by_alias=True).encode()


def decode_result(data: bytes) -> ToolResult:
    result = CallToolResult.model_validate_json(data)
    return ToolResult(result.content, result.structured_content, is_error=result.is_error)
