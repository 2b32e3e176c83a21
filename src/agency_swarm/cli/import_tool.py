"""`agency-swarm import-tool`: copy a built-in tool's source into a project."""

import argparse
import ast
import re
import sys
from pathlib import Path

_PACKAGE = "agency_swarm.tools.built_in"
_SOURCES = Path(__file__).parent.parent / "tools" / "built_in"
_MODULES = {
    "IPythonInterpreter": "interpreter",
    "LoadFileAttachment": "attachment",
    "PersistentShellTool": "shell",
    "PresentFiles": "present",
}


def add_to(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", nargs="?", help="the tool's name")
    parser.add_argument(
        "--directory", type=Path, default=Path("tools"), help="where to (default: ./tools)"
    )
    parser.add_argument("--list", action="store_true", help="print the tools that there are")
    parser.set_defaults(run=_run)


def _run(arguments: argparse.Namespace) -> None:
    if arguments.list:
        for name in _MODULES:
            print(f"{name:<21}{ast.get_docstring(ast.parse(_source_of(name)))}")
        return
    if arguments.name not in _MODULES:
        raise ValueError(f"Name one of the built-in tools: {', '.join(_MODULES)}.")
    # A tools folder takes from each file the class that is named like it.
    file: Path = arguments.directory / f"{arguments.name}.py"
    if file.exists() and not _may_overwrite(file):
        raise FileExistsError(f"{file} is left as it was. Answer y, or change --directory.")
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(_source_of(arguments.name), encoding="utf-8")
    print(f"Copied to {file}. An Agent with that tools_folder has the tool.")


def _source_of(name: str) -> str:
    source = (_SOURCES / f"{_MODULES[name]}.py").read_text("utf-8")
    return re.sub(r"^from \.", f"from {_PACKAGE}.", source, flags=re.MULTILINE)


def _may_overwrite(file: Path) -> bool:
    print(f"{file} exists. Overwrite it? [y/N] ", end="", flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")
