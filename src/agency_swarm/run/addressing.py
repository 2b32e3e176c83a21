"""Whom a user's message goes to, after the handoffs of earlier turns."""

from collections.abc import Sequence
from typing import Any

from agents import Agent

from agency_swarm.history.items import RETAINED, Item, handoff_target_of, message
from agency_swarm.tools.handoff import description_of

from .request import Home

_REMINDERS = ("handoff_reminder", "recipient_reminder")


def default_recipient(home: Home) -> Agent[Any]:
    if home.entry_point is None:
        raise ValueError(
            "This agency has no entry point. Pass one, as in Agency(agent, ...), or set "
            f"recipient_agent to one of: {', '.join(home.team.agents)}."
        )
    return (_sticky_target(home) if home.team.sticky_flows else None) or home.entry_point


def get_bypassed_entry_point(home: Home, recipient: Agent[Any]) -> Agent[Any] | None:
    """Return the entry point if a sticky handoff sends the user's message to `recipient`."""
    is_redirected = home.team.sticky_flows and _sticky_target(home) is recipient
    return home.entry_point if is_redirected and home.entry_point is not recipient else None


def _sticky_target(home: Home) -> Agent[Any] | None:
    """Return the agent that has had the conversation since a sticky handoff to it.

    It is read from the history, so it holds after a reload and in another process.
    """
    team = home.team
    items = _without_overtaken_runs(home.thread.record.conversation(None).items)
    holder: str | None = None
    for item in reversed(items):
        if not (author := item.get("agent")):
            continue
        if target := handoff_target_of(item):
            return team.agents.get(target) if (author, target) in team.sticky_flows else None
        if author != (holder := holder or author):
            return None
    # The client dropped what came before a compaction, the handoff with it.
    compacted = items and (
        items[0].get("type") == "compaction" or items[0].get("message_origin") == RETAINED
    )
    kept = compacted and any(target == holder for _, target in team.sticky_flows)
    return team.agents.get(holder or "") if kept else None


def _without_overtaken_runs(items: Sequence[Item]) -> list[Item]:
    """Leave out what a run added after later turns, which does not change whom the user is with."""
    overtaken_ids: set[object] = set()
    current: list[Item] = []
    for item in items:
        if "deferred_call" in item:
            overtaken_ids.add(item.get("agent_run_id"))
        if not overtaken_ids or item.get("agent_run_id") not in overtaken_ids:
            current.append(item)
    return current


def recipient_reminder(items: Sequence[Item], recipient: Agent[Any]) -> list[Item]:
    """Return what corrects the previous turn's reminder, if that named another agent."""
    speaker = next((item["agent"] for item in reversed(items) if item.get("agent")), None)
    if speaker in (None, recipient.name):
        return []
    reached_message = False
    for item in reversed(items):
        if item.get("message_origin") in _REMINDERS:
            about = f" ({description})" if (description := description_of(recipient)) else ""
            text = f"The user is now writing to {recipient.name}{about}. That is you."
            return [message("system", text, "recipient_reminder")]
        if item.get("role") == "user":
            reached_message = True
        elif reached_message:
            break
    return []
