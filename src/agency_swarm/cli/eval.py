"""`agency-swarm eval`: replay exported runs, and exit with 1 if any differs."""

import argparse
import json
import sys
from typing import TYPE_CHECKING, Any, cast

from .target import HELP, load_agency, load_module

if TYPE_CHECKING:
    from agency_swarm.testing.checks import Check

_BUILT_IN = ("same_route", "same_tool_calls")


def add_to(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("target", help=HELP)
    parser.add_argument("runs", help="a folder that `runs export` wrote, or one file of it")
    parser.add_argument(
        "--check",
        action="append",
        help="same_route, same_tool_calls or FILE.py:FUNCTION; repeatable (default: the first two)",
    )
    parser.add_argument(
        "--judge", action="append", metavar="CRITERION", help="have a model rule on it; repeatable"
    )
    parser.add_argument("--judge-model", metavar="MODEL", help="the model that rules on --judge")
    parser.add_argument("--model", help="replay with this model in place of every agent's own")
    parser.add_argument("--context", type=json_object, help="the runs' context, as a JSON object")
    parser.add_argument("--concurrency", type=int, default=4, help="replays at once (default: 4)")
    parser.set_defaults(run=_run)


def json_object(text: str) -> dict[str, Any]:
    if not isinstance(value := json.loads(text), dict):
        raise ValueError(text)
    return cast(dict[str, Any], value)


def _run(arguments: argparse.Namespace) -> None:
    import asyncio

    from agents import RunConfig

    from agency_swarm.testing import evaluate, judge

    agency = load_agency(arguments.target)
    checks = [_check(name) for name in arguments.check or _BUILT_IN]
    criteria: list[str] = arguments.judge or []
    checks += [judge(criterion, arguments.judge_model) for criterion in criteria]
    evaluation = asyncio.run(
        evaluate(
            agency,
            arguments.runs,
            checks=checks,
            context=arguments.context,
            run_config=RunConfig(model=arguments.model),
            concurrency=arguments.concurrency,
        )
    )
    print(evaluation)
    if not evaluation.passed:
        sys.exit(1)


def _check(name: str) -> Check:
    from agency_swarm import testing

    found: Any = getattr(testing, name) if name in _BUILT_IN else None
    if ":" in name:
        found = getattr(load_module(name), name.rpartition(":")[2], None)
    if not callable(found):
        raise ValueError(f"{name} is no check. Use {', '.join(_BUILT_IN)} or FILE.py:FUNCTION.")
    return cast("Check", found)
