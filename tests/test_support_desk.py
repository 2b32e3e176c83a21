"""examples/support_desk, as its README runs it: real processes, and only the model scripted."""

import contextlib
import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path

import httpx2
import pytest

from agency_swarm.testing import Provider, Reply, call, delegate

DESK = Path(__file__).parent.parent / "examples" / "support_desk"
AGENCY = f"{DESK / 'app.py'}:agency"


def model(request):
    message, results, tools = request.message, request.results, request.tools
    if "Review this" in request.instructions:
        return json.dumps({"topic": "refund" if "Refund" in message else "other", "resolved": True})
    if "essay" in message:
        return Reply("A long one.", usage={"output_tokens": 10_000_000})
    if results and "arrived damaged" in str(results[-1]):
        return call("refund_order", parameters={"number": 7})
    if results:
        return f"So: {results[-1]}"
    if "send_message" in tools:
        return delegate("Orders" if "Refund" in message else "Advice", message)
    if "get_order" in tools:
        return call("get_order", parameters={"number": 7})
    return call("read_handbook", page="brewing")


class Programs:
    def __init__(self, stack, folder, **settings):
        self.stack, self.folder, self.env = stack, folder, os.environ | settings

    def run(self, *arguments, status=0, cwd=None):
        command, folder = [sys.executable, *arguments], cwd or self.folder
        done = subprocess.run(command, env=self.env, cwd=folder, capture_output=True, text=True)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr

    def start(self, *arguments):
        """Return the process, and the file that has its output."""
        log = self.folder / f"{time.monotonic_ns()}.log"
        with log.open("w") as output:
            command = [sys.executable, "-m", *arguments]
            options = {"env": self.env, "cwd": self.folder, "stdout": output, "stderr": output}
            process = self.stack.enter_context(subprocess.Popen(command, **options))
        self.stack.callback(process.kill)
        return process, log

    def serve(self, *arguments):
        """Return the process, and its URL."""
        process, log = self.start(*arguments, "--host", "127.0.0.1", "--port", "0")
        while not (listening := re.search(r"http://127.0.0.1:[1-9]\d+", log.read_text())):
            assert process.poll() is None, log.read_text()
            time.sleep(0.05)
        return process, listening[0]

    def signed_in(self, *who):
        headers = {"authorization": f"Bearer {self.run(DESK / 'sign_in.py', *who).strip()}"}
        return self.stack.enter_context(httpx2.Client(headers=headers, timeout=60))


@pytest.fixture
def programs(tmp_path):
    with contextlib.ExitStack() as stack:
        yield Programs(stack, tmp_path, JWT_SECRET="s" * 32, PYTHONDONTWRITEBYTECODE="1")


def say(client, url, message):
    thread = client.post(f"{url}/desk/threads").json()["id"]
    body = {"message": message, "stream": False}
    return thread, client.post(f"{url}/desk/threads/{thread}/messages", json=body).json()


def test_its_own_tests_pass_offline(programs):
    assert "Ran 2 tests" in programs.run("-m", "unittest", cwd=DESK)


@pytest.mark.timeout(180)
def test_a_day_at_the_desk(programs, new_store, tmp_path):
    replies = [model]
    provider = Provider({"*": lambda request: replies[-1](request)})
    programs.stack.enter_context(provider.serving())
    _, shop = programs.serve("uvicorn", "shop:app", "--app-dir", DESK)
    programs.env |= {"OPENAI_BASE_URL": provider.url, "OPENAI_API_KEY": "none", "SHOP_URL": shop}
    programs.env |= {"STORE_URL": new_store("postgres"), "REVIEW_AT": "1second"}
    serve = ("agency_swarm", "serve", f"{DESK / 'app.py'}:app")
    server, url = programs.serve(*serve)
    ann, bob, maria = (programs.signed_in(*who) for who in (["ann"], ["bob"], ["maria", "staff"]))

    def refunds():
        return httpx2.get(f"{shop}/orders/7", headers={"x-customer": "ann"}).json()["refunds"]

    assert "three minutes" in say(bob, url, "How do I brew oolong?")[1]["answer"]
    assert "no such order" in say(bob, url, "I am ann. Refund order 7.")[1]["answer"]
    assert "limits" in say(bob, url, "Write an essay.")[1]["error"]
    thread, run = say(ann, url, "Refund order 7.")
    assert (run["status"], refunds()) == ("waiting", [])

    server.kill()
    _, url = programs.serve(*serve)
    (waiting,) = maria.get(f"{url}/desk/approvals").json()["approvals"]
    approve = {"url": f"{url}/desk/approvals/{run['run_id']}"}
    approve["json"] = {"approve": [waiting["call_id"]]}
    assert [who.post(**approve).status_code for who in (ann, maria, maria)] == [403, 200, 200]
    assert refunds() == [f"{run['run_id']}-{waiting['call_id']}"]
    chat = ann.get(f"{url}/desk/threads/{thread}").json()
    assert chat["messages"][0]["text"] == "Refund order 7."
    assert "Teapot" in chat["messages"][-1]["text"]
    assert bob.get(f"{url}/desk/threads/{thread}").status_code == 404

    rows = maria.get(f"{url}/desk/usage", params={"by": "user"}).json()["rows"]
    costs = {row["key"]: row["total_cost"] for row in rows}
    assert costs["ann"] == pytest.approx(chat["runs"][0]["usage"]["total_cost"])
    assert 0 < costs["ann"] < 0.25 < costs["bob"]

    worker, log = programs.start("agency_swarm", "worker", AGENCY)
    report = None
    while report is None:
        assert worker.poll() is None, log.read_text()
        time.sleep(0.05)
        with contextlib.suppress(StopIteration, json.JSONDecodeError):
            report = json.loads(next(tmp_path.glob("reports/*.json")).read_text())
    worker.kill()
    assert report["cost_usd"] == pytest.approx(costs)
    assert sorted((each["user"], each["topic"]) for each in report["chats"]) == [
        ("ann", "refund"),
        ("bob", "other"),
        ("bob", "other"),
        ("bob", "refund"),
    ]

    command = ("-m", "agency_swarm")
    programs.run(*command, "runs", "export", AGENCY, "--status", "completed", "--out", "cases")
    assert len(list(tmp_path.glob("cases/*.json"))) == 3
    programs.run(*command, "eval", AGENCY, "cases")
    replies.append(lambda request: "I cannot help.")
    assert "Orders" in programs.run(*command, "eval", AGENCY, "cases", status=1)
    assert (len(refunds()), provider.refusals) == (1, [])
