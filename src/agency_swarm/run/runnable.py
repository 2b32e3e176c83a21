"""The methods that every agent, agency and structure has for one-off tasks."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Mapping, Sequence
from os import PathLike
from typing import Any, TypedDict, Unpack

from agents import AgentsException, RunConfig
from agents.lifecycle import RunHooksBase

from agency_swarm.blocking import run_sync
from agency_swarm.context import unshared
from agency_swarm.history.items import Item, with_more_parts
from agency_swarm.keywords import at_least, reject_unknown
from agency_swarm.paths import Location

from .events import Watcher
from .limits import Limits
from .request import Home, Options
from .result import AgencyResult
from .state import RunState
from .stream import StreamingRunResponse
from .turn import Message, checked_message, take_turn


class TaskArguments(TypedDict, total=False):
    context: dict[str, Any] | None
    additional_instructions: str | None
    hooks: RunHooksBase[Any, Any] | None
    run_config: RunConfig | None
    limits: Limits | None
    messages: Sequence[Mapping[str, Any]] | None
    img: Location | None
    imgs: Sequence[Location] | None


class ApprovalRequired(AgentsException):
    """`run` returns only an answer, and there is none yet: `result` has the waiting calls."""

    def __init__(self, result: AgencyResult) -> None:
        names = ", ".join(str(item.name) for item in result.interruptions)
        super().__init__(
            f"The run is waiting for approval of {names}. Take state = error.result.to_state(), "
            "approve or reject each of its interruptions, and pass it to run() again."
        )
        self.result = result


class Runnable(ABC):
    """Each call starts with an empty history, and leaves none behind."""

    @abstractmethod
    def _fresh_home(self) -> Home: ...

    async def arun(self, task: Message, **arguments: Unpack[TaskArguments]) -> Any:
        """Return the final output for `task`."""
        return await self._output(self._starter(task, arguments)(None))

    def run(self, task: Message, **arguments: Unpack[TaskArguments]) -> Any:
        """Return the final output for `task`, blocking until it is there."""
        return run_sync(self._output(self._starter(task, arguments)(None)))

    def run_stream(self, task: Message, **arguments: Unpack[TaskArguments]) -> StreamingRunResponse:
        return StreamingRunResponse(self._starter(task, arguments))

    async def arun_batch(
        self,
        tasks: Iterable[Message],
        *,
        max_workers: int | None = None,
        return_exceptions: bool = False,
        **arguments: Unpack[TaskArguments],
    ) -> list[Any]:
        """Return each task's output in order, running `max_workers` at a time (one by default).

        After a failure no further task starts, and it is raised once the running ones have
        finished. With `return_exceptions` it takes the place of that task's output instead.
        `img` goes with every task, and `imgs` has one image for each.
        """
        if isinstance(tasks, str):
            raise TypeError("run_batch takes a list of tasks. For one task, use run().")
        at_least(1, "max_workers", max_workers, or_none=True)
        queue = list(enumerate(tasks))
        own_images = _one_each(arguments, len(queue))
        outputs: list[Any] = [None] * len(queue)
        failures: list[Exception] = []
        remaining = iter(queue)

        async def work() -> None:
            while not failures and (entry := next(remaining, None)):
                try:
                    given = unshared(arguments) | own_images[entry[0]]
                    outputs[entry[0]] = await self.arun(entry[1], **given)
                except Exception as error:
                    outputs[entry[0]] = error
                    if not return_exceptions:
                        failures.append(error)

        await asyncio.gather(*(work() for _ in range(min(max_workers or 1, len(queue)))))
        if failures:
            raise failures[0]
        return outputs

    def run_batch(
        self,
        tasks: Iterable[Message],
        *,
        max_workers: int | None = None,
        return_exceptions: bool = False,
        **arguments: Unpack[TaskArguments],
    ) -> list[Any]:
        """As `arun_batch`, blocking until all tasks are done."""
        return run_sync(
            self.arun_batch(
                tasks, max_workers=max_workers, return_exceptions=return_exceptions, **arguments
            )
        )

    def _starter(
        self, task: Message, given: TaskArguments
    ) -> Callable[[Watcher | None], Coroutine[Any, Any, AgencyResult]]:
        home, options, images = self._home_of(task), _options(given), _images(given)
        if earlier := given.get("messages"):
            task = _after(earlier, task, options)

        async def start(watcher: Watcher | None) -> AgencyResult:
            message = await _illustrated(task, images, options) if images else task
            return await self._take_turn(home, message, options, watcher)

        return start

    def _take_turn(
        self, home: Home, task: Message, options: Options, watcher: Watcher | None
    ) -> Awaitable[AgencyResult]:
        return take_turn(home, task, options, watcher)

    async def _output(self, turn: Awaitable[AgencyResult]) -> Any:
        if (result := await turn).interruptions:
            raise ApprovalRequired(result)
        return self._returned(result.final_output)

    def _returned(self, output: Any) -> Any:
        """Return what `run` gives for a final output, which has to suit a run's record."""
        return output

    def _home_of(self, task: Message) -> Home:
        return task.home if isinstance(task, RunState) else self._fresh_home()


def start_single_run(runnable: Runnable, task: str, options: Options) -> StreamingRunResponse:
    """As `run_stream`, for callers in this package that need the other `Options`."""
    home = runnable._fresh_home()  # pyright: ignore[reportPrivateUsage]

    async def start(watcher: Watcher) -> AgencyResult:
        return await runnable._take_turn(home, task, options, watcher)  # pyright: ignore[reportPrivateUsage]

    return StreamingRunResponse(start)


def _images(given: TaskArguments) -> list[Location]:
    if isinstance(several := given.get("imgs") or (), str | PathLike):
        raise TypeError("imgs is a list of images. For one, use img.")
    return [*filter(None, [given.get("img")]), *several]


def _one_each(given: TaskArguments, tasks: int) -> list[TaskArguments]:
    if given.get("imgs") is None:
        return [{}] * tasks
    if given.get("img"):
        raise ValueError("Give a batch img, for every task, or imgs, one for each. Not both.")
    if len(images := _images(given)) != tasks:
        raise ValueError(f"imgs has {len(images)} images for {tasks} tasks. Give one for each.")
    return [{"img": image, "imgs": None} for image in images]


def _after(earlier: Sequence[Mapping[str, Any]], task: Message, options: Options) -> list[Item]:
    from agency_swarm.abilities.conversation import Conversation

    if isinstance(task, RunState):
        raise ValueError("A paused run has its messages already. Resume it without messages.")
    return [*Conversation(earlier).to_input_list(), *checked_message(task, options)]


async def _illustrated(task: Message, images: list[Location], options: Options) -> list[Item]:
    from agency_swarm.files.images import image_parts

    if isinstance(task, RunState):
        raise ValueError("A paused run has its images already. Resume it without img or imgs.")
    items, parts = checked_message(task, options), await image_parts(images)
    if items[-1].get("role") != "user":
        return [*items, {"role": "user", "content": parts}]
    return [*items[:-1], with_more_parts(items[-1], parts)]


def _options(given: TaskArguments) -> Options:
    reject_unknown("run", given, TaskArguments.__annotations__)
    return Options(
        context_override=given.get("context"),
        hooks=given.get("hooks"),
        config=given.get("run_config"),
        instructions=given.get("additional_instructions"),
        limits=given.get("limits"),
    )
