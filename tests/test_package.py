import dataclasses
import importlib
import inspect
import json
import os
import subprocess
import sys
from pathlib import Path

import agents
import pytest

from agency_swarm import Agency, Agent, SDKAgent, run_fastapi
from agency_swarm.integrations.fastapi.options import AgencyOptions, ServerOptions, WebOptions
from agency_swarm.keywords import ABILITY_OPTIONS, MoreOptions
from agency_swarm.tools.functions import ToolOptions
from agency_swarm.ui import web

SNAPSHOT = json.loads((Path(__file__).parent / "data" / "public_names.json").read_bytes())
# Listed only where its extra is installed.
OPTIONAL = {"IPythonInterpreter"}


def python(code, folder, **variables):
    command = [sys.executable, "-c", code]
    environment = os.environ | {"HOME": str(folder), **variables}
    return subprocess.check_output(command, cwd=folder, env=environment, text=True).split()


@pytest.mark.parametrize("path", SNAPSHOT)
def test_public_names_change_only_on_purpose(path):
    module = importlib.import_module(path)
    assert sorted(set(module.__all__) - OPTIONAL) == SNAPSHOT[path]
    assert all(hasattr(module, name) for name in SNAPSHOT[path])


def test_import_and_construction_load_nothing_heavy_and_write_nothing(tmp_path):
    loaded = python(
        "import sys, agents; before = set(sys.modules)\n"
        "from agency_swarm import Agency, Agent\n"
        "Agency(Agent(name='A', quick_replies=['Hi']))\n"
        "print(*set(sys.modules) - before)",
        tmp_path,
    )
    heavy = {"aiohttp", "fastapi", "fastmcp", "genai_prices", "litellm", "mcp", "rich"}
    heavy |= {"sqlalchemy", "sqlite3", "starlette", "uvicorn"}
    assert not heavy & {name.partition(".")[0] for name in loaded}
    assert not {"agency_swarm.cli", "agency_swarm.testing"} & set(loaded)
    assert list(tmp_path.iterdir()) == []


def test_a_star_import_leaves_litellm_alone(tmp_path):
    code = "import sys; from agency_swarm import *; print('litellm' in sys.modules, Agent.__name__)"
    assert python(code, tmp_path, LITELLM_LOCAL_MODEL_COST_MAP="True") == ["False", "Agent"]


def test_dotenv_fills_gaps_and_overrides_nothing(tmp_path):
    (tmp_path / ".env").write_text("TEA=from-file\nCUP=from-file\n")
    code = "import agency_swarm, os; print(os.environ['TEA'], os.environ['CUP'])"
    assert python(code, tmp_path, TEA="real") == ["real", "from-file"]


def test_the_options_that_editors_offer_are_those_that_work():
    def named(function):
        parameters = inspect.signature(function).parameters.values()
        return {p.name for p in parameters if p.kind is not p.VAR_KEYWORD}

    sdk_fields = {field.name for field in dataclasses.fields(SDKAgent) if field.init}
    offered = set(MoreOptions.__annotations__) - set(ABILITY_OPTIONS)
    assert offered == sdk_fields - named(Agent)

    assert {*ToolOptions.__annotations__, "func"} == {*named(agents.function_tool), "idempotent"}

    served = named(run_fastapi) - {"agencies"}
    assert {*ServerOptions.__annotations__, "tools", "host", "port", "return_app"} == served
    assert {*AgencyOptions.__annotations__, *named(Agency.run_fastapi)} == served | {"self"}
    assert {*WebOptions.__annotations__, "agency", "host", "port"} == served | named(web.start)
