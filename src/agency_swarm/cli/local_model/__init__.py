"""Serve a small open model on this machine, with llama.cpp."""

import contextlib
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Generator
from pathlib import Path

import httpx2
from platformdirs import user_cache_path

from agency_swarm.extras import require_extra

_START_SECONDS = 120


def server_program() -> str:
    if (program := shutil.which("llama-server")) is None:
        raise FileNotFoundError(
            "llama-server is not on the PATH. Install llama.cpp, for example with "
            "`brew install llama.cpp` or `conda install -c conda-forge llama.cpp`."
        )
    return program


def file_of(repo: str) -> Path:
    return user_cache_path("agency-swarm") / f"{repo.replace('/', '--')}.gguf"


def fetch(repo: str) -> Path:
    """Return the file of a SmolLM2 model, which is downloaded and converted the first time."""
    if not (file := file_of(repo)).exists():
        require_extra("local", "A local model")
        from .convert import convert

        file.parent.mkdir(parents=True, exist_ok=True)
        convert(repo, file)
    return file


@contextlib.contextmanager
def serving(file: Path) -> Generator[str]:
    """Run llama.cpp on loopback, and give its base URL."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command: list[str | Path] = [server_program(), "--model", file]
    command += ["--host", "127.0.0.1", "--port", str(port), "--parallel", "1"]
    command += ["--ctx-size", "4096", "--n-predict", "200", "--temp", "0"]
    command += ["--jinja", "--chat-template-file", Path(__file__).with_name("tools.jinja")]
    origin = f"http://127.0.0.1:{port}"
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log) as server,
    ):
        try:
            if not _becomes_ready(server, origin):
                log.seek(0)
                ending = log.read()[-1000:].decode(errors="replace")
                raise OSError(f"llama-server did not start. Its log ends:\n{ending}")
            yield f"{origin}/v1"
        finally:
            server.kill()


def _becomes_ready(server: subprocess.Popen[bytes], origin: str) -> bool:
    deadline = time.monotonic() + _START_SECONDS
    while server.poll() is None and time.monotonic() < deadline:
        with contextlib.suppress(httpx2.TransportError):
            if httpx2.get(f"{origin}/health", trust_env=False).is_success:
                return True
        time.sleep(0.2)
    return False
