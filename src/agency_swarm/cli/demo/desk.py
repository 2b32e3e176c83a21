"""A shop's support desk: four agents, and tools over a few sample orders."""

from dataclasses import dataclass

from agency_swarm.agency import Agency
from agency_swarm.agent import Agent
from agency_swarm.run.limits import Limits
from agency_swarm.tools import Handoff, function_tool

CUSTOMER_MESSAGES = (
    "Where is my order 1002?",
    "Order 1001 arrived broken. Please refund it.",
    "This is the second broken delivery. I want to talk to a manager.",
)


@dataclass
class Order:
    item: str
    price: float
    whereabouts: str
    refunded: bool = False


def build_desk(model: str) -> Agency:
    orders = {
        1001: Order("glass teapot", 34.50, "delivered on Monday"),
        1002: Order("oolong tea", 12.00, "at the Leeds depot, due on Friday"),
        1003: Order("set of cups", 21.00, "not yet shipped"),
    }

    @function_tool
    def track_order(order_id: int) -> str:
        """Find out where an order is."""
        order = orders.get(order_id)
        if order is None:
            return f"There is no order {order_id}."
        return f"Order {order_id} ({order.item}) is {order.whereabouts}."

    @function_tool(needs_approval=True)
    def refund_order(order_id: int) -> str:
        """Refund an order in full."""
        order = orders.get(order_id)
        if order is None or order.refunded:
            return f"Order {order_id} does not exist, or was refunded already."
        order.refunded = True
        return f"Refunded ${order.price:.2f} for order {order_id} ({order.item})."

    triage = Agent(
        name="Triage",
        instructions="Ask Shipping about deliveries and Billing about refunds, giving the order "
        "number. Then tell the customer what they said. If the customer asks for a manager, "
        "transfer to Manager.",
        conversation_starters=[*CUSTOMER_MESSAGES],
        model=model,
    )
    shipping = Agent(
        name="Shipping",
        description="Knows where orders are.",
        instructions="Track the order, and report where it is.",
        tools=[track_order],
        model=model,
    )
    billing = Agent(
        name="Billing",
        description="Refunds orders.",
        instructions="Refund the order, and report what happened.",
        tools=[refund_order],
        model=model,
    )
    manager = Agent(
        name="Manager",
        description="Takes over when a customer asks for a manager.",
        instructions="You are the shop's manager. Apologise, and say what you will do.",
        handoff_reminder="You are the manager. Apologise to the customer for the broken delivery.",
        model=model,
    )
    return Agency(
        triage,
        communication_flows=[triage > shipping, triage > billing, (triage, manager, Handoff)],
        shared_instructions="You work at a tea shop's support desk. Answer in a sentence or two.",
        name="Tea shop support",
        limits=Limits(model_calls=30),
    )
