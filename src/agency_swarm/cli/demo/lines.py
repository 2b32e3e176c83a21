"""What the demo's agents say when there is no model. They relay what the real tools return."""

import re
from collections.abc import Callable

from agency_swarm.history.items import texts_of
from agency_swarm.testing import Reply, Request, call, delegate, transfer
from agency_swarm.testing.replies import Part
from agency_swarm.testing.script import Lines

_THINKING = 0.3
_ORDER = re.compile(r"\b\d{3,9}\b")
_TOPIC = re.compile(r"refund|money back|where|track|when|status|deliver", re.IGNORECASE)
_REFUND = re.compile(r"refund|money back", re.IGNORECASE)
_MANAGER = re.compile(r"manager|supervisor|complain", re.IGNORECASE)
_OFFER = """\
My replies are scripted, so I understand only a few things. Try one of these:

- **Where is my order 1002?** I ask Shipping. The orders are 1001, 1002 and 1003.
- **Please refund order 1001.** I ask Billing, and the refund waits for your approval.
- **I want to talk to a manager.** I hand you over.

For a real model, set `OPENAI_API_KEY` and start the demo again."""


def _triage(request: Request) -> Part:
    if request.results:
        return " ".join(request.results)
    if _MANAGER.search(request.message):
        return transfer("Manager")
    if not (orders := _ORDER.findall(request.message)):
        return (
            "Which order is it? I know 1001, 1002 and 1003."
            if _TOPIC.search(request.message)
            else _OFFER
        )
    # A number alone answers the question above.
    said = ("".join(texts_of(i)) for i in reversed(request.items) if i.get("role") == "user")
    if _REFUND.search(next(filter(_TOPIC.search, said), "")):
        return delegate("Billing", f"Please refund order {orders[0]}.")
    return delegate("Shipping", f"Where is order {orders[0]}?")


def _clerk(tool: str) -> Callable[[Request], Part]:
    def answer(request: Request) -> Part:
        if request.results:
            return " ".join(request.results)
        orders = _ORDER.findall(request.message)
        return call(tool, order_id=int(orders[0])) if orders else "Which order is it?"

    return answer


def _manager(_: Request) -> Part:
    return "This is the manager. I am sorry for the trouble, and I will look into it today."


def _unhurried(answer: Callable[[Request], Part]) -> Lines:
    return lambda request: Reply(answer(request), _THINKING)


LINES: dict[str, Lines] = {
    "Triage": _unhurried(_triage),
    "Shipping": _unhurried(_clerk("track_order")),
    "Billing": _unhurried(_clerk("refund_order")),
    "Manager": _unhurried(_manager),
}
