"""`agency-swarm demo`: a support desk, on whichever model is at hand."""

import argparse


def add_to(parser: argparse.ArgumentParser) -> None:
    parser.description = (
        "Uses OpenAI when OPENAI_API_KEY is set, the server at --base-url if given, "
        "and otherwise scripted replies."
    )
    parser.add_argument("--model", help="the model's name (default: that of an Agent)")
    parser.add_argument("--web", action="store_true", help="be the customer, in the web app")
    server = parser.add_mutually_exclusive_group()
    server.add_argument("--local", action="store_true", help="run a small model with llama.cpp")
    server.add_argument("--base-url", help="an OpenAI-compatible server; needs --model")
    parser.add_argument(
        "--api",
        choices=("chat", "responses"),
        default="chat",
        help="the API that server speaks (default: chat)",
    )
    parser.add_argument(
        "--api-key-env",
        metavar="NAME",
        help="the environment variable that holds that server's key (default: send none)",
    )
    parser.set_defaults(run=_run)


def _run(arguments: argparse.Namespace) -> None:
    from .command import run

    run(arguments)
