"""The provider, the voice and the audio of a call."""

import contextlib
import os
import random
from collections.abc import AsyncGenerator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, cast

import httpx2
from agents.realtime import (
    RealtimeModelConfig,
    RealtimeModelSendRawMessage,
    RealtimePlaybackTracker,
    RealtimeRunConfig,
    RealtimeRunner,
    RealtimeSession,
)

from agency_swarm.history.items import Item
from agency_swarm.integrations.errors import Refused
from agency_swarm.keywords import one_of, reject_unknown

from . import xai
from .agents import RealtimeAgency


class _Provider(NamedTuple):
    url: str
    key_variable: str
    model: str
    voices: list[str]
    """The default comes first."""


_PROVIDERS = {
    "openai": _Provider(
        "wss://api.openai.com/v1/realtime",
        "OPENAI_API_KEY",
        "gpt-realtime-2",
        ["ash", "alloy", "ballad", "cedar", "coral", "echo", "marin", "sage", "shimmer", "verse"],
    ),
    "xai": _Provider(
        "wss://api.x.ai/v1/realtime",
        "XAI_API_KEY",
        "grok-voice-think-fast-1.0",
        ["eve", "ara", "leo", "rex", "sal"],
    ),
}
_CONNECTION = ("url", "api_key", "api_key_env", "headers")
_FORMATS = ("pcm16", "g711_ulaw", "g711_alaw", "audio/pcm", "audio/pcmu", "audio/pcma")


@dataclass(frozen=True, kw_only=True)
class VoiceOptions:
    model: str | None = None
    provider: str = "openai"
    provider_options: Mapping[str, Any] = field(default_factory=dict[str, Any], repr=False)
    voice: str | None = None
    turn_detection: Item | None = None
    input_audio_format: str = "pcm16"
    output_audio_format: str = "pcm16"
    input_audio_noise_reduction: Item | None = None

    def __post_init__(self) -> None:
        one_of(_PROVIDERS, "provider", self.provider)
        one_of(_FORMATS, "input_audio_format", self.input_audio_format)
        one_of(_FORMATS, "output_audio_format", self.output_audio_format)
        reject_unknown("provider_options", self.provider_options, _CONNECTION)

    @property
    def model_name(self) -> str:
        return self.model or _PROVIDERS[self.provider].model

    def voice_for(self, team: RealtimeAgency) -> str:
        """A call has one voice: providers refuse another once the first has spoken."""
        voices, agency = _PROVIDERS[self.provider].voices, team.source
        if chosen := self.voice or team.entry_agent.voice:
            return one_of(voices, f"With {self.provider}, voice", chosen.lower())
        if agency.randomize_agent_voices:
            return random.Random(agency.voice_random_seed).choice(voices)
        return voices[0]

    @contextlib.asynccontextmanager
    async def session(
        self, team: RealtimeAgency, tracker: RealtimePlaybackTracker | None
    ) -> AsyncGenerator[RealtimeSession]:
        settings = self._settings(team)
        tools = (tool for agent in team.agents.values() for tool in agent.tools)
        config = RealtimeRunConfig(
            tracing_disabled=not team.source.openai_tracing,
            async_tool_calls=not any(getattr(t, "one_call_at_a_time", False) for t in tools),
        )
        connection = RealtimeModelConfig(
            url=self._url(settings["model_name"]),
            headers=self._headers(),
            initial_model_settings=cast(Any, settings),
        )
        if tracker:
            connection["playback_tracker"] = tracker
        runner = RealtimeRunner(team.entry_agent, config=config)
        session = await runner.run(context=team.new_context(), model_config=connection)
        if self.provider == "xai":
            session.model.add_listener(xai.Mender(session))
        async with session:
            if self.provider == "xai":
                flat = {key: settings[key] for key in xai.AT_THE_TOP}
                await send_raw(session, "session.update", {"session": {"type": "realtime", **flat}})
            yield session

    def _settings(self, team: RealtimeAgency) -> Item:
        settings: Item = {
            "model_name": self.model_name,
            "voice": self.voice_for(team),
            "input_audio_format": self.input_audio_format,
            "output_audio_format": self.output_audio_format,
        }
        if self.provider == "xai":
            settings |= xai.DEFAULTS
        given = ("turn_detection", "input_audio_noise_reduction")
        return settings | {name: value for name in given if (value := getattr(self, name))}

    def _url(self, model: str) -> str:
        url = httpx2.URL(self.provider_options.get("url") or _PROVIDERS[self.provider].url)
        return str(url if "model" in url.params else url.copy_add_param("model", model))

    def _headers(self) -> dict[str, str]:
        """They are always given, or the SDK would send OpenAI's key to any provider."""
        given = self.provider_options
        headers: dict[str, str] = dict(given.get("headers") or {})
        if {"authorization", "api-key"} & {name.lower() for name in headers}:
            return headers
        variable = given.get("api_key_env") or _PROVIDERS[self.provider].key_variable
        if not (key := given.get("api_key") or os.environ.get(variable, "").strip()):
            raise Refused(500, f"The server has no key for {self.provider}. Set {variable} there.")
        return headers | {"Authorization": f"Bearer {key}"}


async def send_raw(session: RealtimeSession, kind: str, fields: Item) -> None:
    await session.model.send_event(
        RealtimeModelSendRawMessage({"type": kind, "other_data": fields})
    )
