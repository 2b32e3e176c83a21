"""The jobs that every contender does, and the answer that each must reach."""

import base64
import os
import random
import re
from dataclasses import dataclass, replace
from functools import cache

from pydantic import BaseModel

MODEL = "gpt-6-luna"
INSTRUCTIONS = "You are a careful assistant. Use your tools, and answer briefly."
DELTA = "tok "
_LATIN = "Earlier message {}, about an order and when it should arrive."
_NON_LATIN = "消息 {}：订单什么时候到？ Когда придёт заказ? متى يصل الطلب؟ 📦"
_ORDERS = ("calls", "deltas", "delegates", "parallel", "reasoning", "rows")


class Row(BaseModel):
    number: int
    label: str


class Report(BaseModel):
    text: str
    rows: list[Row]


@dataclass(frozen=True)
class Workload:
    name: str
    via: str = "async"
    """The interface. See matrix.py."""
    tools: int = 0
    calls: int = 0
    """One after another."""
    parallel: int = 0
    """Calls in one reply."""
    result_bytes: int = 0
    history: int = 0
    non_latin: bool = False
    images: int = 0
    deltas: int = 0
    reasoning: int = 0
    """Items in each reply."""
    rows: int = 0
    """In a structured answer."""
    delegates: int = 0
    """How many times the message is passed down."""
    bystanders: int = 0
    """Further agents that the first could ask."""
    guardrails: int = 0
    hooks: bool = False
    reminders: int = 0
    saves: bool = False
    factory: bool = False
    """The agents are built for each run."""
    chat: bool = False
    """Over Chat Completions, in place of the Responses API."""
    source: str = "functions"
    """Where `add` comes from: "functions", "mcp" or "openapi"."""

    @property
    def message(self):
        """Tells the provider what to do, so it needs no state and no knowledge of a contender."""
        return message_of({name: getattr(self, name) for name in _ORDERS})

    @property
    def answer(self):
        """Right only if every tool ran, and the provider got all that it should have."""
        if self.deltas:
            return DELTA * self.deltas
        total = sum(range(self.calls + self.parallel + 1))
        return answer_of(total, self.history, self.images, self.result_bytes)

    def past_messages(self):
        text = _NON_LATIN if self.non_latin else _LATIN
        return [
            {"role": "assistant" if index % 2 else "user", "content": text.format(index)}
            for index in range(self.history)
        ]

    def image_urls(self):
        """Each is 100 kB."""
        noise = (random.Random(n).randbytes(100_000) for n in range(self.images))
        encoded = (base64.b64encode(b"\x89PNG\r\n\x1a\n" + each).decode() for each in noise)
        return [f"data:image/png;base64,{each}" for each in encoded]

    def input(self):
        """Return the message as text, or as Responses items if it has images."""
        images = [
            {"type": "input_image", "image_url": url, "detail": "auto"} for url in self.image_urls()
        ]
        content = [{"type": "input_text", "text": self.message}, *images]
        return [{"role": "user", "content": content}] if images else self.message

    def items(self):
        """Return the history and the message as one list."""
        given = self.input()
        last = given if self.images else [{"role": "user", "content": given}]
        return [*self.past_messages(), *last]

    def functions(self, wrap=None):
        """Return `add` and its decoys, as plain functions or as a contender wraps them."""
        names = ("add" if index == 0 else f"add_{index}" for index in range(self.tools))
        return [_adder(name, self.result_bytes, wrap) for name in names]


@cache
def _adder(name, result_bytes, wrap):
    padding = "." * result_bytes

    async def add(a: int, b: int) -> str:
        """Add two whole numbers."""
        return f"{a + b}{padding}"

    add.__name__ = add.__qualname__ = name
    return wrap(add) if wrap else add


def adder_url():
    return os.environ["ADDER_URL"]


def message_of(orders):
    return " ".join(f"{name}={value}" for name, value in orders.items())


def orders_in(message):
    return {name: int(value) for name, value in re.findall(r"(\w+)=(\d+)", message)}


def check(workload, answer, tokens=1):
    if workload.answer not in str(answer) or not tokens:
        raise ValueError(f"{workload.name}: got {str(answer)[:120]!r} and {tokens} tokens")


def answer_of(total, history, images, padding):
    return f"sum={total} history={history} images={images} padding={padding}."


MAIN = [
    Workload("1 turn"),
    Workload("5 tool calls, 21 tools", tools=21, calls=5),
    Workload("Delegation with a tool", tools=1, calls=1, delegates=1),
    Workload("Tool call on 200 items", tools=1, calls=1, history=200),
    Workload("Tool call on 2,000 items", tools=1, calls=1, history=2000),
    Workload("1,000 deltas", "streamed", deltas=1000),
]
OVER_CHAT = [replace(workload, name=f"{workload.name} (chat)", chat=True) for workload in MAIN]
OUTSIDE_TOOLS = [
    Workload("MCP tool call", calls=1, source="mcp"),
    Workload("OpenAPI tool call", calls=1, source="openapi"),
]
BY_NAME = {each.name: each for each in MAIN}

_ONE_CALL = {"tools": 1, "calls": 1}
SHAPES = [
    *MAIN,
    Workload("3 tools", tools=3, calls=1),
    Workload("300 tools", tools=300, calls=1),
    Workload("50 agents", **_ONE_CALL, delegates=1, bystanders=48),
    Workload("5 levels of delegation", **_ONE_CALL, delegates=5),
    Workload("20 parallel calls", tools=1, parallel=20),
    Workload("1 MB tool result", **_ONE_CALL, result_bytes=1_000_000),
    Workload("2 images", **_ONE_CALL, images=2),
    Workload("200 non-Latin items", **_ONE_CALL, history=200, non_latin=True),
    Workload("2 reasoning items a reply", **_ONE_CALL, reasoning=2),
    Workload("20 structured rows", rows=20),
    Workload("2 guardrails each way", **_ONE_CALL, guardrails=2),
    Workload("Hooks, 2 calls", tools=1, calls=2, hooks=True),
    Workload("2 reminders", **_ONE_CALL, reminders=2),
    Workload("Save callback, 200 items", **_ONE_CALL, history=200, saves=True),
    Workload("Factory of 5 agents", **_ONE_CALL, delegates=1, bystanders=3, factory=True),
]
TENFOLD = [
    Workload("50 tool calls, 21 tools", tools=21, calls=50),
    Workload("10 levels of delegation", **_ONE_CALL, delegates=10),
    Workload("Tool call on 20,000 items", **_ONE_CALL, history=20_000),
    Workload("10,000 deltas", deltas=10_000),
    Workload("30 tools", tools=30, calls=1),
    Workload("3,000 tools", tools=3000, calls=1),
    Workload("500 agents", **_ONE_CALL, delegates=1, bystanders=498),
    Workload("50 levels of delegation", **_ONE_CALL, delegates=50),
    Workload("200 parallel calls", tools=1, parallel=200),
    Workload("10 MB tool result", **_ONE_CALL, result_bytes=10_000_000),
    Workload("20 images", **_ONE_CALL, images=20),
    Workload("2,000 non-Latin items", **_ONE_CALL, history=2000, non_latin=True),
    Workload("20 reasoning items a reply", **_ONE_CALL, reasoning=20),
    Workload("200 structured rows", rows=200),
    Workload("20 guardrails each way", **_ONE_CALL, guardrails=20),
    Workload("Hooks, 20 calls", tools=1, calls=20, hooks=True),
    Workload("20 reminders", **_ONE_CALL, reminders=20),
    Workload("Save callback, 2,000 items", **_ONE_CALL, history=2000, saves=True),
    Workload("Factory of 50 agents", **_ONE_CALL, delegates=1, bystanders=48, factory=True),
]
