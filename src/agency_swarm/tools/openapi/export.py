"""Describe tools as an OpenAPI document."""

import json
from collections.abc import Iterable
from typing import Any, cast

from agents import FunctionTool

from agency_swarm.tools.declared import DeclaredTool, as_tool

from .document import Json


def document_for(
    tools: Iterable[DeclaredTool],
    url: str,
    title: str = "Agent Tools",
    description: str = "Tools that agents can call.",
) -> str:
    """Return OpenAPI 3.1 JSON in which each tool is `POST /tool/<name>`, behind a bearer token."""
    paths, schemas = Json(), Json()
    for tool in map(as_tool, tools):
        if not isinstance(tool, FunctionTool):
            raise TypeError(
                f"{tool.name} is not a function tool, so it has no schema. Leave it out."
            )
        name = tool.name
        if name in schemas:
            raise ValueError(f"Two tools are named {name}. Rename one.")
        schemas[name] = _relocated(tool.params_json_schema, name)
        schemas |= {f"{name}.{key}": part for key, part in schemas[name].pop("$defs", {}).items()}
        body = {"application/json": {"schema": {"$ref": f"#/components/schemas/{name}"}}}
        operation = {
            "operationId": name,
            "description": tool.description or name,
            "requestBody": {"required": True, "content": body},
            "responses": {"200": {"description": "The tool's result."}},
            "security": [{"HTTPBearer": list[str]()}],
        }
        paths[f"/tool/{name}"] = {"post": operation}
    security = {"HTTPBearer": {"type": "http", "scheme": "bearer"}}
    document = {
        "openapi": "3.1.0",
        "info": {"title": title, "description": description, "version": "1.0.0"},
        "servers": [{"url": url}],
        "paths": paths,
        "components": {"schemas": schemas, "securitySchemes": security},
    }
    return json.dumps(document, indent=2)


def _relocated(node: Any, name: str) -> Any:
    """Return a copy whose references lead to where the tool's schemas are in the document."""
    if isinstance(node, list):
        return [_relocated(entry, name) for entry in cast(list[Any], node)]
    if not isinstance(node, dict):
        return node
    copy = {key: _relocated(value, name) for key, value in cast(Json, node).items()}
    if isinstance(reference := copy.get("$ref"), str) and reference.startswith("#"):
        copy["$ref"] = f"#/components/schemas/{name}{reference[1:].replace('/$defs/', '.', 1)}"
    return copy
