"""A real server on a loopback port, in the test's own event loop."""

import asyncio
import contextlib
import json
import os
import subprocess
import sys
from pathlib import Path

import httpx2
import pytest
import uvicorn

from agency_swarm import Agency, Agent, function_tool, run_fastapi
from agency_swarm.testing import Script
from mcp_support import listener
from support import add, until


class _Server(uvicorn.Server):
    def capture_signals(self):
        return contextlib.nullcontext()


def app_of(agencies=None, **options):
    return run_fastapi(agencies, return_app=True, **options)


def in_process(app, **options):
    """A client with no socket, which is quicker, but sees a stream only once it has ended."""
    return httpx2.AsyncClient(
        transport=httpx2.ASGITransport(app), base_url="http://test", **options
    )


class Desk:
    """Triage asks Billing, whose `refund` needs approval. `slow` waits until it is let go."""

    def __init__(self, **options):
        self.refunded, self.started, self.go = [], asyncio.Event(), asyncio.Event()

        @function_tool(needs_approval=True)
        async def refund(order: int) -> str:
            self.refunded.append(order)
            return f"Refunded {order}."

        @function_tool
        async def slow() -> str:
            self.started.set()
            await self.go.wait()
            return "Slow result."

        triage = Agent(name="Triage", description="Sorts.", instructions="SECRET", tools=[slow])
        billing = Agent(name="Billing", instructions="SECRET", tools=[refund, add])
        flows = [triage > billing]
        self.agency = Agency(triage, communication_flows=flows, name="desk", **options)


class PausingScript(Script):
    """Pauses a reply before the word "Then", until `go` is set."""

    def __init__(self, replies):
        super().__init__(replies)
        self.go = asyncio.Event()

    async def respond(self, request):
        whole = await super().respond(request)

        async def body():
            for event in (await whole.aread()).split(b"\n\n"):
                if b"Then" in event:
                    await self.go.wait()
                yield event + b"\n\n"

        return httpx2.Response(200, headers=whole.headers, content=body())


@contextlib.asynccontextmanager
async def served(app, **client_options):
    """Give an HTTP client whose `base_url` is the app's."""
    server = _Server(uvicorn.Config(app, port=0, log_config=None, timeout_graceful_shutdown=5))
    running = asyncio.create_task(server.serve())
    await until(lambda: server.started or running.done())
    url = f"http://127.0.0.1:{server.servers[0].sockets[0].getsockname()[1]}"
    try:
        async with httpx2.AsyncClient(
            base_url=url, timeout=20, verify=False, **client_options
        ) as client:
            yield client
    finally:
        server.should_exit = True
        await running


@contextlib.asynccontextmanager
async def start_server_process(store, provider, directory, **variables):
    """Give a process that serves `programs/served_desk.py`, and a client that is the user ann."""
    with listener() as free:
        port = free.getsockname()[1]
    app = Path(__file__).parent / "programs" / "served_desk.py"
    command = [
        sys.executable,
        "-m",
        "agency_swarm",
        "serve",
        f"{app}:app",
        "--host=127.0.0.1",
        f"--port={port}",
    ]
    settings = {
        "DESK_STORE": store,
        "DESK_URL": provider.url_for("NAME"),
        "DESK_FOLDER": str(directory),
    }
    with subprocess.Popen(command, env=os.environ | settings | variables) as process:
        try:
            async with httpx2.AsyncClient(
                base_url=f"http://127.0.0.1:{port}", headers={"x-user": "ann"}
            ) as client:
                while process.poll() is None:
                    with contextlib.suppress(httpx2.ConnectError):
                        await client.get("/ready")
                        break
                    await asyncio.sleep(0.1)
                yield process, client
        finally:
            process.kill()


async def frames(response):
    """Yield each server-sent event as its name, its JSON and its id."""
    async for event in httpx2.EventSource(response):
        data = event.data if event.data == "[DONE]" else json.loads(event.data)
        yield event.event, data, event.id


async def all_frames(response):
    assert response.status_code == 200, response.text
    return [each async for each in frames(response)]


async def ag_ui_client(url, *steps):
    """Return the runs that the protocol's own client makes of `steps`."""
    folder = Path(__file__).parent / "ag_ui"
    if not (folder / "node_modules").is_dir():
        give_up = pytest.fail if os.environ.get("REQUIRE_AG_UI_CLIENT") else pytest.skip
        give_up("Run `npm ci --prefix tests/ag_ui`.")
    pipes = dict.fromkeys(("stdout", "stderr"), asyncio.subprocess.PIPE)
    node = await asyncio.create_subprocess_exec(
        "node", folder / "client.mjs", str(url), json.dumps(steps), **pipes
    )
    printed, complaints = await node.communicate()
    assert complaints.decode() == ""
    return json.loads(printed)
