"""Apply `tool_use_behavior` to results that were recorded before a run was resumed."""

from collections.abc import Sequence
from typing import Any

from agents import (
    AgentsException,
    FunctionTool,
    FunctionToolResult,
    RunContextWrapper,
    Tool,
    ToolCallOutputItem,
    ToolsToFinalOutputResult,
)

from agency_swarm.blocking import settled

from .ledger import Ledger


class FinalToolOutput(AgentsException):
    """Ends a call of the Runner, which has not seen the result that is the final output."""

    def __init__(self, output: Any) -> None:
        super().__init__()
        self.output = output


async def check_recorded_results(
    ledger: Ledger, ctx: RunContextWrapper[Any], tools: Sequence[Tool]
) -> None:
    """Raise FinalToolOutput if the results of the latest reply end the agent's turn."""
    behavior = ledger.speaker.tool_use_behavior
    if behavior == "run_llm_again" or not (results := _list_latest_results(ledger, tools)):
        return
    if callable(behavior):
        decision: ToolsToFinalOutputResult = await settled(behavior(ctx, results))
        if decision.is_final_output:
            raise FinalToolOutput(decision.final_output)
        return
    for result in results:
        names = {result.tool.name, result.tool.qualified_name}
        if isinstance(behavior, str) or names.intersection(behavior["stop_at_tool_names"]):
            raise FinalToolOutput(result.output)


def _list_latest_results(ledger: Ledger, tools: Sequence[Tool]) -> list[FunctionToolResult]:
    steps = ledger.run.journal.at(ledger.path)
    if steps[-1].kind != "tool":
        return []
    calls = next(step for step in reversed(steps) if step.kind == "model").items
    functions = {tool.name: tool for tool in tools if isinstance(tool, FunctionTool)}
    outputs = {i.call_id: i for i in ledger.new_items if isinstance(i, ToolCallOutputItem)}
    return [
        FunctionToolResult(functions[call["name"]], item.output, item)
        for call in calls
        if call.get("name") in functions and (item := outputs.get(call.get("call_id")))
    ]
