"""One A2A message as one turn, on its caller's thread for that context."""

import asyncio
import base64

from a2a.server.agent_execution import AgentExecutor, RequestContext
from a2a.server.events import EventQueue
from a2a.server.tasks import TaskUpdater
from a2a.types import Part, Task, TaskState, TaskStatus

from agency_swarm.agency import Agency
from agency_swarm.context import compartment
from agency_swarm.history.items import Item
from agency_swarm.integrations.client_input import user_message, waiting_text
from agency_swarm.integrations.errors import Refused, public_text
from agency_swarm.integrations.narrator import Narrator, answer_text
from agency_swarm.integrations.runs import Runs
from agency_swarm.records import Address
from agency_swarm.run.events import Origin
from agency_swarm.run.request import Options
from agency_swarm.run.result import AgencyResult
from agency_swarm.run.stream import StreamingRunResponse
from agency_swarm.run.turn import take_turn

from .idempotency import RecordingQueue, record_events
from .parts import text_in
from .tasks import ANSWER, EARLIER_RUN_IDS, RUN_ID, caller_in, get_run_ids, remark

# The task is copied and saved for each piece, so deltas go together.
_PIECE_SECONDS = 0.05


class Executor(AgentExecutor):
    def __init__(self, agency: Agency, runs: Runs) -> None:
        self._agency = agency
        self._runs = runs

    async def execute(self, context: RequestContext, event_queue: EventQueue) -> None:
        with record_events(context, event_queue) as recording_queue:
            await self._execute(context, recording_queue)

    async def _execute(self, context: RequestContext, event_queue: RecordingQueue) -> None:
        ids = str(context.task_id), str(context.context_id)
        updater = TaskUpdater(event_queue, *ids)
        if context.current_task:
            await updater.start_work()
        else:
            working = TaskStatus(state=TaskState.TASK_STATE_WORKING)
            await event_queue.enqueue_event(Task(id=ids[0], context_id=ids[1], status=working))
        # A task that waits for approval still does so after a message that names it.
        is_waiting = bool(context.current_task and get_run_ids(context.current_task))
        try:
            result = await self._streamed(context, updater)
        except Refused as refusal:
            await event_queue.writer.release()
            conclude = updater.requires_auth if is_waiting else updater.reject
            await conclude(remark(str(refusal), *ids))
        except Exception as error:
            conclude = updater.requires_auth if is_waiting else updater.failed
            await conclude(remark(public_text(error), *ids))
        else:
            await _conclude(updater, result, context.current_task)

    async def cancel(self, context: RequestContext, event_queue: EventQueue) -> None:
        """The handler cancels `execute`, and with it the run."""
        await TaskUpdater(event_queue, str(context.task_id), str(context.context_id)).cancel()

    async def _streamed(self, context: RequestContext, updater: TaskUpdater) -> AgencyResult | None:
        draft = _Draft()
        turn = self._runs.start(lambda: self._turn(context, draft))
        try:
            while not (await asyncio.wait([turn], timeout=_PIECE_SECONDS))[0]:
                await draft.publish(updater)
        finally:
            turn.cancel()
        return None if turn.cancelled() else turn.result()

    async def _turn(self, context: RequestContext, draft: _Draft) -> AgencyResult:
        try:
            thread = self._agency.thread(str(context.context_id), caller_in(context.call_context))
        except ValueError as error:
            raise Refused(422, f"The contextId cannot be used. {error}") from error
        message = await _message_of(list(context.message.parts) if context.message else [])
        compartment.set(context.context_id)  # a caller is a program, which may speak for many
        home = self._agency.home_at(Address(thread.id, thread.user))
        # A caller cannot decide approvals, so its message does not decline them either.
        options = Options(keeps_waiting_runs=True)
        stream = StreamingRunResponse(lambda watcher: take_turn(home, [message], options, watcher))
        return await stream.forward(draft)


class _Draft(Narrator):
    """What the addressed agent is saying. Each message replaces the one before."""

    def __init__(self) -> None:
        super().__init__()
        self._unsent: list[str] = []
        self._continues = False

    def text_began(self, at: Origin) -> None:
        if at.callerAgent is None:
            self._unsent, self._continues = [], False

    def text(self, at: Origin, delta: str) -> None:
        if at.callerAgent is None:
            self._unsent.append(delta)

    def withdrawn(self, at: Origin, count: int) -> None:
        if at.callerAgent is None:
            self._unsent, self._continues = [""], False

    async def publish(self, updater: TaskUpdater) -> None:
        if self._unsent:
            piece, append = Part(text="".join(self._unsent)), self._continues
            self._unsent, self._continues = [], True
            await updater.add_artifact([piece], ANSWER, append=append)


async def _conclude(updater: TaskUpdater, result: AgencyResult | None, task: Task | None) -> None:
    ids = updater.task_id, updater.context_id
    waiting_run_ids = get_run_ids(task) if task else []
    if result is None:
        await updater.failed(remark("The server stopped during the task.", *ids))
    elif result.interruptions:
        # Not "input required": no message from the caller can settle it.
        state, why = TaskState.TASK_STATE_AUTH_REQUIRED, remark(waiting_text(result), *ids)
        await updater.update_status(
            state, why, metadata={RUN_ID: result.run_id, EARLIER_RUN_IDS: waiting_run_ids}
        )
    elif waiting_run_ids:
        await updater.requires_auth(remark(answer_text(result.answer), *ids))
    else:
        whole = Part(text=answer_text(result.answer))
        await updater.add_artifact([whole], ANSWER, append=False, last_chunk=True)
        await updater.complete()


async def _message_of(parts: list[Part]) -> Item:
    files = [part for part in parts if part.HasField("url") or part.HasField("raw")]
    text = text_in([part for part in parts if part.WhichOneof("content") in ("text", "data")])
    if not (files or text.strip()):
        raise Refused(422, "The message is empty. Send text, data or an image.")
    return await user_message(text, [p.url or base64.b64encode(p.raw).decode() for p in files])
