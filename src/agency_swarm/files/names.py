"""A synced folder keeps its state in names: `docs_vs_<id>/guide_file-<id>.pdf`."""

import re
from pathlib import Path
from typing import NamedTuple

from .kinds import IN_FOLDER, SEARCHABLE, extension_of

_FOLDER = re.compile(r"(.+)_(vs_[A-Za-z0-9]{15,})")
_STEM = re.compile(r"(.+)_(file-[A-Za-z0-9]{15,})")
# Hidden files, and what Windows and Office leave beside a document.
_IGNORED = re.compile(r"\.|__|~\$|(thumbs\.db|desktop\.ini)$", re.IGNORECASE)


class LocalFile(NamedTuple):
    path: Path
    name: str
    """Without the id."""
    id: str | None
    searchable: bool
    size: int
    modified: float

    def mark(self, file_id: str) -> None:
        plain = Path(self.name)
        self.path.rename(self.path.with_name(f"{plain.stem}_{file_id}{plain.suffix}"))


def unmarked(folder: Path) -> Path:
    return folder.with_name(marked[1]) if (marked := _FOLDER.fullmatch(folder.name)) else folder


def store_of(folder: Path) -> str | None:
    return marked[2] if (marked := _FOLDER.fullmatch(folder.name)) else None


def find_folder(given: Path) -> Path | None:
    """Return the folder under the name it has now, which a sync may have changed."""
    if store_of(given) and given.is_dir():
        return given
    # The folder above may be a synced one too.
    if (parent := given.parent if given.parent.is_dir() else find_folder(given.parent)) is None:
        return None
    plain = parent / unmarked(given).name
    marked = [
        path for path in sorted(parent.iterdir()) if store_of(path) and unmarked(path) == plain
    ]
    return next((path for path in (*marked, plain) if path.is_dir()), None)


def take_in_new_versions(folder: Path) -> None:
    """Put what was saved under the old names where it would be had nothing been renamed."""
    plain = unmarked(folder)
    strays = files_in(plain) if plain != folder and plain.is_dir() else []
    files = files_in(folder)
    uploaded = {file.name: file.path for file in files if file.id}
    for file in (*(file for file in files if not file.id), *strays):
        if (place := uploaded.get(file.name, folder / file.path.name)) != file.path:
            file.path.replace(place)


def files_in(folder: Path) -> list[LocalFile]:
    files: list[LocalFile] = []
    for path in sorted(folder.iterdir()):
        if path.is_file() and not _IGNORED.match(path.name):
            searchable = extension_of(str(path), IN_FOLDER) in SEARCHABLE
            marked, status = _STEM.fullmatch(path.stem), path.stat()
            name, file_id = (marked[1] + path.suffix, marked[2]) if marked else (path.name, None)
            files.append(
                LocalFile(path, name, file_id, searchable, status.st_size, status.st_mtime)
            )
    return files
