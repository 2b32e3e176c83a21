"""An agent on another server, standing where one of ours can."""

import asyncio
import contextlib
from collections.abc import Mapping, Sequence
from typing import Any, Unpack

import httpx2
from a2a.types import AgentCard, Message, Task, TaskState
from a2a.utils.constants import AGENT_CARD_WELL_KNOWN_PATH as CARD_PATH
from agents.extensions.a2a import A2AClient, A2AError
from google.protobuf.json_format import ParseDict, ParseError

from agency_swarm.connections import tls
from agency_swarm.exceptions import MemberTimeout, RunError
from agency_swarm.history.items import Item
from agency_swarm.keywords import checked_seconds
from agency_swarm.run.invocation import Invocation
from agency_swarm.swarms.stage import Stage
from agency_swarm.swarms.structure import Common, Structure
from agency_swarm.swarms.transcript import rows_text

from .parts import text_in

_UNFINISHED = (
    TaskState.TASK_STATE_SUBMITTED,
    TaskState.TASK_STATE_WORKING,
    TaskState.TASK_STATE_AUTH_REQUIRED,
)
_REQUEST_SECONDS = 120
# A send can last as long as the work, so the agent's `timeout` bounds it. The SDK needs a number.
_SEND_SECONDS = 7 * 24 * 3600
_CANCEL_SECONDS = 2
_FIRST_PAUSE, _LONGEST_PAUSE, _GROWTH = 0.01, 1.0, 1.3


class A2AAgent(Structure):
    """`url` is where the agent's card is, without `/.well-known/agent-card.json`."""

    fewest_members = 0

    def __init__(
        self,
        url: str,
        *,
        api_key: str | None = None,
        headers: Mapping[str, str] | None = None,
        timeout: float | None = 600,
        **options: Unpack[Common],
    ) -> None:
        self._base = base = httpx2.URL(url.removesuffix(CARD_PATH).rstrip("/"))
        is_safe = base.scheme == "https" or (base.scheme, base.host) in (
            ("http", "127.0.0.1"),
            ("http", "::1"),
        )
        if not (is_safe and base.host) or base.userinfo or base.query:
            raise ValueError(
                "An A2A agent's URL begins with https://, or http://127.0.0.1, and has no query "
                "or password. Give credentials as api_key or headers."
            )
        options["name"] = options.get("name") or base.host
        super().__init__(**options)
        self._run_once()
        self._headers = {"Authorization": f"Bearer {api_key}"} if api_key else {}
        self._headers |= headers or {}
        self._timeout = checked_seconds("timeout", timeout, or_none=True)

    async def conduct(self, stage: Stage) -> str:
        invocation = stage.invocation
        rows = invocation.brief.rows if invocation.brief else stage.said
        text = str(rows[0]["content"]) if len(rows) == 1 else rows_text(list[Any](rows))
        if rehearsal := invocation.run.options.rehearsal:
            invocation.ledger.record("note", [], calling=True)
            return rehearsal.answer_for(self.name)
        deadline = asyncio.timeout(self._timeout)
        exchange = _Exchange(self.name, invocation, text, deadline)
        try:
            async with deadline, httpx2.AsyncClient(headers=self._headers, verify=tls()) as http:
                answer = await exchange.answer(await self._client(http))
        except A2AError as error:
            raise RunError(f"{self.name} could not be asked: {error}.") from error
        except TimeoutError:
            if not deadline.expired():
                raise
            late = f"{self.name} had not answered in {self._timeout:g} seconds"
            if exchange.waits_for is not None:
                raise MemberTimeout(
                    f"{late}: it was waiting for an approval on its own server. Have its operator "
                    f"decide sooner, or raise its timeout. It said: {exchange.waits_for}"
                ) from None
            raise MemberTimeout(f"{late}. If it needs longer, raise its timeout.") from None
        # The place goes with the answer, since a client that holds the history keeps nothing else.
        if answer and invocation.ledger.items[-1].get("role") != "assistant":
            invocation.ledger.say(answer, remote=exchange.place)
        return answer

    async def _client(self, http: httpx2.AsyncClient) -> A2AClient:
        try:
            response = (await http.get(f"{self._base}{CARD_PATH}")).raise_for_status()
            card = ParseDict(response.json(), AgentCard(), ignore_unknown_fields=True)
        except (httpx2.HTTPError, ValueError, ParseError) as error:
            raise RunError(f"The card of {self.name} could not be read. Check its URL.") from error
        for offered in card.supported_interfaces:
            # The credentials go to no other server, whatever the card says.
            with contextlib.suppress(ValueError, httpx2.InvalidURL):
                if _origin(httpx2.URL(offered.url)) == _origin(self._base):
                    return A2AClient(
                        rpc_url=offered.url, card=card, http_client=http, timeout=_SEND_SECONDS
                    )
        raise RunError(f"The card of {self.name} offers no A2A 1.0 JSON-RPC on its own server.")


class _Exchange:
    """One message and its answer. The journal says how far they got, so none is sent twice."""

    def __init__(
        self, name: str, invocation: Invocation, text: str, deadline: asyncio.Timeout
    ) -> None:
        self._name, self._text, self._deadline = name, text, deadline
        self._ledger, self._run = ledger, run = invocation.ledger, invocation.run
        notes = [step.data["a2a"] for step in run.journal.at(ledger.path) if "a2a" in step.data]
        self._progress: Item = notes[-1] if notes else {}
        # A member is shown all that it needs each time. In a chat, the other side remembers.
        earlier = [] if invocation.brief else ledger.conversation.items[: -len(ledger.items)]
        self.place: Item = self._progress.get("place") or _place_after(earlier, name)
        """The remote context, and the task if that has asked a question."""
        self.waits_for: str | None = None

    async def answer(self, client: A2AClient) -> str:
        if "answer" in self._progress:
            return self._progress["answer"]
        if "task" in self._progress:
            reply = await client.get_task(self._progress["task"])
        elif self._progress:
            raise RunError(
                f"The outcome of {self._name} is unknown: the message may have reached it, and "
                "no reply came back. Check there before you send it again."
            )
        else:
            reply = await self._send(client)
        if isinstance(reply, Message):
            self.place = {"context_id": reply.context_id}
            await self._note({"answer": (answer := text_in(reply.parts)), "place": self.place})
            return answer
        return await self._outcome(await self._finished(client, reply))

    async def _send(self, client: A2AClient) -> Message | Task:
        context_id = self.place.get("context_id") or None
        await self._note({"sending": True}, calling=True)
        try:
            if task_id := self.place.get("task_id"):
                reply = await client.continue_task(self._text, task_id=task_id)
            else:
                reply = await client.send_message(
                    self._text, context_id=context_id, return_immediately=True
                )
        except A2AError as error:
            if not error.outcome_unknown or error.reason == "authorization":
                await self._note({})
            raise
        if isinstance(reply, Task):
            await self._note({"task": reply.id})
        return reply

    async def _finished(self, client: A2AClient, task: Task) -> Task:
        pause = _FIRST_PAUSE
        try:
            while task.status.state in _UNFINISHED:
                waits = task.status.state == TaskState.TASK_STATE_AUTH_REQUIRED
                self.waits_for = text_in(task.status.message.parts) if waits else None
                await asyncio.sleep(pause)
                pause = min(pause * _GROWTH, _LONGEST_PAUSE)
                try:
                    with contextlib.suppress(TimeoutError):
                        async with asyncio.timeout(_REQUEST_SECONDS):
                            task = await client.refresh_task(task)
                except A2AError as error:
                    if error.reason not in ("transport", "timeout"):
                        raise
        except asyncio.CancelledError:
            # A worker that stops leaves its runs to another, which will want this task.
            if self._deadline.expired() or not self._run.record.durable:
                with contextlib.suppress(A2AError, TimeoutError):
                    async with asyncio.timeout(_CANCEL_SECONDS):
                        await client.cancel_task(task.id)
            raise
        return task

    async def _outcome(self, task: Task) -> str:
        state, said = task.status.state, text_in(task.status.message.parts)
        self.place = {"context_id": task.context_id}
        if state == TaskState.TASK_STATE_INPUT_REQUIRED:
            self.place["task_id"] = task.id
            return said
        if state != TaskState.TASK_STATE_COMPLETED:
            await self._note({})  # its outcome is known, so a retry may ask anew
            ending = TaskState.Name(state).removeprefix("TASK_STATE_").lower()
            raise RunError(f"The task of {self._name} ended as {ending}. {said}".strip())
        return "\n\n".join(text_in(artifact.parts, "") for artifact in task.artifacts) or said

    async def _note(self, progress: Item, **more: Any) -> None:
        self._ledger.record("note", [], a2a=progress, **more)
        await self._run.home.thread.flush()


def _place_after(said: Sequence[Item], name: str) -> Item:
    for item in reversed(said):
        if item.get("agent") == name and (place := item.get("remote")):
            # A question is over once a message has followed it, whatever became of that.
            return place if item is said[-1] else {"context_id": place.get("context_id")}
    return {}


def _origin(url: httpx2.URL) -> tuple[str, str, int | None]:
    return url.scheme, url.host, url.port
