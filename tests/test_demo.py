import io
import sys

import pytest

from agency_swarm import Agency
from agency_swarm.cli import main
from agency_swarm.testing import Provider, call, delegate

REFUND = "Refunded $34.50 for order 1001"


def test_with_no_key_and_no_terminal_it_runs_through_on_a_script(capsys):
    main(["demo"])

    shown = capsys.readouterr().out
    story = [
        "The replies are scripted",
        "Nothing is spent",
        "Triage → Shipping  Where is order 1002?",
        "Shipping\n│   Order 1002 (oolong tea) is at the Leeds depot",
        "Billing needs approval for refund_order",
        f"refund_order(order_id=1001)  Billing\n│   {REFUND}",
        "Triage hands over to Manager",
        "Model calls   10",
    ]
    positions = [shown.index(line) for line in story]
    assert positions == sorted(positions)


def test_a_person_at_the_terminal_can_refuse_the_refund(capsys, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.StringIO("n\n"))
    for stream in (sys.stdin, sys.stdout):
        monkeypatch.setattr(stream, "isatty", lambda: True)

    main(["demo"])

    shown = capsys.readouterr().out
    assert "a supervisor said no." in shown
    assert REFUND not in shown


@pytest.mark.parametrize(
    ("api", "path"), [("chat", "/chat/completions"), ("responses", "/responses")]
)
def test_another_server_is_not_sent_the_openai_key(api, path, capsys, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-for-openai-alone")
    replies = [delegate("Shipping", "1003?"), call("track_order", order_id=1003), *"abcd"]
    with Provider({"*": replies}).serving() as provider:
        main(["demo", "--base-url", provider.url, "--model", "small", "--api", api])

    assert {(r.path, r.body["model"]) for r in provider.requests} == {(path, "small")}
    assert "sk-for-openai-alone" not in str([r.headers for r in provider.requests])
    shown = capsys.readouterr().out
    assert "Order 1003 (set of cups) is not yet shipped" in shown
    assert "no known price" in shown


def test_a_key_selects_openai_and_its_text_cannot_drive_the_terminal(capsys, monkeypatch):
    with Provider({"*": lambda _: "\x1b[2J[bold]Hi"}).serving() as provider:
        monkeypatch.setenv("OPENAI_API_KEY", "sk-test")
        monkeypatch.setenv("OPENAI_BASE_URL", provider.url)
        main(["demo"])

    assert provider.requests[0].body["model"] == "gpt-6-luna"
    shown = capsys.readouterr().out
    assert "[2J[bold]Hi" in shown
    assert "\x1b" not in shown


def test_a_mistake_is_one_line():
    with pytest.raises(SystemExit, match="--base-url needs --model"):
        main(["demo", "--base-url", "http://127.0.0.1:9"])


@pytest.mark.parametrize(
    ("messages", "answer"),
    [
        (["Hello"], "Try one of these"),
        (["Where is my parcel?", "1003"], "not yet shipped"),
        (["Track 9999"], "There is no order 9999"),
        (["Let me speak to a supervisor"], "This is the manager"),
    ],
)
def test_the_script_answers_what_a_visitor_types(messages, answer, monkeypatch):
    answers = []

    def visit(agency, *_, **__):
        answers.extend(agency.get_response_sync(text).final_output for text in messages)

    monkeypatch.setattr(Agency, "copilot_demo", visit)
    main(["demo", "--web"])

    assert answer in answers[-1]
