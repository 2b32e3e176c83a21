"""What an agency's operators ask of it: chats, runs, approvals and cost."""

from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime, timedelta
from typing import Any, Literal, cast, get_args

from agents import RunConfig
from agents.lifecycle import RunHooksBase

from .durable.handle import RunHandle, durable_store
from .extras import require_extra
from .keywords import at_least, one_of
from .records import Address, Approval, DecisionRecord, RunFilter, RunRecord, Status, ThreadInfo
from .run.approvals import Verdict
from .run.continuing import decide
from .run.request import Home, Options
from .run.result import AgencyResult
from .store import Store
from .store.base import check_name
from .usage import Meter, UsageReportRow

Time = datetime | timedelta
"""A moment, in local time if it has no zone, or how long ago it was."""
Grouping = Literal["user", "thread", "agent", "model", "day"]


class Operations(ABC):
    store: Store

    @abstractmethod
    def home_at(self, address: Address | None) -> Home: ...

    async def threads(
        self, user: str | None = None, *, limit: int = 50, offset: int = 0
    ) -> list[ThreadInfo]:
        """Return a page of one user's chats, the most recently written first."""
        _check_names(user)
        _check_page(limit, offset)
        return await self.store.threads(user, limit, offset)

    async def runs(
        self,
        *,
        user: str | None = None,
        thread_id: str | None = None,
        status: Status | None = None,
        since: Time | None = None,
        until: Time | None = None,
        limit: int = 50,
        offset: int = 0,
    ) -> list[RunRecord]:
        """Return a page of records, the newest first. With no `user`, they are everyone's."""
        _check_names(user, thread_id)
        _check_page(limit, offset)
        if status is not None:
            one_of(get_args(Status), "status", status)
        times = _period(since, until)
        return await self.store.runs(RunFilter(user, thread_id, status, *times, limit, offset))

    async def get_run(self, run_id: str) -> RunRecord:
        if (record := await self.store.get_run(run_id)) is None:
            raise LookupError(f"There is no run {run_id!r}. It may have been pruned or deleted.")
        return record

    def handle(self, run_id: str) -> RunHandle:
        """Return the handle of a run that any process has submitted."""
        return RunHandle(run_id, self.store)

    async def work(self, concurrency: int = 16, total_concurrency: int | None = None) -> None:
        """Execute submitted runs until cancelled, as `agency-swarm worker` does."""
        store = durable_store(self.store)
        at_least(1, "concurrency", concurrency)
        at_least(1, "total_concurrency", total_concurrency, or_none=True)
        require_extra("durable", "A worker")
        from .durable.worker import Worker

        await Worker(store, self.home_at, concurrency, total_concurrency).run()

    async def approvals(self, user: str | None = None) -> list[Approval]:
        """Return the calls that wait for a decision, the oldest first."""
        _check_names(user)
        waiting = await self.store.runs(RunFilter(user, status="waiting"))
        return [approval for record in reversed(waiting) for approval in record.approvals()]

    async def resume(
        self,
        run_id: str,
        approve: Iterable[str] = (),
        reject: Iterable[str] = (),
        by: str | None = None,
        *,
        rejection_message: str | None = None,
        context_override: dict[str, Any] | None = None,
        hooks_override: RunHooksBase[Any, Any] | None = None,
        run_config: RunConfig | None = None,
    ) -> AgencyResult:
        """Decide waiting calls by their ids, and go on with the run in this process."""
        approve, reject = (
            _validate_call_ids("approve", approve),
            _validate_call_ids("reject", reject),
        )
        if not isinstance(cast(object, by), str | None):
            raise TypeError(f"by is the name of who decides, not {by!r}.")
        verdicts = {call_id: Verdict(True, by=by) for call_id in approve}
        for call_id in reject:
            if verdicts.setdefault(call_id, Verdict(False, rejection_message, by)).approved:
                raise ValueError(f"{call_id} is both approved and rejected. Choose one.")
        options = Options(
            context_override=context_override, hooks=hooks_override, config=run_config
        )
        home = self.home_at((await self.get_run(run_id)).address)
        return await decide(home, run_id, verdicts, options)

    async def list_decisions(
        self,
        *,
        user: str | None = None,
        thread_id: str | None = None,
        since: Time | None = None,
        until: Time | None = None,
        limit: int = 50,
        offset: int = 0,
    ) -> list[DecisionRecord]:
        """Return a page of approvals and rejections, the newest first. None is ever deleted."""
        _check_names(user, thread_id)
        _check_page(limit, offset)
        run_filter = RunFilter(user, thread_id, None, *_period(since, until), limit, offset)
        return await self.store.list_decisions(run_filter)

    async def usage_report(
        self, by: Grouping, *, since: Time | None = None, until: Time | None = None
    ) -> dict[Any, UsageReportRow]:
        """Add up all model calls. A thread's key is `(user, id)`, and a day's is its UTC date."""
        one_of(get_args(Grouping), "by", by)
        meters, unpriced_counts = defaultdict[Any, Meter](Meter), Counter[Any]()
        for spent in await self.store.spending(*_period(since, until)):
            key = (spent.user, spent.thread) if by == "thread" else getattr(spent, by)
            meters[key].add(spent.usage)
            if spent.usage["total_cost"] is None:
                unpriced_counts[key] += spent.usage["request_count"]
        return {
            key: {
                **meters[key].totals(),
                "known_cost": meters[key].known_cost,
                "unpriced_request_count": unpriced_counts[key],
            }
            for key in sorted(meters, key=str)
        }

    async def adopt_data(self, previous_name: str | None) -> int:
        """After a rename, take over what the database holds under the agency's `previous_name`.

        Return the number of threads that were moved.
        """
        return await durable_store(self.store).adopt(previous_name or "")

    async def prune_runs(self, before: Time) -> int:
        """Delete the records of finished runs that began earlier. Their chats stay whole."""
        return await self.store.prune(_moment(before))


def _validate_call_ids(parameter: str, value: object) -> list[str]:
    is_collection = isinstance(value, Iterable) and not isinstance(value, str | Mapping)
    call_ids = list(cast(Iterable[Any], value)) if is_collection else None
    if call_ids is None or not all(isinstance(call_id, str) for call_id in call_ids):
        raise TypeError(
            f"approve and reject are lists of call ids, as in {parameter}=[call_id], "
            f"not {value!r:.80}."
        )
    return call_ids


def _period(since: Time | None, until: Time | None) -> tuple[datetime | None, datetime | None]:
    return None if since is None else _moment(since), None if until is None else _moment(until)


def _moment(time: object) -> datetime:
    if isinstance(time, timedelta):
        return datetime.now(UTC) - time
    if not isinstance(time, datetime):
        raise TypeError(f"A time is a datetime, or a timedelta for how long ago, not {time!r}.")
    return time.astimezone(UTC)


def _check_names(*names: str | None) -> None:
    for name in names:
        if name is not None:
            check_name(name)


def _check_page(limit: int, offset: int) -> None:
    at_least(1, "limit", limit)
    at_least(0, "offset", offset)
