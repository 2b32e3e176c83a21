"""Run the same programs on Agency Swarm 1.11 and on this package, and compare all that they do.

Both call one strict provider. Their requests, stored histories, results and HTTP replies must be
equal but for the differences in known.py, each of which MIGRATION.md must tell of. Then each chat
that either one saved goes on in both.
"""

import argparse
import collections
import contextlib
import difflib
import importlib
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from agency_swarm import testing
from agency_swarm.testing import Reply

HERE = Path(__file__).parent
sys.path.append(str(HERE.parent))

import known  # noqa: E402

import adder  # noqa: E402
from entrants import NO_TELEMETRY, ROOT, SWARM  # noqa: E402

PROGRAMS = sorted(file.stem for file in HERE.glob("programs/*.py"))
# By default it counts the request's bytes, which no two clients write alike.
USAGE = {"input_tokens": 1000, "input_tokens_details": {"cached_tokens": 200}}
RANDOM = re.compile(
    r"\b(agent_run|trace|resp|call|fc|msg|rs)_[0-9a-f]{16}\w*|[0-9a-f]{8}(-[0-9a-f]{4}){3}-\w{12}"
)


class Bench:
    """One provider, and a worker.py for each interpreter."""

    def __init__(self, stack):
        self._stack, self._replies = stack, None
        model = testing.Provider({"*": lambda asked: Reply(self._replies(asked), usage=USAGE)})
        self._provider = stack.enter_context(model.serving())
        self._settings = NO_TELEMETRY | {
            "OPENAI_BASE_URL": self._provider.url,
            "OPENAI_API_KEY": "none",
            "ADDER_URL": stack.enter_context(adder.serving()),
        }

    def start(self, python):
        process = subprocess.Popen(
            [python, HERE / "worker.py"],
            cwd=self._stack.enter_context(tempfile.TemporaryDirectory()),
            env=os.environ | self._settings,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        return self._stack.enter_context(process)

    def observe(self, worker, name, saved=None):
        lines = [] if saved else importlib.import_module(f"programs.{name}").replies(testing)
        self._replies = going_on if saved else lambda _: lines.pop(0)
        self._provider.requests.clear()
        print(json.dumps([name, saved]), file=worker.stdin, flush=True)
        answer = worker.stdout.readline()
        if not answer or lines or self._provider.refusals:
            raise SystemExit(
                f"{name} failed on {worker.args[0]}, with {len(lines)} replies unused. "
                f"The provider refused: {self._provider.refusals}"
            )
        requests = [{"path": r.path} | r.body for r in self._provider.requests]
        return json.loads(answer) | {"requests": requests}


def going_on(request):
    """Ask a colleague if there is one, so that their conversation is replayed too."""
    for tool in request.body.get("tools") or ():
        tool = tool.get("function", tool)
        if tool["name"] == "send_message" and not request.results:
            colleague = tool["parameters"]["properties"]["recipient_agent"]["enum"][0]
            return testing.delegate(colleague, "Go on.")
    structured = request.body.get("text", {}).get("format")
    return '{"subject": "More", "urgent": false}' if structured else "Gladly."


def lines_of(observed):
    """Number the random ids as they appear, so that only their pattern is compared."""
    numbers = collections.defaultdict(lambda: len(numbers) + 1)
    text = json.dumps(observed, indent=1, sort_keys=True)
    text = re.sub(r'("timestamp": )\d{16}|("created_at": )"?[\d.]+"?', r"\1\2TIME", text)
    return RANDOM.sub(lambda id: f"{id[1] or 'uuid'}#{numbers[id[0]]}", text).splitlines()


def differences(theirs, ours, used):
    """Return the lines that differ once the known differences, added to `used`, are taken out."""
    theirs, ours = json.loads(json.dumps([theirs, ours]))
    for difference in known.DIFFERENCES:
        before = json.dumps([theirs, ours])
        difference.erase(theirs, ours)
        if before != json.dumps([theirs, ours]):
            used.add(difference)
    return list(difflib.unified_diff(lines_of(theirs), lines_of(ours), "1.11", "ours", lineterm=""))


def comparisons(bench, theirs, ours, name):
    """Yield a title, what 1.11 did and what we did."""
    first = [bench.observe(worker, name) for worker in (theirs, ours)]
    yield name, *first
    for author, observed in zip(("1.11", "us"), first, strict=True):
        if saved := observed["history"]:
            later = [bench.observe(worker, name, saved) for worker in (theirs, ours)]
            if any(went_on["history"][: len(saved)] != saved for went_on in later):
                raise SystemExit(f"{name}: going on changed the chat saved by {author}.")
            yield f"{name}, saved by {author} and continued", *later


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", nargs="*", help=f"of {', '.join(PROGRAMS)}; by default all")
    parser.add_argument("--peer", help="an interpreter that has 1.11 already")
    options = parser.parse_args()
    used, faults = set(), 0
    with contextlib.ExitStack() as stack:
        bench = Bench(stack)
        theirs = bench.start(options.peer or SWARM.install())
        ours = bench.start(sys.executable)
        for name in options.programs or PROGRAMS:
            for title, *observed in comparisons(bench, theirs, ours, name):
                lines = differences(*observed, used)
                print(f"{'DIFFERS' if lines else 'same   '} {title}", *lines, sep="\n")
                faults += bool(lines)
    manual = (ROOT / "MIGRATION.md").read_text("utf-8")
    for difference in known.DIFFERENCES:
        if difference.words not in manual:
            faults += 1
            print(f"MIGRATION.md does not say: {difference.words}")
        if difference not in used and not options.programs:
            faults += 1
            print(f"No program shows this any more: {difference.words}")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
