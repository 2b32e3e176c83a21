"""A structure asks one of its members: on a branch of the run, and at most once."""

import asyncio
import dataclasses
import logging
from collections.abc import Callable
from typing import Any, override

from agents import Agent, AgentsException, InputGuardrailTripwireTriggered

from agency_swarm.coded import CodedAgent
from agency_swarm.exceptions import AgentLLMError, MemberTimeout, RunError
from agency_swarm.history.items import call_id_of
from agency_swarm.history.record import parties
from agency_swarm.records import Step, StepKind

from .approvals import Paused
from .calls import STOP_GRACE_SECONDS
from .invocation import FATAL, Invocation, reason_for
from .journal_thread import JournalThread
from .ledger import Ledger
from .request import Brief, Home
from .shared import Run

logger = logging.getLogger(__name__)

Recast = Callable[[Exception], Agent[Any] | None]
"""Gives the agent to try in place of one that failed before its first reply."""


@dataclasses.dataclass(slots=True)
class Consultation:
    agent: Agent[Any]
    home: Home
    """The member's team and instructions. Its thread is the structure's."""
    path: str
    brief: Brief
    input_digest: str
    """Recorded with the member's input, so that a resumed run can tell if that has changed."""
    has_prompt: bool
    seconds: float | None = None
    retries: int = 0
    only_if_acted: bool = False
    recast: Recast | None = None


class _MemberLedger(Ledger):
    def __init__(self, branch: Run, agent: Agent[Any], caller: str, asked: Consultation) -> None:
        super().__init__(branch, agent, caller, asked.path, asked.path)
        self._input_digest = asked.input_digest

    @override
    def record(self, kind: StepKind, *args: Any, **data: Any) -> None:
        if kind == "input":
            data["input_digest"] = self._input_digest
        super().record(kind, *args, **data)


async def consult(run: Run, chain: tuple[str, ...], asked: Consultation) -> str:
    """Return the member's answer. A resumed run gets the recorded answer, or failure, again."""
    if end := find_end_step(run, asked.path):
        if end.error is None:
            return end.data["answer"]
        raise (MemberTimeout if end.data["late"] else RunError)(end.error)

    branch = _create_branch(run, chain, asked)
    agent, aside = asked.agent, branch.home.thread
    deadline = asyncio.timeout(asked.seconds)
    try:
        if asked.seconds is None or asked.seconds > 0:
            async with deadline:
                answer = await _answer(branch, chain, asked)
                await aside.flush()
                return answer
        raise TimeoutError
    except (Paused, *FATAL):
        raise
    except Exception as error:
        late = isinstance(error, TimeoutError) and (deadline.expired() or _no_time(asked))
        status = "unknown" if _list_running_threads(branch) else "failed"
        if late:
            branch.unstoppable.clear()  # or the run would wait for them after all
        failure = MemberTimeout(f"{agent.name} ran out of time.") if late else error
        if not isinstance(failure, AgentsException):
            failure = RunError(f"{agent.name} failed: {error!r}")
        logger.warning("%s failed to answer %s.", agent.name, chain[-1], exc_info=error)
        ending: dict[str, Any] = {
            "error": reason_for(failure) or repr(failure),
            "reason": describe_failure(agent.name, failure),
            "late": late,
            "attempt": run.attempt,
        }
        Ledger(branch, agent, chain[-1], asked.path, asked.path).record(
            "end", [], status=status, **ending
        )
        await aside.flush()
        if failure is error:
            raise
        raise failure from error
    finally:
        run.unstoppable += branch.unstoppable


def restore_invocation(run: Run, chain: tuple[str, ...], asked: Consultation) -> Invocation:
    """Return the member's invocation as the journal has it, without running or recording it."""
    return _create_invocation(_create_branch(run, chain, asked), chain, asked, asked.agent)


def _create_branch(run: Run, chain: tuple[str, ...], asked: Consultation) -> Run:
    aside = JournalThread(
        run, asked.path, parties(asked.agent.name, chain[-1]), asked.brief.items[:-1]
    )
    return run.branch(dataclasses.replace(asked.home, thread=aside), len(chain) + 1)


def _create_invocation(
    branch: Run, chain: tuple[str, ...], asked: Consultation, agent: Agent[Any]
) -> Invocation:
    ledger = _MemberLedger(branch, agent, chain[-1], asked)
    return Invocation(ledger, chain, asked.brief.instructions, asked.brief)


def find_end_step(run: Run, path: str) -> Step | None:
    """Return the step that ended the member at `path`, unless it is a failure being retried.

    An `unknown` one never is: the member would call a tool again that is still running.
    """
    end = next((step for step in reversed(run.journal.at(path)) if step.kind == "end"), None)
    is_retried = end and end.status == "failed" and end.data["attempt"] < run.attempt
    return None if is_retried else end


def describe_failure(name: str, error: Exception) -> str:
    """Return the text that users and models may read about `error`, raised by the member `name`.

    An exception's own text can quote a provider, a URL or a credential, so it is never included.
    """
    if isinstance(error, InputGuardrailTripwireTriggered):
        return reason_for(error)
    if isinstance(error, MemberTimeout):
        return f"{name} ran out of time."
    if isinstance(error, AgentLLMError):
        return f"The model call for {name} failed."
    return f"{name} failed."


def list_started_calls(run: Run, path: str) -> list[str]:
    """Return the tools and functions that have begun beneath `path`."""
    steps = run.journal.within(path)
    calls = (item for s in steps if s.kind == "model" for item in s.items if call_id_of(item))
    functions = (step.agent for step in steps if "calling" in step.data)
    return [*(call.get("name") or call["type"] for call in calls), *functions]


def _list_running_threads(branch: Run) -> list[asyncio.Future[Any]]:
    """Return the sync calls that were cancelled beneath `branch`, and have no result yet."""
    return [future for is_awaited, future in branch.unstoppable if is_awaited()]


async def _wait_for_threads(branch: Run) -> bool:
    """Return whether every cancelled sync call has ended, so that a retry cannot repeat it."""
    if futures := _list_running_threads(branch):
        await asyncio.wait(futures, timeout=STOP_GRACE_SECONDS)
    return not _list_running_threads(branch)


def _no_time(asked: Consultation) -> bool:
    return asked.seconds is not None and asked.seconds <= 0


async def _answer(branch: Run, chain: tuple[str, ...], asked: Consultation) -> str:
    agent = asked.agent
    retries = asked.retries if not isinstance(agent, CodedAgent) or agent.is_retryable else 0
    retried = sum("retry" in step.data for step in branch.journal.at(asked.path))
    branch.attempt += retried
    while True:
        invocation = _create_invocation(branch, chain, asked, agent)
        try:
            return await invocation.reply_to(asked.brief.items[-1])
        except (Paused, *FATAL):
            raise
        except Exception as error:
            if agent is asked.agent and asked.recast and (other := asked.recast(error)):
                agent = other
            elif (
                retried < retries
                and (list_started_calls(branch, asked.path) or not asked.only_if_acted)
                and await _wait_for_threads(branch)
            ):
                invocation.ledger.record("note", [], retry=True, error=reason_for(error))
                retried += 1
                branch.attempt += 1
            else:
                raise
