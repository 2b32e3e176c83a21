"""What a typed line means: a command, a decision, or a message."""

import re
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

from agents import Agent, MultiProvider

from agency_swarm.definition import options_of
from agency_swarm.models.endpoint import endpoint_for
from agency_swarm.models.settings import compaction_defaults
from agency_swarm.run.compaction import summarise
from agency_swarm.tools.handoff import description_of

from . import reports
from .entries import remark
from .menu import Choice
from .reloading import Place
from .screen import Stopped
from .session import Session

# A path such as /etc/hosts begins a message, not a command.
_COMMAND = re.compile(r"(/\w*)(?:\s+(.*))?", re.DOTALL)
_ANSWERS = {
    **dict.fromkeys(("y", "yes"), (True, False)),
    **dict.fromkeys(("a", "always"), (True, True)),
    **dict.fromkeys(("n", "no"), (False, False)),
}


class _Leave(BaseException):
    pass


async def converse(session: Session, earlier: Place | None) -> None:
    screen, agents = session.screen, session.agency.agents
    screen.menu.choices["/"] = [Choice(name, name, each.about) for name, each in COMMANDS.items()]
    screen.menu.choices["@"] = [
        Choice(f"@{name} ", f"@{name}", description_of(agent) or "")
        for name, agent in agents.items()
    ]
    try:
        if screen.is_live and not earlier:
            screen.show(reports.banner(session.agency))
        opened = await session.chats.first(earlier and earlier.chat)
        await session.enter(opened, quietly=bool(earlier) or not screen.is_live)
        if earlier:
            session.picked = agents.get(earlier.recipient or "")
            screen.transcript.show_reasoning = earlier.show_reasoning
            screen.type(earlier.draft)
            screen.show(remark("Reloaded."))
        while True:
            session.update_status()
            if (line := await screen.read(deciding=bool(session.waiting))) is None:
                break
            if line:
                await _follow(session, line)
    except _Leave:
        pass
    finally:
        session.chats.close()
    if session.waiting:
        session.fail(f"{session.waiting[0].name} was not approved, and has not run.")


async def _follow(session: Session, line: str) -> None:
    try:
        if session.waiting and (answer := _ANSWERS.get(line.lower())):
            await session.decide(*answer)
        elif match := _COMMAND.fullmatch(line):
            if (command := COMMANDS.get(match[1].lower())) is None:
                raise ValueError(f"There is no command {match[1]}. /help lists them.")
            await command.run(session, match[2] or "")
        else:
            if line.startswith("@"):
                session.picked, line = _addressed(line[1:], session.agency.agents)
                session.update_status()
            if line:
                await session.send(line)
    except Stopped:
        session.screen.show(remark("Stopped."))
    except BrokenPipeError:
        raise
    except Exception as error:
        session.fail(str(error) or repr(error))


def _addressed(line: str, agents: dict[str, Agent[Any]]) -> tuple[Agent[Any], str]:
    """A name may hold spaces, or begin another, so the longest that fits is the one."""
    for name in sorted(agents, key=lambda name: (-len(name), not line.startswith(name))):
        if found := re.match(rf"{re.escape(name)}[,:]?(\s+|$)", line, re.IGNORECASE):
            return agents[name], line[found.end() :]
    raise ValueError(
        f"There is no agent @{line.partition(' ')[0]}, so nothing was sent. "
        f"Write to one of: {', '.join(agents)}."
    )


async def _help(session: Session, _: str) -> None:
    rows = [(f"{name} {each.takes}", each.about) for name, each in COMMANDS.items()]
    session.screen.show(reports.help_with(rows))


async def _new(session: Session, _: str) -> None:
    await session.enter(session.chats.new())
    session.screen.show(remark("This is a new chat."))


async def _resume(session: Session, wanted: str) -> None:
    saved = await session.chats.saved()
    if not wanted and saved:
        choices = [Choice(f"/resume {c.id}", c.title or c.id, reports.about(c)) for c in saved]
        session.screen.offer("/resume ", choices)
    elif not wanted:
        session.screen.show(remark("There are no saved chats yet."))
    else:
        ids = {str(n): c.id for n, c in enumerate(saved, 1)} | {c.id: c.id for c in saved}
        if (opened := await session.chats.find(ids.get(wanted, wanted))) is None:
            raise ValueError(f"There is no chat {wanted!r}. /resume lists them.")
        # Another process may be in the middle of a turn on it.
        await session.screen.attend(session.enter(opened))


async def _compact(session: Session, instructions: str) -> None:
    if session.is_empty:
        session.screen.show(remark("There is nothing to compact yet."))
        return
    opened, wish = session.opened, instructions or None
    on_openai = all(map(_runs_on_openai, session.agency.agents.values()))
    session.drop_waiting()
    work = (
        opened.chat.compact(wish)
        if on_openai
        else summarise(opened.home, session.recipient.name, wish)
    )
    await session.screen.attend(work)
    summary = opened.home.thread.record.conversation(None).items[-1].get("summary")
    done = "Compacted by OpenAI." if on_openai else f"Compacted to this summary:\n\n{summary}\n"
    session.screen.show(remark(f"{done}\nThe earlier messages stay saved."))


def _runs_on_openai(agent: Agent[Any]) -> bool:
    endpoint = endpoint_for(agent.name, agent.model, options_of(agent).server, MultiProvider())
    own_server = endpoint.server is not None
    return endpoint.speaks_responses and not own_server and bool(compaction_defaults(endpoint.name))


async def _status(session: Session, _: str) -> None:
    session.screen.show(reports.status(session))


async def _cost(session: Session, _: str) -> None:
    session.screen.show(reports.cost(session.opened.home.thread.usage()))


async def _reasoning(session: Session, _: str) -> None:
    transcript = session.screen.transcript
    transcript.show_reasoning = not transcript.show_reasoning
    session.screen.show(remark(f"Reasoning is {reports.reasoning(session)}."))


async def _exit(session: Session, _: str) -> None:
    raise _Leave


class Command(NamedTuple):
    run: Callable[[Session, str], Awaitable[None]]
    about: str
    takes: str = ""


COMMANDS = {
    "/help": Command(_help, "List the commands and keys"),
    "/new": Command(_new, "Start a new chat"),
    "/resume": Command(_resume, "Go back to a saved chat", "[chat]"),
    "/compact": Command(_compact, "Shorten what the model is sent of this chat", "[instructions]"),
    "/status": Command(_status, "Show the agents, and where this chat is saved"),
    "/cost": Command(_cost, "Show this chat's tokens and cost"),
    "/reasoning": Command(_reasoning, "Show or hide the models' reasoning"),
    "/exit": Command(_exit, "Leave"),
    "/quit": Command(_exit, "Leave"),
}
