"""The `agency-swarm` command."""

import argparse
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.metadata import version
from typing import NoReturn

from .mistakes import explained

# Each is a module here with `add_to(parser)`, imported only when it is the one asked for. It
# imports the runtime only once it runs, so that its help comes at once.
_COMMANDS = {
    "demo": "watch a support desk of agents at work",
    "init": "start a small project, with a test that passes offline",
    "chat": "chat with an agency in the terminal",
    "web": "chat with an agency in a browser, and see its graph and runs",
    "serve": "serve an agency over HTTP",
    "worker": "execute the runs that an agency's threads submit",
    "batch": "run an agency on each row of a CSV or JSON Lines file",
    "runs": "list, show or export the runs in a store",
    "eval": "replay exported runs against an agency, and report what differs",
    "create-agent-template": "make a folder for a new agent",
    "import-tool": "copy a built-in tool into a project, to change it there",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"agency-swarm: {message}. See `{self.prog} --help`.\n")


def build_parser(wanted: Sequence[str] = tuple(_COMMANDS)) -> argparse.ArgumentParser:
    """Only the `wanted` commands get their options."""
    parser = _Parser(prog="agency-swarm", description="Run, serve and inspect teams of AI agents.")
    parser.add_argument("--version", action="version", version=version("agency-swarm"))
    commands = parser.add_subparsers(title="commands", required=True, metavar="COMMAND")
    for name, summary in _COMMANDS.items():
        description = f"{summary[0].upper()}{summary[1:]}."
        command = commands.add_parser(name, help=summary, description=description)
        if name in wanted:
            import_module(f".{name.replace('-', '_')}", __name__).add_to(command)
    return parser


def main(argv: Sequence[str] | None = None) -> None:
    argv = sys.argv[1:] if argv is None else argv
    arguments = build_parser(argv[:1]).parse_args(argv or ["--help"])
    try:
        arguments.run(arguments)
        sys.stdout.flush()
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:
        # The reader, such as `head`, has enough. Python would flush again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except Exception as error:
        if os.environ.get("AGENCY_SWARM_TRACEBACK"):
            raise
        sys.exit(f"agency-swarm: {explained(error)}")
