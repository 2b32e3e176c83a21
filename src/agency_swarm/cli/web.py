"""`agency-swarm web`: chat with an agency in a browser."""

import argparse

from .target import HELP, load_agency


def add_to(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("target", help=HELP)
    parser.add_argument("--host", default="127.0.0.1", help="default: 127.0.0.1")
    parser.add_argument("--port", type=int, default=8000, help="default: 8000; 0 for any free one")
    parser.add_argument("--no-browser", action="store_true", help="only print the address")
    parser.set_defaults(run=_run)


def _run(arguments: argparse.Namespace) -> None:
    load_agency(arguments.target).copilot_demo(
        arguments.host, arguments.port, open_browser=not arguments.no_browser
    )
