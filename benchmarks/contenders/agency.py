"""The interfaces of this package. Agency Swarm 1.11 is given those that it has too."""

import asyncio
import json
import uuid

import agency_swarm
from agency_swarm import function_tool, run_fastapi, run_mcp

from .team import IS_OURS, giver, maker


def _with_history(workload):
    give, history = giver(workload), workload.past_messages()

    def loaded():
        # Loaded afresh, so nothing encoded for one run helps the next.
        (agency := give()).thread_manager.replace_messages(history)
        return agency

    return loaded, workload.input()


def _outcome(result):
    if hasattr(result, "usage"):
        return result.final_output, result.usage["total_cost"] and result.usage["total_tokens"]
    return result.final_output, result.context_wrapper.usage.total_tokens


def via_async(workload):
    loaded, message = _with_history(workload)

    async def run():
        return _outcome(await loaded().get_response(message))

    return run


def via_sync(workload):
    loaded, message = _with_history(workload)
    return lambda: _outcome(loaded().get_response_sync(message))


def via_streamed(workload):
    loaded, message = _with_history(workload)

    async def run():
        stream = loaded().get_response_stream(message)
        deltas = [
            event.data.delta
            async for event in stream
            if event.type == "raw_response_event"
            and event.data.type == "response.output_text.delta"
        ]
        return "".join(deltas), _outcome(await stream.wait_final_result())[1]

    return run


def via_chat(workload):
    """Each turn has a new agency, which loads what the last one saved."""
    make, saved = maker(workload), ["[]"]

    async def turn():
        agency = make(
            load_threads_callback=lambda: json.loads(saved[-1]),
            save_threads_callback=lambda items: saved.append(json.dumps(items)),
        )
        return (await agency.get_response(workload.message)).final_output

    return turn


def via_runner(workload):
    """It takes an agent, and so has no flows or callbacks."""
    if workload.delegates or workload.saves:
        return None
    lead, items = maker(workload)().entry_points[0], workload.items()

    async def run():
        return _outcome(await agency_swarm.Runner.run(lead, items, max_turns=None))

    return run


def via_structure(workload):
    if workload.history or workload.saves:
        return None
    give, message = giver(workload), workload.input()
    lasting = agency_swarm.SequentialWorkflow(agents=[give()])

    async def run():
        structure = (
            agency_swarm.SequentialWorkflow(agents=[give()]) if workload.factory else lasting
        )
        return await structure.arun(message), structure.usage["total_tokens"]

    return run


def via_stored(workload):
    """Each run has a new thread, so the history is written too."""
    if workload.saves:
        return None
    give, items = giver(workload, store="sqlite:///stored.db"), workload.items()

    async def run():
        return _outcome(await give().thread(uuid.uuid4().hex).get_response(items))

    return run


def via_durable(workload):
    if workload.saves or workload.factory:
        return None
    agency, items, working = maker(workload)(store="sqlite:///durable.db"), workload.items(), []

    async def run():
        if not working:
            working.append(asyncio.create_task(agency.work()))
        record = await (await agency.thread(uuid.uuid4().hex).submit(items)).result()
        return record.final_output, record.usage["total_tokens"]

    async def close():
        working[0].cancel()
        await asyncio.wait(working)

    run.close = close
    return run


def via_http(workload, **options):
    make = maker(workload)

    def factory(load_threads_callback=None):
        return make(load_threads_callback=load_threads_callback)

    return run_fastapi({"w": factory}, return_app=True, **options)


via_sse = via_openai = via_http


def via_ag_ui(workload):
    return via_http(workload, enable_agui=True)


def via_mcp(workload):
    if workload.history or workload.images or workload.factory:
        return None
    if IS_OURS:
        return agency_swarm.MCPDeployer({"ask": maker(workload)()}, allow_anonymous=True).app()
    loaded, _ = _with_history(workload)

    @function_tool
    async def ask(task: str) -> str:
        """1.11 serves only tools, so this is the one that its users would write."""
        return str((await loaded().get_response(task)).final_output)

    return run_mcp([ask], return_app=True).http_app(stateless_http=True)
