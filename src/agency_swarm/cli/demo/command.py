"""Choose the demo's model, and play its customer or open the web app."""

import argparse
import asyncio
import os
import sys
from contextlib import AbstractContextManager, ExitStack

from agents import OpenAIProvider
from rich.prompt import Confirm

from agency_swarm.agency import Agency
from agency_swarm.cli import local_model
from agency_swarm.models.settings import DEFAULT_MODEL
from agency_swarm.models.substitutes import using
from agency_swarm.run.state import RunState
from agency_swarm.run.turn import Message
from agency_swarm.testing import Provider
from agency_swarm.ui.terminal import reports
from agency_swarm.ui.terminal.entries import approval, remark, user_message
from agency_swarm.ui.terminal.screen import Screen

from .desk import CUSTOMER_MESSAGES, build_desk
from .lines import LINES

_LOCAL_MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"


def run(arguments: argparse.Namespace) -> None:
    screen = Screen()
    with ExitStack() as stack:
        agency = build_desk(_choose_model(arguments, screen, stack))
        if arguments.web:
            agency.copilot_demo("127.0.0.1", 8000, open_browser=True)
        else:
            asyncio.run(_converse(agency, screen))
            screen.show(reports.cost(agency.usage))


def _choose_model(arguments: argparse.Namespace, screen: Screen, stack: ExitStack) -> str:
    """Return the model's name. The agents reach it for as long as `stack` is open."""
    model: str = arguments.model or DEFAULT_MODEL
    if arguments.local:
        local_model.server_program()
        about = f"Model: {_LOCAL_MODEL}, on this machine. Its first use downloads 3.4 GB."
        screen.show(remark(about))
        url = stack.enter_context(local_model.serving(local_model.fetch(_LOCAL_MODEL)))
        stack.enter_context(_on_server(url, "none", "chat"))
        return _LOCAL_MODEL.partition("/")[2]
    if url := arguments.base_url:
        if not arguments.model:
            raise ValueError("--base-url needs --model, the name that server knows its model by.")
        stack.enter_context(_on_server(url, _key_in(arguments.api_key_env), arguments.api))
        about = f"Model: {model} at {url}."
    elif os.environ.get("OPENAI_API_KEY"):
        about = f"Model: {model} at OpenAI."
    else:
        stack.enter_context(Provider(LINES))
        about = (
            "Model: none. The replies are scripted; the agents, tools and approval are real.\n"
            f"Nothing is spent: the tokens are estimates, priced as {model}.\n"
            "For a real model, set OPENAI_API_KEY, or pass --local, or --base-url and --model."
        )
    screen.show(remark(about))
    return model


def _key_in(variable: str | None) -> str:
    # OPENAI_API_KEY is OpenAI's, and goes to no other server unless it is named.
    if key := os.environ.get(variable) if variable else "none":
        return key
    raise ValueError(f"The environment variable {variable} is not set.")


def _on_server(url: str, key: str, api: str) -> AbstractContextManager[object]:
    provider = OpenAIProvider(base_url=url, api_key=key, use_responses=api == "responses")
    return using(lambda _: provider)


async def _converse(agency: Agency, screen: Screen) -> None:
    for text in CUSTOMER_MESSAGES:
        screen.show(user_message(text))
        message: Message | None = text
        while message:
            result = await screen.follow(agency.get_response_stream(message))
            message = _decide(result.to_state(), screen) if result.interruptions else None


def _decide(state: RunState, screen: Screen) -> RunState:
    for item in state.get_interruptions():
        screen.show(approval(item))
        if sys.stdin.isatty() and sys.stdout.isatty():
            approved = Confirm.ask("  Approve?", default=False)
        else:
            screen.show(remark("No terminal is attached, so the demo approves it."))
            approved = True
        if approved:
            state.approve(item)
        else:
            state.reject(item, rejection_message="a supervisor said no.")
    return state
