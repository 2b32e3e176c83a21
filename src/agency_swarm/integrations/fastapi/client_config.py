"""`client_config`: the model, server, key and settings that a client wants for one request."""

from typing import Annotated, Any, Self

from agents import ModelSettings, RunConfig
from pydantic import BaseModel, Field, PrivateAttr, field_validator, model_validator

from agency_swarm.models.chosen import Choice
from agency_swarm.models.server import API

_SETTINGS = (
    *("frequency_penalty", "max_tokens", "metadata", "parallel_tool_calls", "presence_penalty"),
    *("prompt_cache_retention", "reasoning", "store", "temperature", "tool_choice"),
    *("top_logprobs", "top_p", "truncation", "verbosity", "context_management"),
)
# Others go in the request's body: as LiteLLM's arguments they could name a server for our key.
_ARGUMENTS = ("seed", "service_tier", "stop", "thinking", "top_k", "user")

Header = Annotated[str, Field(pattern=r"^[ -~]*$")]
HeaderName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]+$")]


class ClientConfig(BaseModel):
    base_url: Annotated[str, Field(pattern=r"^(?i)(https?://\S+)?$")] | None = None
    api_key: Header | None = None
    api: API | None = None
    default_headers: dict[HeaderName, Header] | None = None
    model: str | None = None
    litellm_keys: dict[str, Header] | None = None
    model_settings_extra_args: dict[str, Any] | None = None
    _settings: ModelSettings = PrivateAttr()

    @field_validator("default_headers")
    @classmethod
    def _stays_on_its_host(cls, headers: dict[str, str] | None) -> dict[str, str] | None:
        if "host" in map(str.lower, headers or ()):
            raise ValueError("The Host header cannot be set. Use base_url")
        return headers

    @model_validator(mode="after")
    def _check(self) -> Self:
        keys = [self.api_key or "", *(self.litellm_keys or {}).values()]
        if any(key.startswith(("os.environ/", "oidc/")) for key in keys):
            raise ValueError("A key must be given itself, not as a variable of the server's")
        try:
            self._settings = _settings_of(dict(self.model_settings_extra_args or {}))
        except TypeError as error:
            raise ValueError(f"model_settings_extra_args: {error}") from error
        return self

    def run_config(self) -> RunConfig:
        settings = self._settings
        choice = Choice(
            *(self.model, self.base_url, self.api_key, self.api),
            litellm_keys=self.litellm_keys or {},
            headers=self.default_headers or {},
            extra_args=settings.extra_args,
            extra_body=vars(settings)["extra_body"],
        )
        # Settings, even empty ones, also keep this run's answer out of the starter cache.
        return RunConfig(model_provider=choice, model_settings=settings)


def _settings_of(given: dict[str, Any]) -> ModelSettings:
    fields = {name: given.pop(name) for name in _SETTINGS if name in given}
    parts = ("effort", "summary")
    if reasoning := {p: given.pop(f"reasoning_{p}") for p in parts if f"reasoning_{p}" in given}:
        fields["reasoning"] = reasoning
    fields["response_include"] = given.pop("include", None)
    fields["extra_args"] = {name: given.pop(name) for name in _ARGUMENTS if name in given} or None
    body = given.pop("extra_body", None) or dict[str, Any]()
    return ModelSettings(**fields, extra_body={**given, **body} or None)
