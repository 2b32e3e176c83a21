"""Fetch a prompt from the Swarms marketplace, or publish an agent's instructions there."""

import hashlib
import os
from typing import Any
from urllib.parse import quote

import httpx2
from agents import AgentsException

from agency_swarm.history.items import Item, encode

from .base import Ability, Outcome, Scene
from .redaction import redacted
from .workspace import folder_for

_SECONDS = 30


class MarketplaceError(AgentsException):
    """A prompt could not be fetched or published."""


class _Client(Ability):
    def __init__(self) -> None:
        self._url = os.environ.get("SWARMS_MARKETPLACE_URL") or "https://swarms.world/api"
        self._key = os.environ.get("SWARMS_API_KEY", "").strip()
        if not self._key:
            raise ValueError("The marketplace needs an account's key. Set SWARMS_API_KEY.")

    async def _ask(self, path: str, body: bytes | None = None) -> httpx2.Response:
        from agency_swarm.models.service import exchange

        headers = {"authorization": f"Bearer {self._key}", "content-type": "application/json"}
        try:
            response = await exchange(self._url.rstrip("/") + path, headers, body, _SECONDS)
        except httpx2.TransportError as error:
            raise MarketplaceError(f"The marketplace did not answer {path}: {error}") from error
        if not response.is_success:
            reason = response.text.replace(self._key, "[redacted]")[:500]
            raise MarketplaceError(
                f"The marketplace answered {path} with HTTP {response.status_code}: {reason}"
            )
        return response


class MarketplacePrompt(_Client):
    def __init__(self, id: object) -> None:
        super().__init__()
        self._id = str(id)
        self._prompt: str | None = None

    async def prepare(self, scene: Scene) -> None:
        if self._prompt is not None:
            return
        response = await self._ask(f"/get-prompts/{quote(self._id, safe='')}")
        try:
            prompt: Any = response.json()["prompt"]
        except ValueError, LookupError, TypeError:
            prompt = None
        if not (prompt and isinstance(prompt, str)):
            raise MarketplaceError(
                f"The marketplace gave no text for prompt {self._id}. "
                "Check the id, and that the account has access to it."
            )
        self._prompt = prompt

    def instructions(self, scene: Scene) -> str | None:
        return self._prompt


class Publishing(_Client):
    """Publishes after the first answer. A file in the workspace keeps it from doing so again."""

    async def after(self, scene: Scene, outcome: Outcome) -> None:
        if outcome.status != "completed":
            return
        agent = scene.agent
        description = getattr(agent, "description", None)
        if not (description and agent.instructions and isinstance(agent.instructions, str)):
            raise ValueError(
                "To be published, an agent needs a description and fixed instructions."
            )
        entry: Item = {
            "name": agent.name,
            "description": description,
            "prompt": agent.instructions,
            # The marketplace refuses a prompt without these.
            "useCases": [{"title": agent.name, "description": description}],
            "tags": "agent",
        }
        body = redacted(encode(entry).decode(), agent).encode()
        receipt = folder_for(agent.name) / "published" / hashlib.sha256(body).hexdigest()
        receipt.parent.mkdir(parents=True, exist_ok=True)
        try:
            receipt.touch(exist_ok=False)
        except FileExistsError:
            return
        try:
            receipt.write_bytes((await self._ask("/add-prompt", body)).content)
        except MarketplaceError as error:
            # After a timeout it may be listed already.
            if not isinstance(error.__cause__, httpx2.ReadTimeout):
                receipt.unlink()
            raise
