"""Structured output from the default model, with examples, reasoning and hooks."""

from pydantic import BaseModel

from agency_swarm import Agency, Agent, ModelSettings, Reasoning, RunHooks


class Ticket(BaseModel):
    subject: str
    urgent: bool


class Log(RunHooks):
    def __init__(self):
        self.lines = []

    async def on_agent_start(self, context, agent):
        self.lines.append(f"start {agent.name}")

    async def on_agent_end(self, context, agent, output):
        self.lines.append(f"end {agent.name}")


def build(**options):
    clerk = Agent(name="Clerk", instructions="Write a ticket.", output_type=Ticket)
    settings = ModelSettings(reasoning=Reasoning(effort="high"), max_tokens=500, store=False)
    judge = Agent(name="Judge", instructions="Rule.", model="gpt-5.4", model_settings=settings)
    return Agency(judge, clerk, communication_flows=[judge > clerk], **options)


async def main(agency):
    example = [
        {"role": "user", "content": "The lid is scratched."},
        {"role": "assistant", "content": '{"subject": "Lid", "urgent": false}'},
    ]
    log = Log()
    ticket = await agency.get_response(
        [*example, {"role": "user", "content": "It leaks."}], "Clerk"
    )
    ruling = await agency.get_response("Is a fire urgent?", hooks_override=log)
    return [ticket, isinstance(ticket.final_output, Ticket), ruling, {"hooks": log.lines}]


def replies(t):
    return [
        Ticket(subject="Leak", urgent=True),
        [t.reasoning("Ask the clerk."), t.delegate("Clerk", "A fire.")],
        Ticket(subject="Fire", urgent=True),
        "It is.",
    ]
