"""One request's turn on a history that its client holds. Every such protocol runs through here."""

import asyncio
import uuid
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Annotated, Any, Literal, TypedDict

import agents
from pydantic import BaseModel, ConfigDict, Field, with_config

from agency_swarm.context import compartment
from agency_swarm.definition import options_of
from agency_swarm.exceptions import IncompatibleChatHistoryError
from agency_swarm.history.items import Item, get_public_item, texts_of
from agency_swarm.history.shapes import check_shapes
from agency_swarm.integrations.auth import UNNAMED
from agency_swarm.integrations.errors import Refused, logger, public_text
from agency_swarm.integrations.runs import Runs
from agency_swarm.models.clients import default_client
from agency_swarm.models.endpoint import Endpoint, endpoint_for
from agency_swarm.run.addressing import default_recipient
from agency_swarm.run.events import Event
from agency_swarm.run.request import Options
from agency_swarm.run.result import AgencyResult
from agency_swarm.run.runner import Runner
from agency_swarm.run.state import RunState
from agency_swarm.run.stream import StreamingRunResponse
from agency_swarm.run.turn import checked_message
from agency_swarm.thread import member
from agency_swarm.usage import UsageTotals

from .client_config import ClientConfig
from .served import Served
from .sign_in import OAuthStateRegistry, Tell
from .uploads import MOST_FILES, sources_note, upload
from .users import Sender

CancelMode = Literal["immediate", "after_turn"]

_NAMING = (
    "Give this chat a title of two to six words, in its language. Answer with the title alone."
)


@with_config(ConfigDict(extra="allow"))
class HistoryItem(TypedDict, total=False):
    """A Responses API item, with the keys that say whose it is."""

    type: str
    role: str
    agent: str | None
    callerAgent: str | None
    agent_run_id: str | None
    call_id: str | None


class TurnFields(BaseModel):
    chat_history: list[HistoryItem] | None = None
    recipient_agent: str | None = None
    additional_instructions: str | None = None
    user_context: dict[str, Any] | None = None
    file_ids: list[str] | None = None
    file_urls: Annotated[dict[str, str], Field(max_length=MOST_FILES)] | None = None
    client_config: ClientConfig | None = None


@dataclass(frozen=True)
class Shared:
    """What all of a server's routes have in common."""

    runs: Runs
    sign_ins: OAuthStateRegistry
    local_folders: Sequence[Path]


@cache
def _warn_of_unnamed_callers() -> None:
    logger.warning(
        "The server cannot tell its callers apart, so the users that they name keep no memory or "
        "files between requests. Have auth return {'sub': id}."
    )


class Exchange:
    """After `run`, it has a `result` or a `failure`, unless it was cancelled."""

    def __init__(
        self,
        shared: Shared,
        served: Served,
        message: str | list[Any],
        history: list[Any],
        fields: TurnFields,
        sender: Sender,
        known_as: str | None = None,
    ) -> None:
        shared.runs.check_room()
        self._shared, self._served, self._fields = shared, served, fields
        self._user, self._caller = sender
        if self._caller == UNNAMED:
            self._caller = uuid.uuid4().hex
            if "user_id" in (fields.user_context or {}):
                _warn_of_unnamed_callers()
        check_shapes(history, "history", partial(Refused, 422))
        self._chat, self._home = served.chat_with(history)
        self._home.known_as = known_as and repr((sender, known_as))
        try:
            self._message: list[Item] | RunState = checked_message(message, Options())
            self._recipient = member(self._home, fields.recipient_agent)
        except (TypeError, ValueError) as mistake:
            raise Refused(422, str(mistake)) from mistake
        self._config = fields.client_config and fields.client_config.run_config()
        self._stream: StreamingRunResponse | None = None
        self._after_turn = False
        self._first: int | None = None
        self.file_ids: dict[str, str] = {}
        self.result: AgencyResult | None = None
        self.failure: Refused | None = None

    @property
    def cancelled(self) -> bool:
        if result := self.result:
            return self._after_turn and result.final_output is None and not result.interruptions
        return self.failure is None

    @property
    def was_refused(self) -> bool:
        """Whether the request turned out to be invalid before its message was accepted."""
        return bool(self.failure and self.failure.status < 500 and not self.new_messages)

    @property
    def new_messages(self) -> list[Item]:
        if self._first is None:
            return []
        return [get_public_item(item) for item in self._home.thread.record.items[self._first :]]

    @property
    def usage(self) -> UsageTotals:
        return self._home.thread.spent.totals()

    async def run(
        self, listener: Callable[[Event], None] | None = None, tell: Tell | None = None
    ) -> None:
        """Raises nothing: what the run had finished must reach the client however it ends."""
        self.result = self.failure = None
        signing_in = tell if self._served.signs_users_in else None
        try:
            with (
                self._shared.sign_ins.asking(self._user, signing_in)
                if signing_in
                else nullcontext()
            ):
                self.result = await self._run(listener)
            if refusals := self._served.refusals:
                await refusals.add_feedback(self.new_messages)
        except asyncio.CancelledError:
            pass
        except Refused as refusal:
            self.failure = refusal
        except Exception as error:
            # Once it has begun, a run raises only the SDK's exceptions.
            mistaken = type(error) is ValueError or isinstance(error, IncompatibleChatHistoryError)
            self.failure = (
                Refused(422, str(error)) if mistaken else Refused(500, public_text(error))
            )

    def resume_from(self, state: RunState) -> None:
        self._message = state

    def abort(self, failure: Refused) -> None:
        """Cancel a streamed run, and report it as `failure`."""
        self.failure = failure
        if self._stream is not None:
            self._stream.cancel()

    def stop_after_turn(self) -> None:
        self._after_turn = True
        if self._stream is not None:
            self._stream.cancel("after_turn")

    async def chat_name(self) -> str | None:
        """Return a title from the entry point's model, or None if that fails."""
        items = self._home.thread.record.conversation(None).items
        said = (text for item in items if item.get("role") == "user" for text in texts_of(item))
        try:
            namer = agents.Agent[Any]("Namer", instructions=_NAMING, model=self._addressee().model)
            result = await Runner.run(namer, "\n".join(said)[:2000], run_config=self._config)
        except (Exception, asyncio.CancelledError) as error:
            logger.warning("The chat was not named.", exc_info=error)
            return None
        self._home.thread.spent.add(result.usage)
        return " ".join(str(result.final_output).strip("\"' \n").split()[:6]) or None

    async def _run(self, listener: Callable[[Event], None] | None) -> AgencyResult:
        fields, message = self._fields, self._message
        self._first = len((await self._home.thread.load()).items)
        if self._served.refusals and not isinstance(message, RunState):
            await self._served.refusals.mark_feedback(self._home.thread)
        # Found now, so that a mistake in client_config is one of the request and not of its run.
        client = self._endpoint().client if self._config or fields.file_urls else None
        if fields.file_urls and not isinstance(message, RunState):
            self.file_ids = await upload(
                fields.file_urls, self._shared.local_folders, client or default_client()
            )
            message = [sources_note(fields.file_urls, self.file_ids), *message]
        # The user's id decides whose tokens are used, so the client's own word for it is replaced.
        context = {**(fields.user_context or {}), **({"user_id": self._user} if self._user else {})}
        compartment.set(self._caller)  # or one caller could name another's user
        options: dict[str, Any] = {
            "recipient_agent": self._recipient,
            "context_override": context or None,
            "run_config": self._config,
            "file_ids": [*(fields.file_ids or ()), *self.file_ids.values()] or None,
            "additional_instructions": fields.additional_instructions,
        }
        if listener is None:
            return await self._chat.get_response(message, **options)
        self._stream = stream = self._chat.get_response_stream(message, **options)
        if self._after_turn:
            stream.cancel("after_turn")
        try:
            return await stream.forward(listener)
        finally:
            self._stream = None

    def _addressee(self) -> agents.Agent[Any]:
        return self._recipient or default_recipient(self._home)

    def _endpoint(self) -> Endpoint:
        agent, provider = self._addressee(), (self._config or agents.RunConfig()).model_provider
        return endpoint_for(agent.name, agent.model, options_of(agent).server, provider)
