"""Find the object that `app.py:agency`, `package.module:agency` or `team.yaml` names."""

import importlib
import sys
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from agency_swarm.agency import Agency
    from agency_swarm.run.runnable import Runnable

HELP = "FILE.py:NAME or MODULE:NAME of an agency, or of a function that returns one; or FILE.yaml"


def _is_yaml(target: str) -> bool:
    return target.lower().endswith((".yaml", ".yml"))


def object_name(target: str) -> str:
    return "agency" if _is_yaml(target) else target.rpartition(":")[2]


def load_module(target: str) -> ModuleType:
    if _is_yaml(target):
        return _yaml_module(Path(target))
    where = target.rpartition(":")[0]
    if not where:
        raise ValueError(f"{target!r} lacks the object's name. Write it as app.py:agency.")
    file = Path(where)
    if file.suffix == ".py" and not file.is_file():
        raise FileNotFoundError(f"There is no file {where}.")
    folder, name = (file.parent, file.stem) if file.suffix == ".py" else (Path(), where)
    # As `python app.py` would, so that it finds the modules beside it.
    sys.path.insert(0, str(folder.absolute()))
    module = importlib.import_module(name)
    if file.suffix == ".py" and Path(module.__file__ or "").resolve() != file.resolve():
        raise ImportError(f"Another module is already called {name}. Rename {where}.")
    return module


def _yaml_module(file: Path) -> ModuleType:
    """Return what a program that builds the file's agency would be."""
    from agency_swarm.agency import Agency
    from agency_swarm.loading import AgentLoader

    def agency() -> Agency:
        loaded = AgentLoader().load_agents_from_yaml(file.absolute())
        if isinstance(loaded, Agency):
            return loaded
        return Agency(*loaded) if isinstance(loaded, list) else Agency(loaded)

    module = ModuleType(file.stem)
    vars(module).update(__file__=str(file), agency=agency)
    return module


def load_runnable(target: str) -> Runnable:
    from agency_swarm.run.runnable import Runnable

    where, name = target.rpartition(":")[0], object_name(target)
    members = vars(load_module(target))
    if name not in members:
        known = [key for key, value in members.items() if isinstance(value, Runnable)]
        raise ValueError(f"{where} has no {name!r}. It has: {', '.join(known) or 'no agency'}.")
    found: Any = members[name]
    found = found() if callable(found) else found
    if not isinstance(found, Runnable):
        raise ValueError(
            f"{target} is not an agency or an agent. Its type is {type(found).__name__}."
        )
    return found


def load_agency(target: str) -> Agency:
    from agency_swarm.agency import Agency

    found: Any = load_runnable(target)
    return found if isinstance(found, Agency) else Agency(found)
