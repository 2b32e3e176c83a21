"""Agents, agencies, structures and functions, each offered as a tool that takes a task."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, cast

from agents import Agent
from fastmcp.tools import ToolResult
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from agency_swarm.agency import Agency
from agency_swarm.history.items import Item
from agency_swarm.integrations.client_input import user_message, waiting_text
from agency_swarm.integrations.errors import Refused
from agency_swarm.integrations.narrator import Narrator, tool_of
from agency_swarm.keywords import get_parameters
from agency_swarm.run.events import Origin
from agency_swarm.run.runnable import Runnable
from agency_swarm.swarms import as_agent
from agency_swarm.swarms.values import Filled
from agency_swarm.tools.failures import explain
from agency_swarm.tools.handoff import description_of
from agency_swarm.tools.names import legal_tool_name

from .calls import Tell
from .results import result_of

_WORD_BREAK = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])|\W+")


class _Arguments(BaseModel):
    model_config = ConfigDict(extra="forbid", title="Arguments")

    task: Filled = Field(description="All that is needed: earlier calls are not remembered.")
    img: str | None = Field(None, description="An image, as an http(s) URL, data URI or base64.")


class Target:
    parameters: Item = _Arguments.model_json_schema()

    def __init__(self, target: object, name: str | None = None) -> None:
        try:
            agent = as_agent(target)
        except TypeError:
            raise TypeError(
                f"{target!r:.80} cannot be served. Give an agent, an agency, a structure or a "
                "function from the task to an answer. For tools, use run_mcp."
            ) from None
        words = filter(None, _WORD_BREAK.split(name or agent.name))
        self.name = legal_tool_name("_".join(words).lower())
        self.description = description_of(agent) or f"Give {agent.name} a task."
        self.agency = target if isinstance(target, Agency) else None
        self._runnable = _runnable(target if isinstance(target, Agency) else agent)
        self._function: Callable[..., Any] | None = None
        if not isinstance(target, Agent | Agency):
            self._function = cast(
                Any, getattr(target, "arun", None) or getattr(target, "run", target)
            )

    async def call(self, arguments: Item, tell: Tell) -> ToolResult:
        try:
            given = _Arguments.model_validate(arguments)
        except ValidationError as error:
            raise Refused(422, explain(error)) from error
        runnable, function = self._runnable, self._function
        if function and given.img and "img" not in get_parameters(function):
            raise Refused(422, f"{self.name} takes no image. Call it without img.")
        message = await user_message(given.task, [given.img] if given.img else [])
        if function and given.img:
            seeing = partial(function, img=message["content"][-1]["image_url"])
            runnable = _runnable(as_agent(seeing, name=self.name))
        result = await runnable.run_stream([message]).forward(_Progress(tell), raw=False)
        if result.interruptions:
            raise Refused(409, waiting_text(result))
        return result_of(result.final_output)


class _Progress(Narrator):
    def __init__(self, tell: Tell) -> None:
        super().__init__()
        self._report = tell

    def agent_began(self, at: Origin, agent: Agent[Any]) -> None:
        self._report(f"{agent.name} is working.")

    def called(self, at: Origin, call: Item) -> None:
        self._report(f"{at.agent} calls {tool_of(call)}.")


def targets_in(given: object) -> list[Target]:
    if isinstance(given, Mapping):
        return [Target(each, name) for name, each in cast(Mapping[str, object], given).items()]
    if isinstance(given, list | tuple):
        return [Target(each) for each in cast(Sequence[object], given)]
    return [Target(given)]


def _runnable(target: Agent[Any] | Agency) -> Runnable:
    return target if isinstance(target, Runnable) else Agency(target)
