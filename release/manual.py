"""Build the manual into site/. Run by `dev.py docs`."""

import importlib
import inspect
import json
import re
import shutil
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory

import yaml

ROOT = Path(__file__).resolve().parent.parent
# Laid out as in the repository, so that one link works in both.
PUBLISHED = [
    *("README.md", "MIGRATION.md", "CHANGELOG.md", "docs/*.md", "docs/images/*"),
    *("examples/**/README.md", "examples/**/*.py", "examples/**/*.yaml", "examples/**/Dockerfile"),
]


def contents():
    """Return the sections of docs/index.md, as the site's navigation."""
    text = (ROOT / "docs" / "index.md").read_text("utf-8")
    for title, body in re.findall(r"^## (.*)\n((?:(?!## ).*\n)*)", text, re.MULTILINE):
        links = re.findall(r"^- \[(.*?)\]\((.*?)\)", body, re.MULTILINE)
        pages = [(name, (ROOT / "docs" / link).resolve().relative_to(ROOT)) for name, link in links]
        yield {title: [{name: page.as_posix()} for name, page in pages]}


def entry(value, documented):
    """A class shows what it inherits, unless its base has an entry of its own."""
    inherited = not any(base.__name__ in documented for base in getattr(value, "__bases__", ()))
    options = f"    options: {{inherited_members: {inherited}, show_bases: {not inherited}}}"
    return f"::: {value.__module__}.{value.__name__}\n{options}\n\n"


def reference():
    """Return a page for each public module. A name is on the page of its shortest import path."""
    public = json.loads((ROOT / "tests" / "data" / "public_names.json").read_bytes())
    documented = {name for names in public.values() for name in names}
    pages, seen = defaultdict(str), set()
    for path in sorted(public, key=len):
        module, borrowed = importlib.import_module(path), []
        for name in module.__all__:
            value = getattr(module, name)
            if id(value) in seen:
                continue
            seen.add(id(value))
            if not getattr(value, "__module__", "").startswith("agency_swarm"):
                borrowed.append(f"`{name}`")
            elif inspect.isclass(value) or inspect.isfunction(value):
                pages[path] += entry(value, documented)
            else:
                pages[path] += f"::: {path}.{name}\n\n"
        if borrowed:
            pages[path] += (
                f"## From other packages\n\nExported as they are: {', '.join(borrowed)}.\n"
            )
    return {path: f"# {path}\n\n{text}" for path, text in sorted(pages.items())}


def build(folder):
    source = folder / "source"
    for file in (file for pattern in PUBLISHED for file in ROOT.glob(pattern)):
        copy = source / file.relative_to(ROOT)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, copy)
    (source / "reference").mkdir()
    modules = []
    for module, text in reference().items():
        (source / "reference" / f"{module}.md").write_text(text, "utf-8")
        modules.append({module.removeprefix("agency_swarm."): f"reference/{module}.md"})

    settings = yaml.safe_load(Path(__file__).with_suffix(".yml").read_bytes())
    settings["nav"] += [*contents(), {"API reference": modules}]
    (folder / "mkdocs.yml").write_text(yaml.safe_dump(settings), "utf-8")
    command = [sys.executable, "-m", "zensical", "build", "--strict"]
    if status := subprocess.run(command, cwd=folder).returncode:
        sys.exit(status)
    shutil.rmtree(ROOT / "site", ignore_errors=True)
    shutil.move(folder / "site", ROOT / "site")


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        build(Path(folder))
