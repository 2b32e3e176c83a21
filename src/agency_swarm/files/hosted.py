"""Give uploaded files to the hosted tools that read them."""

import dataclasses
from collections.abc import Sequence
from typing import Any, cast

from agents import CodeInterpreterTool, FileSearchTool, Tool, UserError


def with_store(tools: list[Tool], store_id: str, include_results: bool) -> list[Tool]:
    own = next((tool for tool in tools if isinstance(tool, FileSearchTool)), None)
    search = dataclasses.replace(
        own or FileSearchTool([]),
        vector_store_ids=list(dict.fromkeys([*(own.vector_store_ids if own else ()), store_id])),
        include_search_results=include_results or bool(own and own.include_search_results),
    )
    return _replacing(tools, own, search)


def with_code_files(tools: list[Tool], file_ids: Sequence[str]) -> list[Tool]:
    if not file_ids:
        return tools
    own = next((tool for tool in tools if isinstance(tool, CodeInterpreterTool)), None)
    config: dict[str, Any] = {**own.tool_config} if own else {"type": "code_interpreter"}
    container: Any = config.get("container", {"type": "auto"})
    if isinstance(container, str):
        raise UserError(
            f"Files cannot be added to the CodeInterpreterTool's container {container}. "
            "Give it the container {'type': 'auto'}."
        )
    ids = list(dict.fromkeys([*container.get("file_ids", ()), *file_ids]))
    config["container"] = container | {"file_ids": ids}
    return _replacing(tools, own, CodeInterpreterTool(cast(Any, config)))


def _replacing(tools: list[Tool], old: Tool | None, new: Tool) -> list[Tool]:
    return [new if tool is old else tool for tool in tools] if old else [*tools, new]
