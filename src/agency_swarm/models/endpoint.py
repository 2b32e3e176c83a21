"""From an agent's `model` to something that can be called."""

import dataclasses
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, cast

import httpx2
from agents import (
    Model,
    ModelProvider,
    ModelResponse,
    ModelSettings,
    MultiProvider,
    OpenAIChatCompletionsModel,
    OpenAIResponsesModel,
)
from agents.models import get_default_model
from openai import APIError, AsyncAzureOpenAI, AsyncOpenAI, OpenAIError

from agency_swarm.exceptions import AgentLLMError
from agency_swarm.history.items import Origin
from agency_swarm.history.mend import Dialect
from agency_swarm.sdk_objects import held_by

from . import substitutes
from .call import ModelCall, OnEvent, call_sdk_model
from .chat import ChatModel, ClientBackend, HTTPBackend, LitellmBackend
from .chosen import Choice
from .clients import is_stock
from .responses import ResponsesModel
from .server import OPENAI_HOST, Served, Server, route_of, server_for
from .settings import model_name, replaced
from .transport import ClientTransport, Transport
from .watchdog import Watchdog, get_idle_timeout

# By name, because importing LiteLLM takes seconds.
_LITELLM_MODEL = "agents.extensions.models.litellm_model"
_SHORTEST_SECRET = 8


@dataclass(slots=True)
class Endpoint:
    model: Model
    name: str | None
    """The name that the model is priced by."""
    client: AsyncOpenAI | None
    lean: ResponsesModel | ChatModel | None = None
    server: str | None = None
    """The server's host and port, where it is not the run's default one."""
    choice: Choice | None = None

    @property
    def speaks_responses(self) -> bool:
        return isinstance(self.model, OpenAIResponsesModel)

    @property
    def speaks_chat(self) -> bool:
        return is_chat(self.model)

    @property
    def place(self) -> object:
        """Equal for two models that the same headers and keys are meant for."""
        if self.client:
            return self.client.base_url.netloc
        return type(self.model), self.server, str(getattr(self.model, "model", "")).split("/")[0]

    @property
    def is_openai(self) -> bool:
        return self.client is not None and self.client.base_url.host == OPENAI_HOST

    def dialect(self, settings: ModelSettings) -> Dialect:
        stateless = settings.store is False
        if self.speaks_responses:
            return Dialect(responses=True, stateless=stateless, origin=Origin(self.server))
        if self.speaks_chat:
            origin = Origin(self.server, str(getattr(self.model, "model", "")))
            return Dialect(False, True, stateless, origin, one_system_message=not self.is_openai)
        return Dialect(stateless=stateless)

    async def call(self, call: ModelCall, on_event: OnEvent | None) -> ModelResponse:
        if self.choice:
            call = self.choice.fit(call, self.speaks_chat)
        call, idle_timeout = self._resolve_timeouts(call)
        try:
            async with Watchdog(idle_timeout, call.on_status) as call.watchdog:
                if self.lean:
                    return await self.lean.call(call, on_event)
                return await call_sdk_model(self.model, call, on_event)
        except (APIError, AgentLLMError) as error:
            key = getattr(self.client or self.model, "api_key", None)
            _redact(error, [call.instructions, key, *(call.settings.extra_headers or {}).values()])
            raise

    def _resolve_timeouts(self, call: ModelCall) -> tuple[ModelCall, float | None]:
        """Return the call to send, and the idle timeout: None if the user has set any timeout."""
        settings, idle_timeout = call.settings, get_idle_timeout(self.client)
        extra_args = settings.extra_args or {}
        if idle_timeout is None or "timeout" in extra_args:
            return call, None
        if settings.timeout is None:
            return call, idle_timeout
        if settings.timeout > idle_timeout and (self.client or self.lean):
            # The client's own default would end the request before `settings.timeout`.
            changes = {"extra_args": {**extra_args, "timeout": settings.timeout}}
            call = dataclasses.replace(call, settings=replaced(settings, changes))
        return call, None

    def compactor(self) -> ResponsesModel | None:
        if isinstance(self.lean, ResponsesModel):
            return self.lean
        if self.speaks_responses and self.name and self.client:
            return ResponsesModel(
                self.name, ClientTransport(self.client), get_idle_timeout(self.client)
            )
        return None


def _redact(error: Exception, secrets: Iterable[object]) -> None:
    """A provider's error can quote the request, and its text goes on to colleagues and records."""
    text = original = str(error)
    for secret in secrets:
        if isinstance(secret, str) and len(secret) >= _SHORTEST_SECRET:
            text = text.replace(secret, "[redacted]")
    if text != original:
        error.args, vars(error)["message"] = (text,), text


def is_chat(model: str | Model | None) -> bool:
    """Return whether `model` is known to be reached through Chat Completions."""
    if isinstance(model, str):
        return bool(route_of(model))
    if isinstance(model, Served):
        return model.server.speaks_chat
    kinds = type(model).__mro__
    return OpenAIChatCompletionsModel in kinds or any(k.__module__ == _LITELLM_MODEL for k in kinds)


def endpoint_for(
    agent: str, model: str | Model | None, own: Server | None, provider: ModelProvider
) -> Endpoint:
    if isinstance(model, Served):
        model, own = model.model, model.server
    if choice := provider if isinstance(provider, Choice) else None:
        model, own, provider = *_chosen(choice, model, own), MultiProvider()
    name = model_name(model)
    if substitute := substitutes.current():
        provider, model, own = substitute(agent), name or "scripted", None
    try:
        resolved, by_default = _resolved(model, own, provider)
    except OpenAIError as error:
        raise AgentLLMError(f"{agent} cannot reach its model: {error}") from error
    client = held_by(resolved, AsyncOpenAI)
    endpoint = Endpoint(resolved, name or model_name(resolved), client, choice=choice)
    endpoint.lean = _lean_model(endpoint, named=isinstance(model, str))
    url = client.base_url if client else getattr(resolved, "base_url", None)
    if url and not (by_default or endpoint.is_openai):
        endpoint.server = httpx2.URL(url if client else str(url)).netloc.decode()
    return endpoint


def _chosen(
    choice: Choice, model: str | Model | None, own: Server | None
) -> tuple[str | Model | None, Server | None]:
    if isinstance(model, Model) and choice.names_server:
        model, own = _by_name(model)
    model = choice.model or model
    if isinstance(model, Model) or not choice.names_server:
        return model, own
    return choice.locate(model or get_default_model(), own)


def _by_name(model: Model) -> tuple[str | Model, Server | None]:
    """Return what reaches the same model as an object of the user's, if anything does."""
    name, client = getattr(model, "model", None), held_by(model, AsyncOpenAI)
    if type(model).__module__ == _LITELLM_MODEL:
        name, own = f"litellm/{name}", cast(Any, model)
        return name, Server(route_of(name), own.base_url, own.api_key)
    if isinstance(name, str) and client:
        api = "chat" if is_chat(model) else "responses"
        return name, Server("", str(client.base_url), client.api_key, api)
    return model, None


def _resolved(
    model: str | Model | None, own: Server | None, provider: ModelProvider
) -> tuple[Model, bool]:
    """Return the SDK's model, and whether it came from the run's provider."""
    if isinstance(model, Model):
        return model, False
    server = server_for(model, own) if model else None
    if model and server and (server is own or type(provider) is MultiProvider):
        return server.model(model), False
    # The provider alone knows of the SDK's default client, key and API, and of a user's routing.
    return provider.get_model(model), True


def _lean_model(endpoint: Endpoint, named: bool) -> ResponsesModel | ChatModel | None:
    """Return our own way to call the model, unless it is a subclass or has hooks of its own.

    The SDK's Chat Completions models take a cut reply for a whole one, so ours stands in even
    for those that the user built. It then calls the same function with the same client.
    """
    model: Any = endpoint.model
    kind, client = type(endpoint.model), endpoint.client
    if getattr(model, "should_replay_reasoning_content", None):
        return None
    if kind.__module__ == _LITELLM_MODEL:
        return ChatModel(model.model, LitellmBackend(model.base_url, model.api_key))
    if client is None:
        return None
    stock = named and type(client) in (AsyncOpenAI, AsyncAzureOpenAI)
    if kind is OpenAIResponsesModel and stock:
        return ResponsesModel(str(model.model), _transport_for(client), get_idle_timeout(client))
    if kind is OpenAIChatCompletionsModel:
        # Azure's client reads the deployment's name out of the request's parameters.
        direct = stock and type(client) is AsyncOpenAI
        backend = HTTPBackend(_transport_for(client)) if direct else ClientBackend(client)
        return ChatModel(str(model.model), backend, endpoint.is_openai)
    return None


def _transport_for(client: AsyncOpenAI) -> Transport:
    if is_stock(client) and client.api_key:
        # Imported at first use, to keep aiohttp out of `import agency_swarm`.
        from .direct import DirectTransport

        direct = DirectTransport(client)
        if direct.proxy is None or direct.proxy.startswith("http"):
            return direct
    return ClientTransport(client)
