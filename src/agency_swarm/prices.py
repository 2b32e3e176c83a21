"""What a model costs and how much it can read, from the table bundled with `genai-prices`."""

import time
from bisect import bisect_left
from datetime import UTC, datetime
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from genai_prices.types import PriceCalculation

# Prices change at midnight, or for off-peak discounts on the half hour.
_SLOT_SECONDS = 1800


class _Rates(NamedTuple):
    """Dollars within one context-length tier, where the price is linear."""

    fixed: float
    input: float
    cached: float
    cache_write: float
    output: float


def price(model: str, input: int, cached: int, cache_write: int, output: int) -> float | None:
    """Return a call's cost in US dollars, or None when the model has no known price.

    `cached` and `cache_write` are parts of `input`.
    """
    card = _rate_card(model, int(time.time()) // _SLOT_SECONDS)
    if card is None:
        return None
    thresholds, tiers = card
    rates = tiers[bisect_left(thresholds, input)]
    return (
        rates.fixed
        + rates.input * max(input - cached - cache_write, 0)
        + rates.cached * cached
        + rates.cache_write * cache_write
        + rates.output * output
    )


@lru_cache(maxsize=256)
def context_window(model: str) -> int | None:
    return entry.model.context_window if (entry := _entry(model, None)) else None


def _entry(model: str, when: datetime | None) -> PriceCalculation | None:
    # Imported here because its table takes longer to load than this whole package.
    from genai_prices import Usage, calc_price

    path = model.removeprefix("litellm/").removeprefix("any-llm/")
    provider, _, rest = path.partition("/")
    try:
        provider_id = provider if rest else None
        return calc_price(
            Usage(), rest or path, provider_id=provider_id, genai_request_timestamp=when
        )
    except LookupError:
        return None


@lru_cache(maxsize=256)
def _rate_card(model: str, slot: int) -> tuple[list[int], list[_Rates]] | None:
    """Sample the library once per tier; asking it on every call would cost a tenth of a turn."""
    from genai_prices import Usage
    from genai_prices.types import TieredPrices

    if (entry := _entry(model, datetime.fromtimestamp(slot * _SLOT_SECONDS, UTC))) is None:
        return None
    table = entry.model_price

    def cost(input: int, cached: int = 0, write: int = 0, output: int = 0) -> float:
        usage = Usage(
            input_tokens=input,
            cache_read_tokens=cached,
            cache_write_tokens=write,
            output_tokens=output,
        )
        return float(table.calc_price(usage)["total_price"])

    def rates(size: int) -> _Rates:
        fixed, base = cost(0), cost(size)
        return _Rates(
            fixed=fixed,
            input=(base - fixed) / size,
            cached=(cost(size, cached=size) - fixed) / size,
            cache_write=(cost(size, write=size) - fixed) / size,
            output=(cost(size, output=size) - base) / size,
        )

    tiered = [value for value in vars(table).values() if isinstance(value, TieredPrices)]
    thresholds = sorted({tier.start for value in tiered for tier in value.tiers})
    return thresholds, [rates(start + 1) for start in (0, *thresholds)]
