"""How much a run may use."""

import asyncio
import dataclasses
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any

from agents import UserError

from agency_swarm.exceptions import LimitExceeded
from agency_swarm.keywords import is_number
from agency_swarm.usage import Meter


class _Default(int):
    """A cap that nobody chose, which yields to one that somebody did."""


@dataclass(frozen=True)
class Limits:
    """Caps on a run and everything beneath it. None lifts a cap.

    A call starts only if its estimated input fits within the caps on tokens and cost. Its output
    is known only afterwards, so a run can pass those caps by the output of its last calls.
    """

    model_calls: int | None = _Default(250)
    depth: int | None = _Default(8)
    """How many delegations deep a message may go."""
    cost_usd: float | None = None
    total_tokens: int | None = None
    seconds: float | None = None
    """Time spent working. Waiting for an approval or an earlier turn does not count."""
    thread_cost_usd: float | None = None
    """The cost of all turns on the thread together."""

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if value is not None and not (is_number(value) and value >= 0):
                raise ValueError(f"Limits.{name} must be None or at least 0, not {value!r}.")

    def chosen(self) -> dict[str, float | None]:
        return {name: cap for name, cap in vars(self).items() if type(cap) is not _Default}


DEFAULT_LIMITS = Limits()


def beside(limits: Limits | None, other: Limits | None) -> Limits | None:
    """Return `limits` without those of its default caps that `other` sets or lifts."""
    if limits is None or other is None:
        return limits
    defaults = [name for name, value in vars(limits).items() if type(value) is _Default]
    chosen = [name for name in defaults if type(getattr(other, name)) is not _Default]
    return dataclasses.replace(limits, **dict.fromkeys(chosen))


def checked_limits(limits: object) -> Limits | None:
    if limits is None or isinstance(limits, Limits):
        return limits
    raise TypeError(f"limits must be a Limits(...), not {type(limits).__name__}.")


@dataclass(eq=False, slots=True)
class Reservation:
    """The estimated input of a model call that is in progress."""

    tokens: int
    cost: float
    # Not asyncio's, because a sync tool can start a run on another event loop.
    released: Future[None] = field(default_factory=Future[None])


@dataclass(slots=True)
class Budget:
    """One `Limits`, and what has been used against it."""

    limits: Limits
    run: Meter
    thread: Meter
    depth: int
    """The length of the chain of agents at which it was set."""
    calls: int = 0
    is_guard: bool = False
    """Its caps are defaults, which each member of a structure gets afresh."""
    reservations: list[Reservation] = field(default_factory=list[Reservation])

    def check_depth(self, chain: Sequence[str]) -> None:
        if self.limits.depth is not None and len(chain) - self.depth > self.limits.depth:
            raise LimitExceeded("depth", self.limits.depth, chain)

    def start_call(self, chain: Sequence[str]) -> None:
        # Counted as it starts, so that parallel delegates cannot pass the cap together.
        if self.limits.model_calls is not None and self.calls >= self.limits.model_calls:
            raise LimitExceeded("model_calls", self.limits.model_calls, chain)
        self.check_spending(chain, more=True)
        self.calls += 1

    def check_spending(self, chain: Sequence[str], *, more: bool) -> None:
        """Raise if a cap has been passed, or has been reached and `more` is about to be spent."""
        for name, cap, used in self._get_spending():
            if cap is not None and (used > cap or (more and used == cap)):
                raise LimitExceeded(name, cap, chain)

    def find_exceeded_cap(self, reservations: Sequence[Reservation]) -> tuple[str, float] | None:
        """Return the name and value of a cap that `reservations` would pass if they were spent."""
        tokens, cost = sum(r.tokens for r in reservations), sum(r.cost for r in reservations)
        for name, cap, used in self._get_spending():
            if cap is not None and used + (tokens if name == "total_tokens" else cost) > cap:
                return name, cap
        return None

    def _get_spending(self) -> tuple[tuple[str, float | None, float], ...]:
        limits = self.limits
        return (
            ("cost_usd", limits.cost_usd, self.run.known_cost),
            ("total_tokens", limits.total_tokens, self.run.total_tokens),
            ("thread_cost_usd", limits.thread_cost_usd, self.thread.known_cost),
        )

    @property
    def caps_spending(self) -> bool:
        return self.caps_cost or self.limits.total_tokens is not None

    @property
    def caps_cost(self) -> bool:
        return self.limits.cost_usd is not None or self.limits.thread_cost_usd is not None


async def reserve(
    budgets: Sequence[Budget], reservation: Reservation, chain: Sequence[str]
) -> None:
    """Add `reservation` to every budget, or raise LimitExceeded if it does not fit on its own.

    One that fits only without the others waits for them, since they may cost less than estimated.
    """
    while True:
        blocking: Reservation | None = None
        for budget in budgets:
            if exceeded := budget.find_exceeded_cap([reservation]):
                raise LimitExceeded(*exceeded, chain)
            others = budget.reservations.copy()
            if others and budget.find_exceeded_cap([reservation, *others]):
                blocking = others[0]
        if blocking is None:
            break
        await asyncio.shield(asyncio.wrap_future(blocking.released))
    for budget in budgets:
        budget.reservations.append(reservation)


def release(budgets: Sequence[Budget], reservation: Reservation) -> None:
    for budget in budgets:
        budget.reservations.remove(reservation)
    reservation.released.set_result(None)


def budgets_for(limits: Limits, run: Meter, thread: Meter, depth: int) -> list[Budget]:
    """Return a budget for the caps that were chosen, and one for those left at their defaults."""
    guard = Budget(limits, run, thread, depth, is_guard=True)
    if limits is DEFAULT_LIMITS:
        return [guard]
    chosen = limits.chosen()
    guard.limits = dataclasses.replace(limits, **dict.fromkeys(chosen))
    own: Any = {"model_calls": None, "depth": None} | chosen
    return [guard, Budget(Limits(**own), run, thread, depth)]


class UnpricedModelError(UserError):
    """A cost limit was set on a run that uses a model with no known price."""
