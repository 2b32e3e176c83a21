"""Teams of AI agents on the OpenAI Agents SDK."""

from typing import Any

import lazy_loader  # pyright: ignore[reportMissingTypeStubs]

from .extras import has_extra, require_extra
from .files.env_file import load_env_file

load_env_file()

_EXTRAS = {"IPythonInterpreter": "jupyter", "LitellmModel": "litellm"}

_load, __dir__, _names = lazy_loader.attach_stub(__name__, __file__)  # pyright: ignore
# A star import leaves LiteLLM alone: importing it takes seconds, and fetches a price list.
_UNLISTED = {"LitellmModel", *(name for name in _EXTRAS if not has_extra(_EXTRAS[name]))}
__all__ = [name for name in _names if name not in _UNLISTED]  # pyright: ignore


def __getattr__(name: str) -> Any:
    if name in _EXTRAS:
        require_extra(_EXTRAS[name], name)
    globals()[name] = value = _load(name)  # pyright: ignore
    return value  # pyright: ignore
