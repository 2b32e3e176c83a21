"""A support desk on SQLite. Each time you run this, it goes on with the same chat."""

import asyncio

from agency_swarm import Agency, Agent, RunContextWrapper, function_tool


@function_tool(needs_approval=True)
def refund(ctx: RunContextWrapper, order_id: int) -> str:
    """Refund an order."""
    return f"Order {order_id} is refunded to {ctx.context.user}."


agency = Agency(Agent(name="Billing", tools=[refund]), store="sqlite:///desk.db")


async def main():
    await agency.thread("orders", user="alice").get_response("Refund order 7.")

    # This part could run in another process, hours later.
    for request in await agency.approvals():
        if input(f"Allow {request.tool}({request.arguments}) for {request.user}? [y/N] ") == "y":
            result = await agency.resume(request.run_id, approve=[request.call_id], by="you")
        else:
            result = await agency.resume(request.run_id, reject=[request.call_id], by="you")
        print(result.final_output)

    for user, usage in (await agency.usage_report("user")).items():
        print(f"{user} has used {usage['total_tokens']} tokens so far.")


asyncio.run(main())
