"""Who may talk to whom: the `>` and `<` operators, and the entries of `communication_flows`."""

import itertools
import sys
import threading
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from types import CodeType
from typing import Any, NamedTuple, cast

from agents import Agent

from .tools import Handoff, SendMessage

FlowClass = type[SendMessage] | type[Handoff]
_SYNTAX = "Write a flow as `a > b`, `(a, b)`, `(a > b, Class)` or `(a, b, Class)`."


class Link(NamedTuple):
    sender: Agent[Any]
    recipient: Agent[Any]
    kind: FlowClass


class _Site(NamedTuple):
    """Where a comparison was evaluated. Those of one chain share their `expression`."""

    expression: tuple[CodeType, object]
    offset: int


class _Chains(threading.local):
    def __init__(self) -> None:
        self.unfinished: dict[object, AgentFlow] = {}


_chains = _Chains()


@dataclass(frozen=True, eq=False)
class AgentFlow:
    """The value of `a > b`, `b < a` or `a > b > c`."""

    pairs: tuple[tuple[Agent[Any], Agent[Any]], ...]
    last: Agent[Any]
    site: _Site

    def __bool__(self) -> bool:
        # Python evaluates `a > b > c` as `(a > b) and (b > c)`, and keeps only the second
        # value. This truth test is the one chance to hand the first on to it.
        _chains.unfinished[self.site.expression] = self
        return True

    def __gt__(self, other: Agent[Any]) -> AgentFlow:
        following = compare(self.last, other, forward=True)
        return AgentFlow(self.pairs + following.pairs, other, following.site)


def compare(left: Agent[Any], right: object, *, forward: bool) -> AgentFlow:
    """Evaluate `left > right`, or `left < right` if not `forward`, for an operator method."""
    if not (isinstance(right, Agent) or _is_runnable(right)):
        raise TypeError(f"A flow joins two agents, but one side is {type(right).__name__}.")
    other = cast(Agent[Any], right)
    frame = sys._getframe(2)  # pyright: ignore[reportPrivateUsage]
    span = next(itertools.islice(frame.f_code.co_positions(), frame.f_lasti // 2, None))
    site = _Site((frame.f_code, span), frame.f_lasti)
    earlier = _chains.unfinished.pop(site.expression, None)
    pairs = earlier.pairs if earlier is not None and earlier.site.offset < site.offset else ()
    return AgentFlow((*pairs, (left, other) if forward else (other, left)), other, site)


def parse_flows(entries: Iterable[object], default: FlowClass) -> list[Link]:
    links: list[Link] = []
    seen: set[tuple[int, int, FlowClass]] = set()
    recipients: dict[int, Agent[Any]] = {}
    for entry in entries:
        pairs, classes = _split(entry, default)
        for (sender, given), kind in itertools.product(pairs, classes):
            link = checked_link(sender, recipients.get(id(given), given), kind)
            recipient = recipients[id(given)] = link.recipient
            key = (id(sender), id(recipient), kind if issubclass(kind, Handoff) else SendMessage)
            if key in seen:
                raise ValueError(
                    f"The flow {sender.name} > {recipient.name} is declared twice. A pair can "
                    "have one SendMessage class, and each Handoff class once."
                )
            seen.add(key)
            links.append(link)
    return links


def checked_link(sender: object, recipient: object, kind: object) -> Link:
    if not isinstance(recipient, Agent) and _is_runnable(recipient):
        from .swarms.adapters import as_agent

        recipient = as_agent(recipient)
    for agent in cast(tuple[object, ...], (sender, recipient)):
        if not isinstance(agent, Agent):
            raise TypeError(f"A flow joins two agents, not {type(agent).__name__}. {_SYNTAX}")
    link = Link(cast(Agent[Any], sender), cast(Agent[Any], recipient), flow_class(kind))
    if not getattr(link.sender, "supports_outbound_communication", True):
        raise ValueError(
            f"{link.sender.name} cannot be the sender in a flow: it has "
            "supports_outbound_communication=False."
        )
    if issubclass(link.kind, Handoff) and not getattr(link.recipient, "takes_handoffs", True):
        raise ValueError(
            f"{link.recipient.name} has no model to hand a conversation to. "
            f"Declare the flow as {link.sender.name} > {link.recipient.name}, without Handoff."
        )
    return link


def _is_runnable(value: object) -> bool:
    return not isinstance(value, type) and (hasattr(value, "arun") or hasattr(value, "run"))


def flow_class(kind: object) -> FlowClass:
    if not (isinstance(kind, type) and issubclass(kind, SendMessage | Handoff)):
        raise TypeError(f"A flow's class is SendMessage, Handoff or a subclass, not {kind!r}.")
    return kind


def _split(entry: object, default: FlowClass) -> tuple[Sequence[tuple[Any, Any]], Sequence[Any]]:
    """Return an entry's (sender, recipient) pairs and its classes."""
    if isinstance(entry, AgentFlow):
        return entry.pairs, [default]
    if not isinstance(entry, tuple | list):
        raise TypeError(f"{type(entry).__name__} is not a flow. {_SYNTAX}")
    pairs: Sequence[tuple[Any, Any]]
    match cast(Sequence[Any], entry):
        case [AgentFlow() as flow, classes]:
            pairs = flow.pairs
        case [sender, recipient]:
            pairs, classes = [(sender, recipient)], None
        case [sender, recipient, classes]:
            pairs = [(sender, recipient)]
        case parts:
            raise ValueError(f"A flow has two or three parts, not {len(parts)}. {_SYNTAX}")
    if not isinstance(classes, list | tuple):
        return pairs, [default if classes is None else classes]
    if not classes:
        raise ValueError("A flow's list of classes is empty. Name one, or leave the list out.")
    return pairs, cast(Sequence[Any], classes)
