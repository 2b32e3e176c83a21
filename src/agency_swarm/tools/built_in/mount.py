"""The layout of `MNT_DIR`, which has one directory for each owner."""

import os
from pathlib import Path

from agency_swarm.paths import encode_file_name
from agency_swarm.tools.owner import Owner

_OWNER_DIRECTORIES = ("agencies", "users", "compartments")


def get_mount_root() -> Path:
    return Path(os.environ.get("MNT_DIR") or "/app/mnt").expanduser().resolve()


def get_owner_directory(owner: Owner | None) -> Path:
    """Return the directory for the files of `owner`. No owner's directory contains another's."""
    directory = get_mount_root()
    if owner is None:
        return directory
    names = owner.agency, owner.user, owner.compartment
    for kind, name in zip(_OWNER_DIRECTORIES, names, strict=True):
        if name is not None:
            directory = directory / kind / encode_file_name(name)
    return directory / "files"


def check_access(path: Path, owner: Owner | None) -> None:
    """Raise PermissionError if `path` is among the directories of other owners."""
    resolved_path, root = path.resolve(), get_mount_root()
    if owner is None or resolved_path.is_relative_to(get_owner_directory(owner)):
        return
    if any(resolved_path.is_relative_to(root / kind) for kind in _OWNER_DIRECTORIES):
        raise PermissionError(f"{path} is outside this user's directory.")
