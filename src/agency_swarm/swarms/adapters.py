"""Let an agency, a function or any object with `run` stand where an agent does."""

import asyncio
import dataclasses
import inspect
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, cast

from agents import Agent

from agency_swarm.agency import Agency
from agency_swarm.blocking import settled
from agency_swarm.coded import outline_of
from agency_swarm.exceptions import RunError
from agency_swarm.keywords import get_parameters
from agency_swarm.records import Step
from agency_swarm.run.addressing import default_recipient
from agency_swarm.run.invocation import as_text
from agency_swarm.run.ledger import Ledger
from agency_swarm.tools.threads import in_own_thread

from .stage import Stage
from .structure import Structure

_INTERRUPTED = "The function was running when its member was cancelled, and may have taken effect."


def as_agent(
    member: object,
    *,
    name: str | None = None,
    description: str | None = None,
    idempotent: bool = False,
) -> Agent[Any]:
    """Return `member` as an agent. Only an `idempotent` function is ever called again."""
    if isinstance(member, Agent):
        return cast(Agent[Any], member)
    if isinstance(member, Agency):
        return _AgencyAgent(member, name, description)
    function = getattr(member, "arun", None) or getattr(member, "run", None) or member
    if isinstance(member, type) or not callable(function):
        raise TypeError(
            f"{member!r:.80} cannot be a member. Give an agent, an agency, a structure, "
            "or a function from the task to an answer."
        )
    named: object = getattr(member, "func", member)
    name = name or getattr(named, "name", None) or getattr(named, "__name__", type(named).__name__)
    description = description or getattr(member, "description", None) or inspect.getdoc(named)
    return _FunctionAgent(function, name, description, idempotent)


class _AgencyAgent(Structure):
    fewest_members = 0

    def __init__(self, agency: Agency, name: str | None, description: str | None) -> None:
        self._home = home = agency.home_at(None)
        self._entry = entry = default_recipient(home)
        super().__init__(
            name=name or agency.name or entry.name,
            description=description or getattr(entry, "description", None),
            limits=home.limits,
        )
        self.meter = home.meter or self.meter

    def cast(self) -> Iterable[Agent[Any]]:
        return self._home.team.agents.values()

    def outline(self) -> list[Any]:
        return [outline_of(self._entry)]

    async def conduct(self, stage: Stage) -> str:
        own = self._home
        home = dataclasses.replace(
            stage.invocation.run.home,
            team=own.team,
            agency_name=own.agency_name or stage.invocation.run.home.agency_name,
            shared_instructions=own.shared_instructions,
            oauth_token_path=own.oauth_token_path,
        )
        return await stage.ask(self._entry, home=home)


class _FunctionAgent(Structure):
    """It is given the latest thing said, and all that it was shown if it takes `transcript`."""

    fewest_members = 0
    is_function = True

    def __init__(
        self, function: Callable[..., Any], name: str | None, about: str | None, idempotent: bool
    ) -> None:
        super().__init__(name=name, description=about)
        self._function = function
        self.is_retryable = idempotent
        self._takes_transcript = _takes(function, "transcript")

    async def conduct(self, stage: Stage) -> Any:
        invocation = stage.invocation
        ledger, run = invocation.ledger, invocation.run
        rows = invocation.brief.rows if invocation.brief else stage.said
        text = invocation.brief.latest if invocation.brief else stage.task
        steps = run.journal.at(ledger.path)
        if late_step := next((step for step in steps if "late_result" in step.data), None):
            return late_step.data["late_result"]
        if not any("calling" in step.data for step in steps):
            ledger.record("note", [], calling=True)
            await run.home.thread.flush()
        elif not self.is_retryable:
            raised_step = next((step for step in steps if "raised" in step.data), None)
            if raised_step:
                raise RunError(f"{self.name} failed: {raised_step.data['raised']}")
            raise RunError(
                f"The outcome of {self.name} is unknown: the run stopped while it was running. "
                "If it is safe to repeat, give it as as_agent(f, idempotent=True)."
            )
        if rehearsal := run.options.rehearsal:
            return rehearsal.answer_for(self.name)
        more = {"transcript": [dict(row) for row in rows]} if self._takes_transcript else {}
        try:
            return await _call_function(partial(self._function, text, **more), ledger)
        except Exception as error:
            ledger.record("note", [], raised=repr(error))
            raise


async def _call_function(call: Callable[[], Any], ledger: Ledger) -> Any:
    """If the member is cancelled, record that, and the outcome of a thread that finishes later."""

    def record_late_outcome(future: asyncio.Future[Any]) -> None:
        if future.cancelled():
            return
        if error := future.exception():
            _record_late_note(ledger, raised=repr(error), error=repr(error))
        elif not inspect.isawaitable(result := future.result()):
            _record_late_note(ledger, late_result=as_text(result))

    future = None if inspect.iscoroutinefunction(call) else in_own_thread(call)
    try:
        return await settled(call() if future is None else await asyncio.shield(future))
    except asyncio.CancelledError:
        ledger.record("note", [], status="unknown", error=_INTERRUPTED)
        if future is not None:
            future.add_done_callback(record_late_outcome)
            ledger.run.unstoppable.append((lambda: not future.done(), future))
        raise


def _record_late_note(ledger: Ledger, **data: Any) -> None:
    run = ledger.run.trunk or ledger.run
    if run.holds_thread:
        ledger.record("note", [], **data)
        return
    step = Step(f"{ledger.path}@late", ledger.path, "note", ledger.speaker.name, [], data)
    run.add_late_step(step)


def _takes(function: Callable[..., Any], parameter: str) -> bool:
    try:
        return parameter in get_parameters(function)
    except ValueError:  # some built-ins have no signature
        return False
