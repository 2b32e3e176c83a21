import json

from agency_swarm.testing import Script


async def by_hand(tool, /, **arguments):
    return await tool.on_invoke_tool(None, json.dumps(arguments))


async def results_of(talk, chat, *calls, **options):
    """Have the model make `calls`, one reply each, and return what it was told."""
    with Script({"*": [*calls, "Done."]}) as script:
        await talk(chat, "Go.", **options)
    assert script.refusals == []
    return script.requests[-1].results
