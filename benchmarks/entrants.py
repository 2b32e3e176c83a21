"""The contenders, each in an environment and a process of its own."""

import contextlib
import dataclasses
import json
import os
import subprocess
import tempfile
from pathlib import Path

import adder
from agency_swarm.testing import Provider

HERE = Path(__file__).parent
ROOT = HERE.parent
NO_TELEMETRY = {
    "AGNO_TELEMETRY": "false",
    "FASTMCP_CHECK_FOR_UPDATES": "off",
    "LANGSMITH_TRACING": "false",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "PYDANTIC_AI_NO_BANNER": "1",
}


@dataclasses.dataclass(frozen=True)
class Contender:
    name: str
    module: str
    requirements: tuple[str, ...]
    python_version: str = "3.15"

    def install(self):
        """Install the latest versions that `requirements` allow, and return the interpreter."""
        name = f"{self.name}-{self.python_version}".replace(" ", "-")
        environment = ROOT / ".cache" / "benchmarks" / name
        create = ["uv", "venv", "-q", "--allow-existing", "-p", self.python_version, environment]
        subprocess.run(create, check=True)
        install = ["uv", "pip", "install", "-q", "--upgrade", "--compile-bytecode"]
        subprocess.run([*install, "-p", environment, *self.requirements], check=True)
        return environment / ("Scripts" if os.name == "nt" else "bin") / "python"


OURS = Contender(
    "ours", "agency", ("--reinstall-package=agency-swarm", f"{ROOT}[durable,postgres]")
)
SDK = Contender("bare SDK", "bare_sdk", ("openai-agents==0.30.0",))
SWARM = Contender(
    "Agency Swarm 1.11", "agency", ("agency-swarm[fastapi]==1.11.*",), python_version="3.14"
)
AGNO = Contender("Agno", "agno_agent", ("agno[openai]==3.*",))
_GRAPH = ("langgraph==1.*", "langchain", "langchain-openai", "langgraph-checkpoint-sqlite")
LANG_GRAPH = Contender("LangGraph", "lang_graph", _GRAPH)
PYDANTIC = Contender("pydantic-ai", "pydantic_agent", ("pydantic-ai-slim[openai,dbos]==2.*",))
# Agno is not among these: its module implements only the main workloads.
PEERS = [SWARM, LANG_GRAPH, PYDANTIC]


class Failed(Exception):
    """A contender raised an error, or gave a wrong answer."""


class Entrant:
    """A contender's running worker.py."""

    def __init__(self, contender, process, provider):
        self.name, self.python = contender.name, process.args[0]
        self._process, self._provider = process, provider

    def ask(self, order, *arguments):
        self._provider.requests.clear()
        print(json.dumps([order, *arguments]), file=self._process.stdin, flush=True)
        answer = json.loads(self._process.stdout.readline())
        if "error" in answer:
            raise Failed(f"{self.name}: {answer['error']}")
        return answer["value"]

    def prepare(self, workload):
        return self.ask("prepare", dataclasses.asdict(workload))


@contextlib.contextmanager
def started(contenders, reply):
    """Give each contender's `Entrant`, and the provider that they call."""
    with contextlib.ExitStack() as stack:
        provider = stack.enter_context(Provider({"*": reply}).serving())
        settings = {"OPENAI_BASE_URL": provider.url, "OPENAI_API_KEY": "none", "APP_TOKEN": ""}
        settings["ADDER_URL"] = stack.enter_context(adder.serving())
        # An inherited PYTHONPATH could replace Agency Swarm 1.11 with this package.
        settings["PYTHONPATH"] = ""
        entrants = {}
        for contender in contenders:
            process = subprocess.Popen(
                [contender.install(), HERE / "worker.py", contender.module],
                cwd=stack.enter_context(tempfile.TemporaryDirectory()),
                env=os.environ | settings | NO_TELEMETRY,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
            )
            entrants[contender] = Entrant(contender, stack.enter_context(process), provider)
        yield entrants, provider
