"""OpenAI clients, for the calls that are not to a model."""

import contextlib
from collections.abc import AsyncGenerator

import httpx2
from agents import MultiProvider
from agents.models.openai_provider import shared_http_client
from openai import AsyncOpenAI, DefaultAsyncHttpx2Client

from agency_swarm.sdk_objects import held_by


def default_client() -> AsyncOpenAI:
    return held_by(MultiProvider().get_model(None), AsyncOpenAI) or AsyncOpenAI()


def is_stock(client: AsyncOpenAI) -> bool:
    """Return whether the client is only a key and a URL, with no HTTP settings of a user's."""
    return held_by(client, httpx2.AsyncClient) is shared_http_client()


@contextlib.asynccontextmanager
async def on_this_loop(client: AsyncOpenAI) -> AsyncGenerator[AsyncOpenAI]:
    """The SDK's shared connections break on any event loop but the first that used them."""
    if not is_stock(client):
        yield client
        return
    from agency_swarm.connections import tls

    async with DefaultAsyncHttpx2Client(verify=tls()) as connections:
        yield client.with_options(http_client=connections)
