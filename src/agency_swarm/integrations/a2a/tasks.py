"""The tasks that callers can look up. What was said is in the agency's store, not here."""

import contextlib
from collections import OrderedDict

from a2a.helpers import new_text_message
from a2a.server.context import ServerCallContext
from a2a.server.tasks import InMemoryTaskStore
from a2a.types import Artifact, Message, Part, Task, TaskState
from google.protobuf.json_format import MessageToDict

from agency_swarm.agency import Agency
from agency_swarm.integrations.narrator import answer_text
from agency_swarm.records import FINAL_STATUSES
from agency_swarm.run.continuing import cancel_waiting

CALLER = "agency_swarm.caller"
ANSWER = "answer"
RUN_ID = "run_id"
"""In the metadata of a task that has waited for approval."""
EARLIER_RUN_IDS = "earlier_run_ids"
"""Beside it: the runs of the task's earlier messages that waited too."""

_BYTES_KEPT = 64 * 2**20
_BYTES_PER_TASK = 4096
_UNDER_WAY = (TaskState.TASK_STATE_SUBMITTED, TaskState.TASK_STATE_WORKING)


def caller_in(context: ServerCallContext) -> str:
    return context.state[CALLER]


def get_run_ids(task: Task) -> list[str]:
    """Return the runs that `task` waits for, the oldest first."""
    metadata = MessageToDict(task.metadata)
    return [*metadata.get(EARLIER_RUN_IDS, ()), metadata[RUN_ID]] if RUN_ID in metadata else []


def remark(text: str, task_id: str, context_id: str) -> Message:
    return new_text_message(text, context_id=context_id, task_id=task_id)


class Tasks(InMemoryTaskStore):
    """Forgets the oldest of those that have stopped, and keeps a paused one true to its run."""

    def __init__(self, agency: Agency) -> None:
        super().__init__(caller_in)
        self._agency = agency
        self._stopped = OrderedDict[str, tuple[ServerCallContext, int]]()
        self._size = 0

    async def save(self, task: Task, context: ServerCallContext) -> None:
        if task.status.state == TaskState.TASK_STATE_CANCELED and RUN_ID in task.metadata:
            await self._decline(task, context)
        await super().save(task, context)
        self._size -= self._stopped.pop(task.id, (context, 0))[1]
        if task.status.state not in _UNDER_WAY:
            self._stopped[task.id] = context, (size := task.ByteSize() + _BYTES_PER_TASK)
            self._size += size
        while self._size > _BYTES_KEPT and len(self._stopped) > 1:
            oldest, (owner, size) = self._stopped.popitem(last=False)
            self._size -= size
            await self.delete(oldest, owner)

    async def get(self, task_id: str, context: ServerCallContext) -> Task | None:
        task = await super().get(task_id, context)
        if task and task.status.state == TaskState.TASK_STATE_AUTH_REQUIRED:
            with contextlib.suppress(LookupError):  # its record was pruned
                await self._catch_up(task, context)
        return task

    async def _catch_up(self, task: Task, context: ServerCallContext) -> None:
        """An operator decides elsewhere, perhaps in another process."""
        runs = [await self._agency.get_run(run_id) for run_id in get_run_ids(task)]
        if any(run.status not in FINAL_STATUSES for run in runs):
            return
        run = next((run for run in runs if run.status == "failed"), runs[-1])
        task.status.Clear()
        task.status.timestamp.GetCurrentTime()
        if run.status == "completed":
            task.status.state = TaskState.TASK_STATE_COMPLETED
            del task.artifacts[:]
            parts = [
                Part(text=answer_text(each.answer)) for each in runs if each.status == "completed"
            ]
            task.artifacts.append(Artifact(artifact_id=ANSWER, parts=parts))
        elif run.status == "failed":
            task.status.state = TaskState.TASK_STATE_FAILED
            task.status.message.CopyFrom(remark(f"{run.run_id} failed.", task.id, task.context_id))
        else:
            task.status.state = TaskState.TASK_STATE_CANCELED
        task.ClearField("metadata")
        await self.save(task, context)

    async def _decline(self, task: Task, context: ServerCallContext) -> None:
        """Otherwise an operator could approve what its caller has called off."""
        thread = self._agency.thread(task.context_id, caller_in(context)).thread_manager
        for run_id in get_run_ids(task):
            await cancel_waiting(thread, run_id)
