"""What a client is told when something fails. The rest stays in the server's log."""

import logging
import secrets
from collections.abc import Mapping

import openai
from agents import (
    InputGuardrailTripwireTriggered,
    MaxTurnsExceeded,
    OutputGuardrailTripwireTriggered,
)
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from agency_swarm.exceptions import (
    AgentLLMError,
    IncompatibleChatHistoryError,
    LimitExceeded,
    PersistenceError,
    StaleStateError,
)

logger = logging.getLogger("agency_swarm.server")

POLICY_VIOLATION = 1008


class Refused(Exception):
    """A request that is turned down, in words that are fit to show its sender."""

    def __init__(self, status: int, reason: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(reason)
        self.status = status
        self.headers = headers

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Answer an HTTP request with `{"error": reason}`, or close a WebSocket."""
        if scope["type"] == "http":
            await JSONResponse({"error": str(self)}, self.status, self.headers)(
                scope, receive, send
            )
            return
        # Closed before it is accepted, a client would see only a failed handshake.
        await receive()
        offered = scope.get("subprotocols") or [None]
        await send({"type": "websocket.accept", "subprotocol": offered[0]})
        await send({"type": "websocket.close", "code": POLICY_VIOLATION, "reason": str(self)[:120]})


# Any other error's text can quote a provider, a URL or the application's own exception.
FIT_TO_SHOW = (
    Refused,
    IncompatibleChatHistoryError,
    LimitExceeded,
    MaxTurnsExceeded,
    StaleStateError,
)


def public_text(error: BaseException) -> str:
    """Return what a client may read of `error`, and log it if that is not all."""
    if isinstance(error, FIT_TO_SHOW):
        return str(error)
    if isinstance(error, InputGuardrailTripwireTriggered):
        return str(error.guardrail_result.output.output_info)
    reference = secrets.token_hex(4)
    logger.error("Error %s", reference, exc_info=error)
    return f"{_outline(error)} The server's log has the details, under error {reference}."


class SafeErrors:
    """Answers an uncaught error with a 500 that holds only its public text."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        answered = False

        async def answer(message: Message) -> None:
            nonlocal answered
            answered = True
            await send(message)

        try:
            await self.app(scope, receive, answer)
        except Exception as error:
            if answered or scope["type"] != "http":
                raise
            await Refused(500, public_text(error))(scope, receive, send)


def _outline(error: BaseException) -> str:
    if isinstance(provider := error.__cause__ or error, openai.APIStatusError):
        return f"The model's provider answered HTTP {provider.status_code}."
    if isinstance(provider, openai.APIConnectionError):
        return "The model's provider could not be reached."
    if isinstance(error, AgentLLMError):
        return "The model gave no complete reply."
    if isinstance(error, OutputGuardrailTripwireTriggered):
        return "The answer did not pass an output guardrail."
    if isinstance(error, PersistenceError):
        return "The chat could not be loaded or saved."
    return "The request failed."
