import agents

from agency_swarm import Agency, Agent
from workloads import INSTRUCTIONS, MODEL

agents.set_trace_processors([])


async def build(workload, url, stack):
    worker = Agent(name="Math0", instructions=INSTRUCTIONS, model=MODEL, tools=workload.functions())
    lead = Agent(name="Lead", instructions=INSTRUCTIONS, model=MODEL)
    agency = (
        Agency(lead, communication_flows=[lead > worker], store=url)
        if workload.delegates
        else Agency(worker, store=url)
    )
    await agency.threads()
    stack.callback(agency.store.database.close)

    async def turn(thread):
        return (await agency.thread(thread).get_response(workload.message)).final_output

    return turn
