"""The lean Responses API model: encoded history in, few objects out."""

from contextlib import aclosing
from typing import Any, cast

from agents import ModelResponse, ResponseSpanData, Usage, response_span
from openai.types.responses import Response

from agency_swarm.history.encoded import EncodedInput
from agency_swarm.history.items import Item, encode

from .call import ModelCall, OnEvent, StreamReader
from .responses_request import responses_request
from .transport import Request, Transport, json_events, json_object
from .watchdog import Watchdog
from .wire import (
    UnfinishedReplyError,
    model_response,
    output_item,
    reading_reply,
    stream_event,
    usage_of,
)


class ResponsesModel:
    def __init__(self, name: str, transport: Transport, compact_timeout: float | None) -> None:
        self._compact_timeout = compact_timeout
        self._name = name
        self._transport = transport

    async def call(self, call: ModelCall, on_event: OnEvent | None) -> ModelResponse:
        if call.tracing.is_disabled():
            return await self._call(call, on_event)
        with response_span() as span:
            response = await self._call(call, on_event)
            _describe(span.span_data, call, response)
            return response

    async def compact(
        self, input: EncodedInput, instructions: str | None
    ) -> tuple[list[Item], Usage]:
        """Return the items that stand for `input` from now on, and what making them used."""
        body: Item = {"model": self._name, "input": input.decode()}
        if instructions:
            body["instructions"] = instructions
        async with Watchdog(self._compact_timeout) as watchdog:
            request = Request("/responses/compact", encode(body), watchdog=watchdog)
            content, _ = await self._transport.post(request)
        reply = json_object(content)
        output: list[Item] = reply.get("output") or []
        usage = usage_of(reply.get("usage"))
        if not any(item.get("type") == "compaction" for item in output):
            raise UnfinishedReplyError("The compaction endpoint returned no compaction.", usage)
        return output, usage

    async def _call(self, call: ModelCall, on_event: OnEvent | None) -> ModelResponse:
        request = responses_request(self._name, call, stream=on_event is not None)
        with reading_reply():
            if on_event is not None:
                return await self._stream(request, StreamReader(on_event, call.watchdog))
            return self._whole(call, *await self._transport.post(request))

    def _whole(self, call: ModelCall, content: bytes, request_id: str | None) -> ModelResponse:
        reply = json_object(content)
        if "output" not in reply and not reply.get("error"):
            raise UnfinishedReplyError(f"The provider's reply has no output: {content[:200]!r}")
        output = [output_item(item) for item in reply.get("output") or ()]
        response = model_response(reply, output, request_id)
        if call.settings.preserve_raw_usage:
            response.raw_usage = reply.get("usage")
        return response

    async def _stream(self, request: Request, reader: StreamReader) -> ModelResponse:
        number = 0
        index = -1
        async with aclosing(json_events(self._transport, request)) as events:
            async for data in events:
                if "sequence_number" not in data:
                    # llama.cpp numbers nothing, and sends one item at a time.
                    kind = data.setdefault("type", "error")
                    index += kind == "response.output_item.added"
                    number += 1
                    data = {
                        "sequence_number": number,
                        "output_index": index,
                        "content_index": 0,
                    } | data
                reader.read(stream_event(data))
        return reader.response()


def _describe(span: ResponseSpanData, call: ModelCall, response: ModelResponse) -> None:
    usage = response.usage
    span.usage = {"input_tokens": usage.input_tokens, "output_tokens": usage.output_tokens}
    if call.tracing.include_data():
        span.response = Response.model_construct(id=response.response_id, output=response.output)
        span.input = cast(Any, call.input.decode())
