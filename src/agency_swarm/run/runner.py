"""`Runner`: the SDK's entry point, on our pipeline."""

from typing import Any, TypedDict, Unpack, cast

from agents import (
    Agent,
    OutputGuardrailTripwireTriggered,
    RunConfig,
    RunErrorHandlers,
    Session,
    is_openai_responses_compaction_aware_session,
)
from agents.lifecycle import RunHooksBase
from agents.run import DEFAULT_MAX_TURNS

from agency_swarm.blocking import run_sync, running_loop, settled
from agency_swarm.history.items import Item, as_items, copied
from agency_swarm.keywords import reject_unknown
from agency_swarm.team import team_of

from .events import Watcher
from .limits import Limits
from .request import Home, Options, RunnerOptions
from .result import AgencyResult
from .sessions import SessionWriter
from .state import RunState
from .stream import StreamingRunResponse
from .turn import Message, take_turn


class RunnerArguments(TypedDict, total=False):
    context: Any
    max_turns: int | None
    hooks: RunHooksBase[Any, Any] | None
    run_config: RunConfig | None
    error_handlers: RunErrorHandlers[Any] | None
    previous_response_id: str | None
    auto_previous_response_id: bool
    conversation_id: str | None
    session: Session | None
    limits: Limits | None


class Runner:
    """Takes the arguments of `agents.Runner`, and adds reminders, compaction, limits and usage."""

    @classmethod
    async def run(
        cls, starting_agent: Agent[Any], input: Message, **arguments: Unpack[RunnerArguments]
    ) -> AgencyResult:
        return await _run(starting_agent, input, arguments, None)

    @classmethod
    def run_sync(
        cls, starting_agent: Agent[Any], input: Message, **arguments: Unpack[RunnerArguments]
    ) -> AgencyResult:
        return run_sync(cls.run(starting_agent, input, **arguments))

    @classmethod
    def run_streamed(
        cls, starting_agent: Agent[Any], input: Message, **arguments: Unpack[RunnerArguments]
    ) -> StreamingRunResponse:
        """Start a run, and return an object whose `stream_events()` follows it."""
        stream = StreamingRunResponse(
            lambda watcher: _run(starting_agent, input, arguments, watcher)
        )
        return stream.start() if running_loop() else stream


async def _run(
    agent: Agent[Any], input: Message, given: RunnerArguments, watcher: Watcher | None
) -> AgencyResult:
    reject_unknown("Runner", given, RunnerArguments.__annotations__)
    if not isinstance(cast(object, agent), Agent):
        raise TypeError(f"Runner runs an Agent, not {type(agent).__name__}.")
    runner = RunnerOptions(
        given.get("context"),
        given.get("error_handlers"),
        given.get("previous_response_id"),
        given.get("auto_previous_response_id", False),
        given.get("conversation_id"),
    )
    options = Options(
        agent,
        hooks=given.get("hooks"),
        config=given.get("run_config"),
        limits=given.get("limits"),
        max_turns=given.get("max_turns", DEFAULT_MAX_TURNS),
        runner=runner,
    )
    session = given.get("session")
    if session is not None and runner.server_keeps_history:
        raise ValueError("Keep the history in a session or on the server, not in both.")

    if isinstance(input, RunState):
        home, saved = input.home, len(input.pause.items)
    elif session is None:
        home, saved, runner.input = Home(team_of(agent)), 0, input
    else:
        home = Home(team_of(agent))
        saved = await _load(session, home, input, options.config or RunConfig(), runner)
    if session is None:
        return await take_turn(home, input, options, watcher)

    writer = SessionWriter(session, home, options.config or RunConfig(), saved)
    home.thread.save_threads_callback = writer.save_checked_items
    blocked = None
    try:
        result = await take_turn(home, input, options, watcher)
    except OutputGuardrailTripwireTriggered as error:
        blocked = error
        raise
    finally:
        await writer.save_remaining_items(blocked)
    if is_openai_responses_compaction_aware_session(session) and not result.interruptions:
        await session.run_compaction({"response_id": result.last_response_id or ""})
    return result


async def _load(
    session: Session, home: Home, input: object, config: RunConfig, runner: RunnerOptions
) -> int:
    limit = config.session_settings.limit if config.session_settings else None
    history = cast(list[Item], await session.get_items(limit))
    home.thread.replace_messages(history)
    home.known_as = getattr(session, "session_id", None)
    if combine := config.session_input_callback:
        view = combine(cast(Any, copied(history)), cast(Any, as_items(input)))
        runner.view = as_items(await settled(view))
    return len(history)
