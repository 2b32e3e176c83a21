"""`agency-swarm chat`: chat with an agency in the terminal."""

import argparse
import sys
from pathlib import Path

from .target import HELP, load_agency, load_module


def add_to(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("target", help=HELP)
    parser.add_argument(
        "--reasoning", action="store_true", default=None, help="show the models' reasoning"
    )
    parser.add_argument(
        "--no-reload", action="store_true", help="do not restart when the program is edited"
    )
    parser.set_defaults(run=_run)


def _run(arguments: argparse.Namespace) -> None:
    from agency_swarm.ui.terminal import start

    agency = load_agency(arguments.target)
    program = Path(load_module(arguments.target).__file__ or "")
    if not start(agency, arguments.reasoning, not arguments.no_reload, program=program):
        sys.exit("agency-swarm: Not every line succeeded. The output says why.")
