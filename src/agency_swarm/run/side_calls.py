"""Count a call that a tool or guardrail makes to a model of its own in the run around it."""

from collections.abc import Callable

from agents import Usage

from .invocation import current_invocation


def side_call(model: str) -> Callable[[Usage], None]:
    """Raise if the run's limits allow no further call, and return what charges for this one."""
    if (invocation := current_invocation()) is None:
        return lambda _: None
    run, agent = invocation.run, invocation.ledger.speaker
    run.start_call(model, invocation.progress.full_chain)
    return lambda usage: run.charge(agent, model, usage)
