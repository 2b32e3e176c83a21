"""One call to a Chat Completions model."""

from dataclasses import dataclass

from agents import ModelResponse, generation_span

from agency_swarm.history.items import Item
from agency_swarm.models.call import ModelCall, OnEvent
from agency_swarm.models.wire import reading_reply

from .backends import Backend
from .reply import ReplyReader
from .request import parameters


@dataclass(slots=True)
class ChatModel:
    name: str
    backend: Backend
    is_openai: bool = False

    async def call(self, call: ModelCall, on_event: OnEvent | None) -> ModelResponse:
        if call.tracing.is_disabled():
            return await self._call(call, on_event)
        with generation_span(model=self.name) as span:
            response = await self._call(call, on_event)
            usage, data = response.usage, span.span_data
            data.usage = {"input_tokens": usage.input_tokens, "output_tokens": usage.output_tokens}
            if call.tracing.include_data():
                data.input, data.output = call.input.decode(), response.to_input_items()
            return response

    async def _call(self, call: ModelCall, on_event: OnEvent | None) -> ModelResponse:
        reader = ReplyReader(self.name, on_event)
        body = parameters(self.name, call, stream=on_event is not None, openai=self.is_openai)

        def read(chunk: Item) -> None:
            if call.watchdog:
                call.watchdog.record_activity()
            with reading_reply():
                reader.read(chunk)

        await self.backend.send(body, call, read)
        with reading_reply():
            response = reader.response()
        if not call.settings.preserve_raw_usage:
            response.raw_usage = None
        return response
