"""A provider that says what it was told to, and remembers what it was asked."""

import asyncio
import threading
from collections import deque
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import ExitStack
from typing import Any, Literal, Self, cast
from urllib.parse import quote, unquote

import httpx2
from agents import ModelProvider, OpenAIProvider
from openai import AsyncOpenAI
from pydantic_core import from_json

from agency_swarm.history.items import Item, texts_of
from agency_swarm.models.substitutes import ANY_AGENT, using

from . import chat_format
from .rendering import Answer, Renderer, error_answer
from .replies import Part, Reply
from .request import Request
from .rules import Refusal, check_chat, check_responses

Scripted = Reply | Part | Sequence[Part]
Lines = Sequence[Scripted | Callable[[Request], Scripted]] | Callable[[Request], Scripted]


class Script:
    """Inside `with Script(...)`, every agent's model is this, and nothing uses the network.

    `replies` maps an agent's name, or `"*"` for any other, to its replies in order or to a
    function from each `Request` to a reply. A request that a real provider would refuse gets
    the same HTTP error here.
    """

    def __init__(
        self, replies: Mapping[str, Lines], *, api: Literal["responses", "chat"] = "responses"
    ) -> None:
        if text := next((name for name, lines in replies.items() if isinstance(lines, str)), None):
            raise TypeError(f"The replies of {text!r} must be a list, even if there is only one.")
        self.requests: list[Request] = []
        self.refusals: list[str] = []
        """Why each refused request was refused."""
        self._lines: dict[str, Any] = {
            k: v if callable(v) else deque(v) for k, v in replies.items()
        }
        self._api = api
        self._lock = threading.Lock()
        self._mistakes: list[Exception] = []
        self._renderer = Renderer()
        self._entered = ExitStack()

    def requests_to(self, agent: str) -> list[Request]:
        return [request for request in self.requests if request.agent == agent]

    def asked(self, agent: str) -> list[str]:
        """Return each message that `agent` was sent, by the user or by a colleague."""
        return [request.message for request in self.requests_to(agent) if not request.results]

    def assert_done(self) -> None:
        """Fail if any scripted reply was never asked for."""
        unused = {k: len(v) for k, v in self._lines.items() if not callable(v) and v}
        if unused:
            raise AssertionError(f"Scripted replies were not used: {unused}")

    def expire_sealed_items(self) -> None:
        """Refuse the reasoning and compaction items issued so far, as after a change of account."""
        self._renderer.epoch += 1

    def __enter__(self) -> Self:
        self._entered.enter_context(using(self.provider_for))
        return self

    def __exit__(self, *_: object) -> None:
        self._entered.close()
        # Raised here because a delegate's failure is only text to its caller.
        if self._mistakes:
            raise self._mistakes[0]

    def answer(self, url: str, content: bytes, headers: Mapping[str, str]) -> Answer:
        """Handle one HTTP request to `[/agents/NAME]/v1/...`."""
        prefix, _, path = url.partition("/v1")
        agent = unquote(prefix.partition("/agents/n-")[2]) or ANY_AGENT
        with self._lock:
            try:
                request = self._accepted(agent, path, from_json(content), headers)
                if path.startswith("/responses/compact"):
                    return self._renderer.compacted(request, len(content))
                return self._renderer.answer(request, self._next_reply(request), len(content))
            except Refusal as refusal:
                self.refusals.append(str(refusal))
                return error_answer(refusal.status, str(refusal), refusal.code)
            except Exception as error:
                self._mistakes.append(error)
                return error_answer(400, f"The script failed: {error!r}")

    def provider_for(self, agent: str) -> ModelProvider:
        """Return what gives `agent`'s replies, for a `RunConfig` of any Runner."""
        client = AsyncOpenAI(
            api_key="scripted",
            base_url=f"http://script.invalid{route_of(agent)}",
            http_client=httpx2.AsyncClient(transport=httpx2.MockTransport(self.respond)),
        )
        return OpenAIProvider(
            openai_client=client,
            use_responses=self._api == "responses",
            use_responses_websocket=False,
        )

    async def respond(self, request: httpx2.Request) -> httpx2.Response:
        """Handle one request of an `httpx2.MockTransport`."""
        answer = self.answer(request.url.raw_path.decode(), request.content, request.headers)
        await asyncio.sleep(answer.delay)

        async def body() -> AsyncIterator[bytes]:
            for chunk in answer.chunks:
                yield chunk
            if answer.dropped:
                raise httpx2.ReadError("The scripted connection was dropped.")

        return httpx2.Response(answer.status, headers=answer.headers, content=body())

    def _accepted(self, agent: str, path: str, body: Item, headers: Mapping[str, str]) -> Request:
        instructions = body.get("instructions")
        if path.startswith("/chat/completions"):
            check_chat(body)
            items = chat_format.items_of(body["messages"])
            if items and items[0].get("role") in ("system", "developer"):
                instructions = "".join(texts_of(items.pop(0)))
        elif path.startswith("/responses"):
            given = body.get("input", [])
            items = [{"role": "user", "content": given}] if isinstance(given, str) else given
            check_responses(body, items, self._renderer.seal)
        else:
            raise Refusal(f"Unknown request URL: {path}", 404)
        headers = {name.lower(): value for name, value in headers.items()}
        self.requests.append(Request(agent, path, body, headers, instructions, items))
        return self.requests[-1]

    def _next_reply(self, request: Request) -> Reply:
        lines = self._lines.get(request.agent, self._lines.get(ANY_AGENT))
        if not lines:
            raise AssertionError(
                f"The script has no reply left for {request.agent}, which was asked "
                f"{request.message!r} and has the results {request.results!r}."
            )
        line = lines if callable(lines) else lines.popleft()
        scripted = cast(Scripted, line(request) if callable(line) else line)
        return scripted if isinstance(scripted, Reply) else Reply(scripted)


def route_of(agent: str) -> str:
    # The prefix keeps a name such as ".." from being read as a step in the path.
    return f"/agents/n-{quote(agent, safe='')}/v1"
