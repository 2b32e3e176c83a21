"""A FastMCP server: on stdio, or given a transport and the number of a listening socket."""

import asyncio
import os
import socket
import sys
from pathlib import Path

import uvicorn
from fastmcp import Context, FastMCP
from fastmcp.exceptions import ToolError
from fastmcp.server.dependencies import get_http_headers
from fastmcp.utilities.types import Image


def build(label="shop", **options):
    server = FastMCP(label, **options)

    @server.tool
    def add(a: int, b: int = 1) -> int:
        """Add two numbers."""
        return a + b

    @server.tool
    def about() -> str:
        return f"{label} {os.getpid()}"

    @server.tool
    def header(name: str) -> str:
        return get_http_headers(include_all=True).get(name, "none")

    @server.tool
    def meta(ctx: Context) -> str:
        return ctx.request_context.meta["tenant"]

    @server.tool
    async def pay(log: str, then: str = "answer") -> str:
        with Path(log).open("a") as file:
            print("paid", file=file)
        if then == "crash":
            os._exit(1)
        if then == "hang":
            await asyncio.sleep(30)
        return "Paid."

    @server.tool
    def refuse() -> str:
        raise ToolError("Out of stock.")

    @server.tool
    def nothing() -> None:
        pass

    @server.tool(name="files.photo")
    def photo(times: int = 1) -> Image:
        return Image(data=b"png" * times, format="png")

    return server


if __name__ == "__main__":
    print("warming up", file=sys.stderr)
    if len(sys.argv) == 1:
        build(os.environ.get("LABEL", "shop")).run(show_banner=False, log_level="critical")
    else:
        app = build().http_app(transport=sys.argv[1])
        listener = socket.socket(fileno=int(sys.argv[2]))
        uvicorn.Server(uvicorn.Config(app, log_level="critical", ws="none")).run([listener])
