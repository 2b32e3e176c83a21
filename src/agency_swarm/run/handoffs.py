"""Record a handoff, and apply the filter that decides what its target sees."""

from typing import Any, cast

from agents import (
    Agent,
    Handoff,
    HandoffInputData,
    ItemHelpers,
    RunItem,
    ToolApprovalItem,
    UserError,
    nest_handoff_history,
)

from agency_swarm.blocking import settled
from agency_swarm.history.items import Item, as_input, message

from .ledger import Ledger


async def record_handoff(
    ledger: Ledger, handoff: Handoff[Any, Any], target: Agent[Any], output: Item, ctx: Any
) -> None:
    run, source = ledger.run, ledger.speaker
    flow = run.home.team.runtime_state(source).handoff_flows.get(handoff.tool_name)
    reminders: list[Item] = []
    if flow and flow.add_reminder:
        text = getattr(target, "handoff_reminder", None) or (
            f"The transfer is done. You are {target.name}; go on with the task."
        )
        reminders.append(message("system", text, "handoff_reminder"))
    ledger.record("handoff", [output, *reminders], [target], to=target.name)

    config = run.config
    input_filter = handoff.input_filter or config.handoff_input_filter
    nest = handoff.nest_handoff_history
    if input_filter or (config.nest_handoff_history if nest is None else nest):
        data = _handoff_data(ledger, len(reminders), ctx)
        if input_filter:
            filtered = await settled(input_filter(data))
        else:
            filtered = nest_handoff_history(data, history_mapper=config.handoff_history_mapper)
        if not isinstance(cast(object, filtered), HandoffInputData):
            raise UserError("A handoff's input_filter must return a HandoffInputData.")
        ledger.show_instead([*_items_of(filtered), *reminders])
    ledger.announce_speaker()


def _handoff_data(ledger: Ledger, reminders: int, ctx: Any) -> HandoffInputData:
    """Split what the model has seen as the SDK does: history, earlier turns, and this turn."""
    # Going back, each of these steps' items is one run item. All before them counts as history.
    *steps, _handoff = ledger.run.journal.at(ledger.path)
    count, this_turn = 1, 0
    while steps[-1].kind in ("model", "tool"):
        step = steps.pop()
        count += len(step.items)
        this_turn = this_turn or (count if step.kind == "model" else 0)
    made = ledger.new_items[-count:]
    history = ledger.conversation.items[: -reminders - sum(map(_is_stored, made))]
    return HandoffInputData(
        input_history=tuple(as_input(history)),
        pre_handoff_items=tuple(made[:-this_turn]),
        new_items=tuple(made[-this_turn:]),
        run_context=ctx,
    )


def _is_stored(item: RunItem) -> bool:
    return item.type != "mcp_list_tools_item"


def _items_of(data: HandoffInputData) -> list[Item]:
    history = data.input_history
    items = ItemHelpers.input_to_new_input_list(history if isinstance(history, str) else [*history])
    made: list[RunItem] = [*data.pre_handoff_items]
    made += data.new_items if data.input_items is None else data.input_items
    items += [item.to_input_item() for item in made if not isinstance(item, ToolApprovalItem)]
    return cast(list[Item], items)
