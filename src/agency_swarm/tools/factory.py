"""`ToolFactory`: every conversion to and from tools, under one name."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from agents import Agent, FunctionTool, RunContextWrapper
from agents.agent import MCPConfig

from agency_swarm.paths import Location, caller_folder, located

from .base_tool import BaseTool, adapt_base_tool
from .folders import tools_in_file
from .langchain import adapt_langchain_tool
from .openapi import tools_in_document
from .openapi.export import document_for
from .openapi.models import argument_models


class ToolFactory:
    """Makes tools from other things, and describes tools to other programs."""

    adapt_base_tool = staticmethod(adapt_base_tool)
    from_langchain_tool = staticmethod(adapt_langchain_tool)
    from_openai_schema = staticmethod(argument_models)
    from_openapi_schema = staticmethod(tools_in_document)
    get_openapi_schema = staticmethod(document_for)

    @staticmethod
    def from_file(file_path: Location) -> list[type[BaseTool] | FunctionTool]:
        """Return the BaseTool class named like a Python file, and the file's function tools."""
        return tools_in_file(located(file_path, caller_folder()) or Path())

    @staticmethod
    def from_mcp(
        mcp_servers: Sequence[Any],
        convert_schemas_to_strict: bool = False,
        context: RunContextWrapper[Any] | None = None,
        agent: Agent[Any] | None = None,
    ) -> list[FunctionTool]:
        """Connect to the servers now, and return their tools."""
        from agency_swarm.mcp import MCPManager

        config = MCPConfig(convert_schemas_to_strict=convert_schemas_to_strict)
        return MCPManager(mcp_servers=mcp_servers, mcp_config=config).get_tools_sync(context, agent)

    @staticmethod
    def from_langchain_tools(tools: Iterable[Any]) -> list[FunctionTool]:
        return [adapt_langchain_tool(tool) for tool in tools]
