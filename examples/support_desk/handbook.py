"""The shop's handbook, as an MCP server on stdio. The desk starts it."""

from typing import Literal

from fastmcp import FastMCP

server = FastMCP("handbook")
PAGES = {
    "returns": "Unopened tea can be returned for 30 days.",
    "delivery": "Orders arrive in two to four working days.",
    "brewing": "Steep oolong for three minutes at 90 °C.",
}


@server.tool
def read_handbook(page: Literal["returns", "delivery", "brewing"]) -> str:
    """Read a page of the shop's handbook."""
    return PAGES[page]


server.run(show_banner=False)
