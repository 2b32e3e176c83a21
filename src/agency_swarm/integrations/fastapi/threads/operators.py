"""What staff can do with everyone's threads: decide approvals, and read runs and their cost."""

from datetime import datetime
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from pydantic import AfterValidator, BaseModel, ConfigDict

from agency_swarm.exceptions import DefinitionChangedError
from agency_swarm.history.items import Item
from agency_swarm.integrations.errors import Refused
from agency_swarm.integrations.fastapi.responses import json_response
from agency_swarm.integrations.fastapi.users import user_of
from agency_swarm.integrations.outline import outline
from agency_swarm.operations import Grouping
from agency_swarm.records import RunRecord, Status, Step
from agency_swarm.run.approvals import Verdict
from agency_swarm.store.base import check_name

from .attachments import shown
from .customers import Offset, PageSize
from .turns import Turns

Name = Annotated[str, Query(), AfterValidator(lambda name: check_name(name) or name)]

_MESSAGE_LENGTH = 200


def _in_range(time: datetime) -> datetime:
    if not 1970 <= time.year < 3000:
        raise ValueError("The year must be from 1970 to 2999")
    return time


Time = Annotated[datetime, AfterValidator(_in_range)]


class DecisionBody(BaseModel):
    model_config = ConfigDict(extra="forbid")
    approve: list[str] = []
    reject: list[str] = []
    rejection_message: str | None = None


class OperatorRoutes:
    def __init__(self, turns: Turns) -> None:
        self._turns, self._agency = turns, turns.agency

    def router(self) -> APIRouter:
        router = APIRouter(tags=["operators"])
        router.get("/approvals")(self.approvals)
        router.post("/approvals/{run_id}")(self.decide)
        router.get("/runs")(self.runs)
        router.get("/runs/{run_id}")(self.run)
        router.get("/usage")(self.usage)
        router.get("/graph")(self.graph)
        return router

    async def approvals(self, user: Name | None = None) -> Response:
        return json_response({"approvals": await self._agency.approvals(user)})

    async def decide(self, request: Request, run_id: str, body: DecisionBody) -> Response:
        """Decide calls by their ids, and answer when the run has ended or waits again."""
        by = user_of(request)
        verdicts = {id: Verdict(True, by=by) for id in body.approve}
        if not (verdicts or body.reject) or verdicts.keys() & body.reject:
            raise Refused(422, "Put each call's id in either approve or reject.")
        verdicts |= {id: Verdict(False, body.rejection_message, by) for id in body.reject}
        await self._turns.decide(await self._record(run_id), verdicts)
        await self._turns.wait_for_run(run_id, request)
        run = await self._record(run_id)
        # A change to a structure is found only while its recorded steps are replayed.
        if run.status == "waiting" and run.error_type == DefinitionChangedError.__name__:
            raise Refused(409, str(run.error))
        return json_response(_run_json(run))

    async def runs(
        self,
        user: Name | None = None,
        thread_id: Name | None = None,
        status: Status | None = None,
        since: Time | None = None,
        until: Time | None = None,
        limit: PageSize = 50,
        offset: Offset = 0,
    ) -> Response:
        found = await self._agency.runs(
            user=user,
            thread_id=thread_id,
            status=status,
            since=since,
            until=until,
            limit=limit,
            offset=offset,
        )
        return json_response({"runs": [_run_json(run) for run in found]})

    async def run(self, run_id: str) -> Response:
        run = await self._record(run_id)
        places = {id(step): index for index, step in enumerate(run.steps)}
        lines = [
            {"step": places[id(step)], "depth": depth}
            for depth, step, call in outline(run)
            if not call
        ]
        steps = [_step_json(step) for step in run.steps]
        return json_response(_run_json(run) | {"steps": steps, "outline": lines})

    async def usage(
        self, by: Grouping = "day", since: Time | None = None, until: Time | None = None
    ) -> Response:
        report = await self._agency.usage_report(by, since=since, until=until)
        return json_response({"by": by, "rows": [{"key": key, **report[key]} for key in report]})

    def graph(self, include_tools: bool = True) -> Response:
        return json_response(self._agency.get_agency_graph(include_tools))

    async def _record(self, run_id: str) -> RunRecord:
        if run := await self._agency.store.get_run(run_id):
            return run
        raise Refused(404, "There is no such run.")


def _run_json(run: RunRecord) -> Item:
    fields = ("run_id", "thread_id", "user", "agent", "status", "created_at", "usage", "error")
    asked = [item for step in run.steps[:1] for item in step.items if item.get("role") == "user"]
    return {field: getattr(run, field) for field in fields} | {
        "message": shown(asked[-1])["text"][:_MESSAGE_LENGTH] if asked else "",
        "seconds": max(run.steps[-1].at - run.created_at.timestamp(), 0) if run.steps else 0,
        "answer": run.final_output,
        "approvals": run.approvals(),
    }


def _step_json(step: Step) -> Item:
    fields = ("key", "path", "kind", "agent", "status", "at", "items")
    own = {field: getattr(step, field) for field in fields}
    return own | {"data": {key: value for key, value in step.data.items() if key != "view"}}
