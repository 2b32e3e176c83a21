"""Print the speed and size of stored turns: beside LangGraph, and on long threads.

See docs/store.md.
"""

import argparse
import asyncio
import contextlib
import json
import os
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from pathlib import Path

import psycopg

from agency_swarm import Agency, Agent
from agency_swarm.testing import Provider
from entrants import HERE, NO_TELEMETRY, ROOT, Contender
from model import reply
from workloads import MODEL, Workload

sys.path.insert(0, str(ROOT / "tests"))
from postgres import Postgres

OURS = Contender(
    "ours stored", "stored_agency", ("--reinstall-package=agency-swarm", f"{ROOT}[postgres]")
)
LANGGRAPH = Contender(
    "LangGraph stored",
    "stored_lang_graph",
    (
        *("langgraph==1.*", "langchain", "langchain-openai", "psycopg[binary]"),
        *("langgraph-checkpoint-sqlite", "langgraph-checkpoint-postgres"),
    ),
)
# How many threads a sample has, and what is done on each.
CASES = {
    "1 turn": (48, {"workload": "1 turn"}),
    "5 tool calls": (8, {"workload": "5 tool calls, 21 tools"}),
    "Delegation with a tool": (16, {"workload": "Delegation with a tool"}),
    "A chat of 20 turns": (2, {"workload": "1 turn", "turns": 20}),
    "Delegation, 16 at once": (32, {"workload": "Delegation with a tool", "at_once": 16}),
}
LENGTHS = (10, 1_000, 100_000)
PLAIN = Workload("1 turn")


def bytes_stored(url):
    """Tables and indexes, as they lie on disk once dead rows are cleared out."""
    if url.startswith("sqlite"):
        with contextlib.closing(sqlite3.connect(url.removeprefix("sqlite:///"))) as database:
            database.execute("VACUUM")
            size = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
            return database.execute(size).fetchone()[0]
    with psycopg.connect(url, autocommit=True) as database:
        tables = "SELECT {} FROM pg_stat_user_tables"
        for (name,) in database.execute(tables.format("relname")).fetchall():
            database.execute(f"VACUUM FULL {name}")
        size = tables.format("sum(pg_total_relation_size(relid))::bigint")
        return database.execute(size).fetchone()[0]


def compare(workers, new_database, threads, case, provider, rounds):
    """Return each contender's seconds, CPU seconds and bytes per run. They take turns."""
    urls = [new_database() for _ in workers]
    seconds, sizes = [[] for _ in workers], []
    for number in range(rounds + 1):
        for worker, url, samples in zip(workers, urls, seconds, strict=True):
            order = case | {"url": url, "threads": [uuid.uuid4().hex for _ in range(threads)]}
            print(json.dumps(order), file=worker.stdin, flush=True)
            if not (line := worker.stdout.readline()) or provider.refusals:
                sys.exit(f"{worker.args[-1]} failed on {case}. {provider.refusals[:1]}")
            samples.append(json.loads(line))
            provider.requests.clear()
        if number in (0, rounds):
            sizes.append([bytes_stored(url) for url in urls])
    runs = rounds * (threads + case.get("at_once", 1)) * case.get("turns", 1)
    grown = [(after - before) / runs for before, after in zip(*sizes, strict=True)]
    medians = [map(statistics.median, zip(*samples[1:], strict=True)) for samples in seconds]
    return *zip(*medians, strict=True), grown


def print_comparison(databases, provider, options):
    with contextlib.ExitStack() as stack:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        commands = [
            [each.install(), HERE / "stored_worker.py", each.module] for each in (OURS, LANGGRAPH)
        ]
        workers = [stack.enter_context(subprocess.Popen(each, **pipes)) for each in commands]
        for kind, new_database in databases.items():
            titles = f"{kind} | Runs/s | LangGraph's | Ratio | In CPU | kB a run | LangGraph's"
            print(f"\n| {titles} |\n|{'-|' * 7}")
            for name, (threads, case) in CASES.items():
                (ours, theirs), cpu, sizes = compare(
                    workers, new_database, threads, case, provider, options.rounds
                )
                cells = [f"{1 / ours:.0f}", f"{1 / theirs:.0f}", f"{theirs / ours:.2f}x"]
                cells += [f"{cpu[1] / cpu[0]:.2f}x", *(f"{size / 1000:.1f}" for size in sizes)]
                print(f"| {name} | {' | '.join(cells)} |", flush=True)


def agency_on(url):
    return Agency(Agent(name="Lead", model=MODEL), store=url)


async def turn_ms(chat):
    start = time.perf_counter()
    await chat.get_response(PLAIN.message)
    return 1000 * (time.perf_counter() - start)


async def first_turn_ms(url, name):
    """In a new process, which has read nothing of the thread. Start-up is done on another."""
    agency = agency_on(url)
    await turn_ms(agency.thread("warm-up"))
    return await turn_ms(agency.thread(name))


async def print_long_threads(databases, rounds):
    titles = " | ".join(f"{length:,} items" for length in LENGTHS)
    print(f"\n| ms a turn | {titles} |\n|{'-|' * (len(LENGTHS) + 1)}")
    for kind, new_database in databases.items():
        agency = agency_on(url := new_database())
        chats = [agency.thread(str(length)) for length in LENGTHS]
        for chat, length in zip(chats, LENGTHS, strict=True):
            past = Workload("", history=length).past_messages()
            summary = {"type": "compaction", "summary": "An order.", "question": [], "retained": []}
            delegated = past[0] | {"agent": "Math", "callerAgent": "Lead"}
            await chat.import_messages([delegated, *past[2:-8], summary, *past[-8:]])
        cold = [[in_new_process(url, chat.id) for chat in chats] for _ in range(min(rounds, 5))]
        warm = [[await turn_ms(chat) for chat in chats] for _ in range(5 * rounds)]
        for name, samples in ((kind, warm), (f"{kind}, in a new process", cold)):
            cells = (f"{statistics.median(each):.1f}" for each in zip(*samples, strict=True))
            print(f"| {name} | {' | '.join(cells)} |", flush=True)
        agency.store.database.close()


def in_new_process(url, name):
    code = f"import asyncio, stored; print(asyncio.run(stored.first_turn_ms({url!r}, {name!r})))"
    return float(subprocess.check_output([sys.executable, "-c", code], cwd=HERE))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--only", choices=["langgraph", "long"])
    options = parser.parse_args()
    with contextlib.ExitStack() as stack:
        provider = stack.enter_context(Provider({"*": reply}).serving())
        os.environ.update(NO_TELEMETRY, OPENAI_BASE_URL=provider.url, OPENAI_API_KEY="none")
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        databases = {
            "SQLite": lambda: f"sqlite:///{folder / uuid.uuid4().hex}.db",
            "PostgreSQL": stack.enter_context(Postgres()).new_database,
        }
        if options.only != "long":
            print_comparison(databases, provider, options)
        if options.only != "langgraph":
            asyncio.run(print_long_threads(databases, options.rounds))


if __name__ == "__main__":
    main()
