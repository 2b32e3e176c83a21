"""The append-only file beside the results, from which a batch goes on.

It is JSON Lines: a header, then entries for finished rows, for the steps of rows that call tools,
and for each results file written.
"""

import hashlib
import json
import os
import tempfile
from collections import defaultdict, deque
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any, BinaryIO

from filelock import FileLock, Timeout

from agency_swarm.paths import write_whole

from .row_journal import RowJournal
from .work import Job, Outcome

_FORMAT = "agency_swarm.batch"
_VERSION = 1


class ProgressFile:
    def __init__(self, file: BinaryIO, out: Path, batch: str) -> None:
        self._file, self._out = file, out
        self._entries: list[dict[str, Any]] = []
        self._header = {_FORMAT: _VERSION, "batch": batch}
        file.seek(0)
        if first := file.readline():
            self._check_header(first)
            self._load()
        self._published = {entry["published"] for entry in self._entries if "published" in entry}
        self._check_results()

    def restore(self, jobs: list[Job]) -> None:
        """Give each job the outcome of a finished row, or else the steps of an unfinished one."""
        finished = [entry for entry in self._entries if "outcome" in entry]
        for job, entry in _match_entries(jobs, finished):
            job.outcome = Outcome(**entry["outcome"])
        finished_ids = {entry.get("journal") for entry in finished}
        journals = defaultdict[str, list[dict[str, Any]]](list)
        for entry in self._entries:
            if "steps" in entry and entry["journal"] not in finished_ids:
                journals[entry["journal"]].append(entry)
        unfinished_jobs = [job for job in jobs if not job.finished]
        for job, entry in _match_entries(unfinished_jobs, [each[-1] for each in journals.values()]):
            job.journal = RowJournal(journals[entry["journal"]])

    def record(self, job: Job, state: dict[str, Any] | None) -> None:
        entry = {"outcome": asdict(job.outcome), "journal": job.journal.id}
        self.append_entry(job, entry | ({"state": state} if state else {}))

    def append_entry(self, job: Job, entry: dict[str, Any]) -> None:
        self._append({"row": _row_digest(job), "message": _message_digest(job)} | entry)

    def publish(self, content: bytes) -> None:
        self._check_results()
        # Noted first, so that a crash between the two never leaves results that look foreign.
        self._append({"published": _digest(content)})
        write_whole(self._out, content, self._out.stat().st_mode if self._out.exists() else 0o666)

    def _check_header(self, line: bytes) -> None:
        name = self._file.name
        if not line.startswith(f'{{"{_FORMAT}":'.encode()) or not line.endswith(b"\n"):
            raise FileExistsError(f"{name} is not a batch's progress. Move it, or change --out.")
        header = json.loads(line)
        if header[_FORMAT] != _VERSION:
            raise ValueError(f"{name} is from a newer agency-swarm. Upgrade to go on with it.")
        if header != self._header:
            raise FileExistsError(
                f"{self._out} is for another batch: {header['batch']}. Change --out, "
                f"or delete it and {name} to start again."
            )

    def _load(self) -> None:
        for number, line in enumerate(self._file.readlines(), 2):
            if not line.endswith(b"\n"):  # The process died while writing it.
                self._file.truncate(self._file.tell() - len(line))
                return
            try:
                self._entries.append(json.loads(line))
            except ValueError as error:
                raise ValueError(
                    f"Line {number} of {self._file.name} is damaged. "
                    "Delete that line, and its row runs again."
                ) from error

    def _check_results(self) -> None:
        if self._out.exists() and _digest(self._out.read_bytes()) not in self._published:
            raise FileExistsError(
                f"{self._out} holds something that this batch did not write. Move or delete "
                "it, then run the command again. Finished rows will not run again."
            )

    def _append(self, entry: dict[str, Any]) -> None:
        entries = [entry] if self._file.seek(0, os.SEEK_END) else [self._header, entry]
        self._file.write("".join(json.dumps(each) + "\n" for each in entries).encode())
        self._file.flush()
        os.fsync(self._file.fileno())


@contextmanager
def open_progress(out: Path, batch: str) -> Generator[ProgressFile]:
    """Refuses if `out` is in use, or holds anything but what this batch wrote."""
    path = out.with_name(f"{out.name}.progress")
    name = f"agency-swarm-{_digest(os.fsencode(out))}.lock"
    try:
        lock = FileLock(Path(tempfile.gettempdir(), name)).acquire(blocking=False)
    except Timeout:
        raise OSError(f"Another batch is writing {out}. Wait for it, or change --out.") from None
    with lock:
        try:
            with path.open("a+b") as file:
                yield ProgressFile(file, out, batch)
        finally:
            if path.is_file() and not path.stat().st_size:
                path.unlink()


def _match_entries(
    jobs: list[Job], entries: list[dict[str, Any]]
) -> Iterator[tuple[Job, dict[str, Any]]]:
    """Pair jobs with entries that have their message. Each entry serves one job.

    Unchanged rows choose first, so that among rows with one message each keeps its own run.
    """
    unused, unmatched = dict(enumerate(entries)), jobs
    for key, digest in (("row", _row_digest), ("message", _message_digest)):
        matches: defaultdict[str, deque[int]] = defaultdict(deque)
        for number, entry in unused.items():
            matches[entry[key]].append(number)
        candidates, unmatched = unmatched, list[Job]()
        for job in candidates:
            if matches and (numbers := matches.get(digest(job))):
                yield job, unused.pop(numbers.popleft())
            else:
                unmatched.append(job)


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


def _message_digest(job: Job) -> str:
    return _digest(json.dumps(job.message).encode())


def _row_digest(job: Job) -> str:
    # Moving a column reorders the lines of a whole-row message, and makes no new row.
    lines = sorted(job.message.split("\n"))
    return _digest(json.dumps([lines, job.row], sort_keys=True).encode())
