"""`Structure`: members, and code that says who is asked what."""

import asyncio
import uuid
import weakref
from collections import Counter
from collections.abc import Iterable, Sequence
from contextvars import ContextVar
from typing import Any, ClassVar, TypedDict, Unpack, cast

from agents import Agent as SDKAgent, InputGuardrail, Model, OutputGuardrail

from agency_swarm.agent import Agent
from agency_swarm.coded import CodedAgent
from agency_swarm.exceptions import LimitExceeded, RunError
from agency_swarm.keywords import at_least, reject_unknown
from agency_swarm.run.approvals import Paused
from agency_swarm.run.invocation import FATAL, Invocation, as_text, reason_for
from agency_swarm.run.limits import Limits, checked_limits
from agency_swarm.run.members import describe_failure
from agency_swarm.run.request import Home
from agency_swarm.run.runnable import Runnable
from agency_swarm.team import Team
from agency_swarm.telemetry import capture_init

from .dry_run import validate_recorded_steps
from .stage import Stage
from .transcript import FORMATS, Answers

ModelChoice = str | Model | None
Members = Sequence[Any]
"""Agents, agencies, structures, functions, and anything else that has `run` or `arun`."""

_MOST_WORKERS = 32

_reports = ContextVar[weakref.WeakKeyDictionary["Structure", dict[str, Any]]]("reports")


class Common(TypedDict, total=False):
    name: str | None
    description: str | None
    output_type: str | None
    max_loops: int
    max_workers: int | None
    limits: Limits | None
    autosave: bool
    input_guardrails: list[InputGuardrail[Any]]
    output_guardrails: list[OutputGuardrail[Any]]


class Structure(CodedAgent, Runnable):
    """Subclass it and write `conduct`. It can then stand wherever an agent can."""

    default_output: ClassVar[str | None] = None
    fewest_members: ClassVar[int] = 1
    reports: ClassVar[bool] = False
    """Whether `conduct` fills `stage.report`."""
    validates_prompts: ClassVar[bool] = True
    """Whether a changed prompt invalidates a recorded step. False where prompts list the team."""

    def __init__(self, agents: Members = (), **options: Unpack[Common]) -> None:
        from .adapters import as_agent

        kind = type(self).__name__
        if options.keys() - Common.__annotations__.keys():
            reject_unknown(
                kind, options, ["agents", *options_of_kind(type(self)), *Common.__annotations__]
            )
        guardrails = {key: value for key, value in options.items() if key.endswith("guardrails")}
        super().__init__(options.get("name") or kind, options.get("description"), **guardrails)
        if not isinstance(agents, list | tuple):
            raise TypeError(f"{kind}'s agents are a list, not {type(agents).__name__}.")
        self.id = f"{kind}-{uuid.uuid4().hex}"
        self.agents = [as_agent(each) for each in cast(Members, agents)]
        self._helpers: list[SDKAgent[Any]] = []
        self._check_members()
        output = options.get("output_type") or self.default_output
        if output is not None and output not in FORMATS:
            raise ValueError(f"output_type {output!r} is not one of: {', '.join(FORMATS)}.")
        self.output_format = output
        """The `output_type` option. To the SDK, an attribute of that name is a class."""
        self.max_loops = at_least(1, "max_loops", options.get("max_loops", 1))
        workers = at_least(1, "max_workers", options.get("max_workers"), or_none=True)
        self.max_workers = workers or min(len(self.agents) or _MOST_WORKERS, _MOST_WORKERS)
        self.limits = checked_limits(options.get("limits"))
        self._latest_report: dict[str, Any] = {}
        if options.get("autosave"):
            from agency_swarm.abilities.autosave import Autosave

            self.abilities = [Autosave()]
        capture_init(self)

    async def conduct(self, stage: Stage) -> Any:
        """Do the work, and return the answer that a chat, a caller or an outer structure gets."""
        raise NotImplementedError(f"{type(self).__name__} needs `async def conduct(self, stage)`.")

    def result(self, stage: Stage, answer: Any) -> Any:
        """Return what `run` gives its caller."""
        if self.output_format is None:
            return answer
        return FORMATS[self.output_format](stage.transcript, answer)

    def helper(
        self, name: str, instructions: str, model: ModelChoice, given: object = None, **more: Any
    ) -> SDKAgent[Any]:
        """Return a director, judge or the like: the one `given`, or a new one."""
        from .adapters import as_agent

        if given is None:
            taken = {agent.name for agent in self.cast()}
            while name in taken:
                name += "'"
            given = Agent(name, instructions=instructions, model=model, **more)
        self._helpers.append(agent := as_agent(given))
        self._check_members()
        return agent

    @property
    def last_report(self) -> dict[str, Any]:
        """That of the last run begun by this task or thread, or if it began none, the latest."""
        reports = _reports.get(None)
        return self._latest_report if reports is None else reports.get(self, self._latest_report)

    def cast(self) -> Iterable[SDKAgent[Any]]:
        return [*self.agents, *self._helpers]

    async def perform(self, invocation: Invocation) -> Any:
        ledger = invocation.ledger
        if ledger.resumed and not ledger.is_member:
            await validate_recorded_steps(self, invocation)
        stage = Stage(self, invocation)
        self._remember(stage.report)
        seconds = self.limits and self.limits.seconds
        used_seconds = ledger.get_working_seconds() if ledger.resumed else 0
        deadline = asyncio.timeout(None if seconds is None else seconds - used_seconds)
        try:
            async with deadline:
                answer = await stage.play()
        except (Paused, *FATAL):
            raise
        except Exception as error:
            if seconds is not None and deadline.expired():
                raise LimitExceeded("seconds", seconds, invocation.progress.full_chain) from None
            if ledger.path and not ledger.is_member:
                # The text of a delegate's error goes into its caller's prompt.
                ledger.record("note", [], error=reason_for(error) or repr(error))
                raise RunError(describe_failure(self.name, error)) from error
            raise
        finally:
            self._latest_report = stage.report
        text = str(answer) if isinstance(answer, Answers) else as_text(answer)
        # A process can die between saving the answer and ending the run.
        if text and ledger.items[-1].get("role") != "assistant":
            ledger.say(text)
        if ledger.path:
            return text
        ledger.record("note", [], said=text)
        return self.result(stage, answer)

    def _fresh_home(self) -> Home:
        home = Home(Team([self]), entry_point=self)
        self._remember(home.report)  # here, since a sync or streamed run has a context of its own
        return home

    def _remember(self, report: dict[str, Any]) -> None:
        if self.reports:
            _reports.set(weakref.WeakKeyDictionary({**_reports.get({}), self: report}))

    def _check_members(self) -> None:
        kind = type(self).__name__
        if len(self.agents) < self.fewest_members:
            raise ValueError(f"{kind} needs at least {self.fewest_members} in agents=[...].")
        helpers = [each for each in self._helpers if not any(each is a for a in self.agents)]
        for name, count in Counter(agent.name for agent in (*self.agents, *helpers)).items():
            if count > 1:
                raise ValueError(f"Two of {kind}'s members are named {name!r}. Rename one.")

    def _run_once(self) -> None:
        if self.max_loops != 1:
            raise ValueError(f"{type(self).__name__} has no loops. Leave max_loops out.")


def options_of_kind(kind: type) -> list[str]:
    """Return a structure's options, apart from those that all have."""
    defaults = (getattr(vars(each).get("__init__"), "__kwdefaults__", None) for each in kind.mro())
    return [name for options in defaults for name in options or ()]
