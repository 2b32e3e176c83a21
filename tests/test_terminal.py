"""The terminal chat, in a real pseudo-terminal."""

import json
import shutil
from functools import partial
from pathlib import Path

import pytest

from agency_swarm.testing import Provider, call, delegate
from terminal_support import CTRL_C, DOWN, ESC, UP, Terminal

DESK = Path(__file__).parent / "programs" / "terminal_desk.py"
HOSTILE = "\x1b]0;title\x07\x1b[2J\x9b2J\r\x08\u202e&#13;&#12;[red]"


def model(request):
    """Does what the message says: `ask`, a tool's name and JSON, or else repeats it."""
    word, _, rest = request.message.partition(" ")
    if request.results:
        return f"Result: {request.results[-1]}"
    if word == "ask":
        return delegate("Head Clerk", rest)
    if word == "hostile":
        return [f"Said {HOSTILE}", call("echo", text=HOSTILE)]
    if word == "count":
        return "```text\n" + "".join(f"line {n}.\n" for n in range(150)) + "```\n\n**Done**"
    return call(word, **json.loads(rest)) if word in request.tools else f"Heard {request.message}"


@pytest.fixture
def provider():
    with Provider({"*": model}).serving() as provider:
        yield provider


@pytest.fixture
def start(provider, tmp_path):
    shutil.copy(DESK, tmp_path / "app.py")
    env = {"OPENAI_BASE_URL": provider.url, "OPENAI_API_KEY": "none"}
    return partial(Terminal, cwd=tmp_path, rows=24, **env)


def test_work_is_shown_as_it_goes_and_can_be_stopped_or_approved(start, tmp_path):
    with start("-m", "agency_swarm", "chat", "app.py:agency") as terminal:
        terminal.see("Desk", "Message Lead")
        terminal.send('ask wait_for {"file": "go"}')
        terminal.see("◆ Lead → Head Clerk", '│ ◌ wait_for(file="go")', "Head Clerk is working")
        terminal.send("next")
        terminal.see("Next: next")
        (tmp_path / "go").touch()
        terminal.see("│ ✓ wait_for", "│   go is there.", "│ ● Head Clerk", "\n● Lead", "Heard next")
        assert "◌" not in terminal.text

        terminal.send('ask wait_for {"file": "never"}')
        terminal.see('◌ wait_for(file="never")')
        terminal.press(ESC)
        terminal.see('✗ wait_for(file="never")', "Stopped.", gone="is working")

        # The y is typed before the call is shown, so it decides nothing.
        terminal.press('ask pay {"amount": 5}\ry\r')
        terminal.see("Head Clerk needs approval for pay", "amount: 5", "Approve it?")
        terminal.press(ESC)
        terminal.see("✗ pay(amount=5)", "Heard y")
        terminal.send('ask pay {"amount": 7}')
        terminal.see("amount: 7", "Approve it?")
        terminal.send("y")
        terminal.see("✓ pay(amount=7)", "Result: Result: Paid 7.")
        assert (tmp_path / "paid").read_text() == "7 "

        terminal.send("count")
        terminal.see(*(f"line {n}." for n in range(150)), "  Done", "tokens", gone="is working")
        assert terminal.text.count("line 149.") == 1
        assert "```" not in terminal.text

        terminal.send("hostile")
        terminal.see("Said", "Result:", "[red]", "tokens")
        terminal.see("printed")
        assert not [
            bad
            for bad in ("\x1b]", "\x07", "\x1b[2J", "\x9b", "\u202e", "\f")
            if bad in terminal.raw
        ]

        terminal.send('ask wait_for {"file": "at last"}')
        terminal.see('◌ wait_for(file="at last")')
        terminal.press(CTRL_C)
        assert terminal.exit_status() == 0
    (saved,) = (tmp_path / "chats").glob("messages_*.json")
    *_, last_call, result, delegation_result = json.loads(saved.read_bytes())["items"]
    assert "at last" in last_call["arguments"]
    assert result["step_status"] == delegation_result["step_status"] == "unknown"


def test_menus_history_and_an_edit_that_reloads_into_the_same_chat(start, provider, tmp_path):
    with start("app.py") as terminal:
        terminal.see("Message Lead")
        terminal.press("\t")
        terminal.see("› Tea?")
        terminal.press("\r")
        terminal.see("Heard Tea?", "tokens")

        terminal.press("@")
        terminal.see("› @Lead", "@Head Clerk", "Pays bills.")
        terminal.press(f"{DOWN}\tone{ESC}\rtwo\r")
        terminal.see("● Head Clerk", "Heard one\n  two", "Message Head Clerk")

        terminal.press("/")
        terminal.see("› /help")
        terminal.press(ESC)
        terminal.see(gone="› /help")
        terminal.send("ne")
        terminal.see("❯ /new", "This is a new chat.", "Message Lead")
        terminal.send("/res")
        terminal.see("› Tea?", "4 items")
        terminal.press("\r")
        terminal.see("This is a new chat.", "❯ Tea?", "Heard Tea?", "Heard one")
        terminal.press(UP * 3)
        terminal.see("───\n❯ /new")

        source = (program := tmp_path / "app.py").read_text()
        program.write_text(f"{source}(")
        terminal.see("Not reloading")
        program.write_text(source.replace("Be first.", "Be second."))
        terminal.see("app.py changed", "Reloaded.", "───\n❯ /new")
        terminal.send("\x15again")
        terminal.see("Heard again")
        assert provider.requests[-1].instructions == "Be second."
        assert "Heard Tea?" in str(provider.requests[-1].items)

        terminal.send("/exit")
        assert terminal.exit_status() == 0
    assert len(list((tmp_path / "chats").glob("messages_*.json"))) == 1


def test_markdown_is_drawn_as_it_arrives_on_a_small_screen(tmp_path):
    with Terminal(
        DESK.with_name("terminal_stream.py"), cwd=tmp_path, rows=12, columns=40
    ) as terminal:
        terminal.see("Message A")
        terminal.send("Go")
        terminal.see("● A\n  First one.", "• second", "• thi\n", "A is working")
        (tmp_path / "1").touch()
        terminal.see("• third", "Last words")
        terminal.send("Later")
        terminal.see("Next: Later")
        terminal.press(ESC)
        terminal.see("Last words", "Stopped.", "───\n❯ Later", gone="is working")
        assert [terminal.text.count(word) for word in ("First", "second", "Last")] == [1, 1, 1]


def test_a_terminal_that_cannot_move_its_cursor_gets_plain_lines(start):
    with start("-m", "agency_swarm", "chat", "app.py:agency", TERM="dumb") as terminal:
        terminal.send("Hi")
        terminal.see("Heard Hi", "tokens")
        terminal.press(CTRL_C)
        assert terminal.exit_status() == 130
    assert "\x1b" not in terminal.raw
    assert "Traceback" not in terminal.raw
