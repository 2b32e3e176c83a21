"""The tool with which an agent has its user sign in to a server."""

import json
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from agents import FunctionTool, RunContextWrapper

from .errors import reason
from .signed_in import SIGN_IN_TOOL

SignIn = Callable[[RunContextWrapper[Any] | None], Awaitable[None]]


class SignInTool(FunctionTool):
    one_call_at_a_time = True

    def __init__(self, servers: Mapping[str, SignIn]) -> None:
        self.servers = servers
        super().__init__(
            SIGN_IN_TOOL,
            "Have the user sign in to an MCP server, which adds its tools. Call it when you need "
            "a server whose tools you lack, or when the user wants to sign in again.",
            {
                "type": "object",
                "properties": {"server_name": {"type": "string", "enum": list(servers)}},
                "required": ["server_name"],
                "additionalProperties": False,
            },
            self._invoke,
        )

    async def _invoke(self, ctx: RunContextWrapper[Any] | None, arguments: str) -> str:
        try:
            name = json.loads(arguments)["server_name"]
            sign_in = self.servers[name]
        except ValueError, LookupError, TypeError:
            return f"Error: set server_name to one of: {', '.join(self.servers)}."
        try:
            await sign_in(ctx)
        except Exception as error:
            return f"Error: the sign-in to {name} failed. {reason(error)}."
        return f"Signed in to {name}. Its tools are now available."
