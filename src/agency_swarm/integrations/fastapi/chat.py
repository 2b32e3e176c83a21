"""The routes on which the client holds the history: respond, stream and cancel."""

import asyncio
import uuid
from functools import partial

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel

from agency_swarm.history.items import Item
from agency_swarm.integrations.errors import Refused
from agency_swarm.run.events import Event

from .events import OpenReplies, event_json
from .exchange import CancelMode, Exchange, HistoryItem, Shared, TurnFields
from .idempotency import IdempotentRoutes, Refusal
from .responses import Outbox, frame, json_response
from .served import Served
from .users import Sender, sender_of

_CANCEL_SECONDS = 60
_END = b"event: end\ndata: [DONE]\n\n"


class ChatBody(TurnFields):
    message: str | list[HistoryItem]
    generate_chat_name: bool | None = False


class CancelBody(BaseModel):
    run_id: str
    cancel_mode: CancelMode | None = None


class ChatRoutes:
    def __init__(self, shared: Shared, served: Served) -> None:
        self._shared, self._served = shared, served
        self._idempotent = IdempotentRoutes(served.agency.name, served.agency.store, shared.runs)
        self._streams: dict[str, tuple[Exchange, Outbox, Sender]] = {}

    def add_to(self, router: APIRouter) -> None:
        router.post("/get_response")(self.get_response)
        router.post("/get_response_stream")(self.get_response_stream)
        router.post("/cancel_response_stream")(self.cancel_response_stream)

    async def get_response(self, request: Request, body: ChatBody) -> Response:
        """Answer a message. Append `new_messages` to the history that you send next time."""
        return await self._idempotent.respond(request, partial(self._respond, request, body))

    async def get_response_stream(self, request: Request, body: ChatBody) -> Response:
        """Answer as server-sent events. Without an `Idempotency-Key`, disconnecting cancels."""
        return await self._idempotent.respond(request, partial(self._start_stream, request, body))

    async def _respond(self, request: Request, body: ChatBody) -> Response | Refusal:
        if self._served.signs_users_in:
            raise Refused(400, "This agency may ask for a sign-in. Use get_response_stream.")
        exchange = self._exchange(request, body)

        async def respond() -> Item:
            await exchange.run()
            return await _outcome(exchange, body)

        reply = await self._shared.runs.start(respond)
        if exchange.result:
            return json_response({"response": exchange.result.final_output, **reply})
        failure = exchange.failure or Refused(503, "The server is shutting down.")
        response = json_response({"error": str(failure), **reply}, failure.status)
        return Refusal(response) if exchange.was_refused else response

    async def _start_stream(self, request: Request, body: ChatBody) -> Response:
        exchange, outbox = self._exchange(request, body), Outbox(self._shared.runs)
        run_id, replies = str(uuid.uuid4()), OpenReplies()

        def listen(event: Event) -> None:
            if withdrawal := replies.withdrawn_by(event):
                outbox.put(frame({"data": withdrawal}))
            outbox.put(frame({"data": event_json(event)}))

        async def produce() -> None:
            outbox.put(frame({"run_id": run_id}, "meta"))
            await exchange.run(listen, lambda name, data: outbox.put(frame(data, name)))
            if failure := exchange.failure:
                if failure.status != 200:
                    outbox.put(frame({"data": {"type": "error", "content": str(failure)}}))
                outbox.put(frame({"error": str(failure)}))
            stopped = {"cancelled": True} if exchange.cancelled else {}
            last = {"run_id": run_id, **await _outcome(exchange, body), **stopped}
            outbox.put(frame(last, "messages") + _END)

        response = outbox.stream(produce)
        self._streams[run_id] = exchange, outbox, sender_of(request)
        outbox.task.add_done_callback(lambda _: self._streams.pop(run_id))
        return response

    async def cancel_response_stream(self, request: Request, body: CancelBody) -> Response:
        """Stop a stream's run, and wait up to a minute for what it had finished."""
        found, mode = self._streams.get(body.run_id), body.cancel_mode or "immediate"
        if found is None or found[2] != sender_of(request):
            raise Refused(404, "No stream with this run_id is running in this process.")
        exchange, outbox, _ = found
        (outbox.cancel if mode == "immediate" else exchange.stop_after_turn)()
        _, running = await asyncio.wait([outbox.task], timeout=_CANCEL_SECONDS)
        reply = {"ok": not running, "run_id": body.run_id, "cancelled": not running}
        reply |= {"cancel_mode": mode, "timed_out": bool(running)}
        return json_response({**reply, "new_messages": exchange.new_messages})

    def _exchange(self, request: Request, body: ChatBody) -> Exchange:
        history = body.chat_history or []
        return Exchange(self._shared, self._served, body.message, history, body, sender_of(request))


async def _outcome(exchange: Exchange, body: ChatBody) -> Item:
    result = exchange.result
    optional = {
        "file_ids_map": exchange.file_ids,
        "chat_name": body.generate_chat_name and result and await exchange.chat_name(),
        "interruptions": [
            {"call_id": c.call_id, "agent": c.agent.name, "tool": c.name, "arguments": c.arguments}
            for c in (result.interruptions if result else ())
        ],
    }
    always = {"new_messages": exchange.new_messages, "usage": exchange.usage}
    return always | {key: value for key, value in optional.items() if value}
