"""Before a resumed agent's open calls run, check that it still has the tools that were called."""

from collections.abc import Sequence

from agents import FunctionTool, Tool
from agents.tool import get_function_tool_origin

from agency_swarm.exceptions import DefinitionChangedError
from agency_swarm.records import MEMBER
from agency_swarm.tools.agent_tool import get_agent_tool_options

from .approvals import Pending
from .ledger import Ledger


def check_open_calls(ledger: Ledger, tools: Sequence[Tool]) -> None:
    """Raise DefinitionChangedError if an approved or half-finished call has lost its tool."""
    run = ledger.run
    for call_id, call in ledger.open_calls.items():
        if call["type"] != "function_call":
            continue
        key = f"{ledger.path}/{call_id}"
        named = [t for t in tools if isinstance(t, FunctionTool) and t.name == call["name"]]
        if inner_steps := run.journal.at(key + MEMBER):
            _check_agent_tool(call["name"], inner_steps[0].agent, named)
        pending, verdict = run.decisions.calls.get(key, (None, None))
        # A call that may have started gets the outcome `unknown`, for which it needs no tool.
        if pending and verdict and verdict.approved and call_id not in run.options.in_flight:
            _check_approved_tool(pending, named)


def _check_agent_tool(tool_name: str, agent_name: str, tools: Sequence[FunctionTool]) -> None:
    all_options = filter(None, map(get_agent_tool_options, tools))
    if all(options.agent.name != agent_name for options in all_options):
        raise DefinitionChangedError(
            f"The agent {agent_name!r} had started as the tool {tool_name}, which is gone or is "
            "no longer that agent. Resume the run with the earlier code, or cancel it."
        )


def _check_approved_tool(pending: Pending, tools: Sequence[FunctionTool]) -> None:
    # While an MCP server is down, another server's tool can have the same name.
    servers = [o.mcp_server_name if (o := get_function_tool_origin(t)) else None for t in tools]
    if not tools or (pending.mcp_server and pending.mcp_server not in servers):
        source = f" of the MCP server {pending.mcp_server!r}" if pending.mcp_server else ""
        raise DefinitionChangedError(
            f"The approved call needs the tool {pending.tool_name}{source}, which {pending.agent} "
            "does not have now. Approve it again when it is back, or reject it."
        )
