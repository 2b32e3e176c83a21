import asyncio
import csv
import json
import os
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from agency_swarm import run_state_from_json
from agency_swarm.cli import main
from agency_swarm.testing import Provider, Reply, Script, call, delegate, http_error

APP = '''
import asyncio
import sys
from pathlib import Path
from pydantic import BaseModel
from agency_swarm import Agency, Agent, SequentialWorkflow, function_tool

class Label(BaseModel):
    topic: str
    urgent: bool

busy, peaks = [], []

@function_tool(needs_approval=True)
def refund() -> str:
    """Refund."""
    return "Refunded."

@function_tool
async def meet() -> str:
    """Wait until three rows are here."""
    busy.append(1)
    peaks.append(len(busy))
    await three.wait()
    busy.pop()
    return "Met."

@function_tool
async def hold() -> str:
    """Wait for the test."""
    print("holding", file=sys.stderr, flush=True)
    while not Path("release").exists():
        await asyncio.sleep(0.01)
    return "Held."

def pay(amount: int) -> str:
    """Pay."""
    with open("payments.log", "a") as log:
        print(amount, file=log)
    return "Paid."

till, boss = Agent(name="Till", tools=[pay]), Agent(name="Boss")
office = Agency(boss, communication_flows=[boss > till])
pipeline = SequentialWorkflow([Agent(name="Intake"), till])
three = asyncio.Barrier(3)
agency = Agency(Agent(name="Desk", tools=[refund, meet, hold]))
labeller = Agent(name="Labeller", output_type=Label)
'''


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    Path("batch_app.py").write_text(APP)
    yield
    sys.modules.pop("batch_app", None)


def echo(request):
    if request.message in ("refund", "meet", "hold") and not request.results:
        return call(request.message)
    return f"Re: {request.message}"


def batch(content=None, *options, reply=echo, source="in.csv", out="out.csv", name="agency"):
    """Return the messages that were sent, and the exit code or message."""
    if content is not None:
        Path(source).write_bytes(content.encode() if isinstance(content, str) else content)
    code = None
    with Script({"*": reply}) as script:
        try:
            main(["batch", f"batch_app.py:{name}", source, "--out", out, *options])
        except SystemExit as stop:
            code = stop.code
    return [request.message for request in script.requests if not request.results], code


def results(*columns):
    with Path("out.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    return [tuple(row[column] for column in columns) for row in rows] if columns else rows


def json_lines(name):
    return [json.loads(line) for line in Path(name).read_text("utf-8").splitlines()]


def test_results_keep_the_order_and_the_columns_of_the_input(capsys):
    def first_is_slow(request):
        return Reply(echo(request), delay=0.1 if "Ada" in request.message else 0)

    assert batch("who,text\nAda,Hi\nBo,\n", reply=first_is_slow)[1] is None

    ada, bo = results()
    assert list(ada) == ["who", "text", "answer", "status", "error", "run_id", "cost_usd"]
    assert results("who", "answer", "status", "error") == [
        ("Ada", "Re: who: Ada\ntext: Hi", "completed", ""),
        ("Bo", "Re: who: Bo", "completed", ""),
    ]
    assert ada["run_id"] != bo["run_id"]
    assert float(ada["cost_usd"]) > 0
    shown = capsys.readouterr().err
    assert "2/2" in shown
    assert f"${float(ada['cost_usd']) + float(bo['cost_usd']):.4f} spent" in shown


def test_as_many_rows_run_at_once_as_asked_and_no_more():
    assert batch("text\n" + "meet\n" * 9, "--concurrency", "3") == (["meet"] * 9, None)
    assert max(sys.modules["batch_app"].peaks) == 3


def test_a_template_is_filled_once_whatever_the_case_of_its_columns():
    sent, _ = batch("Who,Text\n{text},Hi\n", "--template", "{{{who}}} says {TEXT}")
    assert sent == ["{{text}} says Hi"]


def test_a_failure_is_marked_on_its_row_and_only_that_row_runs_again():
    def fail_b(request):
        return http_error(400, "No b.") if request.message == "b" else echo(request)

    assert "error column" in batch("text\na\nb\nc\n", reply=fail_b)[1]
    a, b, c = results()
    assert (b["status"], b["answer"], bool(b["run_id"])) == ("failed", "", True)
    assert "No b." in b["error"]

    assert batch() == (["b"], None)
    assert results()[::2] == [a, c]
    assert results("answer", "error")[1] == ("Re: b", "")


def test_a_row_with_nothing_to_send_fails_alone():
    sent, code = batch("id,text\n1,\n2,b\n", "--template", "Answer {text}")
    assert (sent, bool(code)) == (["Answer b"], True)
    assert results("status") == [("failed",), ("completed",)]


def test_rows_keep_their_runs_when_the_input_is_edited():
    batch("id,text\n1,same\n2,same\n3,old\n4,kept\n5,gone\n", "--column", "text")
    before = dict(results("id", "run_id"))

    sent, _ = batch("id,text\n6,same\n40,kept\n3,new\n2,same\n1,same\n", "--column", "text")

    after = dict(results("id", "run_id"))
    assert sorted(sent) == ["new", "same"]
    assert list(after) == ["6", "40", "3", "2", "1"]
    assert [after[id] for id in ("1", "2", "40")] == [before[id] for id in "124"]
    assert len(set(after.values())) == 5
    assert batch("id,text\n5,gone\n", "--column", "text") == ([], None)


def test_moving_a_column_runs_nothing_again():
    batch("id,text\n1,a\n")
    assert batch("text,id\na,1\n") == ([], None)


async def resumed(state):
    agency = sys.modules["batch_app"].agency
    state = await run_state_from_json(agency, state)
    state.approve(*state.get_interruptions())
    return await agency.arun(state)


def test_a_paused_row_waits_and_can_be_resumed_from_its_saved_state():
    assert batch("text\nrefund\n") == (["refund"], None)
    [row] = results()
    assert (row["status"], row["error"]) == ("waiting", "Needs approval for refund.")
    assert batch() == ([], None)
    assert results() == [row]

    [entry] = [entry for entry in json_lines("out.csv.progress") if "state" in entry]
    assert entry["outcome"]["run_id"] == row["run_id"]
    with Script({"*": lambda request: request.results[0]}):
        assert asyncio.run(resumed(entry["state"])) == "Refunded."


def test_structured_answers_are_json_and_no_input_column_is_replaced():
    label = {"topic": "tea", "urgent": True}
    row = {"text": "Hi", "status": "open", "tags": [1, None]}
    for out in ("out.jsonl", "out.csv"):
        options = {"source": "in.jsonl", "out": out, "name": "labeller"}
        batch(f"\n{json.dumps(row)}\n", reply=lambda _: json.dumps(label), **options)

    [written] = json_lines("out.jsonl")
    assert written.items() >= (row | {"result_answer": label}).items()
    assert results("status", "tags", "result_answer") == [("open", "[1, null]", json.dumps(label))]


def test_no_cell_becomes_a_formula():
    batch("=text\n=1+1\n@SUM(A1)\n- a\n-5\n", reply=lambda request: request.message)
    assert results("'=text", "answer") == [(c, c) for c in ("'=1+1", "'@SUM(A1)", "'- a", "-5")]


CLEAN = 'id,text\n1,"Café, please"\n2,"a;b\nc"\n'
SAVED = {
    "semicolons": 'id;text\n1;Café, please\n2;"a;b\nc"\n',
    "tabs": 'id\ttext\n1\tCafé, please\n2\t"a;b\nc"\n',
    "hint": "sep=,\n" + CLEAN,
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "empty rows": "\n,\n" + CLEAN + ",\n\n",
    "title": "Tickets\n\n" + CLEAN,
    "padded title": "Tickets,\n" + CLEAN,
}


@pytest.mark.parametrize("form", SAVED)
def test_a_file_as_people_save_it_reads_like_a_clean_one(form):
    sent, _ = batch(SAVED[form], "--concurrency", "1")
    assert sent == ["id: 1\ntext: Café, please", "id: 2\ntext: a;b\nc"]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("text\nCafé\n".encode("cp1252"), ["--encoding", "cp1252"], "Café"),
        ("text\nHi, there\n", ["--column", "text"], "Hi, there"),
        ("Tickets, May\nid,TEXT\n1,Hi\n", ["--column", "text"], "Hi"),
        ("Text\n\nid,text\n1,Hi\n", ["--column", "text"], "Hi"),
        ("text\n" + "long" * 50_000, [], "long" * 50_000),
    ],
    ids=["code page", "bare commas", "title", "title like a column", "long cell"],
)
def test_harder_files(content, options, message):
    assert batch(content, *options) == ([message], None)


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        (CLEAN.encode("cp1252"), [], "--encoding cp1252"),
        (CLEAN, ["--encoding", "klingon"], "not an encoding"),
        (CLEAN, ["--column", "body"], "no column 'body'. It has: 'id', 'text'"),
        (CLEAN, ["--template", "Hello"], "names no column"),
        (CLEAN, ["--concurrency", "0"], "1 or more"),
        (CLEAN, ["--out", "./in.csv"], "is the input"),
        (CLEAN, ["--out", "out.xlsx"], "not CSV or JSON Lines"),
        (CLEAN + "3,a,b\n", [], "Line 5 has 3 cells"),
        ("id,text\n1,a,b\n2,c,d\n", [], "Line 2 has 3 cells"),
        (CLEAN + '3,"a\n4,b\n', [], "line 5 has a stray double quote"),
        ("text\nHi, there\nBye, now\n", [], "a title or the header"),
        ("id,text\n", [], "no rows"),
        ("", [], "no rows"),
    ],
)
def test_a_mistake_is_named_before_anything_is_run_or_written(content, options, cause):
    sent, message = batch(content, *options)
    assert cause in message
    assert (sent, list(Path().glob("out*"))) == ([], [])


@pytest.mark.parametrize("name", ["out.csv", "out.csv.progress"])
def test_an_unrelated_file_is_left_alone(name):
    Path(name).write_text("mine")
    sent, message = batch("text\na\n")
    assert name in message
    assert (sent, [(p.name, p.read_text()) for p in Path().glob("out*")]) == ([], [(name, "mine")])


def test_results_are_not_replaced_once_edited_or_by_another_batch():
    batch("text\na\n")
    assert "another batch" in batch(name="labeller")[1]
    assert "another batch" in batch("text\nb\n", source="other.csv")[1]

    Path("out.csv").write_text("my notes")
    assert "did not write" in batch()[1]
    Path("out.csv").unlink()
    assert batch() == ([], None)
    assert results("answer") == [("Re: a",)]


def test_a_half_written_entry_is_dropped():
    batch("text\na\n")
    with Path("out.csv.progress").open("a") as file:
        file.write('{"row": "12')
    assert batch("text\na\nb\n") == (["b"], None)
    assert batch() == ([], None)


@contextmanager
def held_at_its_second_row():
    Path("in.csv").write_text("text\na\nhold\nc\n")
    command = "-m agency_swarm batch batch_app.py:agency in.csv --out out.csv --concurrency 1"
    with Provider({"*": echo}).serving() as provider:
        with subprocess.Popen(
            [sys.executable, *command.split()],
            env=os.environ | {"OPENAI_BASE_URL": provider.url, "OPENAI_API_KEY": "none"},
            stderr=subprocess.PIPE,
            text=True,
            # A test run started in the background would pass on its deafness to Ctrl-C.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        ) as process:
            try:
                assert process.stderr.readline() == "holding\n"
                yield process
            finally:
                process.kill()
                Path("release").touch()


def test_after_a_kill_only_unfinished_rows_run():
    with held_at_its_second_row():
        assert "Another batch is writing" in batch()[1]

    # The row that was killed goes on from its call, so only the last row starts.
    assert batch()[0] == ["c"]
    assert results("answer") == [("Re: a",), ("Re: hold",), ("Re: c",)]


@pytest.mark.parametrize(("presses", "held"), [(1, "completed"), (2, "pending")])
def test_ctrl_c_finishes_the_rows_in_progress_and_a_second_abandons_them(presses, held):
    with held_at_its_second_row() as process:
        process.send_signal(signal.SIGINT)
        assert "Finishing the rows in progress" in process.stderr.readline()
        if presses == 2:
            process.send_signal(signal.SIGINT)
        else:
            Path("release").touch()
        assert process.wait() == 130

    assert results("status") == [("completed",), (held,), ("pending",)]
    assert sorted(batch()[0]) == ["c"]
    assert results("answer") == [("Re: a",), ("Re: hold",), ("Re: c",)]


@pytest.mark.parametrize("name", ["till", "office", "pipeline"])
def test_failed_row_resumes_after_its_finished_calls(name):
    failures = [http_error(400), http_error(400)]

    def reply(request):
        if "send_message" in request.tools:
            return "Done." if request.results else delegate("Till", request.message)
        if "pay" not in request.tools:
            return "Received."
        if len(request.results) < 2:
            return call("pay", amount=len(request.results))
        return failures.pop() if failures and name != "office" else request.results[-1]

    def fail_at_top(request):
        is_last_call = "send_message" in request.tools and request.results
        return failures.pop() if is_last_call and failures else reply(request)

    codes = [batch("text\nPay\nPay\n", "--concurrency", "1", reply=fail_at_top, name=name)[1]]
    codes.append(batch(reply=fail_at_top, name=name)[1])

    assert [code is None for code in codes] == [False, True]
    assert Path("payments.log").read_text().split() == ["0", "1", "0", "1"]
    assert results("status") == [("completed",), ("completed",)]
