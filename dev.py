"""Set this checkout up, then run its demo, tests or other tasks. Needs only Python."""

import argparse
import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
BIN = "Scripts" if os.name == "nt" else "bin"
UV_HOME = ROOT / ".cache" / "uv"
UV = UV_HOME / BIN / "uv"
ENVIRONMENT = ROOT / ".venv"
PYTHON = ENVIRONMENT / BIN / "python"
PINS = "requirements.txt"
MINIMUM_PYTHON = (3, 15)


def run(*command):
    search_path = os.pathsep.join([str(UV.parent), os.environ.get("PATH", "")])
    environment = os.environ | {"PATH": search_path, "VIRTUAL_ENV": str(ENVIRONMENT)}
    status = subprocess.run(command, cwd=ROOT, env=environment).returncode
    if status:
        sys.exit(status)


def has_supported_python(environment):
    """Return whether the interpreter of `environment` starts and is at least MINIMUM_PYTHON."""
    check = f"import sys; sys.exit(sys.version_info < {MINIMUM_PYTHON})"
    try:
        process = subprocess.run([environment / BIN / "python", "-c", check], capture_output=True)
    except OSError:
        return False
    return process.returncode == 0


def fetch_uv():
    if not (has_supported_python(UV_HOME) and any(UV.parent.glob("uv*"))):
        print("Fetching uv...", file=sys.stderr)
        venv.create(UV_HOME, clear=True, with_pip=True)
        run(UV.parent / "python", "-m", "pip", "install", "-q", "--disable-pip-version-check", "uv")


def install(*requirements):
    fetch_uv()
    if not has_supported_python(ENVIRONMENT):
        print("Creating .venv...", file=sys.stderr)
        run(UV, "venv", "-q", "--clear", "--python", sys.executable, ENVIRONMENT)
    run(UV, "pip", "install", "-q", "--compile-bytecode", "-c", PINS, "-e", ".", *requirements)


def demo(arguments):
    install(*(["-e", ".[local]"] if "--local" in arguments else []))
    run(PYTHON, "-m", "agency_swarm", "demo", *arguments)


def test(arguments):
    install("-r", PINS)
    if shutil.which("llama-server"):
        run(PYTHON, "tests/small_model.py")
    run(PYTHON, "-m", "pytest", "-n", "2", "--dist", "loadfile", *arguments)


def check(_arguments):
    install("-r", PINS)
    run(PYTHON, "-m", "ruff", "check")
    run(PYTHON, "-m", "ruff", "format", "--check")
    run(PYTHON, "-m", "pyright")
    run(PYTHON.parent / "lint-imports")


def docs(_arguments):
    install("-r", PINS)
    run(PYTHON, "release/manual.py")


def package(arguments):
    install("-r", PINS)
    run(PYTHON, "-m", "pytest", "release", "--timeout", "3600", *arguments)


def bench(arguments):
    install()
    run(PYTHON, "benchmarks/run.py", *arguments)


def pin(arguments):
    fetch_uv()
    # uv.lock would name the registry that it was resolved against. Existing pins are kept.
    wanted = ["pyproject.toml", "--all-extras", "--group", "dev", "--group", "docs"]
    options = ["-q", "--universal", "--python-version", "3.15", "--no-annotate", "--no-header"]
    run(UV, "pip", "compile", *wanted, *options, "-o", PINS, *arguments)


if __name__ == "__main__":
    if sys.version_info < MINIMUM_PYTHON:
        required_version = ".".join(map(str, MINIMUM_PYTHON))
        sys.exit(
            f"agency-swarm needs Python {required_version} or newer, but {sys.executable} is "
            f"{sys.version.split()[0]}. Run: python{required_version} dev.py ..."
        )
    tasks = {task.__name__: task for task in (demo, test, check, docs, package, bench, pin)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=tasks)
    parser.add_argument("arguments", nargs=argparse.REMAINDER, help="passed on to the task")
    options = parser.parse_args()
    tasks[options.task](options.arguments)
