"""Log files in the workspace, for programs that ask for them."""

import logging
from datetime import date
from pathlib import Path

from agency_swarm.paths import append_privately

from .redaction import redacted
from .workspace import workspace


class _Files(logging.Handler):
    def __init__(self, folder: Path, level: int | str) -> None:
        super().__init__(level)
        self.folder = folder
        self.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(name)s %(message)s"))

    def emit(self, record: logging.LogRecord) -> None:
        try:
            line = redacted(self.format(record)) + "\n"
            for name in (record.name, date.fromtimestamp(record.created)):
                append_privately(self.folder / f"{name}.log", line)
        except Exception:
            self.handleError(record)


def log_to_files(level: int | str = logging.INFO) -> logging.Handler:
    """Log to the workspace's `logs/`: a file for each module, and one for each day with all.

    To stop, remove the returned handler from the `agency_swarm` logger.
    """
    logger, handler = logging.getLogger("agency_swarm"), _Files(workspace() / "logs", level)
    for earlier in [each for each in logger.handlers if isinstance(each, _Files)]:
        logger.removeHandler(earlier)
    logger.addHandler(handler)
    logger.setLevel(min(logger.getEffectiveLevel(), handler.level))
    return handler
