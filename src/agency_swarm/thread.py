"""One chat with an agency."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, TypedDict, Unpack, cast

from agents import Agent, RunConfig
from agents.lifecycle import RunHooksBase

from .blocking import run_sync
from .context import AgencyContext, json_context
from .durable.handle import RunHandle, durable_store
from .history.items import PENDING_NOTICE, Item, copied
from .history.version1 import upgrade_item
from .keywords import reject_unknown
from .records import Address, RunRecord, new_run_id
from .run.compaction import compact
from .run.continuing import queued
from .run.idempotency import build_run_record, find_original_run
from .run.limits import Limits
from .run.request import Home, Options
from .run.result import AgencyResult
from .run.state import RunState
from .run.stream import StreamingRunResponse
from .run.thread_workspace import delete_thread, record_fork
from .run.turn import Message, checked_message, holding, take_turn
from .store import Store, ThreadManager
from .store.base import check_name
from .store.thread_manager import checked_history
from .usage import UsageTotals

_NOT_IN_A_TITLE = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


class TurnArguments(TypedDict, total=False):
    max_turns: int | None
    limits: Limits | None
    idempotency_key: str | None


class Chat(ABC):
    """The methods that send a message, shared by an agency and its threads."""

    @abstractmethod
    def _home(self, message: Message | None) -> Home:
        """Return where `message` runs. A paused state names its own thread."""

    async def get_response(
        self,
        message: Message,
        recipient_agent: str | Agent[Any] | None = None,
        context_override: dict[str, Any] | None = None,
        hooks_override: RunHooksBase[Any, Any] | None = None,
        run_config: RunConfig | None = None,
        file_ids: list[str] | None = None,
        additional_instructions: str | None = None,
        agency_context_override: AgencyContext | None = None,
        **kwargs: Unpack[TurnArguments],
    ) -> AgencyResult:
        """Send text or a list of items, or resume a paused state, and return the result.

        Turns on one thread run one at a time, in the order they were sent. A call that repeats an
        `idempotency_key` on its thread starts no run, and gets the result of the first.
        """
        home = in_context(self._home(message), agency_context_override)
        options = turn_options(
            member(home, recipient_agent),
            *(None, context_override, hooks_override, run_config),
            *(file_ids, additional_instructions, kwargs),
        )
        return await take_turn(home, message, options)

    def get_response_sync(self, message: Message, *args: Any, **kwargs: Any) -> AgencyResult:
        """As `get_response`, blocking. It also works inside a running event loop."""
        return run_sync(self.get_response(message, *args, **kwargs))

    def get_response_stream(
        self,
        message: Message,
        recipient_agent: str | Agent[Any] | None = None,
        context_override: dict[str, Any] | None = None,
        hooks_override: RunHooksBase[Any, Any] | None = None,
        run_config_override: RunConfig | None = None,
        file_ids: list[str] | None = None,
        additional_instructions: str | None = None,
        agency_context_override: AgencyContext | None = None,
        *,
        run_config: RunConfig | None = None,
        **kwargs: Unpack[TurnArguments],
    ) -> StreamingRunResponse:
        """As `get_response`, giving the events as they happen. Iterate it; do not await it."""
        home = in_context(self._home(message), agency_context_override)
        options = turn_options(
            member(home, recipient_agent),
            *(None, context_override, hooks_override, run_config_override or run_config),
            *(file_ids, additional_instructions, kwargs),
        )
        return StreamingRunResponse(lambda watcher: take_turn(home, message, options, watcher))

    async def messages(self) -> list[Item]:
        """Return a copy of everything said, the agents' own conversations included."""
        return await self._home(None).thread.everything()

    async def import_messages(self, messages: list[Item]) -> None:
        """Fill an empty thread with a flat list, such as `messages()` or Agency Swarm gives."""
        items = copied(checked_history(messages, "messages", TypeError))
        async with holding(thread := self._home(None).thread):
            _fill_empty_thread(thread, list(map(upgrade_item, items)))

    async def submit(
        self,
        message: str | list[Any],
        recipient_agent: str | Agent[Any] | None = None,
        *,
        context_override: dict[str, Any] | None = None,
        additional_instructions: str | None = None,
        file_ids: list[str] | None = None,
        limits: Limits | None = None,
        idempotency_key: str | None = None,
    ) -> RunHandle:
        """Queue a message for a worker, which finishes the run even if processes die.

        A call that repeats an `idempotency_key` on its thread gets the handle of the first.
        """
        home = self._home(None)
        store = durable_store(home.store)
        options = Options(
            member(home, recipient_agent),
            context_override=context_override,
            instructions=additional_instructions,
            limits=limits,
            file_ids=file_ids,
        )
        json_context(context_override, strict=True)
        items = checked_message(message, options)
        if idempotency_key is None:
            record = RunRecord(new_run_id(), home.address or Address())
        else:
            request = ["submit", items, *options.describe_request()]
            record = build_run_record(home, idempotency_key, request)
        record.status, record.durable = "queued", True
        record.agent = options.agent.name if options.agent else ""
        record.sequel = queued(items, options)
        await store.queue.add(record)
        # The insert does nothing if the thread has a run with this key.
        if record.key_digest:
            record = await find_original_run(store, record) or record
        return RunHandle(record.run_id, store)

    async def compact(
        self, instructions: str | None = None, *, run_config: RunConfig | None = None
    ) -> UsageTotals:
        """Have the provider compact the user's conversation now, and return what that used.

        The originals stay stored. Calls that wait for approval go on waiting.
        """
        return await compact(self._home(None), instructions, Options(config=run_config))


class Thread(Chat):
    """One user's chat, with a history and context of its own. Get it from `Agency.thread`."""

    def __init__(self, id: str, user: str | None, home_at: Callable[[Address], Home]) -> None:
        check_name(id)
        if user is not None:
            check_name(user)
        self.id = id
        self.user = user
        self._address = Address(id, user)
        self._home_at = home_at

    @property
    def thread_manager(self) -> ThreadManager:
        return self._home(None).thread

    @property
    def usage(self) -> UsageTotals:
        """What all turns on this thread have used, in any process."""
        return self.thread_manager.usage()

    async def set_title(self, title: str | None) -> None:
        if title is not None and (
            not isinstance(cast(object, title), str) or _NOT_IN_A_TITLE.search(title)
        ):
            raise ValueError(f"A title is one line of printable text, not {title!r}.")
        await self._store.set_title(self._address, title)

    async def fork(self, id: str, *, at: int | None = None) -> Thread:
        """Return a new thread of the same user, with this one's first `at` items or all of them."""
        items = await self.messages()
        if at is not None and not 0 <= at <= len(items):
            raise ValueError(f"at must be from 0 to {len(items)}, the number of items, not {at}.")
        branch = Thread(id, self.user, self._home_at)
        length, home = len(items) if at is None else at, self._home(None)
        # Within the turn, so that no run starts on the fork before it is recorded.
        async with holding(thread := branch.thread_manager):
            # A call that waits belongs to this thread, and the fork will never get its result.
            inherited = [i for i in items[:length] if i.get("message_origin") != PENDING_NOTICE]
            _fill_empty_thread(thread, inherited)
            await record_fork(home, self._store, self._address, branch._address, items, length)
        return branch

    async def delete(self) -> None:
        """Remove the thread, its runs and its memory entries, after its running turn."""
        await delete_thread(self._home(None), self._store, self._address)

    @property
    def _store(self) -> Store:
        return cast(Store, self._home(None).store)

    def _home(self, message: Message | None) -> Home:
        home = self._home_at(self._address)
        if isinstance(message, RunState) and message.pause.address != home.address:
            raise ValueError(
                f"This state was not paused on thread {self.id!r} of user {self.user!r}. "
                "Pass it to the agency's get_response, which finds its thread."
            )
        return home


def _fill_empty_thread(thread: ThreadManager, items: list[Item]) -> None:
    if thread.record.items:
        raise ValueError("This thread has messages already. Import into a new one.")
    thread.append(items)


def member(home: Home, agent: str | Agent[Any] | None) -> Agent[Any] | None:
    if agent is None:
        return None
    agents = home.team.agents
    name = agent.name if isinstance(agent, Agent) else agent
    found = agents.get(name)
    if found is None or (isinstance(agent, Agent) and found is not agent):
        raise ValueError(
            f"{name!r} is not an agent in this agency. "
            f"Set recipient_agent to one of: {', '.join(agents)}."
        )
    return found


def in_context(home: Home, context: AgencyContext | None) -> Home:
    if context is not None:
        home.thread = context.thread_manager
        if context.shared_instructions is not None:
            home.shared_instructions = context.shared_instructions
    return home


def turn_options(
    agent: Agent[Any] | None,
    caller: str | None,
    context_override: dict[str, Any] | None,
    hooks: RunHooksBase[Any, Any] | None,
    config: RunConfig | None,
    file_ids: list[str] | None,
    instructions: str | None,
    more: TurnArguments,
) -> Options:
    if more:
        known = (
            "recipient_agent",
            "context_override",
            "hooks_override",
            "additional_instructions",
            "file_ids",
        )
        reject_unknown("get_response", more, (*TurnArguments.__annotations__, *known))
    limits, max_turns = more.get("limits"), more.get("max_turns")
    return Options(
        agent,
        caller,
        context_override,
        hooks,
        config,
        instructions,
        limits,
        max_turns,
        file_ids=file_ids,
        idempotency_key=more.get("idempotency_key"),
    )
