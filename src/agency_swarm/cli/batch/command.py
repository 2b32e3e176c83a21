"""Read the rows, run those not yet finished, and write the results."""

import argparse
import asyncio
import os
import sys
from collections import Counter
from pathlib import Path

from agency_swarm.cli import target
from agency_swarm.keywords import at_least
from agency_swarm.loading.table import is_json_lines, read_table

from .messages import columns_in, messages_for
from .output import rendered
from .progress_file import open_progress
from .work import Job, run_all


def run(arguments: argparse.Namespace) -> None:
    source: Path = arguments.input
    out: Path = arguments.out.resolve()
    at_least(1, "--concurrency", arguments.concurrency)
    if out.exists() and out.samefile(source):
        raise ValueError(f"--out is the input, {source}. Give the results a file of their own.")
    if not out.parent.is_dir():
        raise FileNotFoundError(f"There is no folder {out.parent}. Create it, or change --out.")
    as_json = is_json_lines(out)
    template: str | None = arguments.template
    named = columns_in(template) if template is not None else [arguments.column]
    expected = [[name] for name in named if name]
    table = read_table(source, expected, arguments.encoding, "--encoding cp1252")
    jobs = list(map(Job, table.rows, messages_for(table, arguments.column, template), strict=True))
    runnable = target.load_runnable(arguments.target)
    separator = "\t" if out.suffix.lower() == ".tsv" else table.separator

    with open_progress(out, _identity(arguments.target, source, out.parent)) as progress:
        progress.restore(jobs)
        skipped = sum(job.finished for job in jobs)
        try:
            asyncio.run(run_all(runnable, jobs, arguments.concurrency, progress))
        finally:
            progress.publish(rendered(table.columns, jobs, None if as_json else separator))
            counts = Counter(job.outcome.status for job in jobs)
            summary = ", ".join(f"{count:,} {status}" for status, count in sorted(counts.items()))
            earlier = f" ({skipped:,} from an earlier run)" if skipped else ""
            print(f"{arguments.out}: {summary}{earlier}.", file=sys.stderr)
    if counts["pending"]:
        raise KeyboardInterrupt
    if counts["failed"]:
        sys.exit("agency-swarm: See the error column. The same command tries failed rows again.")


def _identity(name: str, source: Path, folder: Path) -> str:
    """Say which batch this is, in a way that survives moving its folder."""

    def seen_from_folder(path: Path) -> str:
        path = path.resolve()
        return Path(
            os.path.relpath(path, folder) if path.drive == folder.drive else path
        ).as_posix()

    program = seen_from_folder(Path(target.load_module(name).__file__ or ""))
    return f"{program}:{target.object_name(name)} on {seen_from_folder(source)}"
