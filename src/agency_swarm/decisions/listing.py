"""The names of the decision models."""

import asyncio
import logging

import httpx2

from agency_swarm.blocking import run_sync
from agency_swarm.models.service import exchange

from .vendors import CLOUDFLARE, TYPESAFE, Vendor

logger = logging.getLogger(__name__)

_SECONDS = 10


def get_decision_models() -> list[str]:
    """Return the known names, and those listed by each vendor whose credentials are set."""

    async def lists() -> tuple[list[str], ...]:
        return await asyncio.gather(_listed(TYPESAFE), _listed(CLOUDFLARE))

    live = [name for names in run_sync(lists()) for name in names]
    return list(dict.fromkeys([*TYPESAFE.models, *CLOUDFLARE.models, *live]))


async def _listed(vendor: Vendor) -> list[str]:
    try:
        headers = {"authorization": f"Bearer {vendor.key()}"}
        url = vendor.base_url().rstrip("/") + vendor.listing
        return vendor.listed((await exchange(url, headers, None, _SECONDS)).json())
    except (httpx2.TransportError, ValueError, LookupError, TypeError) as error:
        logger.debug("No models are listed from %s: %r", vendor.name, error)
        return []
