"""The AG-UI protocol, version 1.0."""

from collections import OrderedDict
from functools import partial
from typing import Any

from ag_ui.core import ResumeEntry, RunAgentInput
from fastapi import APIRouter, Request, Response

from agency_swarm.integrations.auth import UNNAMED, named
from agency_swarm.integrations.errors import Refused
from agency_swarm.integrations.fastapi.exchange import Exchange, Shared, TurnFields
from agency_swarm.integrations.fastapi.idempotency import IdempotentRoutes, Refusal
from agency_swarm.integrations.fastapi.responses import Outbox, frame
from agency_swarm.integrations.fastapi.served import Served
from agency_swarm.integrations.fastapi.users import Sender, sender_of

from .messages import items_of
from .narration import Narration

_PAUSES_KEPT = 1000


class AGUIBody(RunAgentInput, TurnFields):
    pass


class AGUIRoutes:
    def __init__(self, shared: Shared, served: Served) -> None:
        self._shared, self._served = shared, served
        self._idempotent = IdempotentRoutes(served.agency.name, served.agency.store, shared.runs)
        # Kept here, since whoever can edit a paused run can change what it is approved to do.
        self._paused = OrderedDict[tuple[Sender, str], Exchange]()

    def add_to(self, router: APIRouter) -> None:
        router.post("/get_response_stream")(self.get_response_stream)

    async def get_response_stream(self, request: Request, body: AGUIBody) -> Response:
        """Run the agency as an AG-UI agent."""
        return await self._idempotent.respond(
            request,
            partial(self._start_stream, request, body),
            has_unique_body=bool(body.messages),
            encode_stream_error=lambda error: frame({"type": "RUN_ERROR", "message": str(error)}),
        )

    async def _start_stream(self, request: Request, body: AGUIBody) -> Response | Refusal:
        self._shared.runs.check_room()
        key, outbox = (sender_of(request), body.thread_id), Outbox(self._shared.runs)
        narration = Narration(body, outbox.put)
        try:
            exchange = self._resumed(key, body.resume) if body.resume else self._begun(key[0], body)
        except Refused as refusal:
            return Refusal(outbox.stream(partial(_refuse, narration, refusal)))
        self._paused.pop(key, None)

        async def produce() -> None:
            narration.writer.start()
            await exchange.run(narration, narration.custom)
            if exchange.result and exchange.result.interruptions and key[0].caller != UNNAMED:
                self._paused[key] = exchange
                if len(self._paused) > _PAUSES_KEPT:
                    self._paused.popitem(last=False)
            narration.end(exchange)

        return outbox.stream(produce)

    def _begun(self, sender: Sender, body: AGUIBody) -> Exchange:
        history: list[Any] = body.chat_history or []
        if body.messages:
            message, history = items_of(body.messages[-1:]), history or items_of(body.messages[:-1])
        else:
            message, history = history[-1:], history[:-1]
        return Exchange(self._shared, self._served, message, history, body, sender, body.thread_id)

    def _resumed(self, key: tuple[Sender, str], entries: list[ResumeEntry]) -> Exchange:
        named(key[0].caller)
        exchange = self._paused.get(key)
        if exchange is None or exchange.result is None:
            raise Refused(409, "Nothing is waiting on this thread. Send a new message.")
        state = exchange.result.to_state()
        waiting = {call.call_id: call for call in state.get_interruptions()}
        if sorted(entry.interrupt_id for entry in entries) != sorted(map(str, waiting)):
            raise Refused(422, f"Answer each of these once: {', '.join(map(str, waiting))}.")
        for entry in entries:
            match entry.status, entry.payload:
                case "resolved", True | {"approved": True}:
                    state.approve(waiting[entry.interrupt_id])
                case "resolved", {"approved": False, "reason": str(reason)}:
                    state.reject(waiting[entry.interrupt_id], rejection_message=reason)
                case ("cancelled", _) | ("resolved", False | {"approved": False}):
                    state.reject(waiting[entry.interrupt_id])
                case _:
                    raise Refused(422, 'A payload is {"approved": true} or {"approved": false}.')
        exchange.resume_from(state)
        return exchange


async def _refuse(narration: Narration, refusal: Refused) -> None:
    narration.writer.start()
    narration.writer.fail(str(refusal))
