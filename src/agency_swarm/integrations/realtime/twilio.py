"""Phone calls, through Twilio's webhook and Media Streams."""

import asyncio
import base64
import contextlib
import dataclasses
import hmac
import itertools
import time
from collections.abc import Callable, Iterable
from urllib.parse import parse_qsl
from xml.etree.ElementTree import Element, SubElement, tostring

from agents.realtime import RealtimePlaybackTracker, RealtimeSession, RealtimeSessionEvent
from starlette.datastructures import URL
from starlette.requests import Request
from starlette.responses import Response
from starlette.websockets import WebSocket, WebSocketDisconnect

from agency_swarm.history.items import Item
from agency_swarm.integrations.errors import Refused, logger

from .agents import RealtimeAgency
from .browser import decoded
from .call import Call
from .events import is_fault
from .options import VoiceOptions

CALL_PATH = "/incoming-call"
STREAM_PATH = "/twilio/media-stream"

_TICKET_SECONDS = 120
_START_SECONDS = 5
_BYTES_PER_MS = 8


class Twilio:
    """The webhook checks Twilio's signature, and answers with a ticket that opens one stream.

    A stream's URL can have no query, and its own signature is the same for every call.
    """

    def __init__(
        self,
        team: RealtimeAgency,
        options: VoiceOptions,
        auth_token: str,
        server_url: str | None,
        audio_format: str | None,
        greeting: str | None,
    ) -> None:
        codec = audio_format or "g711_ulaw"
        self._team = team
        self._options = dataclasses.replace(
            options, input_audio_format=codec, output_audio_format=codec
        )
        self._key = auth_token.encode()
        self._server_url = server_url
        self._greeting = greeting
        self._used: dict[str, float] = {}

    async def answer(self, request: Request) -> Response:
        form = parse_qsl((await request.body()).decode(errors="replace"), keep_blank_values=True)
        url = self._called_url(request)
        fields = "".join(name + value for name, value in sorted(set(form)))
        signature = request.headers.get("x-twilio-signature", "")
        # Twilio signs some requests with the port and some without. Its own libraries try both.
        urls = (url.replace(port=port) for port in (None, url.port or 443))
        if not any(self._is_signed(f"{each}{fields}", signature, "sha1") for each in urls):
            logger.warning("A call is refused. Check TWILIO_AUTH_TOKEN, and server_url.")
            raise Refused(403, "The request does not have Twilio's signature.")

        call = dict(form).get("CallSid") or request.query_params.get("CallSid")
        expiry = str(int(time.time()) + _TICKET_SECONDS)
        ticket = f"{expiry}.{self._signature(f'{expiry}.{call}', 'sha256')}"
        path = url.path.removesuffix(CALL_PATH) + STREAM_PATH
        address = str(url.replace(scheme="wss", path=path, query=""))
        twiml = Element("Response")
        if self._greeting:
            SubElement(twiml, "Say").text = self._greeting
        stream = SubElement(SubElement(twiml, "Connect"), "Stream", url=address)
        SubElement(stream, "Parameter", name="ticket", value=ticket)
        return Response(tostring(twiml, "utf-8", xml_declaration=True), media_type="text/xml")

    async def stream(self, socket: WebSocket) -> None:
        await _PhoneCall(socket, self._team, self._options, self._redeem).serve()

    def _called_url(self, request: Request) -> URL:
        """Streams need TLS, so Twilio used HTTPS, though a proxy may have taken it off since."""
        if self._server_url:
            return URL(self._server_url.rstrip("/") + CALL_PATH).replace(query=request.url.query)
        return request.url.replace(scheme="https")

    def _redeem(self, call: str, ticket: str) -> bool:
        expiry, _, signature = ticket.partition(".")
        now = time.time()
        if not self._is_signed(f"{expiry}.{call}", signature, "sha256") or int(expiry) < now:
            return False
        if ticket in self._used:
            return False
        self._used = {t: at for t, at in self._used.items() if at >= now} | {ticket: int(expiry)}
        return True

    def _signature(self, text: str, digest: str) -> str:
        return base64.b64encode(hmac.digest(self._key, text.encode(), digest)).decode()

    def _is_signed(self, text: str, signature: str, digest: str) -> bool:
        right = self._signature(text, digest)
        return bool(self._key) and hmac.compare_digest(right.encode(), signature.encode())


class _PhoneCall(Call):
    def __init__(
        self,
        socket: WebSocket,
        team: RealtimeAgency,
        options: VoiceOptions,
        redeem: Callable[[str, str], bool],
    ) -> None:
        super().__init__(socket, lambda: team, options)
        self.tracker = self._played = RealtimePlaybackTracker()
        self._redeem = redeem
        self._stream = ""
        self._names = map(str, itertools.count())
        self._playing: dict[str, tuple[str, int, float]] = {}

    async def admit(self) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_START_SECONDS):
                await self.receive()  # connected
                match await self.receive():
                    case {
                        "streamSid": str(stream),
                        "start": {
                            "callSid": str(call),
                            "customParameters": {"ticket": str(ticket)},
                        },
                    } if self._redeem(call, ticket):
                        self._stream = stream
                        return
                    case _:
                        pass
        raise Refused(401, "unauthorized")

    async def heard(self, message: Item | bytes, session: RealtimeSession) -> None:
        match message:
            case {"event": "media", "media": {"payload": str(audio)}}:
                await session.send_audio(decoded(audio))
            case {"event": "mark", "mark": {"name": str(name)}} if name in self._playing:
                self._played.on_play_ms(*self._playing.pop(name))
            case {"event": "stop"}:
                raise WebSocketDisconnect
            case _:
                pass

    def messages_for(self, event: RealtimeSessionEvent) -> Iterable[Item]:
        to = {"streamSid": self._stream}
        if event.type == "audio":
            # Twilio returns each mark once the audio before it has been played.
            audio, name = event.audio.data, next(self._names)
            self._playing[name] = event.item_id, event.content_index, len(audio) / _BYTES_PER_MS
            yield {"event": "media", **to, "media": {"payload": base64.b64encode(audio).decode()}}
            yield {"event": "mark", **to, "mark": {"name": name}}
        elif event.type == "audio_interrupted":
            self._playing.clear()  # it returns the marks of cleared audio too
            yield {"event": "clear", **to}
        elif event.type == "error" and is_fault(event.error):
            logger.error("In a phone call: %s", event.error)
