"""`agency-swarm batch`: one run for each row of a file."""

import argparse
from pathlib import Path

from agency_swarm.cli import target


def add_to(parser: argparse.ArgumentParser) -> None:
    parser.description = (
        "Sends each row as a message, by default with all its columns. "
        "Run it again to go on: finished rows are skipped, and failed ones are tried again."
    )
    parser.add_argument("target", help=target.HELP)
    parser.add_argument("input", type=Path, help="a .csv, .tsv or .jsonl file")
    parser.add_argument("--out", type=Path, required=True, help="a .csv, .tsv or .jsonl file")
    message = parser.add_mutually_exclusive_group()
    message.add_argument("--column", metavar="NAME", help="send this column alone")
    message.add_argument("--template", metavar="TEXT", help="send this, with {columns} filled in")
    parser.add_argument(
        "--concurrency", type=int, default=8, metavar="N", help="rows at a time (default: 8)"
    )
    parser.add_argument("--encoding", help="the input's, if not Unicode; for example cp1252")
    parser.set_defaults(run=_run)


def _run(arguments: argparse.Namespace) -> None:
    from .command import run

    run(arguments)
