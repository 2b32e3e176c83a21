import json
from typing import Annotated

import pytest
from langchain_core import tools as langchain
from pydantic import BaseModel, ValidationError

from agency_swarm import BaseTool, ToolFactory, WebSearchTool
from agency_swarm.testing import call
from loopback_api import Api
from support import add, solo
from tool_support import by_hand, results_of


class Line(BaseModel):
    cups: int


class Order(BaseTool):
    """Place an order."""

    lines: list[Line]

    def run(self):
        return "Placed."


async def test_exported_tools_can_be_imported_again():
    with Api() as api:
        text = ToolFactory.get_openapi_schema([Order, add], api.url, title="Shop")
        order, _ = ToolFactory.from_openapi_schema(text)
        assert "lines.0.cups" in await by_hand(order, requestBody={"lines": [{"cups": "x"}]})
        await by_hand(order, requestBody={"lines": [{"cups": 2}]})

    assert [(s.target, s.body) for s in api.seen] == [("/tool/Order", b'{"lines":[{"cups":2}]}')]
    spec = json.loads(text)
    assert (spec["openapi"], spec["info"]["title"]) == ("3.1.0", "Shop")
    assert spec["paths"]["/tool/add"]["post"]["security"] == [{"HTTPBearer": []}]
    assert spec["components"]["schemas"]["add"] == add.params_json_schema
    with pytest.raises(TypeError, match="not a function tool"):
        ToolFactory.get_openapi_schema([WebSearchTool()], api.url)


def test_models_from_a_schema():
    query = {
        "properties": {"X-Page": {"type": "integer", "minimum": 1}, "kind": {"enum": ["green"]}},
        "required": ["X-Page"],
    }
    node = {"properties": {"name": {"type": "string"}, "next": {"$ref": "#/$defs/Node"}}}
    parts = {"parameters": query, "requestBody": {"$ref": "#/$defs/Node"}}
    schema = {"properties": parts, "$defs": {"Node": node}}

    parameters, body = ToolFactory.from_openai_schema(schema, "find")

    assert parameters(**{"X-Page": "2"}).model_dump(by_alias=True) == {"X-Page": 2, "kind": None}
    assert body(next={"name": "b"}).next.name == "b"
    for bad in ({}, {"X-Page": 0}, {"X-Page": 1, "kind": "blue"}):
        with pytest.raises(ValidationError):
            parameters(**bad)
    order, nothing = ToolFactory.from_openai_schema(Order.openai_schema, "Order")
    assert (order(lines=[{"cups": 1}]).lines[0].cups, nothing) == (1, None)
    assert ToolFactory.from_openai_schema({}, "none") == (None, None)


async def test_langchain_tools(talk):
    @langchain.tool
    def share(cups: int, id: Annotated[str, langchain.InjectedToolCallId]) -> dict:
        """Share a pot."""
        return {"each": 6 // cups, "called": bool(id)}

    @langchain.tool("ring bell")
    async def ring() -> str:
        """Ring."""
        return "Ding."

    class Shout(langchain.BaseTool):
        name: str = "shout"
        description: str = "Shout."

        def _run(self, text: str) -> str:
            return text.upper()

    simple = langchain.Tool("flip", lambda text: text[::-1], "Flip.")
    tools = ToolFactory.from_langchain_tools([share, ring, Shout, simple])
    assert list(tools[0].params_json_schema["properties"]) == ["cups"]

    *results, bad, failed = await results_of(
        talk,
        solo(*tools),
        *(call("share", cups=2), call("ring_bell"), call("shout", text="a")),
        *(call("flip", __arg1="ab"), call("share", cups="x"), call("share", cups=0)),
    )
    assert results == ['{"each": 3, "called": true}', "Ding.", "A", "ba"]
    assert "cups: Input should be a valid integer" in bad
    assert failed == "An error occurred while running the tool."
    with pytest.raises(TypeError, match="not a LangChain tool"):
        ToolFactory.from_langchain_tool(add)
