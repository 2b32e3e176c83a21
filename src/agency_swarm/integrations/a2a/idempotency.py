"""A repeated `messageId` gets the first message's task, from a recording of its events."""

# The decorators of a2a-sdk's handler erase the types of its methods.
# pyright: reportUnknownVariableType=false, reportUnknownMemberType=false
# pyright: reportUnknownArgumentType=false

import asyncio
import contextlib
from collections.abc import AsyncGenerator, Generator
from typing import Any, override

from a2a.server.agent_execution import RequestContext
from a2a.server.context import ServerCallContext
from a2a.server.events import Event, EventQueue
from a2a.server.request_handlers import DefaultRequestHandler, validate_request_params
from a2a.server.tasks.task_manager import append_artifact_to_task
from a2a.types import (
    Message,
    SendMessageRequest,
    StreamResponse,
    Task,
    TaskArtifactUpdateEvent,
    TaskState,
    TaskStatusUpdateEvent,
)
from a2a.utils.errors import InternalError, InvalidParamsError
from a2a.utils.proto_utils import to_stream_response
from google.protobuf.json_format import MessageToDict, MessageToJson, Parse

from agency_swarm.integrations.errors import Refused
from agency_swarm.integrations.idempotency import (
    Deduplicator,
    ReplyReader,
    ReplyWriter,
    RequestIdentity,
    compute_digest,
)

from .tasks import caller_in

# Whoever pops the writer from the call's state owns it: the executor, or else the handler.
_WRITER = "agency_swarm.reply_writer"


class DeduplicatingHandler(DefaultRequestHandler):
    def __init__(
        self, deduplicator: Deduplicator, namespace: str | None, *args: Any, **kwargs: Any
    ) -> None:
        super().__init__(*args, **kwargs)
        self._deduplicator, self._namespace = deduplicator, namespace

    @override
    @validate_request_params
    async def on_message_send(
        self, params: SendMessageRequest, context: ServerCallContext
    ) -> Message | Task:
        async with self._claim(params.message, context) as reader:
            if reader is None:
                return await super().on_message_send(params, context)
            task = Task()
            async for event in _read_events(reader):
                _apply_event(task, event)
                if params.configuration.return_immediately:
                    break
            # An operator may have decided the task's approval since the recording ended.
            if task.status.state == TaskState.TASK_STATE_AUTH_REQUIRED:
                return await self.task_store.get(task.id, context) or task  # pyright: ignore
            return task

    @override
    @validate_request_params
    async def on_message_send_stream(
        self, params: SendMessageRequest, context: ServerCallContext
    ) -> AsyncGenerator[Event]:
        async with self._claim(params.message, context) as reader:
            events = (
                _read_events(reader) if reader else super().on_message_send_stream(params, context)
            )
            async with contextlib.aclosing(events):
                async for event in events:
                    yield event

    @contextlib.asynccontextmanager
    async def _claim(
        self, message: Message, context: ServerCallContext
    ) -> AsyncGenerator[ReplyReader | None]:
        scope = (self._namespace, "a2a", caller_in(context), message.context_id)
        identity = RequestIdentity(
            compute_digest(scope, message.message_id), compute_digest(MessageToDict(message))
        )
        try:
            claim = await self._deduplicator.claim(identity)
        except Refused as error:
            raise InvalidParamsError(f"messageId is an idempotency key. {error}") from error
        if isinstance(claim, ReplyReader):
            yield claim
            return
        context.state[_WRITER] = claim
        try:
            yield None
        finally:
            if context.state.pop(_WRITER, None):
                await claim.release()


class RecordingQueue(EventQueue):
    def __init__(self, queue: EventQueue, writer: ReplyWriter) -> None:
        self._queue, self.writer = queue, writer

    @override
    async def enqueue_event(self, event: Event) -> None:
        _record_event(self.writer, event)
        await self._queue.enqueue_event(event)


@contextlib.contextmanager
def record_events(context: RequestContext, queue: EventQueue) -> Generator[RecordingQueue]:
    """Give a queue that records its events. Raise if the request has ended and freed its key."""
    writer: ReplyWriter | None = context.call_context.state.pop(_WRITER, None)
    if writer is None:
        raise InternalError("The request ended before its task started. Send the message again.")
    try:
        yield RecordingQueue(queue, writer)
        writer.close()
    except asyncio.CancelledError:
        update = TaskStatusUpdateEvent(task_id=context.task_id, context_id=context.context_id)
        update.status.state = TaskState.TASK_STATE_CANCELED
        _record_event(writer, update)
        writer.close()
        raise
    finally:
        writer.close("interrupted")


def _record_event(writer: ReplyWriter, event: Event) -> None:
    writer.write(MessageToJson(to_stream_response(event), indent=None).encode() + b"\n")


async def _read_events(reader: ReplyReader) -> AsyncGenerator[Event]:
    try:
        async for chunk in reader.read_chunks():
            for line in chunk.splitlines():
                ((_, event),) = Parse(line, StreamResponse()).ListFields()
                yield event
    except Refused as error:
        raise InternalError(str(error)) from error


def _apply_event(task: Task, event: Event) -> None:
    if isinstance(event, Task):
        task.CopyFrom(event)
    elif isinstance(event, TaskStatusUpdateEvent):
        task.id, task.context_id = event.task_id, event.context_id
        task.status.CopyFrom(event.status)
        task.metadata.MergeFrom(event.metadata)
    elif isinstance(event, TaskArtifactUpdateEvent):
        append_artifact_to_task(task, event)
