"""Show the end of a saved chat as it looked when it happened."""

from collections import defaultdict

from agency_swarm.history.items import RETAINED, Item, answered_id_of, call_id_of
from agency_swarm.integrations.narrator import is_call, text_of
from agency_swarm.run.events import Origin

from .entries import remark, user_message
from .transcript import Transcript

_TURNS_SHOWN = 10


def replay(items: list[Item], transcript: Transcript, waiting: bool) -> None:
    # Agency Swarm 1.11 stores a delegate's items before the call that led to them.
    beneath = defaultdict[str | None, list[Item]](list)
    for item in items:
        parent = item.get("callerAgent") and (item.get("parent_run_id") or "unknown")
        if item.get("message_origin") != RETAINED:
            beneath[parent].append(item)
    own = beneath.pop(None, [])
    turns = [index for index, item in enumerate(own) if item.get("role") == "user"]
    if (hidden := len(turns) - _TURNS_SHOWN) > 0:
        transcript.add(remark(f"Not shown: the first {hidden:,} of {len(turns):,} turns."))
        own = own[turns[hidden] :]

    def show(item: Item, parent: str | None) -> None:
        agent, caller = item.get("agent") or "Assistant", item.get("callerAgent")
        at = Origin(agent=agent, callerAgent=caller, agent_run_id="", parent_run_id=parent)
        if item.get("role") == "user" and parent is None:
            transcript.add(user_message(text_of(item) or "(an attachment)"))
        elif item.get("role") == "assistant" and (text := text_of(item)):
            transcript.text_began(at)
            transcript.text(at, text)
            transcript.text_ended(at)
        elif is_call(item):
            transcript.called(at, item)
            for each in beneath.pop(call_id_of(item), []):
                show(each, call_id_of(item))
        elif answered_id_of(item):
            transcript.answered(at, item)
        elif item.get("type") == "compaction" or item.get("message_origin") == "thread_summary":
            transcript.add(remark("The chat was compacted here."))

    for item in own:
        show(item, None)
    transcript.settle(waiting)
