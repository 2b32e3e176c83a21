"""Keep the keys that we know of out of what is written to disk."""

import json
import os
import re
from collections.abc import Iterator, Mapping
from typing import Any, cast

from openai import AsyncOpenAI

from agency_swarm.sdk_objects import held_by

_SECRET_NAME = re.compile(
    r"(key|token|secret|password|authorization|cookie|credentials?)(?![a-z])", re.IGNORECASE
)
_KEY_SHAPED = re.compile(r"\bsk-[\w-]{20,}")
# In a URL, its query or a connection string. It stops short of JSON's quotes and escapes.
_PASSWORD = re.compile(
    r"""(://[^\s/:@"\\]*:)[^\s/"\\]+(?=@)|(\b(?:password|pwd)=)[^\s&;'"\\]+""", re.IGNORECASE
)
_SHORTEST = 8
_HOLDERS = ("llm_api_key", "api_headers", "api_params", "model_settings", "mcp_options")
_DEEPEST = 6


def redacted(text: str, agent: object = None) -> str:
    """Return `text`, which may be JSON, without the environment's secrets or `agent`'s."""
    own = {name: getattr(agent, name, None) for name in _HOLDERS}
    model = getattr(agent, "model", None)
    client = held_by(model, AsyncOpenAI) if hasattr(model, "__dict__") else None
    secrets = set(_secrets_in([os.environ, own, {"key": client and client.api_key}], _DEEPEST))
    for secret in sorted(secrets, key=len, reverse=True):
        for form in (secret, json.dumps(secret, ensure_ascii=False)[1:-1]):
            text = text.replace(form, "[redacted]")
    return _PASSWORD.sub(r"\1\2[redacted]", _KEY_SHAPED.sub("[redacted]", text))


def _secrets_in(value: object, depth: int) -> Iterator[str]:
    if isinstance(value, list | tuple):
        value = dict(enumerate(cast(list[Any], value)))
    members = cast(
        Mapping[object, object],
        value if isinstance(value, Mapping) else getattr(value, "__dict__", {}),
    )
    for name, member in members.items() if depth else ():
        if not isinstance(member, str):
            yield from _secrets_in(member, depth - 1)
        elif _SECRET_NAME.search(str(name)):
            secret = member.removeprefix("Bearer ").strip()
            if len(secret) >= _SHORTEST and not secret.isdigit():
                yield secret
