"""`agency-swarm runs` and `agency-swarm eval`."""

import asyncio
import importlib
import re
import sys

import pytest

from agency_swarm import AgentLLMError
from agency_swarm.cli import main
from agency_swarm.testing import Script, call, delegate, http_error

APP = """
from agency_swarm import Agency, Agent, function_tool

@function_tool(needs_approval=True)
def pay(amount: int) -> str:
    raise RuntimeError("The bank is shut")

def brief(replay):
    return len(replay.final_output) < 3

a, b = Agent(name="A", model="gpt-4.1"), Agent(name="B", model="gpt-4.1", tools=[pay])
agency = Agency(a, communication_flows=[a > b], store={url!r})
forgetful = Agency(a)
"""


def script(ending):
    return Script({"A": [delegate("B", "Pay"), ending], "B": [call("pay", amount=5), "No\x1b[2J"]})


@pytest.fixture
def failed(new_store, tmp_path, monkeypatch):
    """Returns the store's URL, and the id of a run in it that failed after an approval."""
    url = new_store("sqlite")
    (tmp_path / "runs_app.py").write_text(APP.format(url=url))
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    agency = importlib.import_module("runs_app").agency

    async def run():
        await agency.thread("1", "ann").get_response("Refund\nme\x07")
        (waiting,) = await agency.approvals()
        with pytest.raises(AgentLLMError):
            await agency.resume(waiting.run_id, approve=[waiting.call_id], by="maria")
        return waiting.run_id

    with script(http_error(400)):
        run_id = asyncio.run(run())
    yield url, run_id
    del sys.modules["runs_app"]


def test_runs_are_listed_and_a_timeline_explains_a_failure(failed, capsys):
    url, run_id = failed
    main(["runs", "list", "runs_app.py:agency", "--user", "ann"])
    assert re.search(rf"{run_id} .* failed +A +ann +1 +\$0\.\d+ +AgentLLM", capsys.readouterr().out)
    main(["runs", "list", url, "--status", "completed"])
    assert run_id not in capsys.readouterr().out

    main(["runs", "show", url, run_id])
    head, *steps, ending = capsys.readouterr().out.splitlines()
    expected = [
        "A receives: Refund me\ufffd",
        r"A calls send_message .* \(gpt-4.1, [\d.]+s, \d+ tokens in, \d+ out, \$0\.\d+\)",
        "    B receives: Pay",
        '    B calls pay {"amount": 5}',
        "    pay approved by maria",
        "    pay FAILED: .*The bank is shut",
        "    B says: No\ufffd",
        "send_message returns: No\ufffd",
        "A's model FAILED: .*400",
    ]
    for pattern, line in zip(expected, steps, strict=True):
        assert re.match(rf" +[\d.]+s  {pattern}", line)
    assert head.startswith(f"{run_id}, user ann, thread 1")
    assert re.match("Failed after .*: AgentLLMError", ending)


def test_exported_runs_are_evaluated(failed, capsys):
    main(["runs", "export", failed[0], "--out", "cases"])
    with script("Sorry"):
        main(["eval", "runs_app.py:agency", "cases"])
    assert "0 of 1 runs differ" in capsys.readouterr().out

    with script("Sorry") as used, pytest.raises(SystemExit, match=r"^1$"):
        main(["eval", "runs_app.py:agency", "cases", "--check=runs_app.py:brief", "--model=gpt-4o"])
    assert "brief: returned False" in capsys.readouterr().out
    assert {request.body["model"] for request in used.requests} == {"gpt-4o"}


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("runs list sqlite:///typo.db", "There is no store at"),
        ("runs list runs_app.py:forgetful", "in memory"),
        ("runs show runs_app.py:agency run_0", "There is no run"),
        ("runs export runs_app.py:agency --user bob --out cases", "No run matches"),
        ("eval runs_app.py:agency cases --check route", "is no check"),
    ],
)
def test_a_mistake_is_named(failed, command, message):
    with pytest.raises(SystemExit, match=message):
        main(command.split())
