"""`agency-swarm runs`: list, show and export what a store has recorded."""

import argparse
from pathlib import Path

from agency_swarm.cli.target import HELP


def add_to(parser: argparse.ArgumentParser) -> None:
    commands = parser.add_subparsers(required=True, metavar="ACTION", dest="action")
    listing = commands.add_parser("list", help="print the newest runs")
    show = commands.add_parser("show", help="print one run as a timeline")
    export = commands.add_parser("export", help="write runs to files, for `agency-swarm eval`")
    for command in (listing, show, export):
        command.add_argument("target", help=f"a store's URL, or {HELP}")
        command.set_defaults(run=_run)
    show.add_argument("run_id", help="as `list` prints it")
    show.add_argument("--full", action="store_true", help="do not shorten long texts")
    export.add_argument("run_ids", nargs="*", metavar="run_id", help="default: what `list` prints")
    export.add_argument("--out", required=True, type=Path, help="the folder to write to")
    for command in (listing, export):
        command.add_argument("--user", help="only this user's runs")
        command.add_argument("--thread", help="only the runs of this thread")
        command.add_argument("--status", help="only runs with this status, such as waiting")
        command.add_argument(
            "--limit", type=int, default=50, help="at most this many (default: 50)"
        )


def _run(arguments: argparse.Namespace) -> None:
    from .actions import run

    run(arguments)
