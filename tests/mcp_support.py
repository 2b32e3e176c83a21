"""Real MCP servers on loopback, and a short way to have an agent call them."""

import os
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

import uvicorn
from sse_starlette.sse import AppStatus

from agency_swarm.mcp import default_mcp_manager
from agency_swarm.testing import Script
from programs.mcp_server import build

PROGRAMS = Path(__file__).parent / "programs"
STDIO = {
    "command": sys.executable,
    "args": [str(PROGRAMS / "mcp_server.py")],
    "env": {"FASTMCP_CHECK_FOR_UPDATES": "off"},
}
PATHS = {"http": "/mcp", "sse": "/sse"}

# Or the first server to stop would end the event streams of all in this process.
AppStatus.disable_automatic_graceful_drain()


def listener(port=0):
    return socket.create_server(("127.0.0.1", port))


def origin(listening):
    return f"http://127.0.0.1:{listening.getsockname()[1]}"


@contextmanager
def serving(app, listening=None, disconnect=True):
    """Serve an ASGI app in a thread, and give its origin."""
    with listening or listener() as listening:
        config = uvicorn.Config(
            app, log_config=None, log_level="critical", ws="none", timeout_graceful_shutdown=0.2
        )
        server = uvicorn.Server(config)
        thread = threading.Thread(target=server.run, args=([listening],))
        thread.start()
        try:
            yield origin(listening)
        finally:
            if disconnect:
                default_mcp_manager.shutdown_sync()
            server.should_exit = True
            thread.join()


@contextmanager
def shop(transport="http", label="shop"):
    with serving(build(label).http_app(transport=transport)) as address:
        yield address + PATHS[transport]


@contextmanager
def shop_process(transport, listening):
    number = listening.fileno()
    command = [sys.executable, *STDIO["args"], transport, str(number)]
    environment = os.environ | STDIO["env"]
    with subprocess.Popen(command, pass_fds=[number], env=environment) as process:
        try:
            yield process
        finally:
            process.kill()


def text(result):
    return result if isinstance(result, str) else "".join(part["text"] for part in result)


async def plainly(chat, message, **options):
    return await chat.get_response(message, **options)


async def results(chat, *calls, talk=plainly, **options):
    """Have the model make the calls, one a turn, and return what it is told of each."""
    with Script({"*": [*calls, "Done."]}) as script:
        await talk(chat, "Go", **options)
    return [text(result) for result in script.requests[-1].results]


async def offered(chat, **options):
    with Script({"*": ["Done."]}) as script:
        await chat.get_response("Go", **options)
    return script.requests[-1].tools


def is_alive(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    return True
