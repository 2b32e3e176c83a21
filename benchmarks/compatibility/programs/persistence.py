"""A chat that a new agency loads from a file for each turn, on Chat Completions."""

import json
from pathlib import Path

from openai import AsyncOpenAI

from agency_swarm import Agency, Agent, OpenAIChatCompletionsModel, function_tool

FILE = Path("chat.json")


@function_tool
def note(text: str) -> str:
    """Write something down."""
    return "Noted."


def build(**options):
    model = OpenAIChatCompletionsModel("gpt-4.1", AsyncOpenAI())
    host = Agent(name="Host", instructions="Remember.", model=model)
    scribe = Agent(name="Scribe", instructions="Write.", model=model, tools=[note])
    return Agency(host, communication_flows=[host > scribe], **options)


async def main(agency):
    seen = [await agency.get_response("I drink oolong.")]
    FILE.write_text(json.dumps(agency.thread_manager.get_all_messages()))
    for message in ("What do I drink?", "Thanks."):
        later = build(
            load_threads_callback=lambda: json.loads(FILE.read_text()),
            save_threads_callback=lambda messages: FILE.write_text(json.dumps(messages)),
        )
        seen.append(await later.get_response(message))
    return [*seen, {"history": json.loads(FILE.read_text())}]


def replies(t):
    first = [t.delegate("Scribe", "Oolong."), t.call("note", text="oolong"), "Done.", "I see."]
    return [*first, t.delegate("Scribe", "What was it?"), "Oolong.", "Oolong.", "Welcome."]
