import importlib
import sys

import pytest

from agency_swarm import Agency, Agent, ToolFactory
from agency_swarm.testing import call
from support import solo
from tool_support import by_hand, results_of

BREW = '''
from agency_swarm import BaseTool
from ._kinds import KIND

class Brew(BaseTool):
    """Brew."""
    def run(self):
        return KIND

class Helper(Brew):
    """Not named like the file."""
'''


def function(name, result="1", start=""):
    return f"""{start}
from agency_swarm import function_tool

@function_tool
def {name}() -> str:
    return {result}
"""


def write(folder, files):
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (folder / name).write_text(text, encoding="utf-8")
    return folder


def names(tools):
    return [getattr(tool, "name", None) or tool.__name__ for tool in tools]


async def test_folders_with_equal_file_names_keep_their_own_tools(talk, tmp_path):
    for kind in ("green", "black"):
        folder = write(
            tmp_path / kind / "tools", {"Brew.py": BREW, "_kinds.py": f"KIND = {kind!r}"}
        )
        assert await results_of(talk, solo(tools_folder=folder), call("Brew")) == [kind]


async def test_which_files_and_names_count(talk, tmp_path, caplog):
    files = {"Brew.py": BREW, "_kinds.py": "KIND = 1", "__init__.py": "CUPS = 2", ".x.py": "!"}
    files |= {"a-b.py": "\ufeff" + function("pour", "CUPS", "from . import CUPS")}
    files |= {"again.py": "from .sip import sip", "sip.py": function("sip")}
    files |= {f"{name}.py": function(name) for name in ("test_a", "a_test", "conftest")}
    write(write(tmp_path / "tools", files) / "deeper", {"deep.py": "!"})

    assert names(Agent(name="A", tools_folder=tmp_path / "tools").tools) == ["Brew", "pour", "sip"]
    assert names(ToolFactory.from_file(tmp_path / "tools" / "Brew.py")) == ["Brew"]
    assert caplog.text == ""
    agency = Agency(Agent(name="A"), shared_tools_folder=tmp_path / "tools")
    assert await results_of(talk, agency, call("test_a"), call("pour")) == ["1", "2"]


@pytest.mark.parametrize("text", ["import no_such_tea", "def (", "raise SystemExit(1)"])
def test_a_file_that_fails_to_import_is_an_error_until_it_is_mended(tmp_path, text):
    write(tmp_path, {"broken.py": text})
    with pytest.raises(ImportError, match=r"broken\.py failed to import") as raised:
        solo(tools_folder=tmp_path)
    assert raised.value.__cause__
    write(tmp_path, {"broken.py": function("mended")})
    assert names(Agent(name="A", tools_folder=tmp_path).tools) == ["mended"]


def test_building_again_imports_nothing_again(tmp_path, capsys):
    write(tmp_path, {"pour.py": function("pour", start="print('imported')")})
    solo(tools_folder=tmp_path)
    before = set(sys.modules), list(sys.path)
    for _ in range(3):
        solo(tools_folder=tmp_path)
    assert (set(sys.modules), sys.path) == before
    assert capsys.readouterr().out == "imported\n"


async def test_a_folder_in_an_imported_package_shares_its_modules(tmp_path, monkeypatch):
    write(tmp_path / "tea_shop", {"__init__.py": "", "stock.py": "cups = 0"})
    count = function("count", "stock.cups", "from .. import stock")
    folder = write(tmp_path / "tea_shop" / "tools", {"count.py": count})
    monkeypatch.syspath_prepend(tmp_path)
    importlib.import_module("tea_shop.stock").cups = 9
    assert await by_hand(Agent(name="A", tools_folder=folder).tools[0]) == 9


def test_a_missing_folder_and_a_misnamed_class_are_warned_of(tmp_path, caplog):
    write(tmp_path, {"brew.py": BREW, "_kinds.py": "KIND = 1"})
    assert Agent(name="A", tools_folder=tmp_path, schemas_folder=tmp_path / "gone").tools == []
    assert Agent(name="A", tools_folder=tmp_path / "lost").tools == []
    assert all(text in caplog.text for text in ("Name the file Brew.py", "gone", "lost"))
