"""`Idempotency-Key`, and the retries of OpenAI's clients, on the routes that start a run."""

import asyncio
import hashlib
import json
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from typing import NamedTuple

from fastapi import Request, Response

from agency_swarm.integrations.auth import UNNAMED, named, route_path
from agency_swarm.integrations.errors import Refused
from agency_swarm.integrations.idempotency import (
    KEY_RETENTION_SECONDS,
    Deduplicator,
    ReplyReader,
    ReplyWriter,
    RequestIdentity,
    compute_digest,
    validate_key,
)
from agency_swarm.integrations.runs import Runs
from agency_swarm.store import Store

from .responses import EventStream, RunStream, as_json, frame
from .users import sender_of

REPLAYED_HEADER = "Idempotent-Replayed"

# OpenAI's clients wait 600 s for a reply by default, and at most 120 s before they retry.
_DEFAULT_CLIENT_TIMEOUT_SECONDS = 600
_MAX_RETRY_DELAY_SECONDS = 120


class Refusal(NamedTuple):
    """The response to a request for which no work began, so that its key stays unused."""

    response: Response


type Handler = Callable[[], Awaitable[Response | Refusal]]
"""It raises `Refused` only before any work has begun."""


def get_idempotency_key(request: Request) -> str | None:
    key = request.headers.get("idempotency-key")
    return None if key is None else validate_key(key)


class IdempotentRoutes:
    """Keys are scoped to `namespace`, the route and the sender."""

    def __init__(self, namespace: str | None, store: Store | None, runs: Runs) -> None:
        self._namespace = namespace
        self._deduplicator = Deduplicator(store, runs)

    async def respond(
        self,
        request: Request,
        handler: Handler,
        *,
        has_unique_body: bool = False,
        encode_stream_error: Callable[[Refused], bytes] = lambda e: frame({"error": str(e)}),
    ) -> Response:
        """Call `handler`, unless `request` repeats an earlier one, whose response it then gets.

        `has_unique_body` says that the body holds an id that the client generated for it.
        """
        identity = await self._identify(request, has_unique_body)
        if identity is None:
            response = await handler()
            return response.response if isinstance(response, Refusal) else response
        claim = await self._deduplicator.claim(identity)
        if isinstance(claim, ReplyReader):
            return await _replay_response(claim, encode_stream_error)
        return await _record_response(claim, handler, survives_disconnect=identity.is_explicit)

    async def _identify(self, request: Request, has_unique_body: bool) -> RequestIdentity | None:
        key = get_idempotency_key(request)
        attempt = _parse_number(request.headers.get("x-stainless-retry-count"))
        if key is None and attempt is None and not has_unique_body:
            return None
        sender = sender_of(request)
        if sender.caller == UNNAMED and not (key or attempt):
            return None
        scope = (self._namespace, route_path(request.scope), sender.user, named(sender.caller))
        body = await request.body()
        if key is not None:
            fingerprint = compute_digest(await request.json() if body else None)
            return RequestIdentity(compute_digest(scope, "key", key), fingerprint)
        fingerprint = hashlib.sha256(body).hexdigest()
        timeout = _parse_number(request.headers.get("x-stainless-read-timeout"))
        retry_window = (timeout or _DEFAULT_CLIENT_TIMEOUT_SECONDS) + _MAX_RETRY_DELAY_SECONDS
        return RequestIdentity(
            compute_digest(scope, "body", fingerprint),
            fingerprint,
            retention_seconds=min(retry_window, KEY_RETENTION_SECONDS),
            is_explicit=False,
            attempt=None if has_unique_body else attempt,
        )


def _parse_number(header: str | None) -> int | None:
    """Return the integer part of a non-negative number, or None for anything else."""
    digits = (header or "").partition(".")[0]
    return int(digits) if digits.isdecimal() and len(digits) < 10 else None


async def _record_response(
    writer: ReplyWriter, handler: Handler, survives_disconnect: bool
) -> Response:
    """The recording is one line of JSON with the status and headers, and then the body."""
    try:
        response = await handler()
    except Refused:
        await writer.release()
        raise
    except BaseException:
        writer.close("interrupted")
        raise
    if isinstance(response, Refusal):
        await writer.release()
        return response.response
    is_stream = isinstance(response, RunStream)
    writer.write(as_json([response.status_code, dict(response.headers), is_stream]) + b"\n")
    if not isinstance(response, RunStream):
        writer.write(bytes(response.body))
        writer.close()
        return response

    def close_writer(task: asyncio.Task[None]) -> None:
        writer.close("interrupted" if task.cancelled() or task.exception() else "complete")

    response.outbox.copy_to(writer.write, survives_disconnect)
    response.outbox.task.add_done_callback(close_writer)
    return response


async def _replay_response(
    reader: ReplyReader, encode_stream_error: Callable[[Refused], bytes]
) -> Response:
    chunks = reader.read_chunks()
    head, _, body = (await anext(chunks)).partition(b"\n")
    status, headers, is_stream = json.loads(head)
    if is_stream:
        response = EventStream(_replay_stream(body, chunks, encode_stream_error))
    else:
        response = Response(b"".join([body, *[chunk async for chunk in chunks]]), status, headers)
    response.headers[REPLAYED_HEADER] = "true"
    return response


async def _replay_stream(
    first_chunk: bytes, chunks: AsyncGenerator[bytes], encode_error: Callable[[Refused], bytes]
) -> AsyncIterator[bytes]:
    yield first_chunk
    try:
        async for chunk in chunks:
            yield chunk
    except Refused as error:
        yield encode_error(error)
