"""Handoffs with a reminder and without, and the user turning to another agent afterwards."""

from agency_swarm import Agency, Agent, Handoff


class Quietly(Handoff):
    add_reminder = False


def build(**options):
    triage = Agent(name="Triage", description="Sorts.", instructions="Sort.", model="gpt-4.1")
    billing = Agent(
        name="Billing Desk",
        description="Knows invoices.",
        instructions="Bill.",
        model="gpt-4.1",
        handoff_reminder="You have the customer now.",
    )
    legal = Agent(name="Legal", description="Knows terms.", instructions="Warn.", model="gpt-4.1")
    flows = [(triage, billing, Handoff), (triage, legal, Quietly)]
    return Agency(triage, communication_flows=flows, shared_instructions="Be kind.", **options)


async def main(agency):
    return [
        await agency.get_response("My invoice is wrong."),
        await agency.get_response("What are the terms?"),
    ]


def replies(t):
    return [t.transfer("Billing Desk"), "I have corrected it.", t.transfer("Legal"), "Thirty days."]
