"""A delegate's refund waits for you, in a form that could wait in a database."""

import asyncio
import json

from agency_swarm import Agency, Agent, function_tool, run_state_from_json, run_state_to_json


@function_tool(needs_approval=True)
def refund(order_id: int) -> str:
    """Refund an order in full."""
    return f"Order {order_id} is refunded."


triage = Agent(name="Triage", instructions="Ask Billing to make refunds.")
billing = Agent(name="Billing", description="Makes refunds.", tools=[refund])
agency = Agency(triage, communication_flows=[triage > billing])


async def main():
    result = await agency.get_response("Order 7 arrived broken. Please refund it.")
    while result.interruptions:
        saved = json.dumps(run_state_to_json(result.to_state()))

        state = await run_state_from_json(agency, json.loads(saved))
        for item in state.get_interruptions():
            if input(f"Allow {item.name} {item.arguments}? [y/n] ") == "y":
                state.approve(item)
            else:
                state.reject(item, rejection_message="A supervisor declined.")
        result = await agency.get_response(state)
    print(result.final_output)


asyncio.run(main())
