"""An agent's own server and key, and which model names they are meant for."""

import os
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, Literal
from urllib.parse import urlsplit

from agents import Model, ModelResponse, OpenAIChatCompletionsModel, OpenAIResponsesModel
from agents.models.openai_provider import shared_http_client
from openai import AsyncOpenAI, omit

from agency_swarm.extras import require_extra

from . import substitutes

API = Literal["chat", "responses"]

OPENAI_HOST = "api.openai.com"
_LITELLM = "litellm/"
OPENROUTER = "openrouter/"
_OPENROUTER_URL = "https://openrouter.ai/api/v1"
_NEUTRAL_HEADERS = ("accept", "content-type", "user-agent")
# Clients refuse to run without a key, and given None they would send the environment's.
_NO_KEY = "none"


def route_of(name: str) -> str:
    """Return the prefix that names a model's provider, or "" for an OpenAI-compatible server."""
    if name.startswith(_LITELLM):
        return _LITELLM + name.removeprefix(_LITELLM).partition("/")[0]
    return OPENROUTER if name.startswith(OPENROUTER) else ""


@dataclass(frozen=True)
class Server:
    route: str
    base_url: str | None = None
    api_key: str | None = field(default=None, repr=False)
    api: API | None = None

    def __post_init__(self) -> None:
        if self.api not in (None, "chat", "responses"):
            raise ValueError(f"llm_api is 'chat' or 'responses', not {self.api!r}.")
        if self.base_url and not self.base_url.lower().startswith(("http://", "https://")):
            raise ValueError(
                "llm_base_url must start with http:// or https://, as in http://localhost:8080/v1."
            )

    def check(self, name: str) -> None:
        """Raise now for a model name that could only fail later."""
        if self.route.startswith(_LITELLM):
            require_extra("litellm", repr(name))
        elif self.route == OPENROUTER and not self._key("OPENROUTER_API_KEY"):
            raise ValueError(f"{name!r} needs llm_api_key, or the variable OPENROUTER_API_KEY.")

    def model(self, name: str) -> Model:
        self.check(name)
        if self.route.startswith(_LITELLM):
            from agents.extensions.models.litellm_model import LitellmModel

            return LitellmModel(name.removeprefix(_LITELLM), self.base_url, self._key(None))
        if self.route == OPENROUTER:
            client = _private_client(
                self.base_url or _OPENROUTER_URL, self._key("OPENROUTER_API_KEY")
            )
        elif self.base_url:
            client = _private_client(self.base_url, self._key(None))
        else:
            client = AsyncOpenAI(api_key=self.api_key, http_client=shared_http_client())
        kind = OpenAIChatCompletionsModel if self.speaks_chat else OpenAIResponsesModel
        return kind(name.removeprefix("openai/" if self._is_openai else self.route), client)

    @property
    def speaks_chat(self) -> bool:
        default = "responses" if self._is_openai else "chat"
        return self.route.startswith(_LITELLM) or (self.api or default) == "chat"

    @property
    def _is_openai(self) -> bool:
        return urlsplit(self.base_url).hostname == OPENAI_HOST if self.base_url else not self.route

    def _key(self, variable: str | None) -> str | None:
        """The environment's keys are for their providers' own hosts, never for `base_url`."""
        if self.api_key or self.base_url:
            return self.api_key or _NO_KEY
        return os.environ.get(variable) if variable else None


class Served(Model):
    """A name with its server. The SDK's Runner would send a bare one to OpenAI."""

    def __init__(self, model: str, server: Server) -> None:
        self.model = model
        self.server = server

    def __repr__(self) -> str:
        return f"Served({self.model!r}, {self.server!r})"

    async def get_response(self, *args: Any, **kwargs: Any) -> ModelResponse:
        return await self._sdk_model().get_response(*args, **kwargs)

    def stream_response(self, *args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        return self._sdk_model().stream_response(*args, **kwargs)

    def _sdk_model(self) -> Model:
        if substitute := substitutes.current():
            return substitute(substitutes.ANY_AGENT).get_model(self.model)
        return self.server.model(self.model)


def server_for(name: str, own: Server | None) -> Server | None:
    """Return where `name` goes, or None to leave that to the run's model provider."""
    route = route_of(name)
    if own and own.route == route:
        return own
    return Server(route) if route else None


@lru_cache(maxsize=256)
def _private_client(base_url: str, api_key: str | None) -> AsyncOpenAI:
    """Return a client that sends none of the headers which the environment holds for OpenAI."""
    client = AsyncOpenAI(base_url=base_url, api_key=api_key, http_client=shared_http_client())
    dropped: dict[str, Any] = {
        name: omit for name in client.default_headers if name.lower() not in _NEUTRAL_HEADERS
    }
    return client.with_options(set_default_headers=dropped | {"Authorization": f"Bearer {api_key}"})
