"""What a model is told, besides the conversation."""

from typing import TYPE_CHECKING, Any

from agents import RunContextWrapper

from agency_swarm.definition import options_of
from agency_swarm.reminders import EveryNToolCalls

from .ledger import Ledger
from .scenes import added_instructions

if TYPE_CHECKING:
    from agency_swarm.abilities import Scene


async def instructions_for(
    ledger: Ledger, ctx: RunContextWrapper[Any], scene: Scene | None, additional: str | None
) -> str | None:
    shared = ledger.run.home.shared_instructions
    own = await ledger.speaker.get_system_prompt(ctx)
    standing = "\n\n".join(
        filter(None, (shared, own, *(added_instructions(scene) if scene else ())))
    )
    return ("\n\n---\n\n" if shared else "\n\n").join(filter(None, (standing, additional))) or None


def due_reminders(ledger: Ledger, ctx: RunContextWrapper[Any]) -> list[str]:
    agent = ledger.speaker
    if not (reminders := options_of(agent).system_reminders):
        return []
    now, before = ledger.tool_calls[agent.name], ledger.tool_calls_at_last_reply.get(agent.name, 0)
    from_user = (
        ledger.replies == 0
        and (ledger.caller is None or ledger.is_member)
        and any(item.get("role") == "user" for item in ledger.items)
    )
    texts = [
        each.render(ctx, agent)
        for each in reminders
        if (now // each.n > before // each.n if isinstance(each, EveryNToolCalls) else from_user)
    ]
    return [text for text in texts if text.strip()]
