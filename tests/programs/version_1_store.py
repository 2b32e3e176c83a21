"""The agency behind tests/data/store_1_*.sql, and the program that wrote them.

With commit 827224a on PYTHONPATH, `python version_1_store.py URL` fills an empty database.
"""

import asyncio
import os
import subprocess
import sys

from agency_swarm import (
    Agency,
    Agent,
    GraphWorkflow,
    GuardrailFunctionOutput,
    RunContextWrapper,
    function_tool,
    input_guardrail,
)
from agency_swarm.testing import Script, call, delegate, http_error

SECRET = "role billing_rw is locked"


def query_ledger(text):
    raise RuntimeError(SECRET)


def build_agency(url, name="desk", calls=None, crashes=False):
    calls = [] if calls is None else calls

    @function_tool(needs_approval=True)
    def refund(amount: int) -> str:
        """Refund an amount."""
        calls.append(f"refund {amount}")
        return f"Refunded {amount}."

    @function_tool
    async def set_coupon(ctx: RunContextWrapper) -> str:
        """Set a coupon."""
        calls.append("set_coupon")
        ctx.context.set("coupon", "coupon-1")
        return "Set."

    @function_tool
    async def ship() -> str:
        """Ship the order."""
        if crashes:
            os._exit(0)
        calls.append("ship")
        return "Shipped."

    @input_guardrail
    def refuse_passwords(ctx, agent, message):
        return GuardrailFunctionOutput("Do not send credentials.", "password" in str(message))

    triage = Agent(name="Triage", tools=[set_coupon, ship], input_guardrails=[refuse_passwords])
    billing = Agent(name="Billing", tools=[refund])
    nodes = [Agent(name="Intake"), Agent(name="Payout", tools=[refund])]
    graph = GraphWorkflow.from_spec(nodes, [nodes])
    nodes = [Agent(name="Clerk"), query_ledger]
    failing_graph = GraphWorkflow.from_spec(nodes, [nodes], name="Audit")
    return Agency(
        triage, graph, failing_graph, communication_flows=[triage > billing], name=name, store=url
    )


def reply_as_triage(request):
    planned = {
        "Refund": [delegate("Billing", "Refund 90.")],
        "Break": [delegate("Billing", "Break.")],
        "Ship": [call("set_coupon"), call("ship")],
    }.get(request.message.split()[0], [])
    return planned[len(request.results)] if len(request.results) < len(planned) else "Done."


def reply_with_refund(request):
    if request.message == "Break.":
        return http_error(401, SECRET)
    return "Done." if request.results else call("refund", amount=90)


REPLIES = {
    "Triage": reply_as_triage,
    "Intake": lambda request: "Received.",
    "Clerk": lambda request: "Received.",
    "Billing": reply_with_refund,
    "Payout": reply_with_refund,
}


async def fill_store(url):
    agency = build_agency(url)

    def get_thread(thread_id):
        return agency.thread(thread_id, user="user-1")

    await get_thread("finished").set_title("Order 7")
    for message in ("Hello", "Break it", "My password is hunter2"):
        await get_thread("finished").get_response(message)
    await get_thread("finished").get_response("Check the ledger", "Audit")
    await get_thread("rejected").get_response("Refund order 7")
    [request] = await agency.approvals()
    await agency.resume(request.run_id, reject=[request.call_id], by="staff-1")
    await get_thread("waiting").get_response("Refund order 8")
    await get_thread("graph").get_response("Refund order 9", "GraphWorkflow")
    await get_thread("running").submit("Ship order 10")
    for role in ("worker", "caller"):
        subprocess.run([sys.executable, __file__, url, role], check=True)
    await get_thread("queued").submit("Hello")


async def crash(url, role):
    agency = build_agency(url, crashes=True)
    await (agency.work() if role == "worker" else agency.thread("dead").get_response("Ship it"))


if __name__ == "__main__":
    with Script(REPLIES):
        asyncio.run(crash(*sys.argv[1:]) if sys.argv[2:] else fill_store(sys.argv[1]))
