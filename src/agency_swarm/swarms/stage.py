"""What a structure's code works with during one run."""

import dataclasses
import hashlib
import json
import logging
from collections import Counter
from collections.abc import Awaitable, Callable, Collection, Hashable, Iterable, Mapping, Sequence
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from agents import Agent, ModelBehaviorError
from pydantic import BaseModel

from agency_swarm.coded import CodedAgent
from agency_swarm.exceptions import DefinitionChangedError
from agency_swarm.history.items import trailing_user_messages
from agency_swarm.records import MEMBER, Step, meter_of
from agency_swarm.run.approvals import Paused
from agency_swarm.run.invocation import FATAL, Invocation, reason_for
from agency_swarm.run.members import (
    Consultation,
    Recast,
    consult,
    describe_failure,
    find_end_step,
    list_started_calls,
)
from agency_swarm.run.request import Brief, Home
from agency_swarm.run.sdk_loop import Stopped
from agency_swarm.team import team_of
from agency_swarm.usage import UsageTotals

from .failures import Failure, unless_all_failed
from .scheduling import schedule
from .transcript import Answers, Opening, Row
from .typed import parse, recast, refuses_format, shape_of

if TYPE_CHECKING:
    from .structure import Structure

logger = logging.getLogger(__name__)


class _Lane:
    """Code that runs in sequence. Counting within it gives keys that no timing can change."""

    def __init__(self, prefix: str) -> None:
        self._prefix = prefix
        self._counts = Counter[str]()

    def next(self, name: str) -> str:
        self._counts[name] += 1
        return f"{self._prefix}{_escaped(name)}:{self._counts[name]}"


_lane = ContextVar[_Lane]("lane")


class Stage:
    """A resumed run executes `conduct` again from the top, and gets the recorded answers at once.

    So what `conduct` does must follow from those answers, or go through `once`.
    """

    is_dry_run = False
    """True in the pass that validates a resumed run's recorded steps, in which no member runs."""

    def __init__(self, structure: Structure, invocation: Invocation) -> None:
        self.structure = structure
        self.invocation = invocation
        self.max_workers = structure.max_workers
        ledger, run = invocation.ledger, invocation.run
        self._chain = invocation.progress.full_chain
        earlier = run.journal.within(ledger.path) if ledger.resumed else ()
        first_input = next(
            (s for s in earlier if s.kind == "input" and s.path != ledger.path), None
        )
        self.is_version_1_run = first_input is not None and "input_digest" not in first_input.data
        """Whether version 1 began this run, which must go on asking members as that did."""
        self._meter = invocation.members_used = meter_of(earlier)
        self._run = run.metered([self._meter, structure.meter], structure.limits, len(self._chain))
        self._opening = _opening_of(invocation)
        self._halted: Exception | None = None
        self._change: DefinitionChangedError | None = None
        self._without_formats: set[int] = set()
        self._failures: dict[int, Failure] = {}
        """The failures of members, by the id of the exception that `ask` raised."""

        self.task: str = self._opening.row["content"]
        self.transcript: list[Row] = [self._opening.row]
        """The task, then everything that was posted."""
        self.said: list[Row] = [self._opening.row]
        """The transcript without the failures, which is what members are shown."""
        self.report: dict[str, Any] = {} if ledger.path else run.home.report

    @property
    def usage(self) -> UsageTotals:
        """What the members have used so far."""
        return self._meter.totals()

    def post(self, name: str, outcome: str | Failure) -> None:
        if isinstance(outcome, Failure):
            self.transcript.append(Row(role=f"{name} (failed)", content=str(outcome)))
        else:
            self.transcript.append(row := Row(role=name, content=outcome))
            self.said.append(row)

    def start_over(self) -> None:
        del self.transcript[1:], self.said[1:]

    # Asking

    async def ask(
        self,
        member: Agent[Any],
        prompt: str | None = None,
        *,
        sees: Sequence[Row] = (),
        instructions: str | None = None,
        seconds: float | None = None,
        retries: int = 0,
        only_if_acted: bool = False,
        latest: str | None = None,
        home: Home | None = None,
        instead: Recast | None = None,
    ) -> str:
        """Return the member's answer to the rows it `sees`, then `prompt`; or else to the task.

        A retry goes on from where the member failed, so it repeats no finished tool. With
        `only_if_acted`, a member that has called no tool is not retried. `latest` is what a
        function is given, where that is neither `prompt` nor the last row.
        """
        run, invocation = self._run, self.invocation
        is_delegate = invocation.ledger.path.partition(MEMBER)[0] != ""
        if run.watcher and run.watcher.stop_after_turn and not is_delegate:
            self._halted = Stopped()
        if isinstance(self._halted, FATAL):
            raise self._halted
        rows = list(sees) if sees or prompt else [self._opening.row]
        additional = "\n\n".join(filter(None, (invocation.progress.instructions, instructions)))
        view = self._opening.view(member.name, rows, prompt)
        brief = Brief(view, additional or None, *self._for_a_function(rows, prompt, latest))
        home = home or dataclasses.replace(run.home, team=team_of(member))
        path = _lane.get().next(member.name)
        asked = Consultation(
            member,
            home,
            path,
            brief,
            input_digest=self._hash_input(rows, prompt),
            has_prompt=bool(prompt),
            seconds=seconds,
            retries=retries,
            only_if_acted=only_if_acted,
            recast=instead,
        )
        try:
            return await self._consult(asked)
        except (Paused, *FATAL) as error:
            self._halted = error
            raise
        except Exception as error:
            end = find_end_step(run, path)
            reason = (end and end.data.get("reason")) or describe_failure(member.name, error)
            self._failures[id(error)] = Failure(reason, error, list_started_calls(run, path))
            raise

    def _consult(self, asked: Consultation) -> Awaitable[str]:
        return consult(self._run, self._chain, asked)

    def _hash_input(self, rows: Sequence[Row], prompt: str | None) -> str:
        hashed_prompt = prompt if self.structure.validates_prompts else None
        text = json.dumps([rows, hashed_prompt], ensure_ascii=False)
        # A store replaces lone surrogates, and the digest must be the same afterwards.
        content = text.replace("\ufffd", "?").encode(errors="replace")
        return hashlib.sha256(content).hexdigest()[:16]

    def _for_a_function(
        self, rows: list[Row], prompt: str | None, latest: str | None
    ) -> tuple[Sequence[Mapping[str, object]], str]:
        """Within another structure, the task stands for the rows that this one was shown."""
        shown: list[Mapping[str, object]] = [*rows]
        if (outer := self.invocation.brief) and rows and rows[0] is self._opening.row:
            shown[:1] = outer.rows
            latest = latest or (outer.latest if len(rows) == 1 and not prompt else None)
        shown += [Row(role="User", content=prompt)] if prompt else []
        return shown, latest or str(shown[-1]["content"])

    async def hear(self, member: Agent[Any], prompt: str | None = None) -> str:
        """Show a member all that was said, and post its answer."""
        self.post(member.name, answer := await self.ask(member, prompt, sees=self.said))
        return answer

    async def decide[Shaped: BaseModel](
        self,
        member: Agent[Any],
        shape: type[Shaped],
        prompt: str | None = None,
        *,
        sees: Sequence[Row] = (),
        tools: bool = True,
        as_it_is: bool = False,
        check: Callable[[Shaped], object] | None = None,
    ) -> Shaped:
        """As `ask`, for an object. A reply that does not fit, or `check` refuses, gets one repair.

        With `as_it_is`, the shape is asked for in words alone, and not set on the provider.
        """
        wanted, problem = shape_of(shape), None
        prompt = prompt or (None if sees else self.task)
        for may_use_tools in (tools, False):
            if as_it_is or isinstance(member, CodedAgent):
                worded = "\n\n".join(filter(None, (prompt, wanted.request)))
                is_unchanged = may_use_tools or isinstance(member, CodedAgent)
                agent = member if is_unchanged else recast(member, None, tools=False)
                reply = await self.ask(agent, worded, sees=sees)
            else:
                reply = await self._ask_for(member, shape, prompt, sees, may_use_tools)
            try:
                decision = parse(reply, shape)
                if check:
                    check(decision)
                return decision
            except ValueError as error:
                problem = error
            repair = (
                f"You replied:\n{reply}\n\nThat cannot be used: {problem}. "
                f"Reply with JSON in this form, with your own values: {wanted.outline}"
            )
            prompt = "\n\n".join(filter(None, (prompt, repair)))
        raise ModelBehaviorError(f"{member.name} twice gave no usable {shape.__name__}: {problem}")

    async def _ask_for[Shaped: BaseModel](
        self,
        member: Agent[Any],
        shape: type[Shaped],
        prompt: str | None,
        sees: Sequence[Row],
        tools: bool,
    ) -> str:
        def plain(error: Exception) -> Agent[Any] | None:
            if refuses_format(error):
                self._without_formats.add(id(member))
                return recast(member, None, tools)
            return None

        wanted = shape_of(shape)
        agent = recast(member, None if id(member) in self._without_formats else wanted, tools)
        return await self.ask(agent, prompt, sees=sees, instructions=wanted.request, instead=plain)

    async def attempt[T](self, work: Awaitable[T]) -> T | Failure:
        """Return a failure in place of raising it. A limit, a pause or a cancel still ends it."""
        try:
            return await work
        except (Paused, *FATAL):
            raise
        except Exception as error:
            return self._failures.get(id(error)) or self._record_failure(error)

    def _record_failure(self, error: Exception) -> Failure:
        """Journal an error that no member's step holds, such as an unusable reply to `decide`."""
        journal, path, name = self._run.journal, _lane.get().next("=!"), self._chain[-1]
        if not journal.at(path):
            logger.warning("A step of %s failed.", name, exc_info=error)
            data = {"error": reason_for(error) or repr(error)}
            journal.append(Step(path, path, "note", name, [], data))
        return self._wrap_error(error)

    def _wrap_error(self, error: Exception) -> Failure:
        failure = self._failures[id(error)] = Failure(f"A step of {self._chain[-1]} failed.", error)
        return failure

    async def ask_all(
        self,
        members: Sequence[Agent[Any]],
        ask: Callable[[Agent[Any]], Awaitable[str]] | None = None,
        *,
        strict: bool = False,
    ) -> Answers:
        """Ask side by side, and post each outcome in order.

        It raises if every member fails, or with `strict` as soon as one does.
        """
        members = self.pin_members(members)
        outcomes = await (self.map if strict else self.attempt_all)(ask or self.ask, members)
        for member, outcome in zip(members, outcomes, strict=True):
            self.post(member.name, outcome)
        answered = zip(members, outcomes, strict=True)
        return Answers({m.name: text for m, text in answered if isinstance(text, str)})

    # Side by side

    async def map[T, R](self, work: Callable[[T], Awaitable[R]], items: Iterable[T]) -> list[R]:
        """Return each item's result in order, working on `max_workers` at a time."""
        slots: list[Any] = list(items)

        async def fill(index: int) -> None:
            slots[index] = await work(slots[index])

        await self.schedule(dict.fromkeys(range(len(slots)), ()), fill)
        return slots

    async def attempt_all[T, R](
        self, work: Callable[[T], Awaitable[R]], items: Iterable[T]
    ) -> list[R | Failure]:
        """As `map`, with failures as results unless nothing else is left."""
        return unless_all_failed(await self.map(lambda item: self.attempt(work(item)), items))

    async def schedule[Key: Hashable](
        self, needs: Mapping[Key, Collection[Key]], work: Callable[[Key], Awaitable[None]]
    ) -> None:
        """Do the work for each key as soon as that for the keys it needs has ended."""
        fork = _lane.get().next("")

        def in_lane(key: Key) -> Awaitable[None]:
            _lane.set(_Lane(f"{fork}.{_escaped(str(key))}."))
            return work(key)

        await schedule(needs, in_lane, self.max_workers)

    def once[T](self, name: str, make: Callable[[], T]) -> T:
        """Return what `make` gives, which JSON must hold. A resumed run gets the same again."""
        journal, path = self._run.journal, _lane.get().next(f"={name}")
        if not journal.at(path):
            self._record_value(path, make)
        return journal.at(path)[0].data["value"]

    def pin_members(self, members: Sequence[Agent[Any]]) -> Sequence[Agent[Any]]:
        """Return `members`, or in a resumed run those of them with which this round began.

        A member that a deploy has added would otherwise change the input of the steps after it.
        """
        journal, path = self._run.journal, _lane.get().next("=!members")
        names = [member.name for member in members]
        if not journal.at(path):
            if not self.is_dry_run:
                self._record_value(path, lambda: names)
            return members
        if (recorded_names := journal.at(path)[0].data["value"]) == names:
            return members
        members_by_name = dict(zip(names, members, strict=True))
        if missing_names := [name for name in recorded_names if name not in members_by_name]:
            self._change = DefinitionChangedError(
                f"The member {missing_names[0]!r} was asked in {self.structure.name}, "
                "and is now missing."
            )
            raise self._change
        return [members_by_name[name] for name in recorded_names]

    def _record_value(self, path: str, make: Callable[[], Any]) -> None:
        self._run.journal.append(Step(path, path, "note", self._chain[-1], [], {"value": make()}))

    async def play(self) -> Any:
        token = _lane.set(_Lane(self.invocation.ledger.path + MEMBER))
        try:
            answer = await self.structure.conduct(self)
        finally:
            _lane.reset(token)
        if halted := self._change or self._halted:  # caught by an `except Exception` in `conduct`
            raise halted
        if isinstance(answer, Failure):
            raise answer.error
        for budget in self._run.budgets:
            budget.check_spending(self._chain, more=False)
        return answer


def _opening_of(invocation: Invocation) -> Opening:
    ledger, run = invocation.ledger, invocation.run
    if invocation.brief:
        said = own = invocation.brief.items
    else:
        own = run.journal.at(ledger.path)[0].items
        said = ledger.conversation.items[: ledger.count_input_items()]
    start = len(said) - len(trailing_user_messages(own))
    first = 0 if run.home.remembers else len(said) - len(own)
    return Opening(said[first:start], said[start:])


def _escaped(name: str) -> str:
    return name.replace("%", "%25").replace("/", "%2F").replace(":", "%3A")
