"""One model call of an invocation: what is sent, and recording what comes back."""

import asyncio
import logging
import re
import time
import uuid
from typing import TYPE_CHECKING, Any, cast

import openai
from agents import FunctionTool, ModelResponse, RunContextWrapper, UserError
from agents.run import CallModelData, ModelInputData

from agency_swarm.blocking import settled
from agency_swarm.definition import options_of, request_settings
from agency_swarm.exceptions import LimitExceeded
from agency_swarm.history.encoded import EncodedInput
from agency_swarm.history.items import (
    Item,
    call_id_of,
    mark_sealed,
    message,
    without_attachments,
    without_metadata,
)
from agency_swarm.history.mend import Dialect, Mender
from agency_swarm.models.call import ModelCall
from agency_swarm.models.settings import replaced
from agency_swarm.usage import charge_for

from .cache_key import cache_key_of
from .hooks import hooks_named
from .ledger import Ledger
from .prompting import due_reminders, instructions_for
from .scenes import opening_of
from .summarising import Summariser, is_overflow

if TYPE_CHECKING:
    from agency_swarm.abilities import Scene

logger = logging.getLogger(__name__)

_NO_INPUT = EncodedInput()
_OPAQUE_ITEM_REFUSED = re.compile(
    r"encrypted.content|compaction|'reasoning'|'rs'|Item with id", re.I
)
_REFUSAL_STATUS_CODES = (400, 404, 413, 415, 422)


class ModelStep:
    def __init__(
        self,
        ledger: Ledger,
        ctx: RunContextWrapper[Any],
        chain: tuple[str, ...],
        call: ModelCall,
        scene: Scene | None,
    ) -> None:
        self._ledger = ledger
        self._run = run = ledger.run
        self._agent = ledger.speaker
        self._options = options_of(ledger.speaker)
        self._endpoint = run.endpoint(ledger.speaker)
        self._ctx = ctx
        self._chain = chain
        self._call = call
        self._scene = scene
        self._tools, self._tool_choice = call.tools, call.settings.tool_choice
        runner = run.options.runner
        self._on_server = (
            runner if runner and runner.server_keeps_history and ledger.is_root else None
        )
        self._began = time.monotonic()
        self.provider_error: Exception | None = None

    @property
    def _dialect(self) -> Dialect:
        return self._endpoint.dialect(self._call.settings)

    @property
    def _opening(self) -> EncodedInput:
        return opening_of(self._scene, self._dialect) if self._scene else _NO_INPUT

    async def take(self, additional_instructions: str | None) -> ModelResponse:
        run, call, agent = self._run, self._call, self._agent
        instructions = await instructions_for(
            self._ledger, self._ctx, self._scene, additional_instructions
        )
        reminders = due_reminders(self._ledger, self._ctx)
        call.attempts = self._options.retry_attempts
        call.on_status = self._ledger.emit_update if run.watcher else None
        if agent.prompt:
            call.prompt = await agent.get_prompt(self._ctx)
        while True:
            try:
                response = await self._ask(instructions, reminders)
            except Exception as error:
                if (
                    error is not self.provider_error
                    or call.has_side_effects
                    or not run.fall_back(agent)
                ):
                    raise
                logger.warning("%s falls back from %s: %s", agent.name, self._endpoint.name, error)
                self._endpoint = run.endpoint(agent)
            else:
                self._record(response)
                return response

    async def _ask(self, instructions: str | None, reminders: list[str]) -> ModelResponse:
        """Call the current model, and once more if what it refuses can be mended."""
        self._run.start_call(self._endpoint.name, self._chain)
        self._settle_settings()
        await self._run.home.thread.load_originals(self._ledger.parties, self._dialect)
        summariser = Summariser(self._ledger, self._endpoint, self._call, self._chain)
        if not self._on_server:
            await summariser.before_call(instructions, self._opening)
        await self._prepare(instructions, reminders)
        try:
            return await self._send()
        except openai.APIStatusError as error:
            shortened = (
                is_overflow(error) and not self._on_server and await summariser.after_overflow()
            )
            if not shortened:
                if error.status_code not in _REFUSAL_STATUS_CODES:
                    raise
                if not await self._exclude_opaque_items(error):
                    return await self._send_without_attachments(error, instructions, reminders)
        await self._prepare(instructions, reminders)
        return await self._send()

    def _settle_settings(self) -> None:
        run, call = self._run, self._call
        if self._options.fallback_models:
            self._fit_to_current_model()
        extra = call.settings.extra_args or {}
        given = {**extra, **cast(Item, call.settings.extra_body or {})}
        if self._endpoint.is_openai and "prompt_cache_key" not in given:
            extra = {**extra, "prompt_cache_key": cache_key_of(run)}
            call.settings = replaced(call.settings, {"extra_args": extra})

    def _fit_to_current_model(self) -> None:
        """Settings and tools were chosen for the first model, and may not be for a fallback."""
        run, call, endpoint = self._run, self._call, self._endpoint
        first = run.endpoint(self._agent, failures=0)
        call.tools = self._tools
        if endpoint is not first and endpoint.speaks_chat:
            call.tools = [tool for tool in self._tools if isinstance(tool, FunctionTool)]
        changes = {"tool_choice": self._tool_choice if call.tools == self._tools else None}
        if endpoint.place != first.place:
            # They can hold the first server's credentials.
            changes |= dict.fromkeys(("extra_headers", "extra_query", "extra_body", "extra_args"))
        own = request_settings(self._agent, endpoint.name, call.tools, run.config.model_settings)
        call.settings = replaced(own, changes)

    async def _prepare(self, instructions: str | None, reminders: list[str]) -> None:
        run, ledger, call = self._run, self._ledger, self._call
        dialect = self._dialect
        # A server that keeps the history would store a reminder sent as an item.
        if reminders and self._on_server:
            instructions, reminders = "\n\n".join(filter(None, [instructions, *reminders])), []
        call.instructions = instructions
        if runner := self._on_server:
            call.input = EncodedInput.of([without_metadata(item) for item in ledger.since_reply])
            call.conversation_id = runner.conversation_id
            if runner.chained and runner.conversation_id is None:
                call.previous_response_id = ledger.response_id or runner.previous_response_id
            if not (ledger.replies or call.previous_response_id):
                call.input = self._opening + call.input
        else:
            call.input = self._opening + ledger.conversation.input(dialect)
            if reminders:
                # Last, so that a provider's cache of all that comes before them stays good.
                notes = [message("system", text) for text in reminders]
                call.input += EncodedInput.of(Mender(dialect).mend(notes))

        if input_filter := run.config.call_model_input_filter:
            data = ModelInputData(cast(Any, call.input.decode()), call.instructions)
            given = CallModelData(data, self._agent, self._ctx.context)
            result = await settled(input_filter(given))
            if not isinstance(cast(object, result), ModelInputData):
                raise UserError("call_model_input_filter must return a ModelInputData.")
            call.input, call.instructions = EncodedInput.of(result.input), result.instructions
        for hook in hooks_named("on_llm_start", run.hooks, self._agent):
            await hook(self._ctx, self._agent, call.instructions, call.input.decode())

    async def _send(self) -> ModelResponse:
        ledger = self._ledger
        on_event = ledger.relay if (w := self._run.watcher) and w.wants_raw else None
        reply = self._run.call_model(
            self._agent,
            self._endpoint,
            self._call,
            on_event,
            self._chain,
            ledger.streamed_text,
            journaled=True,
        )
        # The SDK's own deadline would cover all the models together.
        seconds = self._call.settings.timeout if self._options.fallback_models else None
        try:
            response = await (asyncio.wait_for(reply, seconds) if seconds else reply)
        except Exception as error:
            ledger.streamed_text.clear()
            if not isinstance(error, LimitExceeded):
                self.provider_error = error
            raise
        ledger.streamed_text.clear()
        return response

    async def _exclude_opaque_items(self, error: openai.APIStatusError) -> bool:
        """Stop sending refused reasoning and compaction items, and return whether there were any.

        They are encrypted for one account and model, and would otherwise fail every later turn.
        """
        if not _OPAQUE_ITEM_REFUSED.search(f"{error.code} {error.message}"):
            return False
        ledger, dialect = self._ledger, self._dialect
        refused = ledger.conversation.input(dialect).json()
        ledger.conversation.distrust_opaque_items()
        await ledger.run.home.thread.load_originals(ledger.parties, dialect)
        return ledger.conversation.input(dialect).json() != refused

    async def _send_without_attachments(
        self, error: openai.APIStatusError, instructions: str | None, reminders: list[str]
    ) -> ModelResponse:
        """Find out whether the history's attachments caused `error`, by leaving them out.

        A damaged file or an expired link would otherwise fail every later turn, and providers
        word the refusal in too many ways to recognize. If they did not, they are sent again.
        """
        conversation = self._ledger.conversation
        previously_excluded = conversation.excluded_attachments
        for suspects in () if self._on_server else self._find_suspect_attachments():
            conversation.exclude_attachments(suspects)
            await self._prepare(instructions, reminders)
            try:
                return await self._send()
            except BaseException as next_error:
                conversation.restore_attachments(previously_excluded)
                if getattr(next_error, "status_code", None) not in _REFUSAL_STATUS_CODES:
                    raise
        self.provider_error = error
        raise error

    def _find_suspect_attachments(self) -> list[list[Item]]:
        """Return the items with attachments that no model has answered, and then all of them.

        Those of the current message are not suspects: its sender is to see the error.
        """
        ledger, conversation = self._ledger, self._ledger.conversation
        current = set(map(id, ledger.run.journal.at(ledger.path)[0].items))
        skipped = current | conversation.excluded_attachments
        answered: list[Item] = []
        unanswered: list[Item] = []
        for item in conversation.items:
            if item.get("role") == "assistant" or call_id_of(item):
                answered += unanswered
                unanswered = []
            elif id(item) not in skipped and without_attachments(item) is not item:
                unanswered.append(item)
        attempts = [unanswered, answered + unanswered] if answered else [unanswered]
        return [items for items in attempts if items]

    def _record(self, response: ModelResponse) -> None:
        ledger = self._ledger
        for index, made in enumerate(response.output):
            ledger.settle_id(made, index)
        items = cast(list[Item], response.to_input_items())
        mark_sealed(items, self._endpoint.server)

        # Some servers number each reply's calls from zero, or leave them unnamed.
        seen = set[str]()
        for index, item in enumerate(items):
            if item["type"] == "function_call":
                call_id = item.get("call_id")
                if not call_id or call_id in seen or call_id in ledger.run.journal.call_ids:
                    item["call_id"] = f"call_{uuid.uuid4().hex}"
                    update = {"call_id": item["call_id"]}
                    response.output[index] = response.output[index].model_copy(update=update)
                seen.add(item["call_id"])

        names = {handoff.tool_name for handoff in self._call.handoffs}
        ledger.record(
            "model",
            items,
            response.output,
            model=self._endpoint.name,
            usage=charge_for(self._endpoint.name, response.usage),
            seconds=round(time.monotonic() - self._began, 4),
            response_id=response.response_id,
            handoffs=[call_id_of(item) for item in items if item.get("name") in names],
        )
