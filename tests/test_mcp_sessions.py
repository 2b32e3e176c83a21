"""What an MCP server can see of this process and of other users."""

import sys

import pytest
from fastmcp import FastMCP
from fastmcp.server.dependencies import get_http_request
from starlette.responses import Response

from agency_swarm import Agent, MCPConnection, MCPManager, Runner
from agency_swarm.mcp import MCPConnectionError
from agency_swarm.testing import Script, call
from mcp_support import PATHS, results, serving, text
from serving import app_of, in_process
from support import solo


def build_session_app(transport):
    server = FastMCP("sessions")

    @server.tool
    def get_session_id() -> str:
        request = get_http_request()
        return request.headers.get("mcp-session-id") or request.query_params["session_id"]

    app = server.http_app(transport=transport)

    async def reject_discovery(scope, receive, send):
        """Refuse the stateless protocol, so that the client opens a session."""
        is_discovery = (b"mcp-method", b"server/discover") in scope.get("headers", ())
        await (Response(status_code=400) if is_discovery else app)(scope, receive, send)

    return reject_discovery


@pytest.fixture(params=PATHS)
def session_url(request):
    with serving(build_session_app(request.param)) as origin:
        yield origin + PATHS[request.param]


async def test_each_user_has_one_private_session(session_url):
    session_ids = []
    for user in ("ann", "bob", None, "ann"):
        thread = solo(mcp_url=session_url).thread("t", user=user)
        session_ids += await results(thread, call("get_session_id"))
    assert len(set(session_ids)) == 3
    assert session_ids[0] == session_ids[3]


async def test_each_served_run_without_a_user_has_a_private_session(session_url):
    replies = [call("get_session_id"), call("get_session_id"), "Done."]
    with Script({"A": replies * 2}) as script:
        async with in_process(app_of({"desk": solo(mcp_url=session_url)})) as client:
            for _ in range(2):
                await client.post("/desk/get_response", json={"message": "Go"})
    first, second = (set(map(text, script.requests[index].results)) for index in (2, 5))
    assert len(first) == len(second) == 1
    assert first != second


async def test_runner_in_a_served_tool_keeps_one_session(session_url):
    async def ask_helper() -> str:
        return (await Runner.run(Agent(name="B", mcp_url=session_url), "Go")).final_output

    replies = {"A": [call("ask_helper"), "Done."], "B": [*[call("get_session_id")] * 2, "Done."]}
    with Script(replies) as script:
        async with in_process(app_of({"desk": solo(ask_helper)})) as client:
            await client.post("/desk/get_response", json={"message": "Go"})
    first, second = map(text, script.requests_to("B")[-1].results)
    assert first == second


async def test_stdio_server_does_not_inherit_api_keys(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-1")
    source = "import os, sys; sys.exit(f\"{os.getenv('OPENAI_API_KEY')}:{os.getenv('SHOP_ID')}\")"
    server = MCPConnection(command=sys.executable, args=["-c", source], env={"SHOP_ID": "7"})
    with pytest.raises(MCPConnectionError) as caught:
        await MCPManager(mcp_url=server).get_tools()
    assert "None:7" in caught.value.__notes__[0]
