"""Tokens and dollars, added up."""

import threading
from typing import TypedDict

from agents import Usage

from .prices import price


class UsageTotals(TypedDict):
    """Cached and cache-write tokens are parts of the input; reasoning is part of the output."""

    request_count: int
    input_tokens: int
    cached_tokens: int
    cache_write_tokens: int
    output_tokens: int
    reasoning_tokens: int
    total_tokens: int
    total_cost: float | None
    """US dollars, or None once a call went to a model with no known price."""


class UsageReportRow(UsageTotals):
    known_cost: float
    """US dollars of the calls that have a price. It is `total_cost` if all of them have."""
    unpriced_request_count: int


def charge_for(model: str | None, usage: Usage) -> UsageTotals:
    """Return what one call used, priced at `model`."""
    details = usage.input_tokens_details
    cached = details.cached_tokens or 0
    written = getattr(details, "cache_write_tokens", 0) or 0
    input, output = usage.input_tokens, usage.output_tokens
    return {
        "request_count": usage.requests or 1,
        "input_tokens": input,
        "cached_tokens": cached,
        "cache_write_tokens": written,
        "output_tokens": output,
        "reasoning_tokens": usage.output_tokens_details.reasoning_tokens or 0,
        "total_tokens": usage.total_tokens or input + output,
        "total_cost": price(model, input, cached, written, output) if model else None,
    }


# Lifetime meters are shared by runs on any thread. One lock for all keeps them copyable.
_adding = threading.Lock()


class Meter:
    """A running total."""

    def __init__(self) -> None:
        self.request_count = 0
        self.input_tokens = 0
        self.cached_tokens = 0
        self.cache_write_tokens = 0
        self.output_tokens = 0
        self.reasoning_tokens = 0
        self.total_tokens = 0
        self.known_cost = 0.0
        self.fully_priced = True

    def add(self, charge: UsageTotals) -> None:
        with _adding:
            self.request_count += charge["request_count"]
            self.input_tokens += charge["input_tokens"]
            self.cached_tokens += charge["cached_tokens"]
            self.cache_write_tokens += charge["cache_write_tokens"]
            self.output_tokens += charge["output_tokens"]
            self.reasoning_tokens += charge["reasoning_tokens"]
            self.total_tokens += charge["total_tokens"]
            if charge["total_cost"] is None:
                self.fully_priced = False
            else:
                self.known_cost += charge["total_cost"]

    def totals(self) -> UsageTotals:
        with _adding:
            return {
                "request_count": self.request_count,
                "input_tokens": self.input_tokens,
                "cached_tokens": self.cached_tokens,
                "cache_write_tokens": self.cache_write_tokens,
                "output_tokens": self.output_tokens,
                "reasoning_tokens": self.reasoning_tokens,
                "total_tokens": self.total_tokens,
                "total_cost": self.known_cost if self.fully_priced else None,
            }
