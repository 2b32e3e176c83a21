"""One user at a terminal: the chat that they are in, whom they write to, and what waits."""

import time
from typing import Any

from agents import Agent, InputGuardrailTripwireTriggered, ToolApprovalItem

from agency_swarm.agency import Agency
from agency_swarm.history.items import message
from agency_swarm.models.settings import model_name
from agency_swarm.run.addressing import default_recipient
from agency_swarm.run.recording import state_of
from agency_swarm.run.state import RunState
from agency_swarm.usage import UsageTotals

from . import entries
from .chat_files import title_of
from .chats import Chats, OpenChat
from .menu import Choice
from .reloading import Place
from .replay import replay
from .screen import Screen


class Session:
    opened: OpenChat

    def __init__(self, agency: Agency, screen: Screen) -> None:
        self.agency, self.screen = agency, screen
        self.chats = Chats(agency, self.fail)
        self.picked: Agent[Any] | None = None
        self.waiting: list[ToolApprovalItem] = []
        """The calls of the paused run that are still to be decided."""
        self.failed = False
        self._paused: RunState | None = None
        self._seconds = 0.0

    @property
    def recipient(self) -> Agent[Any]:
        if self.picked or not self.agency.entry_points:
            return self.picked or next(iter(self.agency.agents.values()))
        return default_recipient(self.opened.home)

    @property
    def is_empty(self) -> bool:
        return not self.opened.home.thread.record.conversation(None).items

    def place(self, draft: str) -> Place:
        picked = self.picked and self.picked.name
        return Place(self.opened.id, picked, draft, self.screen.transcript.show_reasoning)

    def fail(self, text: str) -> None:
        self.failed = True
        self.screen.show(entries.failure(text))

    async def enter(self, opened: OpenChat, quietly: bool = False) -> None:
        """Go to a chat, and show how it ends. A call that waits there is asked about again."""
        thread, paused = opened.home.thread, None
        # A turn would make a row in the database, for a chat that may never be used.
        if items := await opened.chat.messages():
            async with thread.turn():
                paused = thread.paused and state_of(thread.paused, opened.home)
        self.drop_waiting()
        if not quietly:
            replay(items, self.screen.transcript, waiting=paused is not None)
        self.screen.refresh()
        self.opened, self.picked = opened, None
        self._ask_about(paused)

    def update_status(self) -> None:
        agent, used = self.recipient, self.opened.home.thread.spent.totals()
        spent = summary_of(used) if used["request_count"] else ""
        self.screen.status = agent.name, model_name(agent.model) or "", spent
        starters: list[str] = getattr(agent, "conversation_starters", None) or []
        self.screen.starters = [Choice(text.strip(), text) for text in starters]

    async def send(self, text: str) -> None:
        if self.waiting:
            self.screen.show(entries.remark("A new message declines the calls that were waiting."))
            self.drop_waiting()
        if self.is_empty:
            await self.chats.name(self.opened, title_of([message("user", text)]))
        self._seconds = 0
        await self._turn(text)

    async def decide(self, approved: bool, always: bool) -> None:
        """Answer for the first waiting call. The run goes on once all are decided."""
        state, call = self._paused, self.waiting[0]
        assert state is not None
        alike = [c for c in self.waiting if (c.agent.name, c.name) == (call.agent.name, call.name)]
        for each in alike if always else [call]:
            self.waiting.remove(each)
            if approved:
                state.approve(each, always)
            else:
                state.reject(each, rejection_message=entries.REJECTED)
        if self.waiting:
            self._show_waiting()
        else:
            await self._turn(state)

    def drop_waiting(self) -> None:
        self.waiting, self._paused = [], None
        self.screen.transcript.settle(waiting=False)

    async def _turn(self, sent: str | RunState) -> None:
        screen, began = self.screen, time.monotonic()
        named = self.picked or (None if self.agency.entry_points else self.recipient)
        stream = self.opened.chat.get_response_stream(sent, named)
        try:
            result = await screen.follow(stream)
        except InputGuardrailTripwireTriggered as error:
            raise ValueError(error.guardrail_result.output.output_info or error) from error
        finally:
            self._seconds += time.monotonic() - began
            self.chats.save_context(self.opened)
        self._ask_about(result.to_state() if result.interruptions else None)
        if not self.waiting:
            screen.show(entries.remark(f"{summary_of(result.usage)} · {self._seconds:.1f}s"))
        if named and (named.name, result.last_agent.name) in self.opened.home.team.sticky_flows:
            self.picked = result.last_agent

    def _ask_about(self, paused: RunState | None) -> None:
        self._paused, self.waiting = paused, paused.get_interruptions() if paused else []
        self._show_waiting()

    def _show_waiting(self) -> None:
        if self.waiting:
            self.screen.show(entries.approval(self.waiting[0]))


def summary_of(used: UsageTotals) -> str:
    cost = used["total_cost"]
    return f"{used['total_tokens']:,} tokens" + ("" if cost is None else f" · ${cost:.5f}")
