"""Find the user's hooks, so that nothing is prepared for those that do nothing."""

from collections.abc import Sequence
from typing import Any

from agents import Agent
from agents.lifecycle import AgentHooksBase, RunHooksBase

_ON_AGENT = {"on_agent_start": "on_start", "on_agent_end": "on_end"}


def hooks_named(
    name: str, run_hooks: Sequence[RunHooksBase[Any, Any]], agent: Agent[Any]
) -> list[Any]:
    """Return the run's hooks of that name and then the agent's, where they are overridden."""
    if not run_hooks and agent.hooks is None:
        return []
    return [
        *(hook for hooks in run_hooks for hook in overridden(hooks, name)),
        *overridden(agent.hooks, _ON_AGENT.get(name, name)),
    ]


def overridden(hooks: object, name: str) -> list[Any]:
    hook = getattr(hooks, name, None)
    stock = (getattr(RunHooksBase, name, None), getattr(AgentHooksBase, name, None))
    return [] if hook is None or getattr(hook, "__func__", hook) in stock else [hook]
