"""Write an agent's configuration, and the state and transcript of each answer, to its folder."""

import asyncio
from typing import Any

from agents import Agent

from agency_swarm.history.items import Item, encode
from agency_swarm.models.settings import model_name
from agency_swarm.paths import write_whole

from .base import Ability, Outcome, Scene
from .redaction import redacted

# Chosen one by one: headers, URLs and the like can hold keys.
_OPTIONS = ("name", "description", "instructions", "context_length")
_SETTINGS = ("temperature", "top_p", "max_tokens", "reasoning", "verbosity")


class Autosave(Ability):
    async def after(self, scene: Scene, outcome: Outcome) -> None:
        state = {
            "source_ids": scene.source_ids,
            "run_id": scene.run_id,
            "status": outcome.status,
            "error" if outcome.status == "failed" else "output": outcome.text,
            "usage": outcome.usage,
            "transcript": outcome.transcript,
        }
        await asyncio.to_thread(_save, scene, state)


def _save(scene: Scene, state: Item) -> None:
    folder = scene.folder
    (folder / "runs").mkdir(parents=True, exist_ok=True)
    files = {folder / "runs" / f"{scene.id}.json": state, folder / "config.json": _of(scene.agent)}
    for file, value in files.items():
        content = redacted(encode(value).decode(), scene.agent).encode()
        if not (file.exists() and file.read_bytes() == content):
            write_whole(file, content, 0o600)


def _of(agent: Agent[Any]) -> Item:
    options = {option: getattr(agent, option, None) for option in _OPTIONS}
    options |= {field: getattr(agent.model_settings, field) for field in _SETTINGS}
    options |= {"model": model_name(agent.model), "tools": [tool.name for tool in agent.tools]}
    return {key: value for key, value in options.items() if not (value is None or callable(value))}
