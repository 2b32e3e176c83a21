"""`Agent`: a definition that can also be run by itself."""

import dataclasses
from functools import lru_cache
from pathlib import Path
from typing import Any, Unpack

from agents import Model, RunConfig
from agents.lifecycle import RunHooksBase
from httpx2 import URL
from openai import AsyncOpenAI, OpenAI

from .blocking import run_sync
from .context import AgencyContext
from .definition import AgentDefinition
from .models.clients import default_client, on_this_loop
from .models.server import Served
from .paths import Location
from .records import Address
from .run.request import Home
from .run.result import AgencyResult
from .run.runnable import Runnable
from .run.stream import StreamingRunResponse
from .run.turn import Message, take_turn
from .sdk_objects import held_by
from .team import team_of
from .thread import TurnArguments, in_context, turn_options
from .usage import UsageTotals


class Agent(AgentDefinition, Runnable):
    """An agent: the SDK's, with a description for its colleagues, reminders and guardrail retries.

    No run changes it, so one object can serve any number of agencies and users at once.
    """

    async def get_response(
        self,
        message: Message,
        sender_name: str | None = None,
        context_override: dict[str, Any] | None = None,
        hooks_override: RunHooksBase[Any, Any] | None = None,
        run_config_override: RunConfig | None = None,
        file_ids: list[str] | None = None,
        additional_instructions: str | None = None,
        agency_context: AgencyContext | None = None,
        **kwargs: Unpack[TurnArguments],
    ) -> AgencyResult:
        """Answer one message. Nothing is remembered between calls without an `agency_context`."""
        options = turn_options(
            *(self, sender_name, context_override, hooks_override, run_config_override),
            *(file_ids, additional_instructions, kwargs),
        )
        return await take_turn(self._home_in(agency_context, message), message, options)

    def get_response_stream(
        self,
        message: Message,
        sender_name: str | None = None,
        context_override: dict[str, Any] | None = None,
        hooks_override: RunHooksBase[Any, Any] | None = None,
        run_config_override: RunConfig | None = None,
        file_ids: list[str] | None = None,
        additional_instructions: str | None = None,
        agency_context: AgencyContext | None = None,
        **kwargs: Unpack[TurnArguments],
    ) -> StreamingRunResponse:
        """As `get_response`, giving the events as they happen."""
        options = turn_options(
            *(self, sender_name, context_override, hooks_override, run_config_override),
            *(file_ids, additional_instructions, kwargs),
        )
        home = self._home_in(agency_context, message)
        return StreamingRunResponse(lambda watcher: take_turn(home, message, options, watcher))

    def upload_file(self, file_path: Location, include_in_vector_store: bool = True) -> str:
        """Copy a file into `files_folder`, upload it, and return its id.

        With `include_in_vector_store=False` it is only uploaded, for use in `file_ids`.
        """
        return run_sync(self._upload(Path(file_path), include_in_vector_store))

    async def _upload(self, path: Path, keep: bool) -> str:
        if not keep:
            async with on_this_loop(self.client) as client:
                return (await client.files.create(file=path, purpose="assistants")).id
        if self.files is None:
            raise ValueError(f"{self.name} has no files_folder to keep {path.name} in. Set one.")
        return await self.files.add(path, self)

    @property
    def usage(self) -> UsageTotals:
        """What this agent's own model calls have used, in all runs."""
        return self.meter.totals()

    @property
    def input_tokens(self) -> int:
        """About how many tokens each request holds besides the conversation. Nothing is called."""
        from .run.estimating import standing_tokens

        return standing_tokens(self)

    @property
    def client(self) -> AsyncOpenAI:
        """The client of this agent's model if it has one, or else the default OpenAI client."""
        model = self.model
        if isinstance(model, Served) and not model.server.route:
            model = model.server.model(model.model)
        own = held_by(model, AsyncOpenAI) if isinstance(model, Model) else None
        return own or default_client()

    @property
    def client_sync(self) -> OpenAI:
        client = self.client
        return _sync_client(client.api_key, client.base_url, client.organization, client.project)

    def _fresh_home(self) -> Home:
        return Home(team_of(self), entry_point=self)

    def _home_in(self, context: AgencyContext | None, message: Message) -> Home:
        if context and context.agency_instance:
            return in_context(context.agency_instance.home_at(Address()), context)
        return in_context(dataclasses.replace(self._home_of(message)), context)


@lru_cache(maxsize=256)
def _sync_client(key: str, url: URL, organization: str | None, project: str | None) -> OpenAI:
    """Not kept on the agent, whose clone may have another server and key."""
    return OpenAI(api_key=key, base_url=url, organization=organization, project=project)
