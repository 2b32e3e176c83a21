"""Write a folder of new files from the templates beside this module."""

from collections.abc import Mapping
from pathlib import Path
from string import Template

_TEMPLATES = Path(__file__).with_name("templates")


def filled(kind: str, **values: str) -> dict[str, str]:
    """Return each file's path and text. In a template's name, `dot-` stands for a dot."""
    root, files = _TEMPLATES / kind, dict[str, str]()
    for file in sorted(root.rglob("*.template")):
        name = file.relative_to(root).with_suffix("").as_posix().replace("dot-", ".")
        files[name] = Template(file.read_text("utf-8")).substitute(values)
    return files


def write_new(folder: Path, files: Mapping[str, str]) -> None:
    """Write all of the files, or none if any is there already."""
    if folder.is_file():
        raise FileExistsError(f"{folder} is a file. Nothing was written. Choose another name.")
    if taken := [name for name in files if (folder / name).exists()]:
        raise FileExistsError(
            f"{folder} already has {', '.join(taken)}. Nothing was written. Choose another name."
        )
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")
    print(f"Made in {folder}:", *(f"  {name}" for name in sorted(files)), sep="\n")
