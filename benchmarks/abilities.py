"""What skills, dynamic tools, autonomy and telemetry cost: python benchmarks/abilities.py"""

import argparse
import asyncio
import itertools
import json
import random
import statistics
import tempfile
import time
import timeit
from importlib import import_module
from pathlib import Path

from agency_swarm import Agent, function_tool
from agency_swarm.telemetry import has_backend
from agency_swarm.testing import Provider, call

COUNT = 500
RANDOM = random.Random(0)
WORDS = [
    "".join(RANDOM.choices("abcdefghiklmnoprstu", k=RANDOM.randint(3, 9))) for _ in range(5000)
]
ZIPF = list(itertools.accumulate(1 / rank for rank in range(1, len(WORDS) + 1)))


def prose(words):
    return " ".join(RANDOM.choices(WORDS, cum_weights=ZIPF, k=words))


def skills_in(folder, count):
    for n in range(count):
        (skill := folder / f"skill-{n}").mkdir(parents=True)
        (skill / "SKILL.md").write_text(f"---\ndescription: {prose(40)}\n---\n{prose(800)}")
    return folder


def tools():
    def lookup(account: str, since: str, limit: int, include_closed: bool) -> str:
        return "found"

    return [
        function_tool(lookup, name_override=f"lookup_{n}", description_override=prose(25))
        for n in range(COUNT)
    ]


def model(request):
    if not request.tools or "load_skill" in request.tools or "found" in request.results:
        return "Done."
    if "lookup_7" not in request.tools:
        return call("tool_search", query="lookup 7", max_results=5)
    return call("lookup_7", account="a", since="b", limit=1, include_closed=False)


async def compare(provider, agents, runs):
    """Return each agent's CPU in milliseconds and request bytes, per run."""
    tasks = [prose(30) for _ in range(runs)]
    times, sizes = {name: [] for name in agents}, {}
    for _, (name, agent) in itertools.product(range(7), agents.items()):
        provider.requests.clear()
        # The provider has threads of its own, and is left out.
        start = time.thread_time()
        assert await agent.arun_batch(tasks) == ["Done."] * runs
        times[name].append(1000 * (time.thread_time() - start) / runs)
        bodies = (json.dumps(r.body, separators=(",", ":")) for r in provider.requests)
        sizes[name] = sum(map(len, bodies)) // runs, len(provider.requests) // runs
    base = statistics.median(next(iter(times.values())))
    for name, (size, requests) in sizes.items():
        cpu = statistics.median(times[name])
        print(f"| {name} | {cpu:.2f} | {cpu / base:.2f}x | {requests} | {size:,} |")


def planner(request):
    size, done = int(request.message), len(request.results) - 1
    if done < 0:
        steps = [{"step_id": str(n), "description": prose(8)} for n in range(size)]
        return call("create_plan", task_description="Work.", steps=steps)
    if done < size:
        return call("subtask_done", task_id=str(done), summary=prose(20), success=True)
    return "Done."


async def autonomous(provider):
    print(
        "\n| Steps in an autonomous run | CPU per step, ms | Ratio | kB sent per step |\n|-|-|-|-|"
    )
    url = provider.url_for("Planner")
    agent = Agent(name="A", llm_base_url=url, llm_api="responses", max_loops="auto")
    times, sent = {size: [] for size in (10, 100)}, {}
    for _, size in itertools.product(range(7), times):
        provider.requests.clear()
        start = time.thread_time()
        result = await agent.get_response(str(size))
        times[size].append(1000 * (time.thread_time() - start) / len(provider.requests))
        assert [step["status"] for step in result.report["plan"]] == ["completed"] * size
        sent[size] = statistics.mean(len(json.dumps(r.body)) for r in provider.requests) / 1000
    for size, samples in times.items():
        cpu, base = statistics.median(samples), statistics.median(times[10])
        print(f"| {size} | {cpu:.2f} | {cpu / base:.2f}x | {sent[size]:.0f} |")


async def idle_telemetry(agent):
    """With no backend, all that a run does about telemetry is to find that out."""
    import_module("opentelemetry.trace"), import_module("opentelemetry.metrics")
    start = time.thread_time()
    for _ in range(200):
        await agent.arun("Go")
    turn = (time.thread_time() - start) / 200
    look = timeit.timeit(has_backend, number=10_000, timer=time.thread_time) / 10_000
    print(f"\nTelemetry with no backend is {look / turn:.2%} of one turn.")


async def main(provider, folder):
    def agent(**options):
        return Agent(name="A", llm_base_url=provider.url, llm_api="responses", **options)

    skilled = {"No skills": agent()}
    for count in (5, COUNT):
        path, start = skills_in(folder / str(count), count), time.thread_time()
        skilled[f"{count} skills"] = agent(skills_dir=path)
    print(f"Reading {COUNT} skills takes {1000 * (time.thread_time() - start):.0f} ms of CPU.\n")
    print("| Agent | CPU per run, ms | Ratio | Requests | Bytes sent |\n|-|-|-|-|-|")
    await compare(provider, skilled, 50)
    many = tools()
    equipped = {
        f"{COUNT} tools": agent(tools=many),
        f"{COUNT} dynamic tools": agent(tools=many, dynamic_tools=True),
    }
    await compare(provider, equipped, 5)
    await autonomous(provider)
    await idle_telemetry(agent())


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    with (
        Provider({"Planner": planner, "*": model}).serving() as provider,
        tempfile.TemporaryDirectory() as folder,
    ):
        asyncio.run(main(provider, Path(folder)))
