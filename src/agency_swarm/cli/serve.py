"""`agency-swarm serve`: serve an agency over HTTP."""

import argparse
import logging
from typing import Any, cast

from .target import HELP, load_module, load_runnable


def add_to(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("target", help=f"{HELP}, or of the app that run_fastapi returned")
    parser.add_argument(
        "--host", help="default: every interface behind authentication, or else 127.0.0.1"
    )
    parser.add_argument("--port", type=int, default=8000, help="default: 8000")
    parser.add_argument("--agui", action="store_true", help="stream in the AG-UI protocol")
    parser.add_argument(
        "--cors-origin", action="append", metavar="URL", help="a site whose pages may call it"
    )
    parser.set_defaults(run=_run)


def _run(arguments: argparse.Namespace) -> None:
    from agency_swarm.integrations.fastapi import AgencyApp, run_fastapi

    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    name = arguments.target.rpartition(":")[2]
    found: Any = vars(load_module(arguments.target)).get(name)
    if not isinstance(found, AgencyApp):
        found = run_fastapi(
            cast(Any, found if callable(found) else load_runnable(arguments.target)),
            return_app=True,
            enable_agui=arguments.agui,
            cors_origins=arguments.cors_origin,
        )
    elif arguments.agui or arguments.cors_origin:
        raise ValueError(f"{name} is an app already. Give these options to its run_fastapi call.")
    cast(AgencyApp, found).serve(arguments.host, arguments.port)
