"""The ways to a Chat Completions server. Each gives the reply's chunks as plain JSON."""

from collections.abc import Callable
from contextlib import aclosing
from dataclasses import dataclass, field
from functools import partial
from importlib import import_module
from typing import Any, Protocol

from openai import DEFAULT_MAX_RETRIES, AsyncOpenAI
from pydantic_core import from_json

from agency_swarm.history.items import Item
from agency_swarm.models.call import ModelCall
from agency_swarm.models.encoding import request_of, with_extra_args
from agency_swarm.models.retry import retried
from agency_swarm.models.transport import Transport, json_events, json_object
from agency_swarm.models.wire import UnfinishedReplyError

from .request import encoded_members

Read = Callable[[Item], None]

# LiteLLM refuses these for most providers.
_OPENAI_ONLY = ("store", "verbosity", "prompt_cache_retention", "prompt_cache_options")


class Backend(Protocol):
    async def send(self, body: Item, call: ModelCall, read: Read) -> None: ...


@dataclass(slots=True)
class HTTPBackend:
    transport: Transport

    async def send(self, body: Item, call: ModelCall, read: Read) -> None:
        request = request_of("/chat/completions", call, body, encoded_members(body["model"], call))
        if not body.get("stream"):
            read(json_object((await self.transport.post(request))[0]))
            return
        async with aclosing(json_events(self.transport, request)) as chunks:
            async for chunk in chunks:
                read(chunk)


@dataclass(slots=True)
class ClientBackend:
    """For a model that the user built: their client's own method, with whatever wraps it."""

    client: AsyncOpenAI

    async def send(self, body: Item, call: ModelCall, read: Read) -> None:
        client: Any = self.client
        if call.retries is not None:
            client = client.with_options(max_retries=0)
        create = partial(client.chat.completions.create, **_arguments(body, call))
        reply = await retried(create, call.retries or 0, call.watchdog)
        await _drain(reply, body, read)


@dataclass(slots=True)
class LitellmBackend:
    base_url: str | None
    api_key: str | None = field(repr=False)

    async def send(self, body: Item, call: ModelCall, read: Read) -> None:
        arguments = _arguments({k: v for k, v in body.items() if k not in _OPENAI_ONLY}, call)
        if "claude" in body["model"].lower() and _turn_began_unthinking(arguments["messages"]):
            arguments.pop("reasoning_effort", None)
            arguments.pop("thinking", None)
        own = {"base_url": self.base_url, "api_key": self.api_key, "max_retries": 0}
        complete = import_module("litellm").acompletion
        retries = DEFAULT_MAX_RETRIES if call.retries is None else call.retries
        reply = await retried(lambda: complete(**own | arguments), retries, call.watchdog)
        await _drain(reply, body, read)
        # It ends a cut stream with a "stop" of its own making.
        reasons = ("received_finish_reason", "intermittent_finish_reason")
        if not any(getattr(reply, name, True) for name in reasons):
            raise UnfinishedReplyError("The provider's reply ends before it is complete.")


def _arguments(body: Item, call: ModelCall) -> Item:
    encoded = encoded_members(body["model"], call)
    members = {name: from_json(b"".join(pieces)) for name, pieces in encoded.items()}
    given = vars(call.settings)
    extras = {n: given[n] for n in ("extra_headers", "extra_query", "extra_body") if given[n]}
    return with_extra_args(body | members | extras, call)


async def _drain(reply: Any, body: Item, read: Read) -> None:
    if not body.get("stream"):
        read(reply.model_dump(warnings=False))
        return
    try:
        async for chunk in reply:
            read(chunk.model_dump(warnings=False))
    finally:
        await (getattr(reply, "aclose", None) or reply.close)()


def _turn_began_unthinking(messages: list[Item]) -> bool:
    """Claude refuses to think in a turn whose first calls, such as a handoff, had no thinking."""
    first: Item | None = None
    in_turn = False
    for message in messages:
        if message["role"] != "user":
            in_turn = message["role"] == "tool"
            first = first or (message if message["role"] == "assistant" else None)
        elif not in_turn:  # what follows a tool's result is sent in one message with it
            first = None
    return first is not None and not first.get("thinking_blocks")
