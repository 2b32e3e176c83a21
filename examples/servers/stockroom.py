"""An MCP server on stdio, which examples/mcp_tools.py starts."""

from fastmcp import FastMCP
from fastmcp.exceptions import ToolError

server = FastMCP("stockroom")
stock = {"tea": 12, "oolong": 3}


@server.tool
def take(product: str, count: int) -> str:
    """Take some of a product out of stock."""
    if stock.get(product, 0) < count:
        raise ToolError(f"There is not enough {product}.")
    stock[product] -= count
    return f"{stock[product]} left."


@server.tool
def levels() -> dict[str, int]:
    """Return how many of each product are in stock."""
    return stock


server.run(show_banner=False)
