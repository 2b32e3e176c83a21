"""`agency-swarm init`: start a small project."""

import argparse
import shlex
from pathlib import Path

from agency_swarm.extras import requirement

from .scaffold import filled, write_new


def add_to(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folder", nargs="?", type=Path, default=Path(), help="where to (default: this folder)"
    )
    parser.set_defaults(run=_run)


def _run(arguments: argparse.Namespace) -> None:
    folder: Path = arguments.folder
    *flags, package = requirement()
    files = filled("project", package=shlex.join([*flags, package]) if flags else package)
    # A new repository or environment often has these, and the project works without ours.
    kept = [name for name in files if (folder / name).exists() and not name.endswith(".py")]
    write_new(folder, {name: text for name, text in files.items() if name not in kept})
    if kept:
        print(f"Left as they were: {', '.join(kept)}")
    steps = [f"cd {shlex.quote(str(folder))}"] if folder != Path() else []
    steps += [
        "python -m unittest                # passes with no key and no network",
        "cp .env.example .env              # then put your OpenAI key in it",
        "agency-swarm chat app.py:agency   # or web, or serve",
    ]
    print("\nNext:", *(f"  {step}" for step in steps), sep="\n")
