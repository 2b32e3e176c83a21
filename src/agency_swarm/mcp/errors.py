"""What can go wrong with an MCP server."""

from typing import cast

from agents import AgentsException

from agency_swarm.tools.failures import ToolFailure, UnknownOutcome


class MCPConnectionError(AgentsException):
    """A server could not be started, reached or asked for its tools."""


class SignInRequired(MCPConnectionError):
    """The user has no tokens that the server accepts."""


class MCPToolError(ToolFailure):
    """A call failed, or the server answered it with an error. The model is told this text."""


class MCPUnknownOutcome(MCPToolError, UnknownOutcome):
    """A call timed out or lost its connection."""


def innermost(error: BaseException) -> BaseException:
    """Return the error beneath the task groups that wrap it."""
    while isinstance(error, BaseExceptionGroup):
        error = cast(BaseExceptionGroup[BaseException], error).exceptions[0]
    return error


def reason(error: BaseException) -> str:
    error = innermost(error)
    return str(error).rstrip(".") or type(error).__name__
