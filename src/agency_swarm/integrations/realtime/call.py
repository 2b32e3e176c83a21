"""One voice call: a client's WebSocket, joined to a session with the provider."""

import asyncio
import contextlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import cast

from agents.realtime import RealtimePlaybackTracker, RealtimeSession, RealtimeSessionEvent
from pydantic_core import from_json
from starlette.websockets import WebSocket, WebSocketDisconnect

from agency_swarm.history.items import Item
from agency_swarm.integrations.errors import POLICY_VIOLATION, Refused, public_text
from agency_swarm.integrations.fastapi.responses import as_json
from agency_swarm.integrations.limits import nests_deeper
from agency_swarm.integrations.runs import Runs

from .agents import RealtimeAgency
from .options import VoiceOptions
from .usage import CallUsage

_NORMAL, _GOING_AWAY, _FAILED = 1000, 1001, 1011
_CLOSE_CODES = {413: 1009, 429: 1013, 500: _FAILED, 503: 1013}
_CLOSING_SECONDS = 2
_NOT_APPROVED = "This needs an approval that cannot be given in a voice call. It was not done."


class Call(ABC):
    """A subclass speaks the client's protocol."""

    tracker: RealtimePlaybackTracker | None = None

    def __init__(
        self, socket: WebSocket, make_team: Callable[[], RealtimeAgency], options: VoiceOptions
    ) -> None:
        self._socket = socket
        self._make_team = make_team
        self._options = options
        self._runs: Runs = socket.app.runs
        self._unsent = asyncio.Queue[str]()
        self._unsent_size = 0

    async def admit(self) -> None:  # noqa: B027
        """Raise `Refused` to end the call before it costs anything."""

    @abstractmethod
    async def heard(self, message: Item | bytes, session: RealtimeSession) -> None:
        """Act on a client's message."""

    @abstractmethod
    def messages_for(self, event: RealtimeSessionEvent) -> Iterable[Item]: ...

    async def serve(self) -> None:
        await self._socket.accept()
        sending = asyncio.create_task(self._send_all())
        try:
            code, reason = await self._outcome()
            with contextlib.suppress(TimeoutError, WebSocketDisconnect, RuntimeError):
                async with asyncio.timeout(_CLOSING_SECONDS):
                    await self._unsent.join()
                    await self._socket.close(code, reason.encode()[:120].decode(errors="ignore"))
        finally:
            sending.cancel()

    async def receive(self) -> Item | bytes:
        frame, limits = await self._socket.receive(), self._runs.limits
        if frame["type"] == "websocket.disconnect":
            raise WebSocketDisconnect
        text: str | None = frame.get("text")
        data: bytes = frame["bytes"] if text is None else text.encode()
        if len(data) > limits.body_bytes:
            raise Refused(413, f"A message is larger than {limits.body_bytes:,} bytes.")
        if text is None:
            return data
        if nests_deeper(data, limits.nesting):
            raise Refused(422, f"A message nests more than {limits.nesting} deep.")
        with contextlib.suppress(ValueError):
            if isinstance(message := from_json(data), dict):
                return cast(Item, message)
        raise Refused(422, "A text message must be a JSON object.")

    def send(self, message: Item) -> None:
        if self._unsent_size > (most := self._runs.limits.unread_bytes):
            raise Refused(422, f"The client is more than {most:,} bytes behind.")
        self._unsent.put_nowait(text := as_json(message).decode())
        self._unsent_size += len(text)

    async def _outcome(self) -> tuple[int, str]:
        """Hold the call, and return the code and the reason to close with."""
        try:
            await self.admit()
            await asyncio.wait([talking := self._runs.start(self._talk)])
            if talking.cancelled():
                return _GOING_AWAY, "The server is shutting down."
            talking.result()
        except WebSocketDisconnect:
            pass
        except Refused as refusal:
            return _CLOSE_CODES.get(refusal.status, POLICY_VIOLATION), str(refusal)
        except Exception as error:
            return _FAILED, public_text(error)
        return _NORMAL, ""

    async def _talk(self) -> None:
        team = self._make_team()
        usage = CallUsage(team, self._options.model_name)
        async with usage.track(), self._options.session(team, self.tracker) as session:
            relay = self._relay(session, usage, team.entry_agent.name)
            sides = [asyncio.create_task(side) for side in (self._listen(session), relay)]
            try:
                ended, _ = await asyncio.wait(sides, return_when=asyncio.FIRST_COMPLETED)
            finally:
                for side in sides:
                    side.cancel()
                await asyncio.gather(*sides, return_exceptions=True)
            ended.pop().result()

    async def _listen(self, session: RealtimeSession) -> None:
        with contextlib.suppress(WebSocketDisconnect):
            while True:
                await self.heard(await self.receive(), session)

    async def _relay(self, session: RealtimeSession, usage: CallUsage, agent_name: str) -> None:
        """Never waits for the client, since the session's own queue has no limit."""
        async for event in session:
            for message in self.messages_for(event):
                self.send(message)
            if event.type == "tool_approval_required":
                await session.reject_tool_call(event.call_id, rejection_message=_NOT_APPROVED)
            elif event.type == "agent_start":
                agent_name = event.agent.name
            elif event.type == "raw_model_event" and event.data.type == "usage":
                await usage.add(event.data, agent_name)

    async def _send_all(self) -> None:
        while True:
            text = await self._unsent.get()
            with contextlib.suppress(WebSocketDisconnect, RuntimeError):  # the client has left
                await self._socket.send_text(text)
            self._unsent_size -= len(text)
            self._unsent.task_done()
