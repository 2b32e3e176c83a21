"""A customer's own threads. They choose the message and the entry point, and nothing else."""

import uuid
from typing import Annotated, Literal

from ag_ui.core import RunAgentInput, UserMessage
from fastapi import APIRouter, Header, Query, Request, Response
from pydantic import BaseModel, ConfigDict, Field

from agency_swarm.history.items import Item, as_items
from agency_swarm.integrations.errors import Refused
from agency_swarm.integrations.fastapi.idempotency import get_idempotency_key
from agency_swarm.integrations.fastapi.responses import json_response
from agency_swarm.integrations.fastapi.users import may_decide, user_of
from agency_swarm.integrations.idempotency import compute_digest
from agency_swarm.records import NO_STEPS, UNDER_WAY, Address, RunFilter, RunRecord, ThreadInfo
from agency_swarm.run.request import Options
from agency_swarm.store.base import check_name

from .attachments import message_with_files, shown
from .dialects import AGUI, Dialect
from .following import Following
from .turns import Turns
from .view import introduction

PageSize = Annotated[int, Query(ge=1, le=200)]
Offset = Annotated[int, Query(ge=0, lt=2**31)]

_MADE_TITLE_LENGTH = 60


class TitleBody(BaseModel):
    model_config = ConfigDict(extra="forbid")
    title: Annotated[str, Field(max_length=200, pattern=r"^[^\x00-\x1f\x7f-\x9f]*$")] = ""


class MessageBody(BaseModel):
    model_config = ConfigDict(extra="forbid")
    message: Annotated[str, Field(pattern=r"\S")]
    recipient_agent: str | None = None
    stream: bool = True


class CustomerRoutes:
    def __init__(self, turns: Turns) -> None:
        self._turns, self._following = turns, Following(turns)
        self._agency, self._store = turns.agency, turns.agency.store

    def router(self) -> APIRouter:
        router, thread = APIRouter(tags=["customers"]), "/threads/{thread_id}"
        router.get("/about")(self.about)
        router.get("/threads")(self.list_threads)
        router.post("/threads", status_code=201)(self.create_thread)
        router.get(thread)(self.read_thread)
        router.patch(thread)(self.rename_thread)
        router.delete(thread, status_code=204)(self.delete_thread)
        router.post(thread + "/messages")(self.send_message)
        router.post(thread + "/ag-ui")(self.run_agent)
        router.get(thread + "/runs/{run_id}")(self.read_run)
        router.get(thread + "/runs/{run_id}/events")(self.follow_run)
        router.post(thread + "/runs/{run_id}/cancel")(self.cancel_run)
        return router

    async def about(self, request: Request) -> Response:
        """Whom a customer can write to."""
        agents = [introduction(agent) for agent in self._agency.entry_points]
        return json_response(
            {"name": self._agency.name, "user": user_of(request), "agents": agents}
        )

    async def list_threads(
        self, request: Request, limit: PageSize = 50, offset: Offset = 0
    ) -> Response:
        found = await self._agency.threads(user_of(request), limit=limit, offset=offset)
        return json_response({"threads": [_thread_json(each) for each in found]})

    async def create_thread(self, request: Request, body: TitleBody | None = None) -> Response:
        id = f"thread_{uuid.uuid4().hex}"
        await self._agency.thread(id, user_of(request)).set_title(body.title if body else "")
        return json_response(_thread_json(await self._thread(request, id)), 201)

    async def read_thread(self, request: Request, thread_id: str) -> Response:
        thread, view = await self._thread(request, thread_id), self._turns.view
        runs = (await self._store.runs(RunFilter(thread.user, thread_id)))[::-1]
        items = await self._agency.thread(thread_id, thread.user).messages()
        team = self._agency.home_at(Address()).team
        messages = view.history(
            items, runs, lambda name: bool((a := team.find(name)) and a.output_guardrails)
        )
        summaries = [await self._run_json(run) for run in runs]
        return json_response({**_thread_json(thread), "messages": messages, "runs": summaries})

    async def rename_thread(self, request: Request, thread_id: str, body: TitleBody) -> Response:
        thread = await self._thread(request, thread_id)
        await self._agency.thread(thread_id, thread.user).set_title(body.title)
        return json_response(_thread_json(await self._thread(request, thread_id)))

    async def delete_thread(self, request: Request, thread_id: str) -> Response:
        """Stop the thread's runs, and delete it with them."""
        thread = await self._thread(request, thread_id)
        for status in UNDER_WAY:
            for run in await self._store.runs(RunFilter(thread.user, thread_id, status)):
                await self._turns.cancel(run)
        await self._agency.thread(thread_id, thread.user).delete()
        return Response(status_code=204)

    async def send_message(self, request: Request, thread_id: str, body: MessageBody) -> Response:
        """Start a run, which goes on if the connection is lost. Give its events, or its ending."""
        thread = await self._thread(request, thread_id)
        items, key = as_items(body.message), get_idempotency_key(request)
        run_id = await self._send(request, thread, items, body.recipient_agent, key)
        if body.stream:
            return self._following.from_start(run_id, thread.user, Dialect())
        await self._turns.wait_for_run(run_id, request)
        return await self.read_run(request, thread_id, run_id)

    async def run_agent(self, request: Request, thread_id: str, body: RunAgentInput) -> Response:
        """The same in AG-UI. The last of `messages` is sent, and the history is the thread's."""
        thread = await self._thread(request, thread_id)
        if body.resume:
            raise Refused(403, "On a kept thread, it is an operator who decides approvals.")
        if not (body.messages and isinstance(last := body.messages[-1], UserMessage)):
            raise Refused(422, "The last of messages must be the user's.")
        match body.forwarded_props:
            case {"recipient_agent": str(recipient)}:
                pass
            case _:
                recipient = None
        items = as_items([await message_with_files(last.content)])
        key = get_idempotency_key(request) or compute_digest("ag-ui", body.run_id, last.id)
        run_id = await self._send(request, thread, items, recipient, key)
        dialect = AGUI(thread_id, run_id, body.messages)
        return self._following.from_start(run_id, thread.user, dialect)

    async def read_run(self, request: Request, thread_id: str, run_id: str) -> Response:
        return json_response(await self._run_json(await self._run(request, thread_id, run_id, 0)))

    async def follow_run(
        self,
        request: Request,
        thread_id: str,
        run_id: str,
        last_event_id: Annotated[str | None, Header()] = None,
        after: str | None = None,
        protocol: Literal["ag-ui"] | None = None,
    ) -> Response:
        """The run's events: all, or those after the id in `Last-Event-ID`, or else in `after`."""
        run = await self._run(request, thread_id, run_id)
        dialect = AGUI(thread_id, run_id) if protocol else Dialect()
        return await self._following.after(run, last_event_id or after, dialect)

    async def cancel_run(self, request: Request, thread_id: str, run_id: str) -> Response:
        await self._turns.cancel(await self._run(request, thread_id, run_id))
        return await self.read_run(request, thread_id, run_id)

    async def _send(
        self,
        request: Request,
        thread: ThreadInfo,
        items: list[Item],
        recipient: str | None,
        idempotency_key: str | None,
    ) -> str:
        entries = {agent.name: agent for agent in self._agency.entry_points}
        if not entries or recipient not in (None, *entries):
            raise Refused(422, f"Set recipient_agent to one of: {', '.join(entries)}.")
        self._following.check_room(thread.user)
        if not thread.title:
            await self._agency.thread(thread.id, thread.user).set_title(_title_from(items[0]))
        address = Address(thread.id, thread.user)
        options = Options(entries.get(recipient or ""), keeps_waiting_runs=not may_decide(request))
        return await self._turns.send(address, items, options, idempotency_key)

    async def _thread(self, request: Request, id: str) -> ThreadInfo:
        try:
            check_name(id)
        except ValueError:
            raise Refused(404, "There is no such thread.") from None
        if found := await self._store.find_thread(Address(id, user_of(request))):
            return found
        raise Refused(404, "There is no such thread.")

    async def _run(
        self, request: Request, thread_id: str, run_id: str, skip: int = NO_STEPS
    ) -> RunRecord:
        run = await self._store.get_run(run_id, skip)
        if run is None or run.address != Address(thread_id, user_of(request)):
            raise Refused(404, "There is no such run.")
        return run

    async def _run_json(self, run: RunRecord) -> Item:
        waits = (
            {"last_event_id": await self._following.end_id(run)} if run.status == "waiting" else {}
        )
        return {**self._turns.view.summary(run), **waits}


def _title_from(message: Item) -> str:
    said = shown(message)
    text = said["text"].strip() or ", ".join(said.get("attachments", ()))
    words = "".join(c if c.isprintable() else " " for c in text[:1000]).split()
    return " ".join(words)[:_MADE_TITLE_LENGTH]


def _thread_json(thread: ThreadInfo) -> Item:
    return {"id": thread.id, "title": thread.title or None, "updated_at": thread.updated_at}
