"""Move files to where the user's interface shows them."""

import mimetypes
import os
import shutil
from pathlib import Path
from typing import Any

from pydantic import Field

from agency_swarm.tools.outputs import IMAGE_TYPES
from agency_swarm.tools.owner import Owner, get_owner

from .mount import check_access, get_mount_root, get_owner_directory
from .workspace import StatefulTool


class PresentFiles(StatefulTool):
    """Give files to the user. Each is moved, so use the path in the result from then on."""

    files: list[str] = Field(min_length=1, description="The files' paths.")
    overwrite: bool = Field(default=True, description="Replace what was presented from that path.")

    def run(self) -> dict[str, list[Any]]:
        owner = get_owner(self.context)
        limit = int(os.environ.get("FILE_PREVIEW_MAX_BYTES") or 100 * 2**20)
        result: dict[str, list[Any]] = {"files": [], "errors": []}
        for name in dict.fromkeys(self.files):
            try:
                result["files"].append(self._present(self._resolve_path(name), owner, limit))
            except (OSError, ValueError) as error:
                result["errors"].append(f"{name}: {error}")
        return result

    def _present(self, given: Path, owner: Owner | None, limit: int) -> dict[str, Any]:
        check_access(given, owner)
        if given.is_symlink() or not given.is_file():
            raise ValueError("not found, or a folder or link. Give the path of a file.")
        source = given.resolve()
        if (size := source.stat().st_size) > limit:
            raise ValueError(f"it has {size:,} bytes, and the limit is {limit:,}.")
        output_directory = get_owner_directory(owner)
        target = _get_target_path(source, output_directory)
        if target != source:
            if target.is_dir() or not target.resolve().is_relative_to(output_directory):
                raise ValueError(f"{target} is a folder or link. Rename the file.")
            if target.exists() and not self.overwrite:
                raise ValueError(f"{target} exists. Rename the file, or set overwrite.")
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.move(source, target)
        kind = IMAGE_TYPES.get(target.suffix.lower()) or mimetypes.guess_type(target)[0]
        return {
            "name": target.name,
            "mime_type": kind or "application/octet-stream",
            "path": str(target),
            "size_bytes": size,
        }


def _get_target_path(source: Path, output_directory: Path) -> Path:
    """Keep the parent directories of `source`, so that files with one name do not collide."""
    bases = (output_directory, get_mount_root(), Path.cwd().resolve(), Path(source.anchor))
    base = next(base for base in bases if source.is_relative_to(base))
    return output_directory / source.relative_to(base)
