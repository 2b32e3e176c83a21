"""Where agents keep files: a folder for each agency, user and agent."""

import logging
import os
import re
from pathlib import Path

from agency_swarm.paths import encode_file_name

logger = logging.getLogger(__name__)

_DEFAULT = "agent_workspace"
_PLAIN_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")


def workspace() -> Path:
    """Return `$WORKSPACE_DIR`, or else `./agent_workspace`. It is not created here."""
    if chosen := os.environ.get("WORKSPACE_DIR"):
        path = Path(chosen).expanduser().absolute()
        nearest = next(each for each in (path, *path.parents) if os.path.lexists(each))
        if nearest.is_dir() and os.access(nearest, os.W_OK):
            return path
        logger.warning("WORKSPACE_DIR=%s cannot be written to. Using ./%s.", chosen, _DEFAULT)
    return Path(_DEFAULT).absolute()


def folder_for(
    agent: str, user: str | None = None, agency: str | None = None, compartment: str | None = None
) -> Path:
    """Return an agent's folder. None lies within another."""
    root = workspace() / "agencies" / _readable(agency) if agency else workspace()
    for kind, name in (("users", user), ("compartments", compartment)):
        root = root if name is None else root / kind / encode_file_name(name)
    return root / "agents" / _readable(agent)


def list_agent_directories(user: str | None) -> list[Path]:
    """Return the existing directories that the runs on a thread of `user` can have written to.

    If `user` is None that is all of them, since such a run takes its user from its context.
    """
    roots = [workspace(), *workspace().glob("agencies/*")]
    if user is None:
        roots += [path for root in roots for path in root.glob("users/*")]
    else:
        roots = [root / "users" / encode_file_name(user) for root in roots]
    patterns = ("agents/*", "compartments/*/agents/*")
    return [path for root in roots for pattern in patterns for path in root.glob(pattern)]


def _readable(name: str) -> str:
    return name if _PLAIN_NAME.fullmatch(name) else encode_file_name(name)


def confined(folder: Path, path: str) -> Path:
    """Return `path` from `folder` with its links resolved, or raise if that is outside."""
    root = folder.resolve()
    if not (resolved := Path(os.path.realpath(root / path))).is_relative_to(root):
        raise PermissionError(f"{path} is outside the folder.")
    return resolved
