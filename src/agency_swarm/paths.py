"""Find the files that a definition names, and write files safely."""

import hashlib
import inspect
import os
import re
import uuid
from collections.abc import Callable
from functools import lru_cache, partial
from pathlib import Path

_PACKAGE = str(Path(__file__).parent) + os.sep
_FILE_NAME = re.compile(r"(?:\.{1,2}[/\\].*|\S+)\.(?:md|markdown|txt)", re.IGNORECASE)
_LONGEST_PATH = 1024

Location = str | os.PathLike[str]


def caller_folder() -> Path:
    """Return the folder of the nearest calling file outside this package."""
    frame = inspect.currentframe()
    while frame and frame.f_code.co_filename.startswith(_PACKAGE):
        frame = frame.f_back
    file = frame.f_globals.get("__file__") if frame else None
    return _folder_of(os.path.abspath(file)) if file else Path.cwd()  # noqa: PTH100


@lru_cache(maxsize=256)
def _folder_of(file: str) -> Path:
    return Path(file).parent


def located(
    value: Location | None, folder: Path, exists: Callable[[Path], object] = Path.exists
) -> Path | None:
    """Return the path from `folder`, or from the working directory if it exists only there."""
    if not value:
        return None
    path = Path(value).expanduser()
    return (
        path.absolute() if not exists(folder / path) and exists(path.absolute()) else folder / path
    )


def text_or_file(value: Location, folder: Path, option: str) -> str:
    """Return the contents of the file that `value` names, or else `value` itself."""
    text = os.fspath(value)
    if len(text) > _LONGEST_PATH or "\n" in text:
        return text
    for file in (os.path.join(folder, text), text):  # noqa: PTH118
        # Unlike Path.is_file, this answers False for text that no file system accepts.
        if os.path.isfile(file):  # noqa: PTH113
            try:
                return Path(file).read_text(encoding="utf-8-sig")
            except UnicodeDecodeError as error:
                raise ValueError(f"{option}: {file} is not UTF-8. Save it as UTF-8.") from error
    if not isinstance(value, str) or _FILE_NAME.fullmatch(text):
        raise FileNotFoundError(
            f"{option}: {text!r} is in neither {folder} nor the working directory. "
            "Correct the path, or pass the text itself."
        )
    return text


def write_whole(path: Path, content: bytes, mode: int = 0o666) -> None:
    """Write a file so that a reader, or a crash, finds either the old content or the new."""
    draft = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        with open(draft, "xb", opener=partial(os.open, mode=mode)) as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def append_privately(path: Path, text: str) -> None:
    """Add `text` in one write, so that writers do not mix. A new file is its owner's alone."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(path, "ab", 0, opener=partial(os.open, mode=0o600)) as file:
        file.write(text.encode(errors="replace"))


def chats_folder() -> Path:
    return Path(os.environ.get("AGENCY_SWARM_CHATS_DIR") or ".agency_swarm").absolute()


def encode_file_name(name: str) -> str:
    """Return a path segment that is unique to `name`, even on a case-insensitive file system."""
    digest = hashlib.sha256(name.encode(errors="surrogatepass")).hexdigest()[:32]
    return f"{re.sub(r'[^A-Za-z0-9-]', '_', name)[:40]}.{digest}".lstrip(".")
