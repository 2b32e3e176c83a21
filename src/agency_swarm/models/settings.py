"""Default model settings, and how a run's settings combine with an agent's."""

import copy
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from agents import Model, ModelSettings
from agents.models import get_default_model_settings
from agents.sandbox.capabilities import CompactionModelInfo
from openai.types.shared import Reasoning

from agency_swarm.context import unshared

DEFAULT_MODEL = "gpt-6-luna"
DEFAULT_EFFORT = "medium"

_COMPACTING_MODEL = re.compile(r"gpt-|o\d")
_THRESHOLD_FOR_UNKNOWN_WINDOW = 240_000
_LOWEST_THRESHOLD = 1000


def model_name(model: str | Model | None) -> str | None:
    name: object = model if isinstance(model, str) else getattr(model, "model", None)
    return name.removeprefix("openai/") if isinstance(name, str) else None


def replaced(settings: ModelSettings, changes: Mapping[str, Any]) -> ModelSettings:
    """Return `settings` with `changes`. Unlike `dataclasses.replace`, it does not validate."""
    if changes:
        settings = copy.copy(settings)
        vars(settings).update(changes)
    return settings


@lru_cache(maxsize=256)
def compaction_defaults(name: str | None, window: int | None = None) -> Mapping[str, Any]:
    if name is None or not _COMPACTING_MODEL.match(name):
        return {}
    known = CompactionModelInfo.maybe_for_model(name)
    window = window or (known.context_window if known else None)
    threshold = (
        max(window * 9 // 10, _LOWEST_THRESHOLD) if window else _THRESHOLD_FOR_UNKNOWN_WINDOW
    )
    return {"context_management": [{"type": "compaction", "compact_threshold": threshold}]}


@lru_cache(maxsize=256)
def agent_defaults(name: str | None, window: int | None) -> Mapping[str, Any]:
    """Return the settings that an `Agent` on this model has unless it says otherwise."""
    stock = get_default_model_settings(name) if name else ModelSettings()
    reasoning = Reasoning(effort=DEFAULT_EFFORT) if name == DEFAULT_MODEL else stock.reasoning
    defaults = {
        "reasoning": reasoning,
        "verbosity": stock.verbosity,
        **compaction_defaults(name, window),
    }
    defaults |= {"truncation": "auto", "include_usage": True}
    return {field: value for field, value in defaults.items() if value is not None}


def missing_defaults(settings: ModelSettings, defaults: Mapping[str, Any]) -> dict[str, Any]:
    """Return those of `defaults` that `settings` does not set, by field or in `extra_args`."""
    extra = settings.extra_args or {}
    return {
        field: copy.copy(unshared(value))
        for field, value in defaults.items()
        if getattr(settings, field) is None and field not in extra
    }


def including(settings: ModelSettings, include: str) -> ModelSettings:
    present = settings.response_include or []
    return replaced(
        settings, {} if include in present else {"response_include": [*present, include]}
    )


def check_sampling(name: str | None, settings: ModelSettings) -> None:
    """Refuse the sampling options that the default model rejects while it reasons."""
    given = [field for field in ("temperature", "top_p") if getattr(settings, field) is not None]
    effort = settings.reasoning.effort if settings.reasoning else None
    if given and name == DEFAULT_MODEL and effort != "none":
        raise ValueError(
            f"{DEFAULT_MODEL} does not accept {' or '.join(given)} while it reasons. Remove it, "
            "add reasoning=Reasoning(effort='none') to the model settings, or choose a model "
            "that samples, such as model='gpt-4.1'."
        )


def for_request(settings: ModelSettings, override: ModelSettings | None) -> ModelSettings:
    """Return the settings to send: the agent's, overlaid by a run's."""
    settings = _with_compaction_as_field(settings)
    if override is not None:
        settings = settings.resolve(_with_compaction_as_field(override))
    if settings.context_management == []:
        settings = replaced(settings, {"context_management": None})
    if settings.store is False:
        settings = including(settings, "reasoning.encrypted_content")
    return settings


def _with_compaction_as_field(settings: ModelSettings) -> ModelSettings:
    if not settings.extra_args or "context_management" not in settings.extra_args:
        return settings
    extra = dict(settings.extra_args)
    value: Any = extra.pop("context_management") or []
    return replaced(settings, {"context_management": value, "extra_args": extra or None})
