import os
import socket

import agents
import pytest

from agency_swarm.store.sql import open_store
from postgres import Postgres
from support import Talk

os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"
os.environ["LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS"] = "True"
os.environ["FASTMCP_CHECK_FOR_UPDATES"] = "off"


@pytest.fixture(autouse=True)
def isolated(monkeypatch, tmp_path):
    """Tests get no key, write only to their own folder, and reach only loopback."""
    for name in list(os.environ):
        if name.startswith(
            ("ANTHROPIC_", "GEMINI_", "OPENAI_", "OPENROUTER_")
        ) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("AGENCY_SWARM_CHATS_DIR", str(tmp_path / "chats"))
    agents.set_trace_processors([])
    resolve = socket.getaddrinfo

    def loopback_only(host, *args, **kwargs):
        assert host in ("127.0.0.1", b"127.0.0.1", "localhost", b"localhost"), f"Reached for {host}"
        return resolve(host, *args, **kwargs)

    monkeypatch.setattr(socket, "getaddrinfo", loopback_only)


@pytest.fixture(scope="session")
def postgres():
    give_up = pytest.fail if os.environ.get("REQUIRE_POSTGRES") else pytest.skip
    if not Postgres.programs():
        give_up("PostgreSQL's initdb is not on the PATH.")
    with Postgres() as server:
        yield server


@pytest.fixture
def new_store(request, tmp_path):
    """Returns the URL of an empty database of a kind, or None for memory."""
    made = []

    def new_store(kind):
        if kind == "memory":
            return None
        is_file = kind == "sqlite"
        url = (
            f"sqlite:///{tmp_path}/{len(made)}.db"
            if is_file
            else request.getfixturevalue("postgres").new_database()
        )
        made.append(url)
        return url

    yield new_store
    for url in made:
        open_store(url).database.close()


@pytest.fixture(params=["memory", "sqlite", "postgres"])
def store(request, new_store):
    return new_store(request.param)


@pytest.fixture(params=["sqlite", "postgres"])
def database(request, new_store):
    return new_store(request.param)


@pytest.fixture(params=["plain", "streamed"])
def talk(request):
    """Sends a message, so that each test that uses it runs both ways."""
    return Talk(streamed=request.param == "streamed")
