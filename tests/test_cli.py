"""The command line as a whole, and the commands that write files."""

import importlib
import io
import re
import subprocess
import sys
from pathlib import Path

import pytest

from agency_swarm import Agent, BaseTool, tools
from agency_swarm.cli import build_parser, main
from agency_swarm.testing import Script, call

FIRST_CELL = re.compile(r"^\|([^|]*)", re.MULTILINE)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    yield tmp_path
    for name, module in list(sys.modules.items()):
        if str(tmp_path) in str(vars(module).get("__file__")):
            del sys.modules[name]


def test_a_new_project_passes_its_tests_offline_and_is_never_overwritten():
    Path("shop").mkdir()
    Path("shop/README.md").write_text("Mine")
    main(["init", "shop"])

    tested = subprocess.run(
        [sys.executable, "-m", "unittest"], cwd="shop", capture_output=True, text=True
    )
    assert tested.returncode == 0
    assert "Ran 2 tests" in tested.stderr
    assert Path("shop/README.md").read_text() == "Mine"
    assert ".env" in Path("shop/.gitignore").read_text().split()

    Path("shop/app.py").write_text("mine = 1")
    with pytest.raises(SystemExit, match=r"already has app\.py"):
        main(["init", "shop"])
    assert Path("shop/app.py").read_text() == "mine = 1"


def leaves(parser):
    """Each command, and each action of one that has them."""
    groups = [action for action in parser._actions if isinstance(action.choices, dict)]
    below = [leaf for group in groups for each in group.choices.values() for leaf in leaves(each)]
    return below or [parser]


def test_the_reference_lists_what_the_parsers_take():
    page = (Path(__file__).parent.parent / "docs" / "cli.md").read_text("utf-8")
    documented = {
        heading: sorted(re.findall(r"`([\w-]+)", " ".join(FIRST_CELL.findall(body))))
        for heading, body in re.findall(r"^### (.*)\n((?:(?!#).*\n)*)", page, re.MULTILINE)
    }
    assert documented == {
        parser.prog.removeprefix("agency-swarm "): sorted(
            action.option_strings[0] if action.option_strings else action.dest
            for action in parser._actions
            if action.dest != "help"
        )
        for parser in leaves(build_parser())
    }


def test_help_does_not_load_the_runtime():
    commands = {parser.prog.split()[1] for parser in leaves(build_parser())}
    code = (
        "import sys; from agency_swarm.cli import build_parser\n"
        f"build_parser({sorted(commands)}).format_help(); print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "agency_swarm.cli.batch" in loaded
    assert not {"agents", "openai", "pydantic", "rich", "sqlalchemy"} & set(loaded)


def made(variable, *arguments):
    main(["create-agent-template", *arguments])
    importlib.invalidate_caches()
    return getattr(importlib.import_module(variable), variable)


def test_a_new_agent_runs_with_its_tool_and_keeps_the_text_it_was_given():
    about = 'Says "hi" \\ for $5\n"""; import os'
    agent = made("data_analyst", "Data Analyst", "--description", about)

    with Script({"*": [call("ExampleTool", text="a b c"), lambda r: r.results[0]]}):
        assert agent.run("Count") == "3 words"
    assert (agent.name, agent.description) == ("Data Analyst", about)
    assert about in agent.instructions
    assert Path("data_analyst/files").is_dir()


@pytest.mark.parametrize(
    ("options", "temperature", "effort"),
    [
        ("--model gpt-4.1", 0.3, None),
        ("--model gpt-4.1 --temperature 0", 0, None),
        ("--model o3 --temperature 1", None, None),
        ("--reasoning high --temperature 1", None, "high"),
    ],
)
def test_a_new_agent_gets_only_settings_that_its_model_takes(options, temperature, effort):
    more = ["--max-tokens", "99", "--use-txt", "--instructions", "Be brief."]
    agent = made("tea_taster", "TeaTaster", *options.split(), *more)

    settings = agent.model_settings
    assert (settings.temperature, settings.max_tokens) == (temperature, 99)
    assert (settings.reasoning and settings.reasoning.effort) == effort
    assert agent.instructions == Path("tea_taster/instructions.txt").read_text() == "Be brief.\n"


def test_every_built_in_tool_can_be_copied_and_loads_from_its_folder(capsys):
    main(["import-tool", "--list"])
    listed = [line.split()[0] for line in capsys.readouterr().out.splitlines()]
    classes = [each for name in tools.__all__ if isinstance(each := getattr(tools, name), type)]
    assert set(listed) == {each.__name__ for each in classes if BaseTool in each.__mro__[1:]}

    for name in listed:
        main(["import-tool", name])
    agent = Agent(name="A", tools_folder=Path("tools").absolute())

    assert [tool.name for tool in agent.tools] == listed
    with Script({"*": [call("PersistentShellTool", command="echo tea"), lambda r: r.results[0]]}):
        assert "tea" in agent.run("Go")


def test_a_copied_tool_is_overwritten_only_on_a_yes(monkeypatch):
    (file := Path("PresentFiles.py")).write_text("mine")
    command = ["import-tool", "PresentFiles", "--directory", "."]
    monkeypatch.setattr(sys, "stdin", io.StringIO("\ny\n"))

    with pytest.raises(SystemExit, match="left as it was"):
        main(command)
    assert file.read_text() == "mine"
    main(command)
    assert "class PresentFiles" in file.read_text()


@pytest.mark.parametrize(
    ("command", "says"),
    [
        ("chta", "invalid choice"),
        ("worker", "required: target. See `agency-swarm worker --help`"),
        ("worker nowhere.py:agency", "There is no file nowhere.py"),
        ("worker nowhere:agency", "No module named 'nowhere'"),
        ("worker nowhere.yaml", "nowhere.yaml"),
        ("worker unclosed.py:agency", "unclosed.py, line 2: SyntaxError"),
        ("worker misspelt.py:agency", "misspelt.py, line 2: TypeError"),
        ("worker broken.yaml", "broken.yaml"),
        ("runs list nonsense://x", "store"),
        ("create-agent-template 7up", "no Python name"),
        ("create-agent-template Email", "would hide the module"),
        ("create-agent-template A --temperature 3", "from 0 to 2"),
        ("create-agent-template A --model gpt-4.1 --reasoning low", "does not reason"),
        ("init unclosed.py", "is a file"),
        ("import-tool ../kernel", "Name one of the built-in tools"),
    ],
)
def test_a_mistake_is_one_line_and_a_failure(command, says, capsys):
    Path("unclosed.py").write_text("\nagency = (")
    Path("misspelt.py").write_text("from agency_swarm import Agent\nAgent(name='A', modle='x')")
    Path("broken.yaml").write_text("agents: [\n  - a: : b")

    with pytest.raises(SystemExit) as stopped:
        main(command.split())

    code = stopped.value.code
    (line,) = (code if isinstance(code, str) else capsys.readouterr().err).splitlines()
    assert code
    assert line.startswith("agency-swarm: ")
    assert says in line
