"""OpenAI's API, with each agency as a model."""

import time
from collections.abc import Mapping
from functools import partial

from fastapi import APIRouter, Request, Response

from agency_swarm.history.items import Item, trailing_user_messages
from agency_swarm.integrations.errors import Refused
from agency_swarm.integrations.fastapi.exchange import Exchange, Shared, TurnFields
from agency_swarm.integrations.fastapi.idempotency import IdempotentRoutes, Refusal
from agency_swarm.integrations.fastapi.responses import Outbox, frame, json_response
from agency_swarm.integrations.fastapi.served import Served
from agency_swarm.integrations.fastapi.users import sender_of
from agency_swarm.integrations.idempotency import NO_RETRY_HEADERS
from agency_swarm.integrations.narrator import answer_text
from agency_swarm.run.cache_key import first_words

from .bodies import CompletionBody, ResponseBody
from .replies import Completion, Reply, ResponseReply, error_json


class OpenAIRoutes:
    def __init__(self, shared: Shared, served: Mapping[str, Served]) -> None:
        self._shared, self._served = shared, served
        self._created = int(time.time())
        self._idempotent = {
            name: IdempotentRoutes(each.agency.name, each.agency.store, shared.runs)
            for name, each in served.items()
        }

    def router(self) -> APIRouter:
        router = APIRouter(prefix="/v1", tags=["OpenAI-compatible"])
        router.get("/models")(self.models)
        router.get("/models/{name}")(self.model)
        router.post("/chat/completions")(self.chat_completions)
        router.post("/responses")(self.responses)
        return router

    async def models(self) -> Response:
        return json_response({"object": "list", "data": [*map(self._model_json, self._served)]})

    async def model(self, name: str) -> Response:
        if name not in self._served:
            return _error(self._unknown(name))
        return json_response(self._model_json(name))

    async def chat_completions(self, request: Request, body: CompletionBody) -> Response:
        with_usage = bool(body.stream_options and body.stream_options.get("include_usage"))
        return await self._answer(request, body, Completion(body.model, with_usage))

    async def responses(self, request: Request, body: ResponseBody) -> Response:
        return await self._answer(request, body, ResponseReply(body.model))

    async def _answer(
        self, request: Request, body: CompletionBody | ResponseBody, reply: Reply
    ) -> Response:
        if (served := self._served.get(body.model)) is None:
            return _error(self._unknown(body.model))
        try:
            return await self._idempotent[body.model].respond(
                request,
                partial(self._respond, request, served, body, reply),
                encode_stream_error=lambda error: frame(error_json(error)),
            )
        except Refused as refusal:
            return _error(refusal)

    async def _respond(
        self, request: Request, served: Served, body: CompletionBody | ResponseBody, reply: Reply
    ) -> Response | Refusal:
        exchange = self._exchange(request, served, body)
        if body.stream:
            return self._stream(exchange, reply)
        await self._shared.runs.start(exchange.run)
        if failure := _failure_of(exchange):
            response = _error(failure, NO_RETRY_HEADERS)
            return Refusal(response) if exchange.was_refused else response
        text = answer_text(exchange.result and exchange.result.answer)
        return json_response(reply.whole(text, exchange.usage))

    def _stream(self, exchange: Exchange, reply: Reply) -> Response:
        outbox = Outbox(self._shared.runs)
        reply.abort_run = exchange.abort

        async def produce() -> None:
            reply.begin(outbox.put)
            await exchange.run(reply)
            reply.finish(exchange.result)
            reply.end(_failure_of(exchange), exchange.usage)

        return outbox.stream(produce)

    def _exchange(
        self, request: Request, served: Served, body: CompletionBody | ResponseBody
    ) -> Exchange:
        if served.signs_users_in:
            raise Refused(400, "This agency may ask for a sign-in, which this API cannot carry.")
        body.check()
        items = body.items()
        if not (new := len(trailing_user_messages(items))):
            raise Refused(400, "The last message must be the user's.")
        fields = TurnFields(additional_instructions=body.instructions)
        sender, name = sender_of(request), body.prompt_cache_key or first_words(items)
        return Exchange(self._shared, served, items[-new:], items[:-new], fields, sender, name)

    def _model_json(self, name: str) -> Item:
        return {"id": name, "object": "model", "created": self._created, "owned_by": "agency-swarm"}

    def _unknown(self, name: str) -> Refused:
        return Refused(404, f"There is no model {name!r}. Use one of: {', '.join(self._served)}.")


def _failure_of(exchange: Exchange) -> Refused | None:
    if exchange.failure or exchange.result is None:
        return exchange.failure or Refused(503, "The server stopped the run.")
    if waiting := ", ".join(str(call.name) for call in exchange.result.interruptions):
        return Refused(
            422, f"{waiting} needs an approval, which this API cannot carry. It was not run."
        )
    return None


def _error(refusal: Refused, headers: Mapping[str, str] | None = None) -> Response:
    return json_response(error_json(refusal), refusal.status, headers or refusal.headers)
