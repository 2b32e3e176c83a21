"""The differences from Agency Swarm 1.11 that are meant.

Each has the words with which MIGRATION.md tells of it, and a function that takes it, and nothing
more, out of what 1.11 did (`theirs`) and what we did (`ours`).
"""

import dataclasses
import itertools
import re
from collections.abc import Callable


@dataclasses.dataclass(frozen=True)
class Difference:
    words: str
    erase: Callable


DIFFERENCES = []


def documented_as(words):
    return lambda erase: DIFFERENCES.append(Difference(words, erase))


def having(key, *values):
    """Return every dict, at any depth, that has this key."""
    found = []
    for value in values:
        if isinstance(value, dict):
            found += [value] * (key in value) + having(key, *value.values())
        elif isinstance(value, list):
            found += having(key, *value)
    return found


def drop(holders, *keys):
    for holder in holders:
        for key in keys:
            holder.pop(key, None)


def lists_of_items(*observed):
    keys = ("history", "new_messages")
    stored = [holder[key] for key in keys for holder in having(key, *observed)]
    return stored + [request.get("input", []) for each in observed for request in each["requests"]]


def tools_of(*observed):
    offered = [holder["tools"] for each in observed for holder in having("tools", each["requests"])]
    return [tool.get("function", tool) for tools in offered for tool in tools]


def frames_of(observed):
    """Return the stream over HTTP, or a list that nobody reads."""
    return observed["seen"].get("stream", {}).get("body", []) if "turn" in observed["seen"] else []


def events_of(observed):
    in_process = [event for holder in having("events", observed) for event in holder["events"]]
    return in_process + [
        frame["data"]["data"] for frame in frames_of(observed) if not frame["event"]
    ]


def replies_of(observed):
    return [reply["body"] for reply in having("body", observed["seen"])]


# Requests


@documented_as("The default model is `gpt-6-luna`")
def _(theirs, ours):
    for request in theirs["requests"]:
        if (request["model"], request.get("reasoning")) == ("gpt-5.6-luna", {"effort": "none"}):
            request |= {"model": "gpt-6-luna", "reasoning": {"effort": "medium"}}


@documented_as("`ModelSettings(context_management=[])`")
def _(theirs, ours):
    drop(ours["requests"], "context_management")


@documented_as("Reminders follow the conversation")
def _(theirs, ours):
    for request in theirs["requests"]:
        items = request.get("input", [])
        items.sort(key=lambda item: str(item.get("content")).startswith("Reminder:"))


@documented_as("Handoff targets get the shared instructions")
def _(theirs, ours):
    for request in theirs["requests"]:
        if request.get("instructions") in ("Bill.", "Warn."):
            request["instructions"] = f"Be kind.\n\n{request['instructions']}"


@documented_as("An item's `id` is sent back only beside its reasoning")
def _(theirs, ours):
    for request in theirs["requests"] + ours["requests"]:
        pairs = itertools.pairwise([{}, *request.get("input", [])])
        drop([b for a, b in pairs if "reasoning" not in (a.get("type"), b.get("type"))], "id")


@documented_as("are in other words")
def _(theirs, ours):
    for tool in tools_of(theirs, ours):
        if tool["name"].startswith("send_message"):
            own = tool["description"].partition("\n")[0] * (tool["name"] != "send_message")
            tool["description"] = [own, re.findall(r"^- ([^:]+):", tool["description"], re.M)]
            fields = tool["parameters"]["properties"]
            stock = ("recipient_agent", "message", "additional_instructions")
            drop([fields[name] for name in stock], "description")
    stored = having("message_origin", theirs, ours)
    texts = {item["content"] for item in stored if item["message_origin"] == "recipient_reminder"}
    for item in having("content", theirs, ours):
        if isinstance(item["content"], str) and item["content"] in texts:
            item["content"] = "Triage" in item["content"] and "Sorts." in item["content"]


@documented_as("The schemas that we write have no `title`")
def _(theirs, ours):
    for tool in tools_of(theirs):
        fields = tool["parameters"]["properties"]
        if tool["name"].startswith(("send_message", "transfer_to_")) or "parameters" in fields:
            drop(having("title", tool), "title")
            for field in having("const", tool):
                field["enum"] = [field.pop("const")]


@documented_as("An OpenAPI tool's description begins with the operation's `summary`")
def _(theirs, ours):
    for tool in tools_of(theirs):
        if "parameters" in tool["parameters"]["properties"]:
            tool["description"] = f"Add\n\n{tool['description']}"
            del tool["parameters"]["strict"]
            for schema in having("additionalProperties", tool):
                schema["additionalProperties"] = False


# What tools and delegates return


@documented_as("The model is not told an exception's text")
def _(theirs, ours):
    for item in having("output", theirs, ours):
        if "Please try again." in str(item["output"]):
            told = item["output"].replace(" Please try again.", "")
            item["output"] = told.removesuffix(" Error: The card has expired.")


@documented_as("A delegate's structured answer reaches its caller as JSON")
def _(theirs, ours):
    for item in having("output", theirs, ours):
        if ticket := re.fullmatch(r"subject='(\w+)' urgent=(\w+)", str(item["output"])):
            item["output"] = f'{{"subject":"{ticket[1]}","urgent":{ticket[2].lower()}}}'


# History


@documented_as("a `send_message` call comes before its delegate's items")
def _(theirs, ours):
    for items in lists_of_items(theirs, ours):
        items.sort(key=lambda item: item.get("callerAgent") or "")


@documented_as("A handoff's reminder follows the transfer's result")
def _(theirs, ours):
    for items in lists_of_items(theirs, ours):
        for at, item in enumerate(items[:-2]):
            if item.get("role") == "system" and items[at + 1].get("name", "").startswith(
                "transfer"
            ):
                items[at : at + 3] = [*items[at + 1 : at + 3], item]
                if "agent" in item:
                    item["agent"] = items[at + 3]["agent"]


@documented_as("Every message has a `type`")
def _(theirs, ours):
    for items in lists_of_items(theirs, ours):
        for item in items:
            item.setdefault("type", "message")


@documented_as("One invocation keeps one `agent_run_id`")
def _(theirs, ours):
    streamed = {event["agent_run_id"] for event in events_of(theirs)}
    for items in lists_of_items(theirs):
        for message, answer in itertools.pairwise(items):
            if message.get("role") == "user" and answer.get("agent_run_id") in streamed:
                message["agent_run_id"] = answer["agent_run_id"]


@documented_as('`run_trace_id` is never `"no-op"`')
def _(theirs, ours):
    for items in lists_of_items(theirs, ours):
        for item in items:
            if item.get("run_trace_id") == "no-op":
                item["run_trace_id"] = items[0]["run_trace_id"]


@documented_as("`provider_data` has `server` in place of `response_id`")
def _(theirs, ours):
    for item in having("provider_data", theirs, ours):
        drop([item["provider_data"]], "response_id", "server")


@documented_as("A made-up message id ends in another number")
def _(theirs, ours):
    for item in having("id", theirs, ours):
        item["id"] = re.sub(r"^msg_(agent_run_\w{32})_\d+$", r"\1", item["id"])


# Results and streams


@documented_as("`hooks_override` also sees delegates")
def _(theirs, ours):
    for holder in having("hooks", ours["seen"]):
        holder["hooks"] = [line for line in holder["hooks"] if "Clerk" not in line]


@documented_as("An input guardrail's feedback is in `new_items`")
def _(theirs, ours):
    for result in having("final_output", theirs):
        if result["final_output"] == "No adverts, please.":
            result["new"].append("message_output_item")


@documented_as("`tool_called` follows `response.completed`")
def _(theirs, ours):
    def place(event):
        return event["agent"], event.get("name") == "tool_called"

    for each in (theirs, ours):
        for holder in having("events", each):
            holder["events"].sort(key=place)
        frames = frames_of(each)
        frames[1:-2] = sorted(frames[1:-2], key=lambda frame: place(frame["data"]["data"]))


@documented_as("`call_id` is only ever a tool call's")
def _(theirs, ours):
    for old, new in zip(events_of(theirs), events_of(ours), strict=False):
        if (old.get("call_id") or "").startswith("msg_"):
            old["item_id"], old["call_id"] = old["call_id"], None
        for key in ("call_id", "item_id"):
            if not old.get(key):
                drop([old, new], key)


# HTTP


@documented_as("An agent is `{name, description}`")
def _(theirs, ours):
    for key in ("agent", "new_agent"):
        for holder in having(key, frames_of(theirs)):
            if isinstance(agent := holder[key], dict):
                holder[key] = {"name": agent["name"], "description": agent["description"]}


@documented_as("A raw event's `response` has only")
def _(theirs, ours):
    for event in having("response", frames_of(theirs)):
        kept = ("id", "object", "created_at", "model", "status", "output", "usage")
        event["response"] = {key: event["response"][key] for key in kept}


@documented_as("Real JSON: `null`, `0`, `true`")
def _(theirs, ours):
    def as_text(value):
        if isinstance(value, dict):
            return {k: as_text(v) for k, v in value.items() if v not in (None, "None")}
        return [*map(as_text, value)] if isinstance(value, list) else str(value)

    for frame in frames_of(theirs) + frames_of(ours):
        frame["data"] = frame["data"] if frame["event"] else as_text(frame["data"])


@documented_as("An item has no `description` or `tool_origin`")
def _(theirs, ours):
    drop(having("raw_item", frames_of(theirs)), "description", "tool_origin")


@documented_as("`reasoning_tokens` is always there")
def _(theirs, ours):
    for usage in having("request_count", theirs):
        usage.setdefault("reasoning_tokens", 0)


@documented_as('`{"error": text}`, with the same status')
def _(theirs, ours):
    for old, new in zip(replies_of(theirs), replies_of(ours), strict=False):
        if "detail" in old and "error" in new:
            del old["detail"], new["error"]


@documented_as("without the `input`")
def _(theirs, ours):
    drop(having("loc", theirs), "input")


@documented_as("Nodes have another order and other positions")
def _(theirs, ours):
    for graph in having("nodes", theirs, ours):
        graph["nodes"].sort(key=lambda node: node["id"])
        drop(graph["nodes"], "position")
        del graph["agency_swarm_version"]
