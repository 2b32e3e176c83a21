"""From `Agent`'s options to its abilities."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from agency_swarm.keywords import AUTONOMY_OPTIONS

from .autosave import Autosave
from .base import Ability
from .conversation import Seed
from .marketplace import MarketplacePrompt, Publishing
from .memory import Memory
from .skills import Skills
from .tool_search import ToolSearch

_Builder = Callable[[Any, Path], Ability]

# In the order in which they apply: the search hides only the tools that came before it.
_BUILDERS: dict[str, _Builder | type[Ability]] = {
    "dynamic_tools": ToolSearch,
    "marketplace_prompt_id": lambda id, _: MarketplacePrompt(id),
    "skills_dir": Skills.in_folders,
    "messages": lambda messages, _: Seed(messages),
    "persistent_memory": Memory,
    "autosave": Autosave,
    "publish_to_marketplace": Publishing,
}


def built(options: Mapping[str, Any], folder: Path) -> dict[str, Ability]:
    """Return the ability for each option. Relative paths start at `folder`."""
    abilities = {
        option: _ability(option, options[option], build, folder)
        for option, build in _BUILDERS.items()
        if options.get(option)
    }
    tuning = {option: options[option] for option in AUTONOMY_OPTIONS if option in options}
    if (max_loops := options.get("max_loops", 1)) != 1 or tuning:
        from .autonomy import Autonomy

        abilities["max_loops"] = Autonomy.of(max_loops, tuning)
    return abilities


def _ability(option: str, value: object, build: _Builder | type[Ability], folder: Path) -> Ability:
    if isinstance(value, Ability):
        return value
    if not isinstance(build, type):
        return build(value, folder)
    if value is not True:
        raise TypeError(f"{option} is True or False, not {value!r}.")
    return build()
