"""A model for the docs and examples: it uses the first tool it is offered, then answers."""

import json
import re

from agency_swarm.testing import call


def reply(request):
    tools = [tool.get("function", tool) for tool in request.body.get("tools") or ()]
    functions = [tool for tool in tools if "parameters" in tool]
    if functions and not request.results:
        return call(functions[0]["name"], **sample_of(functions[0]["parameters"]))
    if schema := request.body.get("text", {}).get("format", {}).get("schema"):
        return json.dumps(sample_of(schema) | _fill_required_lists(schema, request))
    return f"Done. {request.results[-1]}"[:200] if request.results else "Certainly."


def _fill_required_lists(schema, request):
    """A structure fails without a team, an order for one of its members, or a task."""
    properties = schema["properties"]
    names = properties.keys() & {"agents", "orders", "tasks"}
    lists = {name: [sample_of(properties[name]["items"], schema)] for name in names}
    for order in lists.get("orders", ()):
        order["agent_name"] = re.search(r"^- (.+?):", request.message, re.MULTILINE)[1]
    return lists


def sample_of(schema, root=None):
    root = root or schema
    if "$ref" in schema:
        return sample_of(root["$defs"][schema["$ref"].rpartition("/")[2]], root)
    if "enum" in schema:
        return schema["enum"][0]
    if "anyOf" in schema:
        return sample_of(schema["anyOf"][0], root)
    if schema.get("type") == "object":
        properties = schema.get("properties", {})
        return {name: sample_of(properties[name], root) for name in schema.get("required", ())}
    if schema.get("minItems"):
        return [sample_of(schema["items"], root)]
    if "maximum" in schema:
        return schema["maximum"]
    return {"integer": 7, "number": 7, "boolean": True, "array": []}.get(schema.get("type"), "tea")
