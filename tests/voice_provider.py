"""A realtime provider on a loopback port, whose every event the test sends itself."""

import asyncio
import base64
import contextlib
import itertools
import json

from websockets.asyncio.server import serve

_ids = itertools.count()


class Line:
    """One end of a WebSocket that speaks JSON."""

    def __init__(self, socket):
        self.socket, self.heard = socket, []

    async def send(self, **message):
        await self.socket.send(json.dumps(message))

    async def next(self, kind):
        async with asyncio.timeout(10):
            while True:
                self.heard.append(message := json.loads(await self.socket.recv()))
                if kind in (message.get("type"), message.get("event")):
                    return message

    async def closing(self):
        """Read to the end, and return the close code and reason."""
        async with asyncio.timeout(10):
            with contextlib.suppress(Exception):
                await self.next("nothing")
            await self.socket.wait_closed()
        return self.socket.close_code, self.socket.close_reason


class Session(Line):
    async def emit(self, kind, **fields):
        await self.send(type=kind, event_id=f"event_{next(_ids)}", **fields)

    async def configured(self):
        """Return the next settings, and echo them as providers do."""
        session = (await self.next("session.update"))["session"]
        await self.emit("session.updated", session=session)
        return session

    async def speak(self, audio, words="Hello.", finish=True):
        at = {"response_id": "r1", "item_id": "i1", "output_index": 0, "content_index": 0}
        await self.emit("response.created", response={"id": "r1", "instructions": "SECRET"})
        await self.emit("response.output_audio.delta", **at, delta=base64.b64encode(audio).decode())
        await self.emit("response.output_audio_transcript.delta", **at, delta=words)
        if finish:
            await self.emit("response.output_audio.done", **at)
            await self.emit("response.done", response={"id": "r1", "instructions": "SECRET"})

    async def call(self, name, **arguments):
        """Call a tool, and return its output."""
        id = f"call_{next(_ids)}"
        item = {"id": id, "call_id": id, "name": name, "arguments": json.dumps(arguments)}
        item |= {"type": "function_call", "status": "completed"}
        await self.emit("response.output_item.done", response_id="r0", output_index=0, item=item)
        return (await self.next("conversation.item.create"))["item"]["output"]


class VoiceProvider:
    async def __aenter__(self):
        self.sessions = asyncio.Queue()
        self._server = await serve(self._hold, "127.0.0.1", 0)
        self.url = f"ws://127.0.0.1:{self._server.sockets[0].getsockname()[1]}/v1/realtime"
        return self

    async def __aexit__(self, *_):
        self._server.close()
        await self._server.wait_closed()

    async def session(self):
        return await asyncio.wait_for(self.sessions.get(), 10)

    async def _hold(self, socket):
        self.sessions.put_nowait(Session(socket))
        await socket.wait_closed()
