"""A model, server or key that one request's sender chose for every agent of its run."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from agents import FunctionTool, HostedMCPTool, Model, ModelProvider, MultiProvider, Tool

from .call import ModelCall
from .server import API, Server, route_of
from .settings import replaced

# For a `base_url`, LiteLLM is trusted only with these. To others it can send the environment's
# OpenAI headers, or a signature made with the machine's cloud credentials.
_THROUGH_LITELLM = ("anthropic", "gemini", "ollama", "ollama_chat")
_SPEAK_CHAT = (
    *("deepseek", "groq", "hosted_vllm", "mistral"),
    *("openai", "openrouter", "together_ai", "xai"),
)


@dataclass(frozen=True)
class Choice(ModelProvider):
    """Give it as a run's `model_provider`. Nothing secret of the agents' goes to `base_url`."""

    model: str | None = None
    base_url: str | None = None
    api_key: str | None = field(default=None, repr=False)
    api: API | None = None
    litellm_keys: Mapping[str, str] = field(default_factory=dict[str, str], repr=False)
    headers: Mapping[str, str] = field(default_factory=dict[str, str], repr=False)
    extra_args: Mapping[str, Any] | None = None
    extra_body: Mapping[str, Any] | None = None

    def get_model(self, model_name: str | None) -> Model:
        """For a run that a tool starts on the SDK's Runner, which is out of reach of `fit`."""
        return MultiProvider().get_model(model_name)

    @property
    def names_server(self) -> bool:
        return bool(self.base_url or self.api_key or self.litellm_keys)

    def locate(self, name: str, own: Server | None) -> tuple[str, Server | None]:
        """Return the name to call a model by, and the server to use in place of `own`."""
        route = route_of(name)
        own = own if own and own.route == route else None
        provider = route.removeprefix("litellm/") if route.startswith("litellm/") else None
        meant = self.base_url or self.model or provider in (None, "openai")
        key = self.litellm_keys.get(provider or "") or (self.api_key if meant else None)
        if not self.base_url:
            return name, dataclasses.replace(own or Server(route), api_key=key) if key else own
        api = self.api or ("chat" if route or (own and own.speaks_chat) else "responses")
        # A name that still had a route would go to that provider, and not to this server.
        if provider in _SPEAK_CHAT and not route_of(bare := name.removeprefix(f"{route}/")):
            return bare, Server("", self.base_url, key, api)
        if provider and provider not in _THROUGH_LITELLM:
            raise ValueError(
                f"base_url cannot be used with {name!r}, which could be sent this server's "
                f"credentials. It can with: {', '.join(sorted(_THROUGH_LITELLM + _SPEAK_CHAT))}."
            )
        return name, Server(route, self.base_url, key, api)

    def fit(self, call: ModelCall, speaks_chat: bool) -> ModelCall:
        settings = call.settings
        changes: dict[str, Any] = {
            "extra_headers": {**(settings.extra_headers or {}), **self.headers}
        }
        if self.base_url:
            changes = {"extra_headers": self.headers, "extra_query": None}
            changes |= {"extra_args": self.extra_args, "extra_body": self.extra_body}

        def is_offered(tool: Tool) -> bool:
            # A hosted MCP tool's URL, headers and token are part of the request.
            secret = self.base_url and isinstance(tool, HostedMCPTool)
            return isinstance(tool, FunctionTool) or not (speaks_chat or secret)

        tools = [tool for tool in call.tools if is_offered(tool)]
        if len(tools) < len(call.tools):
            changes["tool_choice"] = None
        return dataclasses.replace(call, settings=replaced(settings, changes), tools=tools)
