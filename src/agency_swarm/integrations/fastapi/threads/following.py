"""A run's stream, from any point and in any process: its feed, then how it stands."""

import asyncio
import re
from collections import Counter
from collections.abc import AsyncIterator

from fastapi import Response

from agency_swarm.exceptions import PersistenceError
from agency_swarm.integrations.errors import Refused, logger
from agency_swarm.integrations.fastapi.responses import EventStream
from agency_swarm.records import NO_STEPS, UNDER_WAY, RunRecord

from .dialects import Dialect
from .turns import Turns
from .view import ending_of

# An event's id is its number. That of an `end` is the number before it, and the run's ending.
_EVENT_ID = re.compile(r"([0-9]{1,9})(?:\.(\w+))?")
_AT_ONCE = 5000
_POLL_SECONDS = 0.1
_WAITING_POLL_SECONDS = 0.5


class Following:
    def __init__(self, turns: Turns) -> None:
        self._turns, self._store = turns, turns.agency.store
        self._open = Counter[str | None]()

    def check_room(self, user: str | None) -> None:
        if self._open[user] >= (most := self._turns.runs.limits.streams_per_user):
            raise Refused(429, f"You have {most} streams open. Close one.")

    def from_start(self, run_id: str, user: str | None, dialect: Dialect) -> Response:
        response = self._stream(user, self._chunks(run_id, 0, None, dialect))
        response.headers["X-Run-Id"] = run_id
        return response

    async def after(self, run: RunRecord, last_event_id: str | None, dialect: Dialect) -> Response:
        self.check_room(run.user)
        if (given := _EVENT_ID.fullmatch(last_event_id or "0")) is None:
            raise Refused(422, "Last-Event-ID is not the id of one of this run's events.")
        if given[2] == run.status:
            # This tells a browser's EventSource to stop reconnecting.
            return Response(status_code=204)
        seen, ending = int(given[1]), given[2]
        if dialect.has_memory and seen:
            dialect.events(1, (await self._so_far(run.run_id))[:seen])
            if ending:
                dialect.pause()
        return self._stream(run.user, self._chunks(run.run_id, seen, ending, dialect))

    async def end_id(self, run: RunRecord) -> str:
        return f"{len(await self._store.events(run.run_id, 0))}.{ending_of(run)}"

    async def _so_far(self, run_id: str) -> list[bytes]:
        live, saved = self._turns.live.get(run_id), await self._store.events(run_id, 0)
        return saved[: live.feed.earlier] + live.feed.events if live else saved

    def _stream(self, user: str | None, chunks: AsyncIterator[bytes]) -> Response:
        def close() -> None:
            self._open -= Counter([user])

        self._open[user] += 1
        return EventStream(chunks, close)

    async def _chunks(
        self, run_id: str, seen: int, ending: str | None, dialect: Dialect
    ) -> AsyncIterator[bytes]:
        """A reader has only a place in the feed, so a slow one takes up no memory."""
        live = None
        while True:
            run = None
            live = self._turns.live.get(run_id) or (live if live and live.saved else None)
            if live and (at := seen - live.feed.earlier) >= 0:
                new = live.feed.events[at : at + _AT_ONCE]
                if not new and live.saved:
                    run, live = live.saved, None
                elif not new:
                    await live.news().wait()
            else:
                try:
                    run, new = await self._read(run_id, seen, ending)
                except (LookupError, PersistenceError) as error:
                    logger.warning("A stream of %s is closed: %s", run_id, error)
                    return
            if new:
                yield dialect.events(seen + 1, new)
                seen, ending = seen + len(new), None
                continue
            if run and run.status not in UNDER_WAY and ending_of(run) != ending:
                yield dialect.end(f"{seen}.{ending_of(run)}", self._turns.view.summary(run))
                return
            if run and (self._turns.runs.stopping or run.status == ending):
                return
            if run:
                await asyncio.sleep(
                    _WAITING_POLL_SECONDS if run.status == "waiting" else _POLL_SECONDS
                )

    async def _read(
        self, run_id: str, seen: int, ending: str | None
    ) -> tuple[RunRecord, list[bytes]]:
        """The record comes first. Events are saved with it, so those read after are complete."""
        run = await self._store.get_run(run_id, NO_STEPS)
        if run and run.status not in UNDER_WAY and ending_of(run) != ending:
            run = await self._store.get_run(run_id)
        if run is None:
            raise LookupError("the run has been deleted")
        return run, (await self._store.events(run_id, seen))[:_AT_ONCE]
