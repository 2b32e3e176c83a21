"""How large an agent's request is before any message, worked out with no call."""

from typing import Any

from agents import Agent, Tool

from agency_swarm.abilities import Scene
from agency_swarm.history.encoded import estimated_tokens
from agency_swarm.history.items import encode
from agency_swarm.history.mend import Dialect
from agency_swarm.team import team_of

from .scenes import added_instructions, equipped, opening_of
from .stand_in import output_schema_of

_SHOWN = ("name", "description", "params_json_schema")


def standing_tokens(agent: Agent[Any]) -> int:
    scene, schema = Scene(agent), output_schema_of(agent)
    tools: list[Tool] = equipped(scene, [*agent.tools, *team_of(agent).added_tools(agent)])
    parts: list[object] = [
        agent.instructions if isinstance(agent.instructions, str) else None,
        *added_instructions(scene),
        *({field: getattr(tool, field, None) for field in _SHOWN} for tool in tools),
        schema and not schema.is_plain_text() and schema.json_schema(),
    ]
    opening = opening_of(scene, Dialect()).json()
    return estimated_tokens(encode([part for part in parts if part]) + opening)
