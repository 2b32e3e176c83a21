"""Carry a paused run to another process."""

import copy
from collections.abc import Callable, Mapping
from typing import Any, cast

from agents import Agent

from .agency import Agency
from .run.request import Home
from .run.state import RunState, parse_pause
from .team import team_of


def run_state_to_json(
    state: RunState,
    *,
    context_serializer: Callable[[Any], Mapping[str, Any]] | None = None,
    strict_context: bool = False,
) -> dict[str, Any]:
    """Return a paused run as a JSON-ready dict. It holds the whole chat: keep it on the server.

    Context values that JSON cannot hold are left out with a warning, or with `strict_context`
    raise a ValueError.
    """
    if not isinstance(cast(object, state), RunState):
        raise TypeError(
            "run_state_to_json takes result.to_state() of a run by an Agency, an Agent or "
            f"agency_swarm.Runner, not {type(state).__module__}.{type(state).__name__}."
        )
    return state.to_json(context_serializer=context_serializer, strict_context=strict_context)


async def run_state_from_json(
    agent_or_agency: Agent[Any] | Agency,
    data: dict[str, Any],
    *,
    context_override: Any = None,
    context_deserializer: Callable[[Mapping[str, Any]], Any] | None = None,
) -> RunState:
    """Return the paused run in `data`, bound to the agency or agent that is to finish it."""
    pause = parse_pause(data)
    if isinstance(agent_or_agency, Agency):
        home = agent_or_agency.home_at(pause.address)
    else:
        home = Home(team_of(agent_or_agency))
    context = context_override
    if context is None:
        context = copy.deepcopy(data.get("context"))
        context = context_deserializer(context or {}) if context_deserializer else context
    state = RunState(pause, home, context)
    state.check_agents(home)
    return state
