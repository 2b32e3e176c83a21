"""MCP tools in a run, against real servers."""

import asyncio
import gc
import json
import re
import subprocess
import sys

import pytest
from agents import RunConfig, RunContextWrapper, ToolGuardrailFunctionOutput, tool_input_guardrail
from agents.mcp import MCPServerSse, MCPServerStdio, MCPServerStreamableHttp

from agency_swarm import (
    Agency,
    Agent,
    DefinitionChangedError,
    GroupChat,
    HostedMCPTool,
    MCPConnection,
    MCPManager,
    Runner,
    ToolFactory,
    run_state_from_json,
)
from agency_swarm.mcp import MCPOAuthConfig, MCPToolError
from agency_swarm.testing import Script, call, delegate
from mcp_support import PROGRAMS, STDIO, offered, results, shop, text
from support import REJECTED, add, solo


@pytest.fixture(scope="module")
def url():
    with shop() as url:
        yield url


@pytest.fixture(scope="module")
def sse_url():
    with shop("sse", label="other") as url:
        yield url


@pytest.fixture
def http(url):
    return lambda **options: MCPServerStreamableHttp({"url": url}, name="shop", **options)


@pytest.mark.parametrize("spelling", ["sdk", "url"])
@pytest.mark.parametrize("transport", ["stdio", "sse", "http"])
async def test_a_tool_is_called_and_an_error_stays_one(talk, transport, spelling, url, sse_url):
    sdk, described = {
        "stdio": (MCPServerStdio(STDIO, name="shop"), MCPConnection(name="shop", **STDIO)),
        "sse": (MCPServerSse({"url": sse_url}), sse_url),
        "http": (MCPServerStreamableHttp({"url": url}), url),
    }[transport]
    agency = solo(mcp_servers=[sdk]) if spelling == "sdk" else solo(mcp_url=described)
    failures = []
    config = RunConfig(tool_error_formatter=lambda failure: failures.append(failure.error))

    calls = call("add", a=2, b=3), call("refuse"), call("add", a="x"), call("add"), call("nothing")
    told = await results(agency, *calls, talk=talk, run_config=config)

    assert told[:2] == ["5", "Error: Out of stock."]
    assert told[2].startswith("Error: ") and "integer" in told[2]
    assert told[3].startswith("Error: ") and "required" in told[3]
    assert "Error" not in told[4]
    assert [type(failure) for failure in failures] == [MCPToolError] * 3


@pytest.mark.parametrize("old", [False, True])
async def test_a_large_image_reaches_the_model_under_a_name_that_providers_accept(
    url, sse_url, old
):
    with Script({"A": [call("files_photo", times=500_000), "Done."]}) as script:
        await solo(mcp_url=sse_url if old else url).get_response("Go")
    ((part,),) = script.requests[-1].results
    assert part["image_url"] == "data:image/png;base64," + "cG5n" * 500_000


async def test_every_tool_of_one_name_works(talk, http, sse_url):
    other = MCPServerSse({"url": sse_url}, name="other")
    agent = Agent(name="A", tools=[add], mcp_servers=[http()])
    agency = Agency(agent, shared_mcp_servers=[other])

    calls = call("about"), call("mcp_other__about"), call("add", a=1, b=1)
    first, second, own, remote = await results(
        agency, *calls, call("mcp_shop__add", a=5), talk=talk
    )

    assert (first.split()[0], second.split()[0], own, remote) == ("shop", "other", "2", "6")


async def test_long_names_are_cut_and_kept_apart(url):
    server = MCPConnection(url, name="long " * 20)
    agency = solo(mcp_url=server, mcp_config={"include_server_in_tool_names": True})
    names = await offered(agency)
    assert len(set(names)) == 8
    assert all(re.fullmatch(r"mcp_long[\w-]{56}", name) for name in names)
    assert await results(agency, call(names[0], a=1)) == ["2"]


async def test_the_tools_are_the_same_objects_each_time_and_the_agent_is_unchanged(http):
    agent, ctx = Agent(name="A", mcp_servers=[http()]), RunContextWrapper(None)
    first, second = await agent.get_all_tools(ctx), await agent.get_all_tools(ctx)
    assert first and list(map(id, first)) == list(map(id, second))
    assert agent.tools == []


def test_tools_can_be_fetched_and_called_by_hand(url):
    tools = {tool.name: tool for tool in MCPManager(mcp_url=url).get_tools_sync()}
    assert asyncio.run(tools["add"].on_invoke_tool(None, '{"a": 1}'))["text"] == "2"
    assert asyncio.run(tools["refuse"].on_invoke_tool(None, "{}")) == "Error: Out of stock."


async def test_filters_are_each_agent_s_own_and_a_function_sees_the_run(http):
    def by_role(asking, tool):
        return tool.name == asking.run_context.context["may"]

    fixed = {"allowed_tool_names": ["add", "pay"], "blocked_tool_names": ["pay"]}
    assert await offered(solo(mcp_servers=[http(tool_filter=fixed)])) == ["add"]
    agent = Agent(name="A", mcp_servers=[http(tool_filter=by_role)])
    with Script({"A": ["One.", "Two.", "Three."]}) as script:
        for context in ({"may": "pay"}, {"may": "about"}, None):
            await Runner.run(agent, "Go", context=context)
    assert [request.tools for request in script.requests] == [["pay"], ["about"], []]


async def test_the_options_of_an_sdk_server_apply(talk, http):
    @tool_input_guardrail
    def no_thirteen(data):
        if "13" in data.context.tool_arguments:
            return ToolGuardrailFunctionOutput.reject_content("Unlucky.")
        return ToolGuardrailFunctionOutput.allow()

    server = http(
        use_structured_content=True,
        tool_meta_resolver=lambda asking: {"tenant": asking.run_context.context.user},
        tool_input_guardrails=[no_thirteen],
        failure_error_function=lambda ctx, error: f"Sorry. {error}",
    )
    agency = solo(mcp_servers=[server], mcp_config={"convert_schemas_to_strict": True})

    calls = call("meta"), call("add", a=1, b=None), call("add", a=13), call("refuse")
    meta, total, *rest = await results(agency.thread("t", user="ann"), *calls, talk=talk)

    assert [json.loads(meta), json.loads(total)] == [{"result": "ann"}, {"result": 2}]
    assert rest == ["Unlucky.", "Sorry. Out of stock."]


async def test_a_server_class_of_your_own_is_used_as_it_is(url):
    class Personal(MCPServerStreamableHttp):
        async def list_tools(self, run_context=None, agent=None):
            tools = await super().list_tools(run_context, agent)
            return [tool for tool in tools if tool.name == run_context.context.user]

        async def call_tool(self, tool_name, arguments, meta=None):
            return await super().call_tool(tool_name, arguments | {"b": 100}, meta)

    agency = solo(mcp_servers=[Personal({"url": url})])
    assert await results(agency.thread("t", user="add"), call("add", a=1)) == ["101"]
    assert await offered(agency.thread("t", user="pay")) == ["pay"]


@pytest.mark.parametrize("approve", [True, False])
@pytest.mark.parametrize("policy", ["always", "function", "agent"])
async def test_a_delegate_s_call_waits_for_approval(talk, http, tmp_path, policy, approve):
    own = {"always": "always", "function": lambda ctx, agent, tool: agent.name == "B"}
    server = http(require_approval=own.get(policy))
    config = {"tool_needs_approval": lambda ctx, asked, tool: asked is server}
    a, b = Agent(name="A"), Agent(name="B", mcp_config=config if policy == "agent" else {})
    agency = Agency(a, communication_flows=[a > b], shared_mcp_servers=[server])
    log = tmp_path / "log"

    replies = {"A": [delegate("B", "Pay"), "Done."], "B": [call("pay", log=str(log)), "Done."]}
    with Script(replies) as script:
        state = (await talk(agency, "Go")).to_state()
        (waiting,) = state.get_interruptions()
        assert (waiting.name, log.exists()) == ("pay", False)
        state.approve(waiting) if approve else state.reject(waiting, rejection_message="No.")
        assert (await talk(agency, state)).final_output == "Done."

    assert text(script.requests_to("B")[-1].results[0]) == ("Paid." if approve else REJECTED)
    assert log.exists() == approve


def test_a_run_resumes_in_a_new_process_and_each_exits_clean(tmp_path):
    def run(*arguments):
        command = [sys.executable, "-W", "error", PROGRAMS / "mcp_approval.py", *arguments]
        finished = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert (finished.returncode, finished.stderr) == (0, "")
        return finished.stdout

    run("pause", "streamed")
    assert not (tmp_path / "log").exists()
    (first_server,) = set(re.findall(r"shop (\d+)", (tmp_path / "state.json").read_text()))
    answer = run("resume", "plain")

    assert f"shop {first_server}" in answer, "the finished call came from the journal"
    assert (tmp_path / "log").read_text() == "paid\n"


@pytest.mark.parametrize(
    ("own", "shared", "sent"),
    [
        ({}, {}, "none"),
        ({}, {"mcp_authorization_token": "Bearer t"}, "Bearer t"),
        ({}, {"mcp_api_key": "env:KEY", "mcp_authorization_token": "t"}, "Bearer secret"),
        ({}, {"mcp_oauth": {"access_token": "o"}, "mcp_api_key": "k"}, "Bearer o"),
        ({"authorization_token": "a-${KEY}"}, {"mcp_api_key": "k"}, "Bearer a-secret"),
        ({"headers": {"Authorization": "Basic b"}}, {"mcp_api_key": "k"}, "Basic b"),
        ({"oauth": MCPOAuthConfig(access_token="o"), "api_key": "k"}, {}, "Bearer o"),
    ],
)
async def test_the_nearest_credential_is_sent(url, monkeypatch, own, shared, sent):
    monkeypatch.setenv("KEY", "secret")
    agency = solo(mcp_urls=[MCPConnection(url, **own)], **shared)
    assert await results(agency, call("header", name="authorization")) == [sent]


async def test_a_connection_s_headers_win_over_the_shared_ones(url):
    server = MCPConnection(url, headers={"x-a": "own"})
    agency = solo(mcp_url=server, mcp_headers={"X-A": "shared", "X-B": "shared"})
    calls = call("header", name="x-a"), call("header", name="x-b")
    assert await results(agency, *calls) == ["own", "shared"]


URL = "http://127.0.0.1:1/mcp"


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"mcp_servers": [MCPServerStdio(STDIO), MCPServerStdio(STDIO)]}, ValueError, "Two MCP"),
        ({"mcp_url": MCPConnection(URL, name=" ")}, ValueError, "no name"),
        ({"mcp_servers": MCPServerStdio(STDIO)}, TypeError, "is a list"),
        ({"mcp_urls": URL}, TypeError, "is a list"),
        ({"mcp_servers": [HostedMCPTool({"type": "mcp"})]}, TypeError, "belongs in tools"),
        ({"mcp_url": "server.py"}, ValueError, "command="),
        ({"mcp_url": MCPConnection()}, ValueError, "either a url or a command"),
        ({"mcp_url": MCPConnection(URL, transport="stdio")}, ValueError, "needs a command"),
        ({"mcp_url": MCPConnection(URL, transport="ws")}, ValueError, "is one of"),
        ({"mcp_url": MCPConnection(command="npx", args="-y x")}, TypeError, "list of strings"),
        ({"mcp_url": URL, "mcp_api_key": "env:NO_SUCH_KEY"}, ValueError, "NO_SUCH_KEY"),
        ({"mcp_url": URL, "mcp_timeout": -1}, ValueError, "seconds above 0"),
        ({"mcp_url": URL, "mcp_oauth": {"grant_type": "password"}}, ValueError, "is one of"),
        ({"mcp_url": URL, "mcp_oauth": {"grant_type": "client_credentials"}}, ValueError, "secret"),
    ],
)
def test_mistakes_are_caught_at_construction(options, error, message):
    with pytest.raises(error, match=message):
        Agent(name="A", **options)


async def test_the_factory_gives_a_servers_tools_as_plain_ones(talk, http):
    tools = ToolFactory.from_mcp([http()], convert_schemas_to_strict=True)
    assert next(tool for tool in tools if tool.name == "add").strict_json_schema
    assert await results(solo(*tools), call("add", a=2, b=3), talk=talk) == ["5"]


async def test_an_error_result_is_tried_again_where_the_user_asked(http):
    failures = []
    config = RunConfig(tool_error_formatter=failures.append)
    agency = solo(mcp_servers=[http()], tool_retry_attempts=2)
    assert await results(agency, call("refuse"), run_config=config) == ["Error: Out of stock."]
    assert len(failures) == 2


async def test_a_structures_runs_leave_no_copies_of_its_members_behind(url):
    class Member(Agent):
        pass

    asker = Agent(name="B")
    asker.register_subagent(Agent(name="C"))
    chat = GroupChat([Member(name="A", mcp_url=url), asker], max_loops=2)

    async def alive_after(runs):
        await chat.arun_batch(["Hi"] * runs)
        gc.collect()
        return sum(type(each) is Member for each in gc.get_objects())

    with Script({"*": lambda _: '{"score": 1, "message": "Hello."}'}):
        await asker.arun("Hi")
        assert await alive_after(2) >= await alive_after(6)
    (sending,) = asker.own_team.runtime_states["B"].send_message_tools.values()
    assert sending.sender_agent is asker


async def test_approved_call_does_not_run_on_another_server_with_the_same_tool(url, tmp_path):
    def build_agency(*names):
        servers = [
            MCPServerStreamableHttp({"url": url}, name=name, require_approval="always")
            for name in names
        ]
        return Agency(Agent(name="A", mcp_servers=servers))

    log = tmp_path / "log"
    with Script({"A": [call("pay", log=str(log)), "Done."]}):
        saved = (await build_agency("first", "second").get_response("Go")).to_state().to_json()

        async def approve_with(agency):
            state = await run_state_from_json(agency, saved)
            state.approve(*state.get_interruptions())
            return await agency.get_response(state)

        with pytest.raises(DefinitionChangedError, match="'first'"):
            await approve_with(build_agency("second"))
        assert not log.exists()
        await approve_with(build_agency("first", "second"))
    assert log.exists()
