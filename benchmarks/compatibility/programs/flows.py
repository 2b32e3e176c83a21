"""A chain of delegations, shared and additional instructions, and a custom `SendMessage`."""

from pydantic import Field

from agency_swarm import Agency, Agent, SendMessage, function_tool


class SendWithPriority(SendMessage):
    """Ask a colleague, and say how urgent it is."""

    tool_name = "send_message_with_priority"
    priority: str = Field(description="low or high")


@function_tool
def add(a: int, b: int) -> int:
    """Add two whole numbers."""
    return a + b


def build(**options):
    lead = Agent(name="Lead", instructions="Lead.", model="gpt-4.1")
    analyst = Agent(name="Analyst", description="Analyses.", instructions="Think.", model="gpt-4.1")
    maths = Agent(name="Maths Desk", description="Adds.", model="gpt-4.1", tools=[add])
    flows = [lead > analyst, (analyst, maths, SendWithPriority)]
    return Agency(lead, communication_flows=flows, shared_instructions="Be brief.", **options)


async def main(agency):
    return [
        await agency.get_response("Add 2 and 3.", additional_instructions="Use words."),
        await agency.get_response("Ask again."),
        await agency.get_response("Who are you?", recipient_agent="Analyst"),
    ]


def replies(t):
    urgently = {"recipient_agent": "Maths Desk", "additional_instructions": "", "priority": "high"}
    return [
        t.delegate("Analyst", "What is 2 + 3?", "Show your work."),
        t.call("send_message_with_priority", message="2 + 3?", **urgently),
        t.call("add", a=2, b=3),
        "5",
        "It is 5.",
        "Five.",
        t.delegate("analyst", "Are you sure?"),
        "Yes.",
        "Still five.",
        "The analyst.",
    ]
