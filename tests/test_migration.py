"""What MIGRATION.md promises. benchmarks/compatibility/compare.py checks it against 1.11 itself."""

import contextlib
import importlib
import re
import sys
from pathlib import Path

import pytest

from agency_swarm import Agency, Agent, ModelSettings
from agency_swarm.testing import Script, delegate

ROOT = Path(__file__).parent.parent
MANUAL = (ROOT / "MIGRATION.md").read_text("utf-8")


@pytest.fixture
def compare(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks" / "compatibility")
    yield importlib.import_module("compare")
    for name in [name for name in sys.modules if name.partition(".")[0] == "programs"]:
        del sys.modules[name]


def test_the_manual_tells_of_each_difference_that_the_comparison_allows(compare):
    assert [each.words for each in compare.known.DIFFERENCES if each.words not in MANUAL] == []


@pytest.mark.timeout(120)
def test_the_compared_programs_run_and_a_new_difference_is_reported(compare):
    with contextlib.ExitStack() as stack:
        bench = compare.Bench(stack)
        worker = bench.start(sys.executable)
        observed = {name: bench.observe(worker, name) for name in compare.PROGRAMS}
        again = bench.observe(worker, "reminders")
    assert len(observed) == 10

    for request in observed["reminders"]["requests"]:
        del request["context_management"]
    assert compare.differences(observed["reminders"], again, set()) == []
    again["history"][2]["output"] = "Changed."
    assert '+   "output": "Changed.",' in compare.differences(observed["reminders"], again, set())


async def test_a_history_trimmed_as_the_manual_says_gives_the_same_requests():
    namespace = {}
    exec(re.search(r"^def trimmed.*?(?=^```)", MANUAL, re.DOTALL | re.MULTILINE)[0], namespace)
    early = ModelSettings(context_management=[{"type": "compaction", "compact_threshold": 1000}])
    lead, clerk = Agent(name="Lead", model_settings=early), Agent(name="Clerk")

    async def turn(message, saved):
        flows = [lead > clerk]
        agency = Agency(lead, communication_flows=flows, load_threads_callback=lambda: saved)
        with Script({"Lead": [delegate("Clerk", "Note it."), "Done."], "Clerk": ["Ok."]}) as script:
            await agency.get_response(message)
        return await agency.messages(), [script.requests[0].items, script.requests[1].items]

    whole, _ = await turn("Tea. " * 2000, [])
    whole, _ = await turn("More.", whole)
    trimmed = namespace["trimmed"](whole)
    assert len(trimmed) < len(whole)
    assert (await turn("Next.", trimmed))[1] == (await turn("Next.", whole))[1]
