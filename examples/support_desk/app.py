"""A tea shop's support desk. README.md says how to run it."""

import json
import os
import sys
from datetime import date, timedelta
from pathlib import Path
from typing import Literal

from fastmcp.server.auth.providers.jwt import JWTVerifier
from pydantic import BaseModel

from agency_swarm import Agency, Agent, CronJob, Limits, MCPConnection, ToolFactory, run_fastapi
from agency_swarm.integrations import BearerUser

HERE = Path(__file__).parent

# The shop's API learns who is asking from the sign-in, so no message can reach another's orders.
get_order, refund_order = ToolFactory.from_openapi_schema(
    (HERE / "shop.yaml").read_text("utf-8"),
    server_url=os.environ.get("SHOP_URL", "http://127.0.0.1:8001"),
    headers={
        "X-Customer": lambda ctx: ctx.context.user,
        "Idempotency-Key": lambda ctx: ctx.idempotency_key,
    },
)
refund_order.needs_approval = True
refund_order.idempotent = True  # The shop pays once for a key, so a crashed call may run again.

handbook = MCPConnection(name="handbook", command=sys.executable, args=[HERE / "handbook.py"])

triage = Agent(
    name="Triage",
    description="Greets customers.",
    instructions="Ask Orders about orders and refunds, and Advice about anything else.",
)
orders = Agent(
    name="Orders",
    description="Finds and refunds the customer's orders.",
    instructions="Look the order up first. Refund it only if it arrived damaged, or is lost.",
    tools=[get_order, refund_order],
)
advice = Agent(
    name="Advice",
    description="Knows the shop's policies, and how to brew tea.",
    instructions="Answer from the handbook. If it is silent, say so.",
    mcp_servers=[handbook],
)

agency = Agency(
    triage,
    communication_flows=[triage > orders, triage > advice],
    shared_instructions="You work for a tea shop. Be brief and kind.",
    name="desk",
    store=os.environ.get("STORE_URL", "sqlite:///desk.db"),
    limits=Limits(cost_usd=0.25, thread_cost_usd=2.00),
)

# For a sign-in service, give its jwks_uri, issuer and audience in place of the secret.
tokens = JWTVerifier(public_key=os.environ["JWT_SECRET"], algorithm="HS256")
app = run_fastapi(
    agency,
    return_app=True,
    user_dependency=BearerUser(tokens),
    operator_dependency=BearerUser(tokens, required_scopes=["staff"]),
    durable_runs=True,
)


class Review(BaseModel):
    topic: Literal["order", "refund", "advice", "other"]
    resolved: bool


reviewer = Agent(name="Reviewer", instructions="Review this support chat.", output_type=Review)


async def transcript_of(user: str, thread: str) -> str:
    items = await agency.thread(thread, user=user).messages()
    said = [item for item in items if item.get("role") and not item.get("callerAgent")]
    return json.dumps([[item["role"], item["content"]] for item in said])


async def review_the_day(folder: str) -> None:
    """Write a report with each chat of the last day, and what each customer cost."""
    day = timedelta(days=1)
    chats = list(await agency.usage_report("thread", since=day))
    reviews = await reviewer.arun_batch(
        [await transcript_of(*chat) for chat in chats],
        max_workers=8,
        return_exceptions=True,
        limits=Limits(cost_usd=0.05),
    )
    costs = await agency.usage_report("user", since=day)
    report = {
        "cost_usd": {user: usage["total_cost"] for user, usage in costs.items()},
        "chats": [
            {"user": user, "thread": thread}
            | (review.model_dump() if isinstance(review, Review) else {"error": str(review)})
            for (user, thread), review in zip(chats, reviews, strict=True)
        ],
    }
    Path(folder).mkdir(exist_ok=True)
    Path(folder, f"{date.today()}.json").write_text(json.dumps(report, indent=2), "utf-8")


# Workers run the jobs of this module, and only one of them takes each night.
nightly = CronJob(review_the_day, os.environ.get("REVIEW_AT", "0 2 * * *"), task="reports")
