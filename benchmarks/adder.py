"""The `add` tool as a service: over MCP at /mcp, and as an API that /openapi.json describes.

As a program, it serves MCP alone: on the port that it is given, or else over stdio.
"""

import contextlib
import socket
import sys
import threading

import uvicorn
from fastapi import FastAPI
from fastmcp import FastMCP


async def add(a: int, b: int) -> int:
    """Add two whole numbers."""
    return a + b


@contextlib.contextmanager
def serving():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        mcp = FastMCP("adder", tools=[add]).http_app()
        app = FastAPI(servers=[{"url": url}], lifespan=mcp.lifespan)
        app.get("/add", operation_id="add")(add)
        app.mount("/", mcp)
        server = uvicorn.Server(uvicorn.Config(app, log_level="error", timeout_graceful_shutdown=1))
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield url
        finally:
            server.should_exit = True
            thread.join()


if __name__ == "__main__":
    over_http = {"transport": "http", "port": int(sys.argv[1])} if sys.argv[1:] else {}
    FastMCP("adder", tools=[add]).run(show_banner=False, log_level="error", **over_http)
