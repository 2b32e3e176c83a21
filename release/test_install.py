"""Install the package as a stranger would, outside the checkout. Run by `dev.py package`."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import httpx2
import pytest

ROOT = Path(__file__).parent.parent
BIN = "Scripts" if os.name == "nt" else "bin"
EXTRAS = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"][
    "optional-dependencies"
]
# Each uses its extra as far as it can with no outside service.
USES = {
    "a2a": """
from agency_swarm.integrations.a2a import run_a2a
run_a2a(Agency(Agent(name="A")), return_app=True)
""",
    "durable": """
import asyncio
from agency_swarm.testing import Script
async def main():
    agency = Agency(Agent(name="A"), store="sqlite:///desk.db")
    handle = await agency.thread("t").submit("Hi")
    tasks = [asyncio.create_task(agency.work()), asyncio.create_task(handle.result())]
    (first,), _ = await asyncio.wait(tasks, return_when="FIRST_COMPLETED")
    assert first.result().final_output == "Hello"
with Script({"A": lambda _: "Hello"}):
    asyncio.run(main())
""",
    "graphviz": """
from agency_swarm import GraphWorkflow
GraphWorkflow.from_spec([Agent(name="A")], []).visualize("svg")
""",
    "jupyter": """
from agency_swarm import IPythonInterpreter
from agency_swarm.testing import Script, call
with Script({"A": [call("IPythonInterpreter", code="6 * 7"), lambda r: r.results[0]]}):
    assert "42" in Agent(name="A", tools=[IPythonInterpreter]).run("Hi")
""",
    "litellm": """
from agency_swarm import LitellmModel
Agent(name="A", model=LitellmModel("anthropic/claude-sonnet-4-5"))
""",
    "local": """
from agency_swarm.extras import require_extra
require_extra("local", "A local model")
import agency_swarm.cli.local_model.convert
""",
    "postgres": """
Agency(Agent(name="A"), store="postgresql://127.0.0.1/desk")
import psycopg
""",
}


@pytest.fixture(autouse=True)
def outside(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    for name in ("OPENAI_API_KEY", "APP_TOKEN", "PYTHONPATH", "VIRTUAL_ENV"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("LITELLM_LOCAL_MODEL_COST_MAP", "True")


def attempt(*command, **options):
    return subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, text=True, **options
    )


def run(*command, **options):
    finished = attempt(*command, **options)
    assert finished.returncode == 0, finished.stdout + finished.stderr
    return finished.stdout


@pytest.fixture(scope="session")
def wheel(tmp_path_factory):
    """It is built from the source distribution, so that is checked too."""
    folder = tmp_path_factory.mktemp("dist")
    run("uv", "build", "--out-dir", folder, ROOT)
    return next(folder.glob("*.whl"))


@pytest.fixture
def environment(tmp_path):
    """Makes an empty environment, and returns its python."""
    folder = tmp_path / "environment"

    def environment(*options):
        run("uv", "venv", "--no-python-downloads", "--python", sys.executable, *options, folder)
        return folder / BIN / "python"

    yield environment
    shutil.rmtree(folder, ignore_errors=True)


def test_quick_the_wheel_holds_every_file(wheel):
    source = ROOT / "src"
    files = [f for f in source.rglob("*") if f.is_file() and "__pycache__" not in f.parts]
    names = {file.relative_to(source).as_posix() for file in files}
    assert "agency_swarm/ui/web/static/index.html" in names
    with zipfile.ZipFile(wheel) as archive:
        assert names - set(archive.namelist()) == set()


def test_quick_a_program_type_checks(wheel, environment):
    python = environment()
    run("uv", "pip", "install", "--python", python, "-c", ROOT / "requirements.txt", wheel)
    shutil.copy(Path(__file__).with_name("program.py"), ".")
    settings = {"typeCheckingMode": "strict", "reportUnnecessaryTypeIgnoreComment": True}
    Path("pyrightconfig.json").write_text(json.dumps(settings))
    run(sys.executable, "-m", "pyright", "--pythonpath", python, "program.py")


@pytest.mark.parametrize("source", ["wheel", "git"])
@pytest.mark.parametrize("installer", ["uv", "pip"])
def test_the_demo_and_the_web_app_run(installer, source, wheel, environment):
    """The git URL gives the last commit, without changes that are not committed."""
    package = wheel if source == "wheel" else f"git+{ROOT.as_uri()}"
    if installer == "uv":
        python = environment()
        run("uv", "pip", "install", "--python", python, package)
    else:
        python = environment("--seed")
        run(python, "-m", "pip", "install", "--no-compile", package)
    command = python.with_name("agency-swarm")

    assert "Refunded $34.50" in run(command, "demo")

    run(command, "init")
    assert Path("requirements.txt").read_text().startswith("agency-swarm @ ")
    web = [command, "web", "app.py:agency", "--port", "0", "--no-browser"]
    with subprocess.Popen(web, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = re.search(r"http://127\S+", server.stdout.readline())[0]
            with httpx2.Client(base_url=url, trust_env=False, timeout=60) as client:
                files = re.findall(r'(?:src|href)="([^"]+)"', client.get("/").text)
                assert {client.get(file).status_code for file in files} == {200}
                assert client.get("/api/about").json()["agents"][0]["name"] == "Support"
        finally:
            server.terminate()


@pytest.mark.parametrize("extra", EXTRAS)
def test_an_extra_is_installed_alone_by_the_command_that_its_error_names(extra, wheel, environment):
    python = environment()
    run("uv", "pip", "install", "--python", python, wheel)
    program = "from agency_swarm import Agency, Agent\n" + USES[extra]

    error = attempt(python, "-c", program).stderr
    named = re.search(rf"ImportError: .* needs the '{extra}' extra\. Run: (.*)", error)
    assert named, error
    run("uv", *shlex.split(named[1]), "--python", python)
    run(python, "-c", program)


def test_the_lowest_versions_pass_the_tests(environment):
    python = environment()
    project = ROOT / "pyproject.toml"
    lowest = ["--all-extras", "--resolution", "lowest-direct", "--python", python]
    run("uv", "pip", "compile", project, *lowest, "-o", "lowest.txt")
    tools = ["--group", f"{project}:dev"]
    run("uv", "pip", "install", "--python", python, "-r", "lowest.txt", *tools, "-e", ROOT)
    options = ["-q", "-n", "2", "--dist", "loadfile", "--ignore", "tests/test_local_model.py"]
    run(python, "-m", "pytest", *options, cwd=ROOT)
