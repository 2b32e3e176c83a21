"""The events of a stream with a delegation and a tool call."""

from agency_swarm import Agency, Agent, function_tool

ADDED = ("agent", "callerAgent", "agent_run_id", "parent_run_id", "call_id", "item_id")


@function_tool
def track(order_id: int) -> str:
    """Find an order."""
    return "Leeds"


def build(**options):
    desk = Agent(name="Desk", instructions="Help.", model="gpt-4.1")
    depot = Agent(name="Depot", instructions="Track.", model="gpt-4.1", tools=[track])
    return Agency(desk, communication_flows=[desk > depot], **options)


def summary_of(event):
    summary = {"type": event.type} | {name: getattr(event, name, None) for name in ADDED}
    if event.type == "raw_response_event":
        return summary | {"name": event.data.type, "delta": getattr(event.data, "delta", None)}
    if event.type == "run_item_stream_event":
        return summary | {"name": event.name, "item": event.item.type}
    return summary | {"name": event.new_agent.name}


async def main(agency):
    stream = agency.get_response_stream("Where is order 7?")
    events = [summary_of(event) async for event in stream]
    return [{"events": events}, await stream.wait_final_result(), stream.final_output]


def replies(t):
    return [t.delegate("Depot", "Order 7?"), t.call("track", order_id=7), "Leeds.", "In Leeds."]
