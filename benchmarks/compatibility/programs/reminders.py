"""Reminders after each user message and after every second tool call."""

from agency_swarm import AfterEveryUserMessage, Agency, Agent, EveryNToolCalls, function_tool


@function_tool
def search(query: str) -> str:
    """Search the archive."""
    return f"Nothing on {query}."


def build(**options):
    reminders = [
        "Reminder: cite your sources.",
        AfterEveryUserMessage(lambda ctx, agent: f"Reminder: you are {agent.name}."),
        EveryNToolCalls(2, "Reminder: sum up."),
    ]
    reader = Agent(
        name="Reader",
        instructions="Research.",
        model="gpt-4.1",
        tools=[search],
        system_reminders=reminders,
    )
    return Agency(reader, **options)


async def main(agency):
    return [await agency.get_response("Look up tea."), await agency.get_response("Thanks.")]


def replies(t):
    searches = [t.call("search", query=query) for query in ("tea", "oolong", "matcha")]
    return [*searches, "I found nothing.", "You are welcome."]
