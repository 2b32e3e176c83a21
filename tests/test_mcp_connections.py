"""When connections open, who shares them, and how they end."""

import asyncio
import gc
import logging
import os
import signal
import subprocess
import sys
import time
from contextlib import ExitStack

import pytest
from agents.mcp import MCPServerStdio, MCPServerStreamableHttp
from starlette.responses import Response

from agency_swarm import MCPConnection, MCPManager
from agency_swarm.mcp import MCPConnectionError
from agency_swarm.testing import Script, call
from agency_swarm.tools.mcp_manager import default_mcp_manager
from mcp_support import (
    PATHS,
    STDIO,
    build,
    is_alive,
    listener,
    offered,
    origin,
    results,
    serving,
    shop,
    shop_process,
)
from support import solo, until


@pytest.fixture(autouse=True)
def disconnected():
    yield
    default_mcp_manager.shutdown_sync()


@pytest.fixture
def closed_url():
    with listener() as listening:
        return f"{origin(listening)}/mcp"


def local(label="shop"):
    params = STDIO | {"env": STDIO["env"] | {"LABEL": label}}
    return solo(mcp_servers=[MCPServerStdio(params, name="shop")])


async def about(agency):
    label, pid = (await results(agency, call("about")))[0].split()
    return label, int(pid)


def test_a_process_is_shared_by_its_whole_identity_until_shutdown(caplog, capfd):
    caplog.set_level(logging.INFO, "agency_swarm.mcp")
    first = local()
    assert caplog.messages == []

    _, pid = asyncio.run(about(first))
    assert asyncio.run(about(local())) == ("shop", pid)
    label, other = asyncio.run(about(local("other")))
    assert label == "other"

    default_mcp_manager.shutdown_sync()
    assert not is_alive(pid) and not is_alive(other)
    assert caplog.messages == ["shop: warming up"] * 2
    assert capfd.readouterr().err == ""


async def test_a_process_that_died_while_idle_costs_no_call(caplog):
    agency = local()
    _, pid = await about(agency)
    os.kill(pid, signal.SIGKILL)
    await until(lambda: not is_alive(pid))
    assert (await about(agency))[1] != pid


@pytest.mark.parametrize("transport", ["stdio", "sse", "http"])
async def test_a_call_that_a_crash_cut_off_is_not_repeated(transport, tmp_path):
    log = tmp_path / "log"
    with ExitStack() as stack:
        agency = local()
        if transport != "stdio":
            listening = stack.enter_context(listener())
            stack.enter_context(shop_process(transport, listening))
            agency = solo(mcp_url=origin(listening) + PATHS[transport])
        (told,) = await results(agency, call("pay", log=str(log), then="crash"))
        assert told.startswith("Error: ") and "may have taken effect" in told

        if transport != "stdio":
            stack.enter_context(shop_process(transport, listening))
        assert await results(agency, call("add", a=1)) == ["2"]
        await default_mcp_manager.shutdown()
    assert log.read_text() == "paid\n"


async def test_a_call_is_repeated_where_the_user_asked_for_it(tmp_path):
    log = tmp_path / "log"
    server = MCPServerStdio(STDIO, max_retry_attempts=1, retry_backoff_seconds_base=0)
    await results(solo(mcp_servers=[server]), call("pay", log=str(log), then="crash"))
    assert log.read_text() == "paid\n" * 2


async def test_a_call_to_a_server_that_has_gone_is_known_not_to_have_run():
    with serving(build().http_app(), disconnect=False) as address:
        agency = solo(mcp_url=f"{address}/mcp")
        await offered(agency)
    (told,) = await results(agency, call("add", a=1))
    assert "Could not reach" in told and "effect" not in told


async def test_a_list_in_pages_is_read_to_its_end_or_its_limit():
    with serving(build(list_page_size=3).http_app()) as address:
        params = {"url": f"{address}/mcp"}
        assert len(await offered(solo(mcp_servers=[MCPServerStreamableHttp(params)]))) == 8
        with pytest.raises(MCPConnectionError, match="max_list_pages"):
            await offered(solo(mcp_servers=[MCPServerStreamableHttp(params, max_list_pages=2)]))


async def test_a_connection_that_no_agent_has_any_more_is_closed(monkeypatch):
    async def pid_behind(manager):
        about = (await manager.get_tools())[1]
        return int((await about.on_invoke_tool(None, "{}"))["text"].split()[1])

    monkeypatch.setattr("agency_swarm.mcp.pool._ORPHAN_SECONDS", 0)
    kept, dropped = (MCPManager(mcp_url=MCPConnection(name=name, **STDIO)) for name in "ab")
    pid, orphan = await asyncio.gather(pid_behind(kept), pid_behind(dropped))
    del dropped
    gc.collect()
    with shop() as url:
        await offered(solo(mcp_url=url))
        await until(lambda: not is_alive(orphan))
        assert is_alive(pid)


async def test_a_session_that_the_server_forgot_is_replaced_unnoticed():
    def with_sessions():
        app = build().http_app()

        async def old_protocol(scope, receive, send):
            is_new = (b"mcp-method", b"server/discover") in scope.get("headers", ())
            await (Response(status_code=400) if is_new else app)(scope, receive, send)

        return old_protocol

    with serving(with_sessions(), disconnect=False) as address:
        agency = solo(mcp_url=f"{address}/mcp")
        (first,) = await results(agency, call("header", name="mcp-session-id"))
    with serving(with_sessions(), listener(int(address.rpartition(":")[2]))):
        (second,) = await results(agency, call("header", name="mcp-session-id"))
    assert first != second and len(first) == len(second) == 32


async def test_a_slow_or_cancelled_call_leaves_the_connection_usable(tmp_path):
    log = tmp_path / "log"
    with shop() as url:
        hang = call("pay", log=str(log), then="hang")
        with Script({"A": [hang]}):
            run = asyncio.create_task(solo(mcp_url=url).get_response("Go"))
            await until(log.exists)
            run.cancel()
            await asyncio.wait([run])
        hasty = MCPServerStreamableHttp({"url": url}, client_session_timeout_seconds=0.2)
        (told,) = await results(solo(mcp_servers=[hasty]), hang)
        assert "0.2 seconds" in told and "may have taken effect" in told
        assert await results(solo(mcp_url=url), call("add", a=1)) == ["2"]


async def test_servers_are_connected_at_the_same_time_and_once_for_many_runs():
    app, arrived, listings = build().http_app(), set(), []

    async def once_both_have_come(scope, receive, send):
        if scope["type"] == "http":
            headers = dict(scope["headers"])
            arrived.add(headers[b"x-who"])
            listings.extend([1] * (headers.get(b"mcp-method") == b"tools/list"))
            await until(lambda: len(arrived) == 2)
        await app(scope, receive, send)

    with serving(once_both_have_come) as address, Script({"A": lambda r: str(len(r.tools))}):
        servers = [MCPConnection(f"{address}/mcp", headers={"x-who": who}) for who in "ab"]
        agency = solo(mcp_urls=servers)
        answers = await asyncio.gather(*(agency.arun("Go") for _ in range(10)))
    assert (set(answers), len(listings)) == ({"16"}, 2)


async def test_a_run_goes_on_without_one_server_and_gets_it_later(closed_url, caplog, monkeypatch):
    with shop() as url:
        agency = solo(mcp_urls=[url, MCPConnection(closed_url, name="late")])
        assert await results(agency, call("add", a=1)) == ["2"]
        assert [message for message in caplog.messages if "'late' is unavailable" in message]

        port = int(closed_url.removesuffix("/mcp").rpartition(":")[2])
        with serving(build().http_app(), listener(port)):
            clock = time.monotonic
            monkeypatch.setattr("agency_swarm.mcp.manager.monotonic", lambda: clock() + 31)
            async with asyncio.timeout(10):
                while "mcp_late__add" not in await offered(agency):
                    await asyncio.sleep(0.01)


async def test_a_run_fails_if_no_server_answers_and_hides_the_url_s_secrets(talk, closed_url):
    agency = solo(mcp_servers=[MCPServerStreamableHttp({"url": f"{closed_url}?key=hush"})])
    with Script({}), pytest.raises(MCPConnectionError, match="Could not reach") as caught:
        await talk(agency, "Go")
    assert "hush" not in str(caught.value)


@pytest.mark.parametrize(("status", "advice"), [(401, "credentials"), (404, "URL")])
@pytest.mark.parametrize("path", PATHS.values())
async def test_a_refusal_names_its_status(status, advice, path):
    with serving(Response(status_code=status)) as address:
        with pytest.raises(MCPConnectionError, match=f"HTTP {status}. Check the {advice}"):
            await offered(solo(mcp_url=address + path))


async def test_a_program_that_cannot_start_says_why():
    with pytest.raises(MCPConnectionError, match="no-such-program"):
        await offered(solo(mcp_url=MCPConnection(command="no-such-program", name="x")))

    broken = MCPConnection(command=sys.executable, args=["-c", "import missing_module"])
    with pytest.raises(MCPConnectionError) as caught:
        await offered(solo(mcp_url=broken))
    assert "No module named 'missing_module'" in caught.value.__notes__[0]


async def test_a_program_that_never_answers_is_given_up_and_ended(tmp_path):
    script = f"echo $$ > {tmp_path}/pid; exec cat 3>&1 > /dev/null"
    agency = solo(mcp_url=MCPConnection(command="sh", args=["-c", script]), mcp_timeout=1)
    with pytest.raises(MCPConnectionError, match="raise mcp_timeout"):
        await offered(agency)
    assert not is_alive(int((tmp_path / "pid").read_text()))


def test_exit_ends_a_server_that_would_stay_and_a_fork_gets_its_own():
    stubborn = {"command": "sh", "args": ["-c", '"$0" "$1"; exec sleep 60', sys.executable]}
    stubborn["args"] += STDIO["args"]
    program = f"""
import asyncio, os
from agency_swarm import MCPConnection, MCPManager
manager = MCPManager(mcp_url=MCPConnection(**{STDIO | stubborn!r}))
about = manager.get_tools_sync()[1]
def report():
    pid = int(asyncio.run(about.on_invoke_tool(None, "{{}}"))["text"].split()[1])
    print(os.getpgid(pid), flush=True)
report()
if os.fork() == 0:
    report()
else:
    os.wait()
    report()
"""
    command = [sys.executable, "-W", "ignore:This process", "-c", program]
    finished = subprocess.run(command, capture_output=True, text=True)
    assert (finished.returncode, finished.stderr) == (0, "")
    parent, child, parent_again = map(int, finished.stdout.split())
    assert parent == parent_again != child
    assert not is_alive(parent) and not is_alive(child)
