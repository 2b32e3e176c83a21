"""Folders of know-how, each with a `SKILL.md`, given to the model as tasks call for them."""

import asyncio
import logging
import os
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, Self

from agents import RunContextWrapper, Tool

from agency_swarm.files.documents import read_text
from agency_swarm.files.yaml_documents import front_matter
from agency_swarm.paths import Location, located

from .base import Ability, Scene, check_free, reading_tool, scene_of
from .words import WordIndex
from .workspace import confined

logger = logging.getLogger(__name__)

_LEAST_COSINE = 0.3
_MOST_MATCHES = 5
_LONGEST_CATALOGUE = 20_000
_MOST_FILES = 100
_LARGEST_FILE = 10_000_000
_PAGE = 50_000


class Skill(NamedTuple):
    name: str
    description: str
    body: str
    folder: Path

    @property
    def line(self) -> str:
        return f"- {self.name}: {self.description}"

    @property
    def text(self) -> str:
        return f"# Skill: {self.name}\n\n{self.body}"


class Skills(Ability):
    def __init__(self, skills: Iterable[Skill]) -> None:
        self.by_name = {skill.name: skill for skill in skills}
        self._skills = list(self.by_name.values())
        self._index = WordIndex(skill.description for skill in self._skills)
        self._catalogue = _catalogue(self._skills)

    @classmethod
    def in_folders(cls, folders: Location | Iterable[Location], base: Path) -> Self:
        given = [folders] if isinstance(folders, str | os.PathLike) else folders
        return cls(skill for each in given for skill in _skills_in(located(each, base) or base))

    def nearest(self, text: str, least: float = 0) -> list[Skill]:
        return [self._skills[at] for at in self._index.nearest(text, _MOST_MATCHES, least)]

    def instructions(self, scene: Scene) -> str | None:
        def for_task() -> str:
            matched = (skill.text for skill in self.nearest(scene.task, _LEAST_COSINE))
            return "\n\n".join([self._catalogue, *matched])

        return scene.kept(self, for_task) if self._skills else None

    def tools(self, scene: Scene, tools: list[Tool]) -> list[Tool]:
        check_free(scene, tools, _TOOLS)
        scene.kept(Skills, lambda: self)
        return [*tools, *_TOOLS] if self._skills else tools


def _skills_in(folder: Path) -> Iterator[Skill]:
    if not folder.is_dir():
        logger.warning("There is no skills folder %s.", folder)
    for file in sorted(folder.glob("*/SKILL.md")):
        try:
            fields, body = front_matter(read_text(file))
        except (OSError, ValueError) as error:
            logger.warning("%s is skipped. %s", file, error)
            continue
        name, description = fields.get("name") or file.parent.name, fields.get("description") or ""
        yield Skill(str(name), " ".join(str(description).split()), body, file.parent)


def _catalogue(skills: list[Skill]) -> str:
    how = "Before a task that one of your skills fits, call load_skill, unless it is shown below."
    listed = "\n".join(skill.line for skill in skills)
    if len(listed) > _LONGEST_CATALOGUE:
        how += " Given a few words in place of a name, load_skill describes the nearest skills."
        listed = ", ".join(skill.name for skill in skills)
    return f"# Skills\n\n{how}\n\n{listed}"


def _skills_of(ctx: RunContextWrapper[Any]) -> Skills:
    return scene_of(ctx).kept(Skills, lambda: Skills(()))


def _unknown(name: str, skills: Skills) -> str:
    nearest = [skill.line for skill in skills.nearest(name)]
    return "\n".join([f"No skill is named {name!r}." + " The nearest:" * bool(nearest), *nearest])


async def load_skill(ctx: RunContextWrapper[Any], name: str) -> str:
    """Read a skill's instructions, and list the files that come with it."""
    skills = _skills_of(ctx)
    if (skill := skills.by_name.get(name)) is None:
        return _unknown(name, skills)
    files = await asyncio.to_thread(", ".join, islice(_files_in(skill.folder), _MOST_FILES))
    return skill.text + (f"\n\nIts files, for read_skill_file: {files}" if files else "")


async def read_skill_file(ctx: RunContextWrapper[Any], skill: str, path: str, page: int = 1) -> str:
    """Read a text file that comes with a skill.

    Args:
        skill: The skill's name.
        path: Relative to the skill's folder.
        page: 1, unless an earlier result said that there are more.
    """
    skills = _skills_of(ctx)
    if skill not in skills.by_name:
        return _unknown(skill, skills)
    try:
        text = await asyncio.to_thread(_read, skills.by_name[skill].folder, path)
    except OSError, ValueError:
        return f"Error: {skill} has no text file {path!r}. load_skill lists its files."
    page, pages = max(page, 1), -(-len(text) // _PAGE)
    note = f"\n[Page {page} of {pages}]" if pages > 1 else ""
    return text[(page - 1) * _PAGE : page * _PAGE] + note


def _files_in(folder: Path) -> Iterator[str]:
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for name in sorted(names):
            if name != "SKILL.md" and not name.startswith("."):
                yield (Path(parent) / name).relative_to(folder).as_posix()


def _read(folder: Path, path: str) -> str:
    file = confined(folder, path)
    # Such as the .env of a skill's scripts.
    hidden = any(part.startswith(".") for part in file.relative_to(folder.resolve()).parts)
    if hidden or not file.is_file() or file.stat().st_size > _LARGEST_FILE:
        raise FileNotFoundError(path)
    return read_text(file)


_TOOLS = reading_tool(load_skill), reading_tool(read_skill_file)
