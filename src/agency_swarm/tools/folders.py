"""Tools from the Python files in a folder."""

import hashlib
import importlib
import inspect
import logging
import os
import sys
import threading
from fnmatch import fnmatchcase
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType

from agents import FunctionTool, Tool

from .base_tool import BaseTool
from .declared import as_tool

logger = logging.getLogger(__name__)

_HIDDEN = ("_*", ".*")
_TESTS = ("test_*", "*_test", "conftest")

_packages: dict[Path, str] = {}
_creating = threading.RLock()


def tools_in_folder(path: Path, shared: bool = False) -> list[Tool]:
    """Return the tools of each top-level file. A `shared` folder's test files count too."""
    if not path.is_dir():
        logger.warning("There is no folder %s, so it gives no tools.", path)
        return []
    skipped = _HIDDEN if shared else _HIDDEN + _TESTS
    files = [f for f in path.glob("*.py") if not any(fnmatchcase(f.stem, s) for s in skipped)]
    # A file may import another's tool.
    found = {id(tool): tool for file in sorted(files) for tool in tools_in_file(file)}
    return [as_tool(tool) for tool in found.values()]


def tools_in_file(file: Path) -> list[type[BaseTool] | FunctionTool]:
    """Return the class named like the file, and its function tools. It is imported only once."""
    members = vars(_imported(file))
    classes = {
        name: value
        for name, value in members.items()
        if inspect.isclass(value) and issubclass(value, BaseTool) and value is not BaseTool
    }
    tools: list[type[BaseTool] | FunctionTool] = []
    if file.stem in classes:
        tools.append(classes[file.stem])
    tools += [value for value in members.values() if isinstance(value, FunctionTool)]
    for name, cls in classes.items():
        if not tools and cls.__module__ == members["__name__"] and not inspect.isabstract(cls):
            logger.warning("%s is not loaded from %s. Name the file %s.py.", name, file, name)
    return tools


def _imported(file: Path) -> ModuleType:
    if not file.is_file():
        raise FileNotFoundError(f"There is no tool file {file}.")
    if file.suffix != ".py" or "." in file.stem:
        raise ImportError(f"{file} cannot be imported. Give it a name whose only dot is in '.py'.")
    try:
        name = f"{_package(file.parent.resolve())}.{file.stem}"
        if name not in sys.modules:
            importlib.invalidate_caches()
        return importlib.import_module(name)
    except (Exception, SystemExit) as error:
        raise ImportError(
            f"The tool file {file} failed to import: {type(error).__name__}: {error}. "
            "Fix it, or start its name with _ to leave it out.",
            path=str(file),
        ) from error


def _package(folder: Path) -> str:
    with _creating:
        if folder not in _packages:
            _packages[folder] = _name_in_program(folder) or _private_package(folder)
        return _packages[folder]


def _name_in_program(folder: Path) -> str | None:
    """Inside a package that the program has imported, files share its modules and can use `..`."""
    for top in (folder, *folder.parents):
        roots = getattr(sys.modules.get(top.name), "__path__", ())
        parts = folder.relative_to(top.parent).parts
        if {Path(root).resolve() for root in roots} == {top} and "." not in "".join(parts):
            return ".".join(parts)
    return None


def _private_package(folder: Path) -> str:
    name = f"_tools_{hashlib.sha256(os.fsencode(folder)).hexdigest()[:12]}"
    if name in sys.modules:
        return name  # its __init__.py is what asks
    init = folder / "__init__.py"
    spec = (init.is_file() and spec_from_file_location(name, init)) or ModuleSpec(name, None)
    spec.submodule_search_locations = [str(folder)]
    sys.modules[name] = package = module_from_spec(spec)
    try:
        if spec.loader:
            spec.loader.exec_module(package)
    except BaseException:
        del sys.modules[name]
        raise
    return name
