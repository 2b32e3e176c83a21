"""The terminal chat with its input piped: commands, saved chats and what is shown."""

import io
import json
import shutil
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings, strategies as st
from rich.text import Text

from agency_swarm import (
    Agency,
    Agent,
    GuardrailFunctionOutput,
    Handoff,
    RunContextWrapper,
    SequentialWorkflow,
    function_tool,
    output_guardrail,
)
from agency_swarm.cli import main
from agency_swarm.testing import (
    Provider,
    Reply,
    Script,
    call,
    cut,
    delegate,
    http_error,
    reasoning,
    transfer,
)
from agency_swarm.ui import terminal
from agency_swarm.ui.demos.launcher import TerminalDemoLauncher
from agency_swarm.ui.terminal.markdown import finished_length
from support import solo
from terminal_support import in_order

SAVED_BY_1_11 = Path(__file__).parent / "data" / "chats_1_11"
ECHO = {"*": lambda request: f"{request.agent} heard {request.message}"}


@pytest.fixture
def chat(monkeypatch, capsys):
    def chat(agency, *lines, start=Agency.tui):
        monkeypatch.setattr(sys, "stdin", io.StringIO("\n".join(lines)))
        chat.returned = start(agency)
        return capsys.readouterr().out

    return chat


@pytest.fixture(params=["memory", "sqlite"])
def store(request, new_store):
    return new_store(request.param)


def desk(paid=None, **options):
    @function_tool(needs_approval=True)
    def pay(amount: int) -> str:
        paid.append(amount)
        return "Paid."

    lead, math, clerk = (
        Agent(name="Lead"),
        Agent(name="Math"),
        Agent(name="Math Clerk", tools=[pay]),
    )
    flows = [lead > math, lead > clerk, math > clerk]
    return Agency(lead, communication_flows=flows, **options)


def test_agents_that_work_at_once_are_each_shown_beneath_their_own_message(chat):
    replies = {
        "Lead": [[delegate("Math", "Slowly"), delegate("Math Clerk", "Quickly")], "Both."],
        "Math": [Reply(delegate("Math Clerk", "Deeper"), 0.1), "Slow answer."],
        "Math Clerk": ["Quick answer.", http_error(400, "No such model")],
    }
    with Script(replies):
        shown = chat(desk(), "Go")

    assert in_order(
        shown,
        "◆ Lead → Math  Slowly\n│ ◆ Math → Math Clerk  Deeper\n│ │ ✗ Error",
        "No such model",
        "│ ● Math\n│   Slow answer.",
        "\n◆ Lead → Math Clerk  Quickly\n│ ● Math Clerk\n│   Quick answer.",
        "\n● Lead\n  Both.",
    )


def test_a_structure_shows_its_members(chat):
    flow = SequentialWorkflow(agents=[Agent(name="One"), Agent(name="Two")], name="Line")
    with Script({"One": ["First."], "Two": ["Second."]}):
        assert in_order(chat(Agency(flow), "Go"), "One\n", "First.", "Two\n", "Second.")


def test_a_sticky_handoff_moves_the_chat_on_from_the_agent_that_was_picked(chat):
    class Sticky(Handoff):
        sticky = True

    a, b, c = Agent(name="A"), Agent(name="B"), Agent(name="C")
    agency = Agency(a, communication_flows=[a > b, (b, c, Sticky)])
    with Script({"B": [transfer("C")]} | ECHO):
        shown = chat(agency, "@B One", "Two")

    assert in_order(shown, "B hands over to C", "C heard One", "C heard Two")


def test_an_answer_that_fails_its_guardrail_is_never_shown(chat):
    @output_guardrail
    def discreet(context, agent, output):
        return GuardrailFunctionOutput("Say less.", "secret" in output)

    with Script({"A": ["A secret.", "Nothing."]}):
        shown = chat(Agency(Agent(name="A", output_guardrails=[discreet])), "Go")

    assert "secret" not in shown
    assert shown.count("Nothing.") == 1


class Thinking(Script):
    """Streams its reasoning in pieces, as Chat Completions servers do."""

    def answer(self, *request):
        answer = super().answer(*request)
        for piece in (f" {len(self.requests) - 1}", "Thought"):
            choice = {"index": 0, "delta": {"reasoning_content": piece}}
            answer.chunks.insert(0, f"data: {json.dumps({'choices': [choice]})}\n\n".encode())
        return answer


@pytest.mark.parametrize(("model", "api"), [(Script, "responses"), (Thinking, "chat")])
def test_reasoning_is_shown_on_request(chat, model, api):
    replies = {"A": [[reasoning(f"Thought {n}"), "So."] for n in range(3)]}
    with model(replies, api=api):
        shown = chat(Agency(Agent(name="A")), "Go", "/reasoning", "Go")
        shown += chat(
            Agency(Agent(name="A")), "Go", start=lambda a: TerminalDemoLauncher.start(a, True)
        )

    assert [shown.count(f"Thought {n}") for n in range(3)] == [0, 1, 1]


def test_mentions_commands_and_mistakes(chat):
    lines = ["\ufeff@math clerk, hi", "", "more", "@Nobody hi", "/nope", "@Math", "/etc/hosts is"]
    with Script(ECHO) as script:
        shown = chat(
            desk(), *lines, "/help", "/status", "/cost", "/quit", "x", start=terminal.start
        )

    assert [(r.agent, r.message) for r in script.requests] == [
        ("Math Clerk", "hi"),
        ("Math Clerk", "more"),
        ("Math", "/etc/hosts is"),
    ]
    mistakes = ["no agent @Nobody", "no command /nope"]
    assert in_order(shown, *mistakes, "/compact", "Writing to   Math\n", "Model calls   3", "$0.0")
    assert chat.returned is False


@pytest.mark.parametrize(
    ("answers", "expected"),
    [("y n y", [1, 3]), ("a", [1, 2, 3]), ("n /cost n n", []), ("y Hello", []), ("", [])],
)
def test_only_a_yes_approves(chat, answers, expected):
    paid = []
    calls = [[call("pay", amount=1), call("pay", amount=2)], call("pay", amount=3), "Done."]
    with Script({"Lead": [delegate("Math Clerk", "Pay"), "Over."], "Math Clerk": calls}) as script:
        shown = chat(desk(paid), "Go", *answers.split())

    assert sorted(paid) == expected
    assert shown.count("✓ pay") == len(expected)
    assert ("Over." if answers else "pay was not approved") in shown
    assert script.refusals == []


def test_a_call_that_waits_in_a_database_is_asked_about_again(chat, new_store):
    paid, url = [], new_store("sqlite")
    replies = {"Lead": [delegate("Math Clerk", "Pay"), "Over."], "*": [call("pay", amount=1), "Ok"]}
    with Script(replies):
        chat(desk(paid, store=url), "Go")
        shown = chat(desk(paid, store=url), "/resume 1", "y")

    assert in_order(shown, "❯ Go", "needs approval for pay", "│ ✓ pay(amount=1)", "Over.")
    assert paid == [1]


def test_a_call_left_waiting_in_a_file_is_saved_as_not_done(chat):
    paid = []
    replies = {"Lead": [delegate("Math Clerk", "Pay"), "Over."], "*": [call("pay", amount=1)]}
    with Script(replies) as script:
        chat(desk(paid), "Go")
        shown = chat(desk(paid), "/resume 1", "y")

    assert in_order(shown, "│ ✗ pay(amount=1)", "Not done: the user left", "Over.")
    assert "Not done: the user left" in script.requests[-1].items[-2]["output"]
    assert paid == []


@pytest.mark.filterwarnings("ignore:Agency's user_context")
@pytest.mark.parametrize("opening", [[], ["/new"]])
def test_a_file_keeps_what_tools_set_but_not_the_program_s_own_context(chat, opening, tmp_path):
    @function_tool
    def buy(ctx: RunContextWrapper) -> str:
        ctx.context.get("cart").append("tea")
        ctx.context.set("connection", object())
        return f"{len(ctx.context.get('cart'))} bought with {ctx.context.get('key')}"[:-6]

    def shop(key):
        context = {"cart": [], "key": f"{key}SECRET"}
        return Agency(Agent(name="A", tools=[buy]), user_context=context)

    with Script({"A": lambda request: "Done." if request.results else call("buy")}):
        chat(shop("old"), *opening, "Buy")
        assert "2 bought with new" in chat(shop("new"), "/resume 1", "Again")
        assert "3 bought with last" in chat(shop("last"), "/resume 1", "Again")

    (file,) = (tmp_path / "chats").glob("messages_*")
    assert "SECRET" not in file.read_text()


def test_a_plan_is_shown_as_it_changes(chat):
    steps = [
        {"step_id": "1", "description": "Read\x1b[2J"},
        {"step_id": "2", "description": "Write", "dependencies": ["1"]},
    ]
    replies = [
        call("create_plan", task_description="Notes", steps=steps),
        call("subtask_done", task_id="1", summary="Read", success=True),
        call("subtask_done", task_id="2", summary="No ink", success=False),
        "Half done.",
    ]
    with Script({"A": replies}):
        shown = chat(solo(max_loops="auto"), "Go")

    plans = (f"≡ A plans\n  {first} Read�[2J\n  {last} Write" for first, last in ("◌·", "✓◌", "✓✗"))
    assert in_order(shown, *plans, "Half done.")


def test_a_reply_that_broke_off_is_marked(chat):
    with Script({"A": [cut("It is thirty"), "It is 3.", "Bye."]}):
        shown = chat(solo(fallback_models=["gpt-4.1"]), "Add", "Thanks")

    assert in_order(shown, "It is thirty", "A's reply broke off", "It is 3.")
    assert shown.count("broke off") == 1


def test_chats_are_kept_apart_and_resumed_with_their_cost(chat, store):
    with Script(ECHO) as script:
        chat(desk(store=store), "Tea", "/new", "Coffee", "/new")
        shown = chat(desk(store=store), "/resume", "/resume 2", "More", "/cost", "/resume 9")

    assert in_order(shown, "/resume 1  Coffee", "/resume 2  Tea", "Lead heard Tea", "calls   2")
    assert "/resume 3" not in shown
    assert "There is no chat '9'" in shown
    assert [len(request.items) for request in script.requests] == [1, 1, 3]
    assert "Coffee" not in str(script.requests[-1].items)


def test_chats_that_agency_swarm_saved_are_resumed(chat, store, tmp_path):
    folder = shutil.copytree(SAVED_BY_1_11, tmp_path / "chats")
    bare = json.dumps([{"role": "user", "content": "A bare list"}])
    (folder / "messages_bare.json").write_text(bare, encoding="utf-8-sig")
    (folder / "messages_cut.json").write_text('{"items": [')
    compacted, delegated = (f.stem[9:] for f in sorted(folder.glob("messages_run_*")))
    lines = [f"/resume {delegated}", "And 4?", "/cost", f"/resume {compacted}", "Well?"]

    with Script(ECHO) as script:
        shown = chat(desk(store=store), "/resume", *lines, "/resume bare", "/resume cut", "Still?")
        again = chat(desk(store=store), f"/resume {delegated}")

    assert in_order(
        shown, "Sure?", "Add 2 and 3", "Lead → Math  2+3?\n│ ✓ add(a=2, b=3)", "calls   5"
    )
    assert "messages_cut.json is not a saved chat" in shown
    for request, earlier in zip(
        script.requests, ["It is 5.", "asked for 2+3", "bare"], strict=True
    ):
        assert earlier in str(request.items)
    assert in_order(again, "It is 5.", "Lead heard And 4?")
    assert (folder / "messages_cut.json").read_text() == '{"items": ['


def test_a_new_chat_leaves_the_history_of_the_callbacks_whole(chat):
    saved = [[{"role": "user", "content": "Long ago"}]]
    agency = desk(load_threads_callback=lambda: saved[-1], save_threads_callback=saved.append)
    with Script(ECHO) as script:
        chat(agency, "Now", "/new", "Apart", "/resume default", "Back")

    assert "Long ago" in str(script.requests[0].items)
    assert [i["content"] for i in saved[-1] if i["role"] == "user"] == ["Long ago", "Now", "Back"]


def test_two_terminals_in_one_chat_lose_nothing(chat, tmp_path):
    def meanwhile(request):
        (file,) = (tmp_path / "chats").glob("messages_*")
        file.write_text('[{"role": "user", "content": "Theirs"}]')
        return "Ours"

    with Script({"Lead": [meanwhile]}):
        chat(desk(), "Go")

    texts = [file.read_text() for file in (tmp_path / "chats").glob("messages_*")]
    assert sorted(("Ours" in t, "Theirs" in t) for t in texts) == [(False, True), (True, False)]


def test_a_folder_that_cannot_be_written_is_reported_once(chat, tmp_path):
    (tmp_path / "chats").write_text("A file")
    with Script(ECHO):
        shown = chat(desk(), "One", "Two")

    assert shown.count("not being saved") == 1
    assert "Lead heard Two" in shown


@pytest.mark.parametrize("other", ["gpt-4.1", "llama3"])
def test_compact_uses_openai_only_if_every_agent_does(chat, store, other):
    a, b = Agent(name="A"), Agent(name="B", model=other)
    agency = Agency(a, communication_flows=[a > b], store=store)
    on_openai = other == "gpt-4.1"
    with Script({"A": ["Oolong it is.", *["They like tea."] * (not on_openai), "Yes."]}) as script:
        shown = chat(agency, "/compact", "Tea", "/compact Keep names", "Sure?", "/new", "/resume 1")

    _, compaction, after = script.requests
    assert compaction.path.endswith("/compact") == on_openai
    assert in_order(str(compaction.body), "Keep names")
    assert "Oolong" in str(compaction.items)
    assert "Oolong" not in str(after.items)
    assert ("compaction" if on_openai else "They like tea.") in str(after.items)
    assert in_order(shown, "nothing to compact", "Compacted", "Oolong it is.", "compacted here")


def test_a_summary_that_fails_changes_nothing(chat):
    with Script({"A": ["Oolong.", http_error(400, "Busy"), "Yes."]}) as script:
        shown = chat(Agency(Agent(name="A", model="llama3")), "Tea", "/compact", "Sure?")

    assert "Busy" in shown
    assert "Oolong." in str(script.requests[-1].items)


@pytest.mark.parametrize("target", ["tea_shop.py:agency", "tea_shop:make", "tea_shop.yaml"])
def test_the_command_takes_each_kind_of_target(target, chat, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    Path("tea_shop.yaml").write_text("agents:\n  - {name: A, instructions: Help.}")
    Path("tea_shop.py").write_text(
        "from agency_swarm import Agency, Agent\n"
        "agency = Agency(Agent(name='A'))\nmake = lambda: Agent(name='A')"
    )
    with Provider({"A": ["# Hello\n\n<b> " + "long " * 99, http_error(401)]}):
        shown = chat(["chat", target], "Hi", start=main)
        with pytest.raises(SystemExit, match="Not every line"):
            chat(["chat", target], "Hi", start=main)
    sys.modules.pop("tea_shop", None)

    assert "# Hello\n\n  <b> " + "long " * 98 in shown


@pytest.mark.parametrize(
    "text",
    [
        "<div>Needle</div>",
        "[1]: http://Needle",
        "[Here](http://Needle)",
        "![A plot](http://Needle)",
        "> " * 45 + "Needle",
        "> " * 300 + "Needle",
        "|a" * 40 + "\n" + "|-" * 40 + "\n|Needle",
        "|a|\n|-|\n|" + "x" * 200 + "Needle",
        f"```\n{'x' * 200}Needle",
    ],
)
def test_formatting_hides_nothing(chat, text, monkeypatch):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("COLUMNS", "80")
    with Script({"Lead": [text]}):
        assert "Needle" in "".join(Text.from_ansi(chat(desk(), "Go")).plain.split())


PIECES = ["a", "\n", "\n\n", "- b", "1. c", "2", "```", "    d", "# e", "> f", "|g|\n|-|", "==="]


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.lists(st.sampled_from(PIECES), max_size=20), st.integers(0, 60))
def test_markdown_that_has_scrolled_away_would_not_have_changed(pieces, arrived):
    def blocks(text):
        return [(t.type, t.content) for t in terminal.markdown.Prose(text).parsed]

    text = "".join(pieces)
    cut = finished_length(text[:arrived])
    assert blocks(text[:cut]) + blocks(text[cut:]) == blocks(text)
